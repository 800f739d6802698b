"""Writing and reading usage events. `event_rows` describes a row."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from coterie.core.ingestion.records.events import EventBatch
from coterie.core.ingestion.records.overlap import find_indexes, fingerprint_rows
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.hashing import Hashes
from coterie.storage.repositories import event_imports, event_rows, id_mapping
from coterie.storage.repositories.event_rows import ARRIVAL, ID, REPEAT, TARGET, TIME, VISITOR
from coterie.storage.repositories.sites import Site, bump_data_revision
from coterie.storage.tables import KEY_LIST

# An array per column name.
type EventPage = dict[str, Integers]

PAGE_SIZE = 100_000
KEYS_PER_PAGE = 2_000
MAX_VISITOR_KEY = 2**62
USAGE_COLUMNS = ("visitor", "session", "target", "type", "time", "arrival", "from_public_key")

_COLUMNS = ("visitor", "time", "target", "type", "session", "repeat", "arrival")


def add_events(site: Site, batch: EventBatch, now: int, from_public_key: bool = False) -> int:
    """Store a request's events, and return the number of new ones. Requires a transaction."""
    first_arrival = reserve_arrivals(site, len(batch.positions))
    intern = partial(id_mapping.intern_ids, site)
    rows = event_rows.encode_event_rows(batch, intern, first_arrival, now)
    rows = event_rows.number_repeats(rows)
    added_count, duplicated = insert_event_rows(site, rows, from_public_key)
    if len(duplicated):
        event_imports.add_request_references(site, duplicated)
    return added_count


def insert_event_rows(
    site: Site, rows: Integers, from_public_key: bool = False
) -> tuple[int, Integers]:
    """Store rows from `number_repeats`. Requires a transaction.

    Returns the number of new rows, and the arrival numbers of the events that the rest duplicate.
    """
    has_id = rows[:, ID] > 0
    columns: tuple[str, ...] = _COLUMNS
    without_id, with_id = rows[~has_id], rows[has_id]
    values, duplicated = without_id[:, :ID], np.zeros(0, np.int64)
    if from_public_key:
        columns, values = (*columns, "from_public_key"), np.insert(values, ID, 1, axis=1)
    added_count = site.db.insert_or_ignore("events", site.key, columns, values)
    if added_count < len(without_id):
        arrivals = _find_arrivals_by_key(site, without_id)
        duplicated = arrivals[arrivals != without_id[:, ARRIVAL]]
    if len(with_id):
        arrivals = _find_arrivals_by_id(site, with_id)
        duplicated = np.append(duplicated, arrivals[arrivals >= 0])
        # A new id makes an event new, so it takes the next free repeat number.
        event = "{0}, {1}, {2}, {3}, {4}"
        sql = f"""INSERT INTO events (site, {", ".join(_COLUMNS)}, id, from_public_key)
                  VALUES ({site.key}, {event}, (
                      SELECT coalesce(max(repeat) + 1, 0) FROM events WHERE site = {site.key}
                      AND (visitor, time, target, type, session) = ({event})
                      AND repeat >= 0), {{5}}, {{6}}, {int(from_public_key)})"""
        new_rows = np.delete(with_id[arrivals < 0], REPEAT, axis=1)
        added_count += site.db.execute_bulk(sql, new_rows.tolist())
    if added_count:
        sql = """UPDATE sites SET events = events + $2, oldest_added =
                 CASE WHEN $3 < oldest_added THEN $3 ELSE oldest_added END WHERE key = $1"""
        site.execute(sql, added_count, int(rows[:, TIME].min()))
    return added_count, duplicated


def count_new_rows(site: Site, rows: Integers) -> int:
    """Count the rows that `insert_event_rows` would store."""
    has_id = rows[:, ID] > 0
    arrivals = _find_arrivals_by_key(site, rows[~has_id]), _find_arrivals_by_id(site, rows[has_id])
    return int(np.count_nonzero(np.concatenate(arrivals) < 0))


def _find_arrivals_by_key(site: Site, rows: Integers) -> Integers:
    """For each row, return the arrival number of the stored event with its primary key, or -1."""
    if not len(rows):
        return np.zeros(0, np.int64)
    source = f"events WHERE site = $1 AND visitor IN {KEY_LIST} AND time BETWEEN $3 AND $4"
    time_range = int(rows[:, TIME].min()), int(rows[:, TIME].max())
    stored = site.fetch_arrays(_COLUMNS, source, _encode_distinct(rows[:, VISITOR]), *time_range)
    return _match_arrivals(rows, np.column_stack(stored), list(range(ARRIVAL)))


def _find_arrivals_by_id(site: Site, rows: Integers) -> Integers:
    """For each row, return the arrival number of the same event with the same id, or -1.

    A row without a time matches at any time, so that its retry is a duplicate.
    """
    source = f"""events WHERE id IN (SELECT value FROM json_each($1)) AND id IS NOT NULL
                 AND +visitor IN {KEY_LIST}"""
    key_lists = _encode_distinct(rows[:, ID]), _encode_distinct(rows[:, VISITOR])
    stored = np.column_stack(site.db.fetch_arrays((*_COLUMNS, "id"), source, key_lists))
    if not len(stored):
        return np.full(len(rows), -1)
    at_any_time = _match_arrivals(rows, stored, [*event_rows.CONTENT, ID])
    at_same_time = _match_arrivals(rows, stored, [*event_rows.CONTENT, ID, TIME])
    return np.where(rows[:, REPEAT] < 0, at_any_time, at_same_time)


def _match_arrivals(rows: Integers, stored: Integers, columns: list[int]) -> Integers:
    indexes = find_indexes(fingerprint_rows(rows[:, columns]), fingerprint_rows(stored[:, columns]))
    return np.append(stored[:, ARRIVAL], -1)[indexes]


