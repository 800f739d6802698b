"""Weighted sums of sparse rows, with a trace of each contribution's origin.

Every step of a request is such a sum: items to features, features to communities, and communities
and neighbours to items. An accumulator is a small hash table for one request, so the cost depends
on the rows read, not on the catalogue's size, and threads share nothing.
"""

from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Floats, Indexes
from coterie.core.runtime.jit import jit_inline_without_refcounts, jit_without_refcounts, subkernel
from coterie.core.sparse.csr import CsrMatrix

# Indexes into `SparseAccumulator.sizes`, and the columns of its `slots` and of its `trace`.
SLOT_COUNT, TRACE_COUNT = 0, 1
KEY, HEAD = 0, 1
ORIGIN, PREVIOUS, ENTRY = 0, 1, 2

EXCLUDED_SCORE = np.float32(-np.inf)
_BUCKET_SHIFT = 20


class SparseAccumulator(NamedTuple):
    """Totals by key, each with a linked list of its contributions, which ends with -1."""

    table: Indexes  # a slot plus 1, or 0 where free; never more than half full
    sizes: Indexes  # the numbers of slots and of contributions in use
    slots: Indexes  # by slot, in order of insertion: its key and its latest contribution
    totals: Floats  # by slot
    trace: Indexes  # by contribution: its origin, the key's previous one, and its matrix entry
    contributions: Floats


class SparseVector(NamedTuple):
    keys: Indexes
    weights: Floats


@subkernel
def create_accumulator(capacity: int) -> SparseAccumulator:
    """Return an empty accumulator for `capacity` keys and as many contributions."""
    table_size = 2
    while table_size < 2 * capacity:
        table_size *= 2
    table, sizes = np.zeros(table_size, np.int32), np.zeros(2, np.int32)
    slots, trace = np.empty((capacity, 2), np.int32), np.empty((capacity, 3), np.int32)
    totals, contributions = np.empty(capacity, np.float32), np.empty(capacity, np.float32)
    return SparseAccumulator(table, sizes, slots, totals, trace, contributions)


@jit_inline_without_refcounts
def _probe_table(table: Indexes, slots: Indexes, key: np.int32) -> int:
    """Return the index in `table` of `key`, or of the free cell where it belongs.

    Keys below `len(table)` never collide, and the large odd stride leaves a run of them.
    """
    mask = len(table) - 1
    index = int(key) & mask
    while table[index] and slots[table[index] - 1, KEY] != key:
        index = (index + 0x9E3779B1) & mask
    return index


@jit_inline_without_refcounts
def find_slot(accumulator: SparseAccumulator, key: np.int32) -> int:
    """Return the slot of `key`, or -1."""
    return int(accumulator.table[_probe_table(accumulator.table, accumulator.slots, key)]) - 1


@jit_inline_without_refcounts
def ensure_slot(accumulator: SparseAccumulator, key: np.int32) -> int:
    """Return the slot of `key`, inserting it with a total of 0 if it is absent."""
    table, sizes, slots, totals, _, _ = accumulator
    index = _probe_table(table, slots, key)
    if not table[index]:
        slot = sizes[SLOT_COUNT]
        slots[slot, KEY], slots[slot, HEAD], totals[slot] = key, -1, 0.0
        table[index] = sizes[SLOT_COUNT] = slot + 1
    return int(table[index]) - 1


@jit_without_refcounts
def count_entries(matrix: CsrMatrix, rows: Indexes) -> int:
    count = 0
    for row in rows:
        count += matrix.starts[row + 1] - matrix.starts[row]
    return count


@jit_without_refcounts
def add_rows(
    accumulator: SparseAccumulator, matrix: CsrMatrix, rows: SparseVector, depth: float, offset: int
) -> None:
    """Add the first `1 + depth * weight` entries of each of `rows`, whose weights are positive.

    A contribution's origin is `offset` plus its row's index in `rows`.
    """
    for index in range(len(rows.keys)):
        row, weight = rows.keys[index], rows.weights[index]
        limit = int(min(matrix.starts[row + 1] - matrix.starts[row], 1 + depth * weight))
        add_row(accumulator, matrix, row, weight, limit, offset + index)


