"""The weighted co-occurrence graph of features (Paliouras et al., section 3.3.2)."""

from dataclasses import dataclass
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coterie.core.preprocessing.units import UnitDataset, Units
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.jit import kernel
from coterie.core.runtime.partitions import SparseCounts, add_counts
from coterie.core.runtime.progress import Progress, split_by_cost
from coterie.core.sparse.csr import CsrMatrix, from_scipy
from coterie.core.sparse.products import estimate_row_costs

MAX_EDGES = 2_000_000
PAIRS_PER_BLOCK = 4_000_000


@dataclass(frozen=True)
class FeatureGraph:
    """An edge list with each edge once. Those of `pruning_threshold` or less may be missing.

    Weights are float64 quotients of integers, so 3 units in 10 compare equal to a threshold of 0.3.
    """

    vertex_count: int
    edges: Indexes
    weights: NDArray[np.float64]
    pruning_threshold: float = 0.0

    def apply_threshold(self, threshold: float) -> tuple[Indexes, csr_array]:
        """Return the vertices with an edge of at least `threshold`, and their adjacency matrix."""
        edges = self.edges.compress(self.weights >= threshold, axis=0)
        has_edge = np.bincount(edges.ravel(), minlength=self.vertex_count) > 0
        vertices = np.flatnonzero(has_edge).astype(np.int32)
        edges = (np.cumsum(has_edge, dtype=np.int32) - 1)[edges]
        arcs = (edges.ravel(), edges[:, ::-1].ravel())
        shape = (len(vertices), len(vertices))
        return vertices, csr_array((np.ones(edges.size, np.bool_), arcs), shape=shape)


class _UnitIndex(NamedTuple):
    """A partition's unit-feature matrix, its transpose, and each feature's pair count bound."""

    by_unit: CsrMatrix
    by_feature: CsrMatrix
    visitor: Indexes
    costs: Integers


def build_feature_graph(
    units: UnitDataset, min_support: int, is_normalised: bool, progress: Progress
) -> FeatureGraph:
    """Link features that co-occur in `min_support` units and, unless that is 1, for two visitors.

    A weight is the co-occurrence divided by the greater feature frequency if `is_normalised`, and
    otherwise by the number of units.
    """
    frequency, width = units.frequency, len(units.frequency)
    indexes = units.partitions.map(_index_units)
    costs = estimate_row_costs(indexes.map_reduce(attrgetter("costs"), add), width, len(indexes))
    # A pair that is rare in each of several partitions may still be supported in their sum.
    local_support = min_support if len(indexes) == 1 else 1
    blocks = [FeatureGraph(width, np.empty((0, 2), np.int32), np.empty(0))]
    edge_count, cutoff = 0, 0.0
    for start, end in split_by_cost(costs, PAIRS_PER_BLOCK, progress):
        keys, counts = indexes.map_reduce(_count_block_pairs, add_counts, start, end, local_support)
        cooccurrence, support, visitor_counts = counts.T
        is_supported = (support >= min_support) & (visitor_counts >= min(min_support, 2))
        edges = np.column_stack(np.divmod(keys[is_supported], width)).astype(np.int32)
        max_frequency = np.maximum(frequency[edges[:, 0]], frequency[edges[:, 1]])
        weights = cooccurrence[is_supported] / (max_frequency if is_normalised else units.count)
        is_strong = weights > cutoff
        blocks.append(FeatureGraph(width, edges[is_strong], weights[is_strong], cutoff))
        edge_count += len(blocks[-1].weights)
        if edge_count > 2 * MAX_EDGES:
            blocks = [_merge_top_edges(blocks)]
            edge_count, cutoff = len(blocks[0].weights), blocks[0].pruning_threshold
    return _merge_top_edges(blocks)


def _index_units(units: Units) -> _UnitIndex:
    by_unit, by_feature = from_scipy(units.features), from_scipy(units.features.T.tocsr())
    costs = (units.features.T @ np.diff(by_unit.starts)).astype(np.int64)
    return _UnitIndex(by_unit, by_feature, units.visitor, costs)


def _count_block_pairs(index: _UnitIndex, start: int, end: int, min_support: int) -> SparseCounts:
    capacity = int(np.minimum(index.costs[start:end], len(index.costs)).sum())
    output = SparseCounts(np.empty(capacity, np.int64), np.empty((capacity, 3)))
    count = _count_pairs(index, start, end, min_support, output)
    return SparseCounts(output.keys[:count], output.values[:count])


def _merge_top_edges(blocks: list[FeatureGraph]) -> FeatureGraph:
    """Concatenate `blocks`, and raise the pruning threshold until at most MAX_EDGES remain."""
    edges = np.concatenate([block.edges for block in blocks])
    weights = np.concatenate([block.weights for block in blocks])
    cutoff = blocks[-1].pruning_threshold
    if len(weights) > MAX_EDGES:
        cutoff = float(np.partition(weights, -MAX_EDGES - 1)[-MAX_EDGES - 1])
        edges, weights = edges[weights > cutoff], weights[weights > cutoff]
    return FeatureGraph(blocks[0].vertex_count, edges, weights, cutoff)


@kernel
def _count_pairs(
    index: _UnitIndex, start: int, end: int, min_support: int, output: SparseCounts
) -> int:
    """Write the supported pairs whose lower feature is in [start, end), and return their number.

    A row of values holds the co-occurrence, the unit count, and the visitor count capped at 2.
    `sole_visitor` is the only visitor seen with a pair so far, or -1 after a second one.
    """
    (by_unit, by_feature, visitor, _), (keys, counts) = index, output
    width = len(by_feature.starts) - 1
    support: Integers = np.zeros(width, np.int64)
    sole_visitor, touched = np.zeros(width, np.int64), np.zeros(width, np.int64)
    cooccurrence = np.zeros(width, np.float64)
    count = 0
    for feature in range(start, end):
        touched_count = 0
        for posting in range(by_feature.starts[feature], by_feature.starts[feature + 1]):
            unit, weight = by_feature.columns[posting], by_feature.weights[posting]
            # Columns are sorted, so the higher features are the ones after this one.
            entry = by_unit.starts[unit + 1] - 1
            while by_unit.columns[entry] != feature:
                other = by_unit.columns[entry]
                if support[other] == 0:
                    touched[touched_count], sole_visitor[other] = other, visitor[unit]
                    touched_count += 1
                elif sole_visitor[other] != visitor[unit]:
                    sole_visitor[other] = -1
                support[other] += 1
                cooccurrence[other] += weight * by_unit.weights[entry]
                entry -= 1
        for position in range(touched_count):
            other = touched[position]
            if support[other] >= min_support and (sole_visitor[other] < 0 or min_support == 1):
                keys[count], counts[count, 0] = feature * width + other, cooccurrence[other]
                counts[count, 1], counts[count, 2] = support[other], 1 + (sole_visitor[other] < 0)
                count += 1
            support[other], cooccurrence[other] = 0, 0.0
    return count
