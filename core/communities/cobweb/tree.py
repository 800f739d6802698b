"""The concept hierarchy during fitting: linked nodes, each with a table of feature counts.

A table is a range of `slots`: an open-addressing hash table whose capacity is a power of two.
Kernels never allocate memory: they take nodes and slots from arrays that `ensure_capacity` grows.
"""

from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.jit import jit_inline, jit_without_refcounts

ROOT = 0
NULL = -1

# Columns of `nodes`. SQUARE_SUM is the sum of a node's squared counts, and UNIT_OVERLAP the sum of
# its counts over the features of the unit being inserted. ROW is a leaf's input row.
SIZE, SQUARE_SUM, UNIT_OVERLAP, FIRST_CHILD, NEXT_SIBLING = range(5)
TABLE_START, CAPACITY, ENTRY_COUNT, PARENT, ROW = range(5, 10)
# Column PRODUCT_CACHE + r is NULL, or the dot product of a node's counts with those of its sibling
# whose SIBLING_RANK is the lower r.
SIBLING_RANK, PRODUCT_CACHE = 10, 11
CACHED_RANKS = 9

# Columns of `slots`. A slot with a COUNT of 0 is empty.
FEATURE, COUNT = range(2)

# Indexes into `allocator`. A table of FULL_CAPACITY has a slot for each feature. FREE_LISTS + b is
# the head of the list of free tables of capacity 2**b, which are linked through their first slots.
NODES_USED, SLOTS_USED, FULL_CAPACITY, FREE_LISTS = range(4)

# The most that one operator allocates.
_SPARE_NODES, _SPARE_TABLES = 2, 4
# Odd, so that no two features below a table's capacity hash to the same slot.
_HASH_MULTIPLIER = 40503


class CobwebTree(NamedTuple):
    nodes: Integers
    slots: Indexes
    allocator: Integers


def create_tree(feature_count: int, row_count: int, entry_count: int) -> CobwebTree:
    """Return a tree with an empty root, and an initial capacity estimated from the input size."""
    allocator = np.full(FREE_LISTS + 32, NULL, np.int64)
    allocator[:FREE_LISTS] = 0, 0, 1 << max(feature_count - 1, 0).bit_length()
    nodes = np.empty((2 * row_count + 1, PRODUCT_CACHE + CACHED_RANKS), np.int64)
    tree = ensure_capacity(CobwebTree(nodes, np.empty((16 * entry_count, 2), np.int32), allocator))
    allocate_node(tree, 0)
    return tree


def ensure_capacity(tree: CobwebTree) -> CobwebTree:
    """Return `tree` with capacity for at least one more operator."""
    nodes, slots, allocator = tree
    if len(nodes) < (required := allocator[NODES_USED] + _SPARE_NODES):
        nodes = np.empty((2 * required, nodes.shape[1]), np.int64)
        nodes[: len(tree.nodes)] = tree.nodes
    if len(slots) < (required := allocator[SLOTS_USED] + _SPARE_TABLES * allocator[FULL_CAPACITY]):
        slots = np.empty((2 * required, 2), np.int32)
        slots[: len(tree.slots)] = tree.slots
    return CobwebTree(nodes, slots, allocator)


def get_children(tree: CobwebTree, node: int) -> list[int]:
    """Return the children of `node` by descending size."""
    children, child = [], int(tree.nodes[node, FIRST_CHILD])
    while child != NULL:
        children.append(child)
        child = int(tree.nodes[child, NEXT_SIBLING])
    return sorted(children, key=lambda child: -tree.nodes[child, SIZE])


def get_feature_counts(tree: CobwebTree, node: int) -> tuple[Indexes, Indexes]:
    """Return the features of the units in `node`, unordered, and each one's unit count."""
    start = tree.nodes[node, TABLE_START]
    table = tree.slots[start : start + tree.nodes[node, CAPACITY]]
    table = table[table[:, COUNT] > 0]
    return table[:, FEATURE], table[:, COUNT]


@jit_inline
def has_capacity(tree: CobwebTree) -> bool:
    slots_needed = tree.allocator[SLOTS_USED] + _SPARE_TABLES * tree.allocator[FULL_CAPACITY]
    nodes_needed = tree.allocator[NODES_USED] + _SPARE_NODES
    return bool(nodes_needed <= len(tree.nodes) and slots_needed <= len(tree.slots))


@jit_inline
def _find_slot(slots: Indexes, table: int, capacity: int, feature: int) -> int:
    """Return the slot of `feature`, or the empty slot in which to insert it."""
    index = (np.int64(feature) * _HASH_MULTIPLIER) & (capacity - 1)
    while (slots[table + index, COUNT] != 0) & (slots[table + index, FEATURE] != feature):
        index = (index + 1) & (capacity - 1)
    return int(table + index)