@jit_without_refcounts
def add_row(
    accumulator: SparseAccumulator,
    matrix: CsrMatrix,
    row: np.int32,
    weight: np.float32,
    limit: int,
    origin: int,
) -> None:
    """Add at most the first `limit` entries of `row`, multiplied by `weight`."""
    _, sizes, slots, totals, trace, contributions = accumulator
    starts, columns, weights = matrix
    # Unsigned indexes avoid numba's check for negative ones, in a request's hottest loop.
    step, end = np.uint32(sizes[TRACE_COUNT]), min(starts[row] + limit, starts[row + 1])
    for entry in range(np.uint32(starts[row]), np.uint32(end)):
        slot = np.uint32(ensure_slot(accumulator, columns[entry]))
        contributions[step] = weight * weights[entry]
        totals[slot] += contributions[step]
        trace[step, ORIGIN], trace[step, ENTRY] = origin, entry
        trace[step, PREVIOUS], slots[slot, HEAD] = slots[slot, HEAD], step
        step = np.uint32(step + 1)
    sizes[TRACE_COUNT] = step


@subkernel
def sum_rows(matrix: CsrMatrix, rows: SparseVector) -> SparseAccumulator:
    """Return the weighted sum of whole `rows`. An origin is an index in `rows`."""
    accumulator = create_accumulator(count_entries(matrix, rows.keys))
    add_rows(accumulator, matrix, rows, np.inf, 0)
    return accumulator


@subkernel
def to_sparse_vector(accumulator: SparseAccumulator) -> SparseVector:
    """Return the keys and totals in slot order, except those with EXCLUDED_SCORE."""
    (keys, totals), count = allocate_vector(int(accumulator.sizes[SLOT_COUNT])), 0
    for slot in range(len(keys)):
        if accumulator.totals[slot] != EXCLUDED_SCORE:
            keys[count], totals[count] = accumulator.slots[slot, KEY], accumulator.totals[slot]
            count += 1
    return SparseVector(keys[:count], totals[:count])


@jit_without_refcounts
def insert_top_k(
    top: SparseVector, start: int, end: int, key: np.int32, weight: np.float32
) -> None:
    """Insert into `top[start:end]`, sorted by descending weight and then key, dropping the last.

    Unfilled entries have weight 0, and `weight` must be positive.
    """
    (keys, weights), index = top, end
    while index > start and (
        weights[index - 1] < weight or (weights[index - 1] == weight and keys[index - 1] > key)
    ):
        index -= 1
        if index + 1 < end:
            keys[index + 1], weights[index + 1] = keys[index], weights[index]
    if index < end:
        keys[index], weights[index] = key, weight


@subkernel
def allocate_vector(length: int) -> SparseVector:
    return SparseVector(np.full(length, -1, np.int32), np.zeros(length, np.float32))


@subkernel
def scale_to_sum(vector: SparseVector, total: float) -> SparseVector:
    weights, weight_sum = np.empty(len(vector.keys), np.float32), 0.0
    for weight in vector.weights:
        weight_sum += weight
    for index in range(len(weights)):
        weights[index] = vector.weights[index] * total / weight_sum
    return SparseVector(vector.keys, weights)


@subkernel
def select_top_k(accumulator: SparseAccumulator, scores: Floats, limit: int) -> SparseVector:
    """Return up to `limit` keys whose slots have positive `scores`, largest first, then by key."""
    slots, length = accumulator.slots, min(limit, int(accumulator.sizes[SLOT_COUNT]))
    top, count = allocate_vector(length), 0
    for slot in range(accumulator.sizes[SLOT_COUNT] if length else 0):
        if scores[slot] > 0 and scores[slot] >= top.weights[length - 1]:
            count = min(count + 1, length)
            insert_top_k(top, 0, count, slots[slot, KEY], scores[slot])
    return SparseVector(top.keys[:count], top.weights[:count])


@subkernel
def select_approx_top_k(accumulator: SparseAccumulator, limit: int) -> Indexes:
    """Return up to `limit` unordered slots with the largest positive totals, to within 13%.

    The high bits of a positive float order it by size, so a histogram of them replaces a sort.
    """
    bits = accumulator.totals[: accumulator.sizes[SLOT_COUNT] if limit else 0].view(np.int32)
    histogram = np.zeros(2 ** (31 - _BUCKET_SHIFT) if limit else 1, np.int32)
    for value in bits:
        histogram[max(value, 0) >> _BUCKET_SHIFT] += 1
    cutoff, remaining = len(histogram) - 1, limit
    while cutoff > 0 and histogram[cutoff] < remaining:
        remaining -= histogram[cutoff]
        cutoff -= 1
    slots, count = np.empty(limit, np.int32), 0
    for slot in range(len(bits)):
        bucket = bits[slot] >> _BUCKET_SHIFT
        if bucket > cutoff or (bucket == cutoff and remaining > 0 and bits[slot] > 0):
            remaining -= bucket == cutoff
            slots[count], count = slot, count + 1
    return slots[:count]
