"""Splitting events into sessions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coterie.core.preprocessing.events import EventLog
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset, add_tuples
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import compute_offsets

EVENTS_PER_PARTITION = 250_000


@dataclass(frozen=True)
class Sessions:
    """Session `s` holds `items[starts[s]:starts[s + 1]]`, oldest first, with repeats.

    Visitors are indexed from 0, and each visitor's sessions are adjacent. `is_identified` is false
    for a visitor who is only an anonymous session. `timed_step_count` counts the consecutive events
    within sessions whose times differ. `weights` is empty or parallel to `items`. `time` and
    `arrival` are those of each session's first event.
    """

    starts: Integers
    items: Indexes
    visitor: Indexes
    visitor_keys: Integers
    is_identified: Mask
    step_count: int
    timed_step_count: int
    weights: Floats
    time: Integers
    arrival: Integers

    @property
    def visitor_count(self) -> int:
        return len(self.visitor_keys)

    @property
    def visitor_starts(self) -> Integers:
        """The offsets of each visitor's events in `items`."""
        return self.starts[np.searchsorted(self.visitor, np.arange(self.visitor_count + 1))]

    def select(self, mask: Mask) -> Sessions:
        """Return the sessions in `mask`, with their visitors reindexed."""
        lengths = np.diff(self.starts)
        events, new_visitor = np.repeat(mask, lengths), _find_run_starts(self.visitor[mask])
        remaining_visitors = self.visitor[mask][new_visitor]
        return Sessions(
            starts=compute_offsets(lengths[mask]),
            items=self.items[events],
            visitor=np.cumsum(new_visitor, dtype=np.int32) - 1,
            visitor_keys=self.visitor_keys[remaining_visitors],
            is_identified=self.is_identified[remaining_visitors],
            step_count=self.step_count,
            timed_step_count=self.timed_step_count,
            weights=self.weights[events] if len(self.weights) else self.weights,
            time=self.time[mask],
            arrival=self.arrival[mask],
        )


class SessionCounts(NamedTuple):
    """`timed_share`, the share of steps with a time gap, is near 1 for pages, 0 for baskets."""

    events: int
    sessions: int
    visitors: int
    timed_share: float


def count_sessions(sessions: PartitionedDataset[Sessions]) -> SessionCounts:
    events, count, visitors, steps, timed_steps = sessions.map_reduce(_count_partition, add_tuples)
    return SessionCounts(events, count, visitors, timed_steps / max(steps, 1))


def _count_partition(partition: Sessions) -> tuple[int, ...]:
    step_counts = partition.step_count, partition.timed_step_count
    return len(partition.items), len(partition.visitor), partition.visitor_count, *step_counts


def split_sessions(usage: EventLog, gap_ms: int, progress: Progress) -> Sessions:
    """Group events by their session key, or without one by pauses of more than `gap_ms`."""
    return split_indexed_sessions(usage, gap_ms, progress)[0]


def split_indexed_sessions(
    usage: EventLog, gap_ms: int, progress: Progress
) -> tuple[Sessions, Integers]:
    """Return the sessions, and the index in `usage` of each of their events."""
    visitors = usage.visitor
    sorted_events, visitor_keys, new_visitors, new_sessions, timed_steps = [], [], [], [], 0
    batches = _partition_by_visitor(visitors)
    for events in batches:
        progress.check_cancelled()
        keys = (usage.arrival, usage.time, usage.session, visitors)
        events = events[np.lexsort([key[events] for key in keys])]
        time, new_visitor = usage.time[events], _find_run_starts(visitors[events])
        new_session = new_visitor | find_session_starts(usage.session[events], time, gap_ms)
        timed_steps += int(np.count_nonzero(_find_run_starts(time) & ~new_session))
        sorted_events.append(events)
        visitor_keys.append(visitors[events[new_visitor]])
        new_visitors.append(new_visitor[new_session])
        new_sessions.append(new_session)
    starts = np.flatnonzero(np.concatenate([*new_sessions, [True]]))
    visitor = np.cumsum(np.concatenate(new_visitors), dtype=np.int32) - 1
    events = np.concatenate(sorted_events)
    first_events = events[starts[:-1]]
    sessions = Sessions(
        starts=starts,
        items=usage.item[events],
        visitor=visitor,
        visitor_keys=np.concatenate(visitor_keys),
        is_identified=np.bincount(visitor, usage.session[first_events] != visitors[first_events])
        > 0,
        step_count=len(events) - len(visitor),
        timed_step_count=timed_steps,
        weights=usage.weight[events] if len(usage.weight) else usage.weight,
        time=usage.time[first_events],
        arrival=usage.arrival[first_events],
    )
    return sessions, events


def find_session_starts(session: Integers, time: Integers, gap_ms: int) -> Mask:
    """Mark the session starts among a visitor's events, sorted by session key and time."""
    follows_gap: Mask = (session == 0) & (np.diff(time, prepend=time[:1]) > gap_ms)
    return _find_run_starts(session) | follows_gap


def _partition_by_visitor(visitors: Integers) -> list[Integers]:
    """Split event indexes by visitor, into batches that sort between cancellation checks."""
    # An odd count spreads keys that step by a power of two.
    count = len(visitors) // EVENTS_PER_PARTITION | 1
    batch_indexes = (visitors % count).astype(np.uint16)
    ends = np.cumsum(np.bincount(batch_indexes, minlength=count))
    return np.split(np.argsort(batch_indexes, kind="stable"), ends[:-1])


def _find_run_starts(values: Indexes | Integers) -> Mask:
    """Mark the first value of each run of equal values."""
    is_start = np.ones(len(values), np.bool_)
    is_start[1:] = values[1:] != values[:-1]
    return is_start
