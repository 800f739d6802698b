"""Transitions: direct steps from one item to another (Paliouras et al., section 6.1)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coterie.core.model.recipe import MiningConfig
from coterie.core.model.schema import Vocabulary
from coterie.core.preprocessing.sessions import Sessions, find_session_starts
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS, Units, build_item_sets, sort_units
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset, SparseCounts, add_counts
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import build_indicator_matrix

# The automatic `min_frequency` keeps at most this many transitions.
MAX_AUTO_TRANSITIONS = 20_000


@dataclass(frozen=True)
class Transitions:
    """Distinct transitions as sorted `keys`, with their occurrence and visitor counts."""

    item_count: int
    keys: Integers
    frequency: Integers
    visitor_counts: Integers

    @cached_property
    def endpoints(self) -> Indexes:
        """A (source item, target item) row for each transition."""
        return np.column_stack(np.divmod(self.keys, self.item_count)).astype(np.int32)

    def find_eligible(self, mining: MiningConfig) -> Mask:
        """Mark the features of `mining`, whose `min_frequency` and `min_support` are resolved."""
        is_supported = (self.visitor_counts > 1) | mining.allows_single_visitor
        return is_supported & (self.frequency >= (mining.min_frequency or 1))

    def select(self, mask: Mask) -> Transitions:
        return Transitions(
            self.item_count, self.keys[mask], self.frequency[mask], self.visitor_counts[mask]
        )


@dataclass(frozen=True)
class TransitionSteps:
    """A partition's occurrences of the transitions `keys`, in session order.

    `transition` indexes `keys`. `has_next` is true if the next step is in the same session and
    starts where this one ends.
    """

    keys: Integers
    transition: Indexes
    session: Indexes
    visitor: Indexes
    has_next: Mask


def count_transitions(steps: PartitionedDataset[TransitionSteps], item_count: int) -> Transitions:
    keys, counts = steps.map_reduce(_count_partition, add_counts)
    return Transitions(item_count, keys, counts[:, 0], counts[:, 1])


def _count_partition(steps: TransitionSteps) -> SparseCounts:
    count = len(steps.keys)
    frequency = np.bincount(steps.transition, minlength=count)
    visitors = count_distinct_by_group(steps.transition, steps.visitor, count)
    return SparseCounts(steps.keys, np.column_stack([frequency, visitors]))


def filter_steps(steps: TransitionSteps, keys: Integers) -> TransitionSteps:
    """Keep the steps whose transition is in `keys`, and reindex them accordingly."""
    selected = np.flatnonzero(np.isin(steps.keys, keys)[steps.transition])
    transition = np.searchsorted(keys, steps.keys).astype(np.int32)[steps.transition[selected]]
    has_next = steps.has_next[selected] & _is_next_adjacent(selected)
    return TransitionSteps(
        keys, transition, steps.session[selected], steps.visitor[selected], has_next
    )


def find_steps(sessions: Sessions, servable: Mask, progress: Progress) -> TransitionSteps:
    """Return the steps between two different servable items, except in overlong sessions."""
    progress.check_cancelled()
    lengths, items = np.diff(sessions.starts), sessions.items
    session = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    moves = np.flatnonzero((session[:-1] == session[1:]) & (items[:-1] != items[1:]))
    start, end, session = items[moves], items[moves + 1], session[moves]
    progress.check_cancelled()
    item_sets = build_item_sets(sessions.starts, items, len(servable))
    is_usable = np.diff(item_sets.indptr) <= MAX_UNIT_ITEMS
    steps = np.flatnonzero(servable[start] & servable[end] & is_usable[session])
    session, item_index = session[steps], np.cumsum(servable) - 1
    item_count = int(servable.sum())
    progress.check_cancelled()
    keys = _encode_keys(item_index[start[steps]], item_index[end[steps]], item_count)
    keys, transition = np.unique(keys, return_inverse=True)
    has_next = _is_next_adjacent(steps) & (np.diff(session, append=-1) == 0)
    visitor = sessions.visitor[session]
    return TransitionSteps(keys, transition.astype(np.int32), session, visitor, has_next)


def choose_min_frequency(transitions: Transitions, min_support: int) -> int:
    """Return `min_support`, below which no edge exists, or more to limit the feature count."""
    descending = np.sort(transitions.frequency)[::-1]
    first_excluded = descending[MAX_AUTO_TRANSITIONS:][:1]
    return max(min_support, int(first_excluded.sum()) + 1)


def build_transition_units(
    units: Units, steps: TransitionSteps, is_mined: Mask, unit: str
) -> Units:
    """Return the sessions or users as sets of the transitions in `is_mined`."""
    unit_indexes = steps.session if unit == "session" else steps.visitor
    selected = is_mined[steps.transition]
    shape = (len(units.source_indexes) + units.overlong_count, len(is_mined))
    features = build_indicator_matrix(unit_indexes[selected], steps.transition[selected], shape)
    return sort_units(replace(units, features=features[units.source_indexes]))


def find_previous_items(items: Indexes, session: Integers, time: Integers, gap_ms: int) -> Indexes:
    """Return the previous item in the session, or -1, for a visitor's events, oldest first."""
    order = np.argsort(session, kind="stable")
    previous_items = np.empty_like(items)
    is_start = find_session_starts(session[order], time[order], gap_ms)
    previous_items[order] = np.where(is_start, -1, np.roll(items[order], 1))
    return previous_items


def find_transition_features(
    vocabulary: Vocabulary, items: Indexes, previous_items: Indexes | None = None
) -> Indexes:
    """Return, for each of `items`, the feature of the transition that reached it, or -1.

    By default `items` are one session. An item of -1 is unknown to the model. Requires a
    vocabulary with at least one transition.
    """
    if previous_items is None:
        previous_items = np.insert(items, 0, -1)[:-1]
    keys = _encode_keys(previous_items, items, vocabulary.layout.items)
    indexes = vocabulary.transition_keys.searchsorted(keys)
    is_known = vocabulary.transition_keys.take(indexes, mode="clip") == keys
    is_known &= (previous_items >= 0) & (items >= 0)
    offset = vocabulary.layout.get_offset("transitions")
    return np.where(is_known, indexes + offset, -1).astype(np.int32)


def count_distinct_by_group(
    group: Indexes | Integers, member: Indexes, group_count: int
) -> Integers:
    shape = (group_count, int(member.max(initial=0)) + 1)
    return np.diff(build_indicator_matrix(group, member, shape).indptr).astype(np.int64)


def _encode_keys(start: Indexes | Integers, end: Indexes | Integers, item_count: int) -> Integers:
    return start.astype(np.int64) * item_count + end


def _is_next_adjacent(positions: Integers) -> Mask:
    adjacent: Mask = np.diff(positions, append=-1) == 1
    return adjacent
