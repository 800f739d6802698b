"""COBWEB clustering of a binary matrix: fit the hierarchy, cut it, and describe its nodes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from coterie.core.communities import quality
from coterie.core.communities.cobweb import cut
from coterie.core.communities.cobweb.fitting import fit_tree
from coterie.core.communities.cobweb.tree import PARENT, ROOT, SIZE, SQUARE_SUM, get_feature_counts
from coterie.core.communities.quality import SWEEP_POINTS, Frequencies, QualityPoint
from coterie.core.model.schema import CobwebHierarchy
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix

# Coverage rewards features that a few members have by chance. This requires 10% of the members.
MIN_AUTO_ALPHA = 0.01


@dataclass(frozen=True)
class CobwebResult:
    """The nodes from the root's children, whose parent is -1, down to the cut, parents first.

    `features` holds those whose frequency increase exceeds `alpha`; a node with none is
    miscellaneous. `curve` is the sweep of alpha, even if alpha was explicit. It and `quality`
    measure the nodes of the cut that are not miscellaneous.
    """

    parent: Indexes
    size: Integers
    utility: Floats
    in_cut: Mask
    features: CsrMatrix
    unit_nodes: Indexes
    hierarchy: CobwebHierarchy
    alpha: float
    curve: list[QualityPoint]
    quality: QualityPoint


def cluster_units(
    features: csr_array,
    level: int | None,
    alpha: float | None,
    feature_count: int,
    progress: Progress,
    find_supported: Callable[[Indexes, Integers], Mask] = lambda _, size: size > 0,
    multiplicities: Integers | None = None,
) -> CobwebResult:
    """Cluster rows of binary `features`, in which equal rows must be adjacent.

    Level 1 is the root's children. A `level` or `alpha` of None is chosen from the data.
    `feature_count` is the denominator of coverage. `find_supported(unit_nodes, size)` marks the
    nodes that the curve may count. `multiplicities` is the number of units per row, by default 1.
    """
    tree, unit_rows = fit_tree(features, progress, multiplicities)
    nodes = np.array(cut.choose_cut(tree) if level is None else cut.cut_at_level(tree, level), int)
    node_index = np.full(len(tree.nodes), -1, np.int32)
    node_index[nodes] = np.arange(len(nodes))
    parent, size = node_index[tree.nodes[nodes, PARENT]], tree.nodes[nodes, SIZE]
    in_cut = ~np.isin(np.arange(len(nodes)), parent)
    unit_nodes = node_index[cut.map_rows_to_cut(tree, nodes[in_cut])][unit_rows]

    counts = csr.stack_rows(
        CsrMatrix(np.array([0, len(columns)]), columns, node_counts.astype(np.float32))
        for columns, node_counts in (get_feature_counts(tree, node) for node in nodes)
    )
    baseline = cut.get_root_frequencies(tree)
    increases = _compute_increases(counts, size, baseline)
    supported_leaves = np.flatnonzero(in_cut & find_supported(unit_nodes, size))
    cut_increases = csr.take_rows(increases, supported_leaves)
    curve = []
    for sweep_alpha in _list_sweep_alphas(cut_increases):
        progress.check_cancelled()
        curve.append(_evaluate_alpha(cut_increases, sweep_alpha, feature_count))
    if alpha is None:
        candidates = [point for point in curve if (point.threshold or 0.0) >= MIN_AUTO_ALPHA]
        alpha = max(candidates or curve, key=lambda point: point.harmonic_mean).threshold or 0.0

    starts = csr.compute_offsets(np.bincount(parent + 1, minlength=len(parent) + 1))
    children = csr.create_binary_csr(starts, np.argsort(parent, kind="stable").astype(np.int32))
    feature_counts = counts.transpose(features.shape[1])
    return CobwebResult(
        parent=parent,
        size=size,
        utility=_compute_utilities(counts, size, baseline, int(tree.nodes[ROOT, SIZE])),
        in_cut=in_cut,
        features=_filter_by_alpha(increases, alpha),
        unit_nodes=unit_nodes,
        hierarchy=CobwebHierarchy(children, size, tree.nodes[nodes, SQUARE_SUM], feature_counts),
        alpha=alpha,
        curve=curve,
        quality=_evaluate_alpha(cut_increases, alpha, feature_count),
    )


def _compute_increases(counts: CsrMatrix, size: Integers, baseline: Frequencies) -> CsrMatrix:
    """Return each node's features with a positive frequency increase (FI), by descending FI."""
    frequencies = counts.weights / size[counts.get_row_indexes()]
    increase = quality.compute_frequency_increase(frequencies, baseline[counts.columns])
    increases = counts._replace(weights=increase.astype(np.float32))
    return csr.select_row_top_k(increases.filter_entries(increase > 0))


def _compute_utilities(
    counts: CsrMatrix, size: Integers, baseline: Frequencies, unit_count: int
) -> Floats:
    """Return each node's share of the units times its reduction in expected prediction errors.

    A feature of frequency f is mispredicted with probability 2f(1 - f). The mean over the root's
    children is that partition's category utility. A node more varied than the root is negative.
    """
    nodes = counts.get_row_indexes()
    frequencies = counts.weights / size[nodes]
    errors = np.bincount(nodes, 2 * frequencies * (1 - frequencies), len(size))
    utility = size / max(unit_count, 1) * (2 * baseline @ (1 - baseline) - errors)
    return np.asarray(utility, np.float32)


def _filter_by_alpha(increases: CsrMatrix, alpha: float) -> CsrMatrix:
    return increases.filter_entries(increases.weights > np.float64(alpha))


def _evaluate_alpha(increases: CsrMatrix, alpha: float, feature_count: int) -> QualityPoint:
    """Measure the nodes that have a feature above `alpha`. Miscellaneous nodes do not count."""
    descriptions = _filter_by_alpha(increases, alpha)
    non_empty = descriptions._replace(starts=np.unique(descriptions.starts))
    return quality.measure_quality(non_empty, alpha, feature_count)


def _list_sweep_alphas(increases: CsrMatrix) -> list[float]:
    """Return alphas from just below the highest FI down to 0, spaced geometrically by rank."""
    values = np.unique(increases.weights)[::-1]
    if len(values) > SWEEP_POINTS:
        values = values[np.geomspace(1, len(values), SWEEP_POINTS).round().astype(np.int64) - 1]
    alphas = {0.0, *map(quality.round_down_threshold, np.nextafter(values, np.float32(0)).tolist())}
    return sorted(alphas, reverse=True)
