"""Events as rows of integers, numbered so that the primary key rejects duplicates.

Two events are the same when all of visitor, time, target, type, session and repeat agree.

- `visitor` is the key of the user, or else of a log's cookie or address, or else of the session.
- `target` is the item's key, or the query's.
- `repeat` counts equal events within one request or file, from 0. So a retry produces the same rows
  again, and repeats inside one upload all count. An event with neither a time nor an id takes its
  arrival number, negated. Only `service/imports/file_matching.py` compares such events.
- An event with an id is a duplicate only of one with the same id and content, and the same time if
  it states one.

The table also has `from_public_key`, which is 1 for an event posted with a public key. It is the
same for a whole request, so these arrays leave it out.
"""

from collections.abc import Callable, Sequence

import numpy as np

from coterie.core.ingestion.records.events import VISITOR_FIELDS, EventBatch
from coterie.core.ingestion.records.times import NO_TIME
from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories.id_mapping import IdKind

VISITOR, TIME, TARGET, TYPE, SESSION, REPEAT, ARRIVAL, ID = range(8)
# An event's content, excluding its time.
CONTENT = [VISITOR, TARGET, TYPE, SESSION]


def encode_event_rows(
    batch: EventBatch,
    intern: Callable[[IdKind, Sequence[str]], Integers],
    first_arrival: int,
    received: int,
    date_order: int = 0,
) -> Integers:
    """Return the batch's rows, sorted by visitor. `date_order` is a column of `batch.times`."""
    keys = {kind: np.zeros(len(batch.positions), np.int64) for kind in IdKind}
    for field, column in batch.columns.items():
        kind = IdKind[field.upper()]
        keys[kind] = intern(kind, column.values)[column.codes]
    arrival = first_arrival + batch.positions
    time = batch.times[:, date_order]
    visitor_keys = [keys[IdKind[field.upper()]] for field in VISITOR_FIELDS]
    rows = np.column_stack(
        [
            np.select([key > 0 for key in visitor_keys], visitor_keys),
            np.where(time == NO_TIME, received, time),
            keys[IdKind.ITEM] + keys[IdKind.QUERY],
            keys[IdKind.TYPE],
            keys[IdKind.SESSION],
            np.where(time == NO_TIME, -1 - arrival, 0),
            arrival,
            keys[IdKind.ID],
        ]
    )
    return rows[np.argsort(rows[:, VISITOR], kind="stable")]


def number_repeats(rows: Integers) -> Integers:
    """Sort rows in the table's order, and number equal ones. Requires all rows of each visitor.

    Of equal rows that share an id, the first is kept.
    """
    has_ids = rows[:, ID].any()
    sort_columns = [ID] * bool(has_ids) + [SESSION, TYPE, TARGET, TIME, VISITOR]
    rows = rows[np.lexsort(rows[:, sort_columns].T)]
    if has_ids:
        keys = rows[:, sort_columns]
        rows = rows[np.append(True, (keys[1:] != keys[:-1]).any(axis=1)) | (rows[:, ID] == 0)]
    compared = np.flatnonzero((rows[:, REPEAT] == 0) & (rows[:, ID] == 0))
    content = rows[compared, :REPEAT]
    position = np.arange(len(compared))
    starts_run = np.ones(len(compared), np.bool_)
    starts_run[1:] = (content[1:] != content[:-1]).any(axis=1)
    rows[compared, REPEAT] = position - np.maximum.accumulate(position * starts_run)
    return rows
