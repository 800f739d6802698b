"""Tombstones: recording them at an erasure, and matching later input and restored data.

An event predates an erasure if its time is not after the erasure's. An event without a time does
if it comes from a file, or if it is posted again with the id of an erased event.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from coterie.core.ingestion.records.columns import EncodedColumn, encode_column
from coterie.core.ingestion.records.events import VISITOR_FIELDS, EventBatch
from coterie.core.ingestion.records.times import DAY_MS, NO_TIME
from coterie.core.runtime.arrays import Integers, Mask
from coterie.service.identifier_hashing import create_identifier_hasher
from coterie.storage.repositories import erasures, id_mapping, personal_data
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.personal_data import VISITOR_KINDS, DataSubject
from coterie.storage.repositories.sites import Site

# The field of a session that was erased with all its events, including those of signed-in users.
_WHOLE_SESSION = "whole_session"
_NOT_ERASED = -1
_SECOND_MS = 1000

type Hasher = Callable[..., str]


def create_hasher(site: Site) -> Hasher:
    """Return the digest function of a field, an id and qualifiers. Call outside a transaction."""
    hash_identifier = create_identifier_hasher(site)
    return lambda *parts: hash_identifier("\0".join(("tombstone", *parts)))


def record_erasure(
    site: Site, hasher: Hasher, subject: DataSubject, now: int, last_import: int
) -> None:
    """Requires the erasure's transaction, before the subject's events are deleted."""
    digests = [
        hasher(_WHOLE_SESSION if subject.is_session else IdKind(kind).name.lower(), name)
        for kind, name, _ in subject.identifiers
    ]
    # A retry cannot be recognised by `now` if it has no time, or the sender's clock is ahead.
    for event in personal_data.read_events(site, subject):
        visitor = (IdKind(event.visitor_kind).name.lower(), event.visitor)
        if event.id is not None:
            digests.append(hasher(*visitor, "id", event.id))
        if event.time > now - _SECOND_MS:
            digests.append(hasher(*visitor, "time", str(event.time)))
    erasures.add_tombstones(site, dict.fromkeys(digests, now), last_import)


def iterate_erased_subjects(
    site: Site, hasher: Hasher, digests: Collection[str]
) -> Iterator[DataSubject]:
    """Yield the stored subjects that have a tombstone among `digests`, users before sessions."""
    for kind in VISITOR_KINDS:
        for name in personal_data.list_visitor_ids(site, kind):
            field = _WHOLE_SESSION if kind is IdKind.SESSION else kind.name.lower()
            if hasher(field, name) in digests:
                yield personal_data.find_subject(site, {kind: name})
            elif kind is IdKind.SESSION and hasher("session", name) in digests:
                keys = id_mapping.find_keys(site, kind, [name]).tolist()
                yield personal_data.find_session_subject(site, keys)


def drop_erased_events(site: Site, batch: EventBatch) -> EventBatch:
    """Return a request's `batch` without the events that match a tombstone."""
    if not site.erasure_revision:
        return batch
    matcher = TombstoneMatcher(site, is_file=False)
    matcher.collect_sessions(batch)
    return batch.select(~matcher.match_events(batch))


@dataclass
class TombstoneMatcher:
    """`sessions` has tombstones for the sessions that only the input links to an erased user."""

    site: Site
    is_file: bool
    time_column: int = 0
    import_id: int = erasures.ALL_IMPORTS

    def __post_init__(self) -> None:
        self.sessions: dict[str, int] = {}
        self._hasher = create_hasher(self.site)

    def collect_sessions(self, batch: EventBatch) -> None:
        if (sessions := batch.columns.get("session")) is None:
            return
        erasure_times = self._get_erasure_times(batch, VISITOR_FIELDS[:-1])
        for row in np.flatnonzero(self._match_times(batch, erasure_times) & sessions.is_nonempty()):
            digest = self._hasher("session", sessions.values[sessions.codes[row]])
            self.sessions[digest] = max(int(erasure_times[row]), self.sessions.get(digest, 0))

    def match_events(self, batch: EventBatch) -> Mask:
        times = self._get_erasure_times(batch, VISITOR_FIELDS)
        if (sessions := batch.columns.get("session")) is not None:
            times = np.maximum(times, self._look_up_column(_WHOLE_SESSION, sessions))
        return self._match_times(batch, times)

    def match_robot_days(self, robot_days: set[tuple[str, str, int]]) -> set[tuple[str, str, int]]:
        times = self._look_up_digests(self._hasher(field, name) for field, name, _ in robot_days)
        return {day for day, time in zip(robot_days, times, strict=True) if day[2] * DAY_MS <= time}

    def _get_erasure_times(self, batch: EventBatch, fields: tuple[str, ...]) -> Integers:
        """Return each row's erasure time, by the first of `fields` that the row has."""
        times = np.full(len(batch.positions), _NOT_ERASED, np.int64)
        for field in reversed(fields):
            if (column := batch.columns.get(field)) is not None:
                times = np.where(column.is_nonempty(), self._look_up_column(field, column), times)
        return times

    def _match_times(self, batch: EventBatch, erasure_times: Integers) -> Mask:
        has_tombstone, times = erasure_times != _NOT_ERASED, batch.times[:, self.time_column]
        # A time in whole seconds may be truncated, so it stands for the end of that second.
        latest_times = np.where(times % _SECOND_MS == 0, times + _SECOND_MS - 1, times)
        is_earlier = np.where(times == NO_TIME, self.is_file, latest_times <= erasure_times)
        is_erased: Mask = has_tombstone & is_earlier
        if len(rows := np.flatnonzero(has_tombstone & ~is_earlier)):
            digests = (self._hash_event(batch, row, int(times[row])) for row in rows.tolist())
            is_erased[rows] = self._look_up_digests(digests) != _NOT_ERASED
        return is_erased

    def _hash_event(self, batch: EventBatch, row: int, time: int) -> str:
        event = {field: column.values[column.codes[row]] for field, column in batch.columns.items()}
        field = next(field for field in VISITOR_FIELDS if event.get(field))
        qualifier = ("id", event.get("id", "")) if time == NO_TIME else ("time", str(time))
        return self._hasher(field, event[field], *qualifier)

    def _look_up_column(self, field: str, column: EncodedColumn) -> Integers:
        times = self._look_up_digests(self._hasher(field, name) for name in column.values)
        return times[column.codes]

    def _look_up_digests(self, digests: Iterable[str]) -> Integers:
        column = encode_column(list(digests))
        stored_times = erasures.find_tombstones(self.site, column.values, self.import_id)
        times = [
            max(stored_times.get(digest, _NOT_ERASED), self.sessions.get(digest, _NOT_ERASED))
            for digest in column.values
        ]
        return np.array(times, np.int64)[column.codes]
