"""Incremental construction of the concept hierarchy by COBWEB's four operators (Fisher, 1987)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie.core.communities.cobweb.descent import compute_cohesion_gain, compute_new_cohesion
from coterie.core.communities.cobweb.tree import (
    CACHED_RANKS,
    CAPACITY,
    ENTRY_COUNT,
    FIRST_CHILD,
    NEXT_SIBLING,
    NULL,
    PARENT,
    PRODUCT_CACHE,
    ROOT,
    ROW,
    SIBLING_RANK,
    SIZE,
    SQUARE_SUM,
    TABLE_START,
    UNIT_OVERLAP,
    CobwebTree,
    add_node_counts,
    add_unit,
    allocate_node,
    compute_dot_product,
    create_tree,
    ensure_capacity,
    free_table,
    has_capacity,
    sum_feature_counts,
)
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.hashing import hash_sets
from coterie.core.runtime.jit import jit_inline, jit_without_refcounts, kernel
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, from_scipy, take_rows

SEED = 0
LOOKUPS_PER_BATCH = 5_000_000
INSERT, CREATE, MERGE, SPLIT = range(4)
# Disjoint units would each become a child of one node, and every later unit would be scored against
# all of them. A node with this many children therefore only applies INSERT.
MAX_CHILDREN = 64


class UnitRow(NamedTuple):
    """A distinct feature set, with the number of units that have it."""

    row: int
    features: Indexes
    multiplicity: int


class ChildScores(NamedTuple):
    """The sums over a node's children for one unit, and the two with the best cohesion gain."""

    child_count: int
    cohesion: float
    overlap: int
    best: int
    best_gain: float
    second_best: int


def fit_tree(
    features: csr_array, progress: Progress, counts: Integers | None = None
) -> tuple[CobwebTree, Integers]:
    """Return the hierarchy, and the ROW of each input row's leaf. Equal rows must be adjacent.

    `counts` is the number of units per input row, by default 1.
    """
    rows, multiplicities, unit_rows = deduplicate_rows(features, counts)
    tree = create_tree(features.shape[1], len(multiplicities), len(rows.columns))
    row, node = 0, NULL
    while row < len(multiplicities):
        progress.check_cancelled()
        tree = ensure_capacity(tree)
        row, node = _insert_rows(tree, rows, multiplicities, row, node, LOOKUPS_PER_BATCH)
    return tree, unit_rows


def deduplicate_rows(
    features: csr_array, counts: Integers | None = None
) -> tuple[CsrMatrix, Integers, Integers]:
    """Return the distinct rows, their multiplicities, and each input row's index among them.

    The order is that of first occurrence in a seeded shuffle of the units: the minimum of n
    exponential draws is distributed as one draw divided by n.
    """
    units, generator = from_scipy(features), np.random.default_rng(SEED)
    hashes = generator.integers(2**64, size=features.shape[1], dtype=np.uint64)
    hashes = hash_sets(units.starts, units.columns, hashes)
    run_starts = np.flatnonzero(np.append(len(hashes) > 0, hashes[1:] != hashes[:-1]))
    run_lengths = np.diff(run_starts, append=len(hashes))
    multiplicities = run_lengths if counts is None else np.add.reduceat(counts, run_starts)
    order = np.argsort(generator.exponential(size=len(multiplicities)) / multiplicities)
    row_indexes = np.repeat(np.argsort(order), run_lengths)
    return take_rows(units, run_starts[order]), multiplicities[order], row_indexes


@kernel
def _insert_rows(
    tree: CobwebTree, rows: CsrMatrix, multiplicities: Integers, row: int, node: int, budget: int
) -> tuple[int, int]:
    """Insert rows until they, the tree's capacity or about `budget` table lookups are exhausted.

    `row` and `node` are where to resume, and are returned updated. A NULL `node` starts a new row.
    """
    starts, columns, _ = rows
    while row < len(multiplicities) and budget > 0:
        unit = UnitRow(row, columns[starts[row] : starts[row + 1]], multiplicities[row])
        if node == NULL:
            node = ROOT
            update_child_overlaps(tree, node, unit.features)
        while node != NULL:
            if not has_capacity(tree):
                return row, node
            operator, best, second = choose_operator(tree, node, unit)
            next_node = apply_operator(tree, node, unit, operator, best, second)
            child_count = tree.nodes[tree.nodes[node, FIRST_CHILD], SIBLING_RANK] + 1
            budget -= child_count * (len(unit.features) + 1)
            node = next_node
        row += 1
    return row, node


