"""Mining units: sessions, users, profiles or queries, each as a set of features."""

from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from coterie.core.model.schema import TopicTree
from coterie.core.preprocessing.sessions import Sessions
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.runtime.hashing import Hashes, hash_sets
from coterie.core.runtime.partitions import PartitionedDataset, add_tuples
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import create_binary_csr, from_scipy, stack_rows
from coterie.core.sparse.products import multiply_in_blocks
from coterie.core.topics.tree import get_level_ancestors

# Pair counting is quadratic in a unit's length, and a longer unit comes from a crawler.
MAX_UNIT_ITEMS = 2_000
EVENTS_PER_BLOCK = 1_000_000


@dataclass(frozen=True)
class Units:
    """One row of `features` for each unit, with sorted columns, and one row of its `items`.

    Units are sorted by content hash, so sums and samples depend neither on keys nor on event order.
    `source_indexes` gives each unit's index among the sessions, users or profiles. `visitor_keys`
    and `is_identified` are indexed by visitor. `overlong_count` counts the units dropped for
    exceeding MAX_UNIT_ITEMS.
    """

    features: csr_array
    items: csr_array
    visitor: Indexes
    source_indexes: Integers
    visitor_keys: Integers
    is_identified: Mask
    overlong_count: int

    @property
    def frequency(self) -> Integers:
        """The number of units that have each feature."""
        return np.bincount(self.features.indices, minlength=self.features.shape[1])


@dataclass(frozen=True)
class UnitDataset:
    """All units of one kind. `excluded_feature_count` counts used features that are in no unit."""

    partitions: PartitionedDataset[Units]
    count: int
    frequency: Integers
    overlong_count: int
    excluded_feature_count: int


def build_unit_dataset(
    partitions: PartitionedDataset[Units], excluded_count: int = 0
) -> UnitDataset:
    count, frequency, overlong_count = partitions.map_reduce(_count_units, add_tuples)
    return UnitDataset(partitions, count, frequency, overlong_count, excluded_count)


def _count_units(units: Units) -> tuple[Any, ...]:
    return len(units.visitor), units.frequency, units.overlong_count


def count_item_visitors(sessions: PartitionedDataset[Sessions], item_count: int) -> Integers:
    return sessions.map_reduce(_count_item_visitors, add, item_count)


def _count_item_visitors(sessions: Sessions, item_count: int) -> Integers:
    item_sets = build_item_sets(sessions.visitor_starts, sessions.items, item_count)
    return np.bincount(item_sets.indices, minlength=item_count)


def build_item_units(sessions: Sessions, unit: str, servable: Mask, progress: Progress) -> Units:
    """Return each session or user as a set of indexes among the servable items."""
    if unit == "session":
        starts, visitor = sessions.starts, sessions.visitor
    else:
        starts = sessions.visitor_starts
        visitor = np.arange(sessions.visitor_count, dtype=np.int32)
    progress.check_cancelled()
    item_sets = build_item_sets(starts, sessions.items, len(servable))
    eligible = np.flatnonzero(np.diff(item_sets.indptr) <= MAX_UNIT_ITEMS)
    progress.check_cancelled()
    sets = item_sets[:, np.flatnonzero(servable)]
    progress.check_cancelled()
    order = eligible[np.argsort(hash_rows(sets)[eligible])]
    progress.check_cancelled()
    sets = sets[order]
    keys, overlong_count = sessions.visitor_keys, len(visitor) - len(order)
    return Units(sets, sets, visitor[order], order, keys, sessions.is_identified, overlong_count)


def sort_units(units: Units) -> Units:
    """Sort the units by content hash, and drop the overlong ones."""
    features, items = units.features, units.items
    order = np.lexsort((hash_rows(items), hash_rows(features)))
    order = order[np.diff(features.indptr)[order] <= MAX_UNIT_ITEMS]
    return replace(
        units,
        features=features[order],
        items=items[order].sorted_indices(),
        visitor=units.visitor[order],
        source_indexes=units.source_indexes[order],
        overlong_count=len(units.source_indexes) - len(order),
    )


def build_user_units(
    features: csr_array, items: csr_array, visitor: Integers, keys: Integers
) -> Units:
    """Return units whose visitors are all identified."""
    source_indexes, is_identified = np.arange(len(visitor)), np.ones(len(keys), np.bool_)
    return sort_units(
        Units(features, items, visitor.astype(np.int32), source_indexes, keys, is_identified, 0)
    )


def build_topic_units(
    units: Units,
    feature_topics: csr_array,
    topics: TopicTree,
    rollup: str,
    progress: Progress,
    level: int | None = None,
) -> Units:
    """Return the units as sets of topics, rolled up the tree (Pierrakos et al., section 3.2).

    With `rollup="sum"`, an ancestor's value is the number of the unit's topics at or below it. With
    a `level`, each topic is replaced by its ancestor at that level.
    """
    width = len(topics.ids)
    targets = topics.ancestors
    if level:
        targets = create_binary_csr(np.arange(width + 1), get_level_ancestors(topics, level))
    ancestors, blocks = targets.to_scipy(width), []
    for block in multiply_in_blocks(units.features, feature_topics, progress, EVENTS_PER_BLOCK):
        rolled_up = create_binary_csr(block.starts, block.columns).to_scipy(width) @ ancestors
        if rollup == "presence" or level:
            rolled_up.data[:] = 1
        rolled_up.sort_indices()
        blocks.append(from_scipy(rolled_up))
    return replace(units, features=stack_rows(blocks).to_scipy(width))


def compute_idf(frequency: Integers, unit_count: int) -> Floats:
    """Return each feature's inverse document frequency, positive even if every unit has it."""
    return np.log1p(unit_count / np.maximum(frequency, 1)).astype(np.float32)


def hash_rows(sets: csr_array) -> Hashes:
    column_hashes = np.random.default_rng(0).integers(0, 2**64, sets.shape[1], np.uint64)
    rows = from_scipy(sets)
    return hash_sets(rows.starts, rows.columns, column_hashes)


def build_item_sets(starts: Integers, items: Indexes, item_count: int) -> csr_array:
    sets = create_binary_csr(starts, items).to_scipy(item_count)
    sets.sum_duplicates()
    sets.data[:] = 1
    return sets
