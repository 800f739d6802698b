"""Navigation paths formed by a community's transitions (Paliouras et al., section 6.4).

Most chains of transitions never occur, so paths grow level by level from the sessions: a candidate
must occur, and both of its subpaths that are one step shorter must be paths.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from coterie.core.model.schema import NavigationPaths
from coterie.core.preprocessing.transitions import (
    Transitions,
    TransitionSteps,
    count_distinct_by_group,
)
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset, SparseCounts, add_counts
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr

MAX_PATH_STEPS = 50
# Limit on the community counts of all candidates' subpaths. It bounds both time and output size.
MAX_COMPARISONS = 20_000_000


class _PathLevel(NamedTuple):
    """The paths of one length. `keys` identify them among that level's candidates."""

    keys: Integers
    items: Indexes
    subpaths: Indexes
    support: Integers
    visitor_counts: Integers
    communities: csr_array

    def select(self, mask: Mask) -> _PathLevel:
        columns: tuple[Any, ...] = self
        return _PathLevel(*(column[np.flatnonzero(mask)] for column in columns))


class _Occurrences(NamedTuple):
    """In one partition, the `candidate` (an index into sorted `keys`) at each of `start_steps`."""

    keys: Integers
    start_steps: Integers
    candidate: Integers


def find_paths(
    transitions: Transitions,
    steps: PartitionedDataset[TransitionSteps] | None,
    communities: csr_array,
    progress: Progress,
) -> tuple[NavigationPaths, bool]:
    """Return the paths, and whether a limit truncated any. `communities` is by transition."""
    count, visitor_counts = len(transitions.keys), transitions.visitor_counts
    subpaths, support = np.full((count, 2), -1, np.int32), np.zeros(count, np.int64)
    keys, items = np.arange(count), transitions.endpoints
    level = _PathLevel(keys, items, subpaths, support, visitor_counts, communities)
    if steps is None:
        return _concatenate_levels([level]), False
    occurrences = steps.map(_list_single_steps)
    support = occurrences.map_reduce(_count_support, add_counts, steps).values[:, 0]
    is_path = (visitor_counts > 1) & (np.diff(communities.indptr) > 0)
    level = level._replace(support=support).select(is_path)
    levels, budget, is_truncated = [level], MAX_COMPARISONS, False
    while len(level.items) and len(levels) <= MAX_PATH_STEPS:
        progress.check_cancelled()
        is_open = level.items[:, 0] != level.items[:, -1]
        occurrences = occurrences.map(_extend_occurrences, steps, level.keys, is_open)
        candidates = occurrences.map_reduce(_count_support, add_counts, steps)
        budget = budget if len(levels) < MAX_PATH_STEPS else 0
        level, cost, is_over_budget = _build_next_level(level, candidates, budget)
        levels.append(level)
        budget, is_truncated = budget - cost, is_truncated or is_over_budget
    return _concatenate_levels(levels), is_truncated


def _list_single_steps(steps: TransitionSteps) -> _Occurrences:
    transition = steps.transition.astype(np.int64)
    return _Occurrences(np.arange(len(steps.keys)), np.arange(len(transition)), transition)


def _extend_occurrences(
    occurrences: _Occurrences, steps: TransitionSteps, path_keys: Integers, is_open: Mask
) -> _Occurrences:
    """Find where two open paths (not loops) start at consecutive steps."""
    keys, start_steps, candidate = occurrences
    is_path = np.isin(keys, path_keys[is_open])[candidate]
    start_steps, path = start_steps[is_path], np.searchsorted(path_keys, keys)[candidate[is_path]]
    first = np.flatnonzero((np.diff(start_steps) == 1) & steps.has_next[start_steps[:-1]])
    keys, candidate = np.unique(path[first] * len(path_keys) + path[first + 1], return_inverse=True)
    return _Occurrences(keys, start_steps[first], candidate)


def _count_support(occurrences: _Occurrences, steps: TransitionSteps) -> SparseCounts:
    """Count the distinct sessions and visitors of each candidate."""
    keys, start_steps, candidate = occurrences
    sessions = count_distinct_by_group(candidate, steps.session[start_steps], len(keys))
    visitors = count_distinct_by_group(candidate, steps.visitor[start_steps], len(keys))
    return SparseCounts(keys, np.column_stack([sessions, visitors]))


def _build_next_level(
    level: _PathLevel, candidates: SparseCounts, budget: int
) -> tuple[_PathLevel, int, bool]:
    """Return the next level, its cost, and whether `budget` excluded the least supported paths."""
    keys, (support, visitor_counts) = candidates.keys, candidates.values.T
    subpaths = np.column_stack(np.divmod(keys, len(level.items))).astype(np.int32)
    costs = np.diff(level.communities.indptr)[subpaths].sum(axis=1) * (visitor_counts > 1)
    order = np.argsort(-support, kind="stable")
    within_budget = np.empty(len(keys), np.bool_)
    within_budget[order] = np.cumsum(costs[order]) <= budget
    selected = np.flatnonzero((visitor_counts > 1) & within_budget)
    prefixes, suffixes = subpaths[selected].T
    communities = csr_array(level.communities[prefixes].multiply(level.communities[suffixes]))
    items = np.column_stack([level.items[prefixes], level.items[suffixes, -1]])
    counts, cost = (support[selected], visitor_counts[selected]), int(costs[selected].sum())
    next_level = _PathLevel(keys[selected], items, subpaths[selected], *counts, communities)
    return next_level.select(np.diff(communities.indptr) > 0), cost, cost < costs.sum()


def _concatenate_levels(levels: list[_PathLevel]) -> NavigationPaths:
    _, items, subpaths, support, visitor_counts, communities = zip(*levels, strict=True)
    previous_level_offsets = np.cumsum([0, 0, *map(len, items)])[:-2].tolist()
    item_rows = (
        csr.create_binary_csr(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel())
        for rows in items
    )
    return NavigationPaths(
        items=csr.stack_rows(item_rows),
        subpaths=np.concatenate(list(map(np.add, subpaths, previous_level_offsets, strict=True))),
        support=np.concatenate(support),
        visitor_counts=np.concatenate(visitor_counts),
        communities=csr.from_scipy(csr_array(vstack(communities, format="csr")).sorted_indices()),
    )