@jit_without_refcounts
def update_child_overlaps(tree: CobwebTree, node: int, features: Indexes) -> None:
    child = tree.nodes[node, FIRST_CHILD]
    while child != NULL:
        tree.nodes[child, UNIT_OVERLAP] = sum_feature_counts(tree, child, features)
        child = tree.nodes[child, NEXT_SIBLING]


@jit_without_refcounts
def choose_operator(tree: CobwebTree, node: int, unit: UnitRow) -> tuple[int, int, int]:
    """Return the operator with the best category utility (CU), and the two best children.

    `node` must not count `unit` yet, and its children's UNIT_OVERLAP must be current. A partition
    is scored with `unit` in it: for a split, in the best promoted child. The common factor 2/N is
    omitted. Ties go to the earlier operator.
    """
    nodes, length = tree.nodes, len(unit.features)
    scores = _score_children(nodes, node, unit)
    best, second = scores.best, scores.second_best
    if scores.child_count < 2:
        return CREATE, best, second
    if scores.child_count >= MAX_CHILDREN and node != ROOT:
        closest = _find_closest_child(nodes, node)
        update_child_overlaps(tree, closest, unit.features)
        return INSERT, closest, second
    surplus = scores.cohesion - compute_new_cohesion(
        nodes[node, SIZE], nodes[node, SQUARE_SUM], scores.overlap, length, unit.multiplicity
    )
    insert_cu = (surplus + scores.best_gain) / scores.child_count
    create_cu = (surplus + unit.multiplicity * length) / (scores.child_count + 1)
    operator, best_cu = (CREATE, create_cu) if create_cu > insert_cu else (INSERT, insert_cu)

    surplus -= _compute_cohesion(nodes, best)
    # Merging the only two children would copy their parent.
    if scores.child_count > 2:
        size = nodes[best, SIZE] + nodes[second, SIZE]
        squares = nodes[best, SQUARE_SUM] + nodes[second, SQUARE_SUM]
        squares += 2 * _get_sibling_product(tree, best, second)
        overlap = nodes[best, UNIT_OVERLAP] + nodes[second, UNIT_OVERLAP]
        cohesion = compute_new_cohesion(size, squares, overlap, length, unit.multiplicity)
        merge_surplus = surplus - _compute_cohesion(nodes, second) + cohesion
        merge_cu = merge_surplus / (scores.child_count - 1)
        if merge_cu > best_cu:
            operator, best_cu = MERGE, merge_cu

    update_child_overlaps(tree, best, unit.features)
    promoted = _score_children(nodes, best, unit)
    if promoted.child_count:
        child_count = scores.child_count - 1 + promoted.child_count
        if (surplus + promoted.cohesion + promoted.best_gain) / child_count > best_cu:
            operator = SPLIT
    return operator, best, second


@jit_without_refcounts
def apply_operator(
    tree: CobwebTree, node: int, unit: UnitRow, operator: int, best: int, second: int
) -> int:
    """Return the next node at which to choose an operator, or NULL once `unit` has a leaf.

    The UNIT_OVERLAP of that node's children is current.
    """
    if operator == SPLIT:
        _split_child(tree, node, best)
        return node
    add_unit(tree, node, unit.features, unit.multiplicity)
    if operator == MERGE:
        return _merge_children(tree, node, best, second)
    if operator == INSERT:
        _insert_into_child(tree, node, best, unit.multiplicity)
        return best
    leaf = allocate_node(tree, len(unit.features))
    add_unit(tree, leaf, unit.features, unit.multiplicity)
    tree.nodes[leaf, ROW] = unit.row
    _attach_child(tree.nodes, node, leaf)
    return NULL


@jit_inline
def _compute_cohesion(nodes: Integers, node: int) -> float:
    return float(nodes[node, SQUARE_SUM] / nodes[node, SIZE])


@jit_without_refcounts
def _score_children(nodes: Integers, node: int, unit: UnitRow) -> ChildScores:
    child_count, cohesion, total_overlap = 0, 0.0, 0
    best = second = NULL
    best_gain = second_gain = -math.inf
    child = nodes[node, FIRST_CHILD]
    while child != NULL:
        size, squares = nodes[child, SIZE], nodes[child, SQUARE_SUM]
        overlap = nodes[child, UNIT_OVERLAP]
        child_count += 1
        cohesion += squares / size
        total_overlap += overlap
        gain = compute_cohesion_gain(size, squares, overlap, len(unit.features), unit.multiplicity)
        if gain > best_gain:
            best, best_gain, second, second_gain = child, gain, best, best_gain
        elif gain > second_gain:
            second, second_gain = child, gain
        child = nodes[child, NEXT_SIBLING]
    return ChildScores(child_count, cohesion, total_overlap, best, best_gain, second)


