"""The split of a site's latest sessions into validation and test cases."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import NO_FEATURES, VisitorFeatures
from coterie.core.preprocessing.sessions import Sessions, count_sessions
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.hashing import hash_integers
from coterie.core.runtime.partitions import PartitionedDataset

# 10% of sessions are held out, within this range; up to 20% to reach its lower bound.
HOLDOUT_SIZE_RANGE = (1_000, 20_000)
# They are chosen among this many latest sessions, which bounds what partitions send.
SESSION_POOL_SIZE = 100_000
MIN_CASES, MAX_CASES, CASES_PER_SESSION = 400, 4_000, 3
# A basket case has at most this many input items, and 20% of the basket as targets.
MAX_BASKET_INPUT = 30
# 20% of visitors form the test split.
TEST_VISITOR_STRIDE = 5


class HoldoutCase(NamedTuple):
    """A visitor's history, and the new items that they used next."""

    visitor: VisitorFeatures
    expected: Indexes

    @property
    def sample_weight(self) -> float:
        """The weight of each target. A basket's are alternatives; a user's are only correlated."""
        return float(len(self.expected) ** (-0.5 if self.visitor.is_user_history else -1.0))


class CaseSplit(NamedTuple):
    """No visitor has cases in both lists."""

    validation: list[HoldoutCase]
    test: list[HoldoutCase]


class Holdout(NamedTuple):
    train_sessions: PartitionedDataset[Sessions]
    session_cases: CaseSplit
    user_cases: CaseSplit
    is_ordered: bool  # most events have distinct times, so their order is the visitor's


class _SampledCase(NamedTuple):
    rank: int  # in the sample, across partitions
    visitor_key: int
    case: HoldoutCase


class _Partition:
    """One partition's sessions, with those whose `arrival` is among `arrivals` held out."""

    def __init__(self, sessions: Sessions, servable: Mask, arrivals: Integers) -> None:
        self.sessions, self.is_held_out = sessions, np.isin(sessions.arrival, arrivals)
        self.servable_indexes = np.where(servable, np.cumsum(servable, dtype=np.int32) - 1, -1)

    def select_train_sessions(self) -> Sessions:
        return self.sessions.select(~self.is_held_out)

    def collect_sessions(self, arrivals: Integers) -> list[_SampledCase]:
        """Return the held-out sessions that can form a case, as yet without targets."""
        sessions, indexes = self.sessions, np.flatnonzero(self.is_held_out)
        cases: list[_SampledCase] = []
        for rank, index in _match_keys(arrivals, sessions.arrival[indexes]):
            history = self._read_history([indexes[index]])
            if 2 <= len(np.unique(history.items)) <= MAX_UNIT_ITEMS:
                visitor_key = int(sessions.visitor_keys[sessions.visitor[indexes[index]]])
                cases.append(_SampledCase(rank, visitor_key, HoldoutCase(history, NO_FEATURES)))
            if len(cases) == MAX_CASES:
                break
        return cases

    def build_user_cases(self, visitor_keys: Integers) -> list[_SampledCase]:
        """Return a case for each returning visitor with new items in the held-out sessions."""
        sessions, is_held_out, cases = self.sessions, self.is_held_out, list[_SampledCase]()
        starts = np.searchsorted(sessions.visitor, np.arange(sessions.visitor_count + 1))
        returning = np.intersect1d(sessions.visitor[is_held_out], sessions.visitor[~is_held_out])
        for rank, index in _match_keys(visitor_keys, sessions.visitor_keys[returning]):
            rows = np.arange(starts[returning[index]], starts[returning[index] + 1])
            rows = rows[np.lexsort((sessions.arrival[rows], sessions.time[rows]))]
            history = self._read_history(rows[~is_held_out[rows]])
            later_items = self._read_history(rows[is_held_out[rows]]).items
            expected = np.setdiff1d(later_items, history.items)
            if len(history.items) and len(expected):
                case = HoldoutCase(history._replace(is_user_history=True), expected)
                cases.append(_SampledCase(rank, int(visitor_keys[rank]), case))
            if len(cases) == MAX_CASES:
                break
        return cases

    def _read_history(self, indexes: Iterable[int]) -> VisitorFeatures:
        starts, weights = self.sessions.starts, self.sessions.weights
        events = np.concatenate([np.arange(starts[index], starts[index + 1]) for index in indexes])
        items = self.servable_indexes[self.sessions.items[events]]
        weights = weights[events[items >= 0]] if len(weights) else weights
        return VisitorFeatures(items[items >= 0], weights=weights)


