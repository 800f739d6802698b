"""Statistics of a file's events, accumulated during the import."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from coterie.core.ingestion.records.events import VISITOR_FIELDS, EventBatch
from coterie.core.ingestion.records.times import NO_TIME

# Above this number of distinct items, the less frequent half is evicted to bound memory.
MAX_TRACKED_ITEMS = 400_000


@dataclass
class EventSummary:
    min_visitors: int
    event_count: int = 0
    view_counts: Counter[str] = field(default_factory=Counter)
    _time_bounds: list[list[int]] = field(default_factory=list)
    # For each item, the identifiers of each of its first `min_visitors` visitors.
    _visitors: dict[str, list[set[str]]] = field(default_factory=dict)

    def add_batch(self, batch: EventBatch) -> None:
        self.event_count += len(batch.positions)
        if len(times := batch.times[batch.times[:, 0] != NO_TIME]):
            self._time_bounds += [times.min(axis=0).tolist(), times.max(axis=0).tolist()]
        if items := batch.columns.get("item"):
            counts = np.bincount(items.codes, minlength=len(items.values)).tolist()
            for item, count in zip(items.values, counts, strict=True):
                if item and count:
                    self.view_counts[item] += count
        if len(self.view_counts) > MAX_TRACKED_ITEMS:
            self.view_counts = Counter(dict(self.view_counts.most_common(MAX_TRACKED_ITEMS // 2)))
            tracked = self._visitors.keys() & self.view_counts.keys()
            self._visitors = {item: self._visitors[item] for item in tracked}

    def add_visitors(self, batch: EventBatch) -> None:
        """Record the visitors of each item. `get_most_viewed` requires this and `add_batch`."""
        if not (items := batch.columns.get("item")):
            return
        visitors = np.full(len(batch.positions), "", object)
        for column in filter(None, map(batch.columns.get, reversed(VISITOR_FIELDS))):
            values = np.array(column.values, object)[column.codes]
            visitors = np.where(column.is_nonempty(), values, visitors)
        sessions = batch.get_column("session")
        rows = zip(items.codes.tolist(), visitors.tolist(), sessions.codes.tolist(), strict=True)
        for item_code, visitor, session_code in set(rows):
            identifiers = {visitor, sessions.values[session_code]} - {""}
            groups = self._visitors.setdefault(items.values[item_code], [])
            if len(groups) < self.min_visitors:
                linked = [group for group in groups if not group.isdisjoint(identifiers)]
                groups[:] = [group for group in groups if group.isdisjoint(identifiers)]
                groups.append(identifiers.union(*linked))

    def get_most_viewed(self, limit: int) -> list[tuple[str, int]]:
        """Return the top items with `min_visitors` visitors or more. Others may be private URLs."""
        ranked = self.view_counts.most_common()
        shared = (pair for pair in ranked if len(self._visitors[pair[0]]) >= self.min_visitors)
        return list(islice(shared, limit))

    def get_time_range(self, date_order: int) -> tuple[int | None, int | None]:
        times = [bound[date_order] for bound in self._time_bounds]
        return min(times, default=None), max(times, default=None)