def _encode_distinct(keys: Integers) -> str:
    return str(list(set(keys.tolist())))


def read_arrivals(site: Site, check_cancelled: Callable[[], None]) -> Integers:
    """Return the arrival numbers of all the site's events."""
    return np.concatenate(list(_scan_rows(site, check_cancelled, ("arrival",)))).ravel()


def read_untimed(
    site: Site, check_cancelled: Callable[[], None]
) -> tuple[Integers, Integers, Hashes]:
    """Return the arrival numbers (sorted), times and content fingerprints of the events that were
    sent with neither a time nor an id.
    """
    pages = []
    for page in _scan_rows(site, check_cancelled):
        rows = page[page[:, REPEAT] < 0]
        fingerprints = fingerprint_rows(rows[:, event_rows.CONTENT]).view(np.int64)
        pages.append(np.column_stack([rows[:, ARRIVAL], rows[:, TIME], fingerprints]))
    untimed = np.concatenate(pages)
    order = np.argsort(untimed[:, 0])
    return untimed[order, 0], untimed[order, 1], untimed[order, 2].view(np.uint64)


def delete_arrivals(
    site: Site, referenced: Mask, exclusive: Mask, check_cancelled: Callable[[], None]
) -> tuple[int, int, Integers]:
    """Delete the events in `exclusive`, a mask by arrival number, that no request references.

    Returns the number deleted, the number kept of those in `referenced`, and the targets of those
    in `exclusive`.
    """
    sql = f"""DELETE FROM events WHERE site = {site.key}
              AND ({", ".join(_COLUMNS)}) = ({", ".join(["{}"] * len(_COLUMNS))})"""
    deleted_count = referenced_count = 0
    targets = np.zeros(0, np.int64)
    for page in _scan_rows(site, check_cancelled):
        rows = page[page[:, ARRIVAL] < len(referenced)]
        referenced_count += int(np.count_nonzero(referenced[rows[:, ARRIVAL]]))
        rows = rows[exclusive[rows[:, ARRIVAL]]]
        targets = np.union1d(targets, rows[:, TARGET])
        for batch in site.db.iterate_batches(len(rows)):
            check_cancelled()
            arrivals = rows[batch, ARRIVAL]
            with site.bulk_transaction():
                requested = event_imports.read_references(site, event_imports.NO_JOB, arrivals)
                unreferenced = rows[batch][~np.isin(arrivals, requested)]
                row_count = site.db.execute_bulk(sql, unreferenced.tolist())
                site.increment_counter("events", -row_count)
                bump_data_revision(site)
            deleted_count += row_count
    return deleted_count, referenced_count - deleted_count, targets


def _scan_rows(
    site: Site, check_cancelled: Callable[[], None], columns: tuple[str, ...] = _COLUMNS
) -> Iterator[Integers]:
    for page in iterate_event_pages(site, columns=columns):
        check_cancelled()
        yield np.column_stack(list(page.values()))


def reserve_arrivals(site: Site, count: int) -> int:
    """Return the first of `count` new arrival numbers. Requires a transaction."""
    return site.increment_counter("arrivals", count) - count


def get_next_arrival(site: Site) -> int:
    """Return a number above every stored event's arrival number, and above no later event's."""
    return int(site.fetch_value("SELECT arrivals FROM sites WHERE key = $1") or 0)


def iterate_event_pages(
    site: Site,
    after: int = 0,
    columns: tuple[str, ...] = USAGE_COLUMNS,
    until: int = MAX_VISITOR_KEY,
) -> Iterator[EventPage]:
    """Yield the events with `after < visitor <= until`. Short reads do not block checkpoints."""
    while after < until:
        last = min(find_visitor_at_offset(site, after, PAGE_SIZE), until)
        yield _read_page(site, columns, "site = $1 AND visitor > $2 AND visitor <= $3", after, last)
        after = last


def iterate_visitor_pages(site: Site, visitor_keys: Integers) -> Iterator[EventPage]:
    return _iterate_pages_by_key(site, f"site = $1 AND visitor IN {KEY_LIST}", visitor_keys)


def iterate_signed_in_pages(site: Site, session_keys: Integers) -> Iterator[EventPage]:
    """Yield those events of the sessions that have a user."""
    where = f"+site = $1 AND session IN {KEY_LIST} AND session <> 0 AND session <> visitor"
    return _iterate_pages_by_key(site, where, session_keys)


def _iterate_pages_by_key(site: Site, where: str, keys: Integers) -> Iterator[EventPage]:
    for page_keys in np.array_split(keys, len(keys) // KEYS_PER_PAGE + 1):
        yield _read_page(site, USAGE_COLUMNS, where, str(page_keys.tolist()))


def _read_page(site: Site, columns: tuple[str, ...], where: str, *values: object) -> EventPage:
    arrays = site.fetch_arrays(columns, f"events WHERE {where}", *values)
    return dict(zip(columns, arrays, strict=True))


def find_visitor_at_offset(site: Site, after: int, offset: int) -> int:
    """Return the visitor of the event at `offset`, among the events with `visitor > after`."""
    sql = """SELECT visitor FROM events WHERE site = $1 AND visitor > $2
             ORDER BY visitor LIMIT 1 OFFSET $3"""
    return int(site.fetch_value(sql, after, offset) or MAX_VISITOR_KEY)


def find_recent_visitor_bound(site: Site, max_events: int) -> int:
    """Return the visitor key above which the site has at most `max_events` events."""
    sql = "SELECT visitor FROM events WHERE site = $1 ORDER BY visitor DESC LIMIT 1 OFFSET $2"
    return int(site.fetch_value(sql, max_events) or 0)
