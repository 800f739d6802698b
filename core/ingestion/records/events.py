"""Columnar batches of validated events."""

import re
from collections.abc import Callable, Mapping, Sequence
from ipaddress import ip_address
from typing import Any, NamedTuple

import numpy as np

from coterie.core.ingestion.records.columns import (
    EncodedColumn,
    create_constant_column,
    encode_column,
)
from coterie.core.ingestion.records.ids import normalise_address
from coterie.core.ingestion.records.times import NO_TIME
from coterie.core.runtime.arrays import Integers, Mask

DEFAULT_EVENT_TYPE = "view"
# An event's first non-empty field in this order identifies its visitor.
VISITOR_FIELDS = ("user", "cookie", "address", "session")
STRING_FIELDS = ("user", "session", "item", "query", "type", "id")

_IP_CANDIDATE = re.compile(r"[\da-fA-F]{0,4}[.:][\da-fA-F.:]{2,44}")


class EventBatch(NamedTuple):
    """Events in columns, with a column for each string field that any event has.

    `positions` are line numbers or list indexes. `times` has a column per order of day and month.
    """

    positions: Integers
    times: Integers
    columns: dict[str, EncodedColumn]

    def get_column(self, name: str) -> EncodedColumn:
        """Return the column `name`, with missing values if no event has that field."""
        return self.columns.get(name) or create_constant_column("", len(self.times))

    def select(self, rows: Mask) -> EventBatch:
        if rows.all():
            return self
        columns = {field: column.select(rows) for field, column in self.columns.items()}
        return EventBatch(self.positions[rows], self.times[rows], columns)


def build_event_batch(events: Sequence[Mapping[str, Any]]) -> EventBatch:
    """Convert validated events, with times in milliseconds, to a batch."""
    fields = [field for field in STRING_FIELDS if any(event.get(field) for event in events)]
    columns = {name: encode_column([event.get(name) or "" for event in events]) for name in fields}
    times = [NO_TIME if event.get("time") is None else event["time"] for event in events]
    return EventBatch(np.arange(len(events)), np.array(times, np.int64).reshape(-1, 1), columns)


def is_ip_address(text: str) -> bool:
    try:
        return bool(_IP_CANDIDATE.fullmatch(text) and ip_address(text))
    except ValueError:
        return False


def hash_ip_users(batch: EventBatch, hash_identifier: Callable[[str], str]) -> EventBatch:
    """Move each user id that is an IP address to the `address` column, as a hash."""
    users = batch.columns.get("user")
    if users is None or not any(map(is_ip_address, filter(_IP_CANDIDATE.fullmatch, users.values))):
        return batch
    addresses = [normalise_address(user) if is_ip_address(user) else "" for user in users.values]
    hashes = [address and hash_identifier(address) for address in addresses]
    user_ids = ["" if hashed else user for user, hashed in zip(users.values, hashes, strict=True)]
    existing = batch.get_column("address")
    codes = np.where(existing.is_nonempty(), existing.codes + len(hashes), users.codes)
    columns = batch.columns | {"user": EncodedColumn(user_ids, users.codes)}
    columns["address"] = EncodedColumn(hashes + existing.values, codes)
    return batch._replace(columns=columns)


def normalise_event_type(text: str) -> str:
    return text.strip().lower()