@jit_without_refcounts
def _find_closest_child(nodes: Integers, node: int) -> int:
    """Return the child with the greatest mean overlap with the unit; ties go to the smallest."""
    closest, best_key = NULL, (-1.0, 0)
    child = nodes[node, FIRST_CHILD]
    while child != NULL:
        key = nodes[child, UNIT_OVERLAP] / nodes[child, SIZE], -nodes[child, SIZE]
        if key > best_key:
            closest, best_key = child, key
        child = nodes[child, NEXT_SIBLING]
    return int(closest)


@jit_inline
def _locate_cached_product(nodes: Integers, first: int, second: int) -> tuple[int, int]:
    """Return the node and column that cache two siblings' dot product. The column may be NULL."""
    rank = min(nodes[first, SIBLING_RANK], nodes[second, SIBLING_RANK])
    owner = second if nodes[first, SIBLING_RANK] == rank else first
    return owner, PRODUCT_CACHE + rank if rank < CACHED_RANKS else NULL


@jit_inline
def _get_sibling_product(tree: CobwebTree, first: int, second: int) -> int:
    """Return the dot product of two siblings' counts. It scans a whole table, so it is cached."""
    owner, column = _locate_cached_product(tree.nodes, first, second)
    if column != NULL and tree.nodes[owner, column] != NULL:
        return int(tree.nodes[owner, column])
    product = compute_dot_product(tree, first, second)
    if column != NULL:
        tree.nodes[owner, column] = product
    return product


@jit_inline
def _insert_into_child(tree: CobwebTree, node: int, child: int, multiplicity: int) -> None:
    """Update the cached products of `child`. If it is a leaf, move its row to a new leaf below."""
    nodes = tree.nodes
    sibling = nodes[node, FIRST_CHILD]
    while sibling != NULL:
        owner, column = _locate_cached_product(nodes, child, sibling)
        if sibling != child and column != NULL and nodes[owner, column] != NULL:
            nodes[owner, column] += multiplicity * nodes[sibling, UNIT_OVERLAP]
        sibling = nodes[sibling, NEXT_SIBLING]
    if nodes[child, ROW] != NULL:
        leaf = allocate_node(tree, nodes[child, ENTRY_COUNT])
        add_node_counts(tree, leaf, child)
        nodes[leaf, UNIT_OVERLAP], nodes[leaf, ROW] = nodes[child, UNIT_OVERLAP], nodes[child, ROW]
        nodes[child, ROW] = NULL
        _attach_child(nodes, child, leaf)


@jit_inline
def _merge_children(tree: CobwebTree, node: int, first: int, second: int) -> int:
    nodes = tree.nodes
    merged = allocate_node(tree, nodes[first, ENTRY_COUNT] + nodes[second, ENTRY_COUNT])
    add_node_counts(tree, merged, first)
    add_node_counts(tree, merged, second)
    _move_children(nodes, node, node, first, second)
    _attach_child(nodes, merged, first)
    _attach_child(nodes, merged, second)
    _attach_child(nodes, node, merged)
    return merged


@jit_inline
def _split_child(tree: CobwebTree, node: int, child: int) -> None:
    _move_children(tree.nodes, node, node, child, child)
    _move_children(tree.nodes, child, node, child, child)
    free_table(tree, tree.nodes[child, TABLE_START], tree.nodes[child, CAPACITY])


@jit_without_refcounts
def _move_children(nodes: Integers, node: int, new_parent: int, first: int, second: int) -> None:
    """Move the children of `node`, except `first` and `second`, to `new_parent` (may be `node`)."""
    child = nodes[node, FIRST_CHILD]
    nodes[node, FIRST_CHILD] = NULL
    while child != NULL:
        next_child = nodes[child, NEXT_SIBLING]
        if child != first and child != second:
            _attach_child(nodes, new_parent, child)
        child = next_child


@jit_without_refcounts
def _attach_child(nodes: Integers, parent: int, child: int) -> None:
    """Prepend `child` to the children of `parent`. SIBLING_RANK decreases to 0 along the list."""
    sibling = nodes[parent, FIRST_CHILD]
    nodes[parent, FIRST_CHILD] = child
    nodes[child, PARENT], nodes[child, NEXT_SIBLING] = parent, sibling
    nodes[child, SIBLING_RANK] = 0 if sibling == NULL else nodes[sibling, SIBLING_RANK] + 1
    for rank in range(CACHED_RANKS):
        nodes[child, PRODUCT_CACHE + rank] = NULL