def split_holdout(sessions: PartitionedDataset[Sessions], servable: Mask) -> Holdout | None:
    """Return None if there are too few cases. Cases index items among the `servable` ones."""
    counts = count_sessions(sessions)
    size = min(int(np.clip(counts.sessions // 10, *HOLDOUT_SIZE_RANGE)), counts.sessions // 5)
    if size < MIN_CASES:
        return None
    times, arrivals, keys = sessions.map_reduce(_build_pool, _merge_pools)
    # Arrival order is independent of keys, and shuffling samples data without times uniformly.
    random, is_ordered = np.random.default_rng(0), counts.timed_share > 0.5
    shuffled = random.permutation(np.argsort(arrivals, kind="stable"))
    latest = random.permutation(shuffled[np.argsort(times[shuffled], kind="stable")][-size:])
    arrivals, visitor_keys = arrivals[latest], np.array([*dict.fromkeys(keys[latest].tolist())])
    partitions = sessions.map(_Partition, servable, arrivals)
    held_out = partitions.map_reduce(_Partition.collect_sessions, _merge_cases, arrivals)
    returning = partitions.map_reduce(_Partition.build_user_cases, _merge_cases, visitor_keys)
    test_keys = set(visitor_keys[::TEST_VISITOR_STRIDE].tolist())
    session_cases = _split_cases(_sample_session_cases(held_out, is_ordered, random), test_keys)
    user_cases = _split_cases(returning, test_keys)
    session_count = len(session_cases.validation) // CASES_PER_SESSION
    if max(session_count, len(user_cases.validation)) < MIN_CASES // 4:
        return None
    train_sessions = partitions.map(_Partition.select_train_sessions)
    return Holdout(train_sessions, session_cases, user_cases, is_ordered)


def _build_pool(sessions: Sessions) -> Integers:
    """Return three rows: the time, arrival and visitor key of each of the latest sessions."""
    keys = sessions.visitor_keys[sessions.visitor]
    return _merge_pools(np.stack([sessions.time, sessions.arrival, keys]))


def _merge_pools(*pools: Integers) -> Integers:
    times, arrivals, _ = pool = np.hstack(pools)
    return pool[:, np.lexsort((hash_integers(arrivals), times))[-SESSION_POOL_SIZE:]]


def _merge_cases(first: list[_SampledCase], second: list[_SampledCase]) -> list[_SampledCase]:
    return sorted(first + second, key=lambda case: case.rank)[:MAX_CASES]


def _split_cases(cases: Iterable[_SampledCase], test_visitor_keys: set[int]) -> CaseSplit:
    split = CaseSplit([], [])
    for _, visitor_key, case in islice(cases, MAX_CASES):
        (split.test if visitor_key in test_visitor_keys else split.validation).append(case)
    return split


def _match_keys(sample: Integers, keys: Integers) -> list[tuple[int, int]]:
    """Return each common value's index in `sample` and in `keys`, in the order of `sample`."""
    _, ranks, indexes = np.intersect1d(sample, keys, return_indices=True)
    return sorted(zip(ranks.tolist(), indexes.tolist(), strict=True))


def _sample_session_cases(
    sessions: list[_SampledCase], is_ordered: bool, random: np.random.Generator
) -> Iterator[_SampledCase]:
    """Yield a prefix with its next new item or, unless `is_ordered`, a random split of items."""
    for session in sessions * CASES_PER_SESSION:
        items, weights = session.case.visitor.items, session.case.visitor.weights
        first_events = np.unique(items, return_index=True)[1]
        if is_ordered:
            target = np.sort(first_events)[random.integers(1, len(first_events))]
            inputs, targets = np.arange(target), np.array([target])
        else:
            target_count = max(len(first_events) // 5, 1)
            targets, inputs = np.split(random.permutation(first_events), [target_count])
            inputs = inputs[:MAX_BASKET_INPUT]
        history = VisitorFeatures(items[inputs], weights=weights[inputs if len(weights) else []])
        yield session._replace(case=HoldoutCase(history, items[targets]))