@jit_without_refcounts
def sum_feature_counts(tree: CobwebTree, node: int, features: Indexes) -> int:
    table, capacity = tree.nodes[node, TABLE_START], tree.nodes[node, CAPACITY]
    total = 0
    for feature in features:
        total += tree.slots[_find_slot(tree.slots, table, capacity, feature), COUNT]
    return total


@jit_without_refcounts
def compute_dot_product(tree: CobwebTree, first: int, second: int) -> int:
    """Return the dot product of two nodes' counts, scanning the smaller table."""
    nodes, slots, _ = tree
    if nodes[first, CAPACITY] > nodes[second, CAPACITY]:
        first, second = second, first
    table, capacity = nodes[second, TABLE_START], nodes[second, CAPACITY]
    start, product = nodes[first, TABLE_START], 0
    for slot in range(start, start + nodes[first, CAPACITY]):
        other = _find_slot(slots, table, capacity, slots[slot, FEATURE])
        product += np.int64(slots[slot, COUNT]) * slots[other, COUNT]
    return product


@jit_without_refcounts
def allocate_node(tree: CobwebTree, entry_count: int) -> int:
    """Return a new unlinked, empty node with capacity for `entry_count` features."""
    node = int(tree.allocator[NODES_USED])
    tree.allocator[NODES_USED] += 1
    for column in range(tree.nodes.shape[1]):
        tree.nodes[node, column] = NULL
    tree.nodes[node, SIZE] = 0
    _allocate_table(tree, node, entry_count)
    return node


@jit_without_refcounts
def add_unit(tree: CobwebTree, node: int, features: Indexes, multiplicity: int) -> None:
    """Add a unit to the counts of `node`. Grow its table to keep the load factor at most 0.5."""
    nodes = tree.nodes
    table, capacity = nodes[node, TABLE_START], nodes[node, CAPACITY]
    entry_count = nodes[node, ENTRY_COUNT] + len(features)
    if 2 * entry_count > capacity and capacity < tree.allocator[FULL_CAPACITY]:
        _allocate_table(tree, node, entry_count)
        _add_table(tree, node, table, capacity)
        free_table(tree, table, capacity)
    nodes[node, SIZE] += multiplicity
    for feature in features:
        _add_count(tree, node, feature, multiplicity)


@jit_without_refcounts
def add_node_counts(tree: CobwebTree, node: int, other: int) -> None:
    """Add the counts of `other` to `node`, whose table must have capacity for them."""
    tree.nodes[node, SIZE] += tree.nodes[other, SIZE]
    _add_table(tree, node, tree.nodes[other, TABLE_START], tree.nodes[other, CAPACITY])


@jit_without_refcounts
def free_table(tree: CobwebTree, table: int, capacity: int) -> None:
    free_list = FREE_LISTS + _ceil_log2(capacity)
    tree.slots[table, FEATURE] = tree.allocator[free_list]
    tree.allocator[free_list] = table


@jit_without_refcounts
def _allocate_table(tree: CobwebTree, node: int, entry_count: int) -> None:
    """Give `node` an empty table. Near FULL_CAPACITY, round up to it, which avoids probing."""
    nodes, slots, allocator = tree
    capacity = 1 << _ceil_log2(2 * entry_count)
    if 4 * capacity >= allocator[FULL_CAPACITY]:
        capacity = allocator[FULL_CAPACITY]
    free_list = FREE_LISTS + _ceil_log2(capacity)
    table = allocator[free_list]
    if table == NULL:
        table = allocator[SLOTS_USED]
        allocator[SLOTS_USED] += capacity
    else:
        allocator[free_list] = slots[table, FEATURE]
    for slot in range(table, table + capacity):
        slots[slot, FEATURE] = slots[slot, COUNT] = 0
    nodes[node, TABLE_START], nodes[node, CAPACITY] = table, capacity
    nodes[node, ENTRY_COUNT] = nodes[node, SQUARE_SUM] = 0


@jit_without_refcounts
def _add_table(tree: CobwebTree, node: int, table: int, capacity: int) -> None:
    for slot in range(table, table + capacity):
        if tree.slots[slot, COUNT]:
            _add_count(tree, node, tree.slots[slot, FEATURE], tree.slots[slot, COUNT])


@jit_inline
def _add_count(tree: CobwebTree, node: int, feature: int, increment: int) -> None:
    nodes, slots, _ = tree
    slot = _find_slot(slots, nodes[node, TABLE_START], nodes[node, CAPACITY], feature)
    old_count = np.int64(slots[slot, COUNT])
    slots[slot, FEATURE], slots[slot, COUNT] = feature, old_count + increment
    nodes[node, ENTRY_COUNT] += old_count == 0
    nodes[node, SQUARE_SUM] += (2 * old_count + increment) * increment


@jit_inline
def _ceil_log2(number: int) -> int:
    exponent = 0
    while 1 << exponent < number:
        exponent += 1
    return exponent
