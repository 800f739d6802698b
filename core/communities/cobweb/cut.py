"""Cutting the hierarchy into communities, at an explicit level or automatically."""

import heapq
import math

import numpy as np

from coterie.core.communities.cobweb.tree import (
    NODES_USED,
    NULL,
    PARENT,
    ROOT,
    ROW,
    SIZE,
    SQUARE_SUM,
    CobwebTree,
    get_children,
    get_feature_counts,
)
from coterie.core.communities.quality import Frequencies, compute_frequency_increase
from coterie.core.model.recipe import BuildError
from coterie.core.runtime.arrays import Integers

MAX_NODES = 4000
MAX_AUTO_CUT_NODES = 40
# The minimum mean size of an expanded node's children, in units and as a share of all units.
MIN_CHILD_UNITS = 5
MIN_CHILD_SHARE = 0.005
# A poorly described node with a smaller share of the units is not expanded, and is miscellaneous.
LARGE_NODE_SHARE = 0.1


def cut_at_level(tree: CobwebTree, level: int) -> list[int]:
    """Return the nodes from the root's children down to `level`, parents first."""
    nodes: list[int] = []
    layer = [ROOT]
    for depth in range(level):
        layer = [child for node in layer for child in get_children(tree, node)]
        if not layer:
            break
        nodes += layer
        if len(nodes) > MAX_NODES:
            advice = f"Level {depth} fits" if depth else "No level fits: use another method"
            raise BuildError(
                f"COBWEB's hierarchy has more than {MAX_NODES:,} nodes down to level {level}. "
                f"{advice}."
            )
    return nodes


def choose_cut(tree: CobwebTree) -> list[int]:
    """From level 1, expand nodes by descending gain, up to a cut of MAX_AUTO_CUT_NODES."""
    nodes = cut_at_level(tree, 1)
    cut_size = len(nodes)
    heap = sorted((-_compute_split_gain(tree, node), node) for node in nodes)
    while heap and heap[0][0] < 0:
        children = get_children(tree, heapq.heappop(heap)[1])
        if cut_size + len(children) - 1 <= MAX_AUTO_CUT_NODES:
            cut_size += len(children) - 1
            nodes += children
            for child in children:
                heapq.heappush(heap, (-_compute_split_gain(tree, child), child))
    return nodes


def _compute_split_gain(tree: CobwebTree, node: int) -> float:
    """Return the cohesion that expanding `node` adds per extra community, or 0 if insignificant.

    Splitting any node on one feature gains that feature's variance. A gain is significant if it
    exceeds that by more than sampling noise, which implies correlated features, or if the node is
    large and the gain exceeds its summed frequency increase.
    """
    children = get_children(tree, node)
    size, unit_count = tree.nodes[[node, ROOT], SIZE].tolist()
    if not children or size / len(children) < max(MIN_CHILD_UNITS, MIN_CHILD_SHARE * unit_count):
        return 0.0
    cohesion = tree.nodes[children, SQUARE_SUM] / tree.nodes[children, SIZE]
    gain = float(cohesion.sum() - tree.nodes[node, SQUARE_SUM] / size) / (len(children) - 1)

    features, counts = get_feature_counts(tree, node)
    variances = counts * (1 - counts / size)
    if not variances.any():
        return 0.0
    # The edge of the Marchenko-Pastur law: how far sampling inflates the top eigenvalue.
    noise_factor = (1 + math.sqrt(variances.sum() / variances.max() / size)) ** 2
    increase = compute_frequency_increase(counts / size, get_root_frequencies(tree)[features])
    if size >= LARGE_NODE_SHARE * unit_count and gain > size * increase[increase > 0].sum():
        return gain
    return gain if gain > noise_factor * variances.max() else 0.0


def get_root_frequencies(tree: CobwebTree) -> Frequencies:
    """Return each feature's frequency over all units, up to the highest feature that occurs."""
    return np.bincount(*get_feature_counts(tree, ROOT)) / max(int(tree.nodes[ROOT, SIZE]), 1)


def map_rows_to_cut(tree: CobwebTree, cut: Integers) -> Integers:
    """Return, for each distinct row, the node of `cut` whose subtree contains the row's leaf."""
    nodes = tree.nodes[: tree.allocator[NODES_USED]]
    ancestor = nodes[:, PARENT].copy()
    ancestor[ROOT], ancestor[cut] = ROOT, cut
    while not np.array_equal(next_ancestor := ancestor[ancestor], ancestor):
        ancestor = next_ancestor
    leaves = np.flatnonzero(nodes[:, ROW] != NULL)
    row_nodes = np.empty(len(leaves), np.int64)
    row_nodes[nodes[leaves, ROW]] = ancestor[leaves]
    return row_nodes
