"""Sparse matrix products, which dominate a build's time, several times faster than scipy's."""

from collections.abc import Iterator
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie.core.runtime.arrays import Floats, Indexes, Integers
from coterie.core.runtime.jit import jit_without_refcounts, kernel
from coterie.core.runtime.partitions import PartitionedDataset, to_partitioned
from coterie.core.runtime.progress import Progress, split_by_cost
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, from_scipy

PRODUCTS_PER_BLOCK = 4_000_000


class ProductOperands(NamedTuple):
    left: CsrMatrix
    right: CsrMatrix
    column_count: int
    costs: Integers  # by row of the product, its scalar multiplications


def prepare_product(left: csr_array, right: csr_array) -> ProductOperands:
    costs = np.diff(csr.compute_offsets(np.diff(right.indptr)[left.indices])[left.indptr])
    return ProductOperands(from_scipy(left), from_scipy(right), right.shape[1], costs)


def multiply_row_range(
    operands: ProductOperands, start: int, end: int, limit: int | None
) -> CsrMatrix:
    """Return rows `start:end` of the product, with unsorted columns.

    With a `limit`, a row may lack the entries that are not among its `limit` largest.
    """
    left, right, column_count, costs = operands
    capacity, totals = int(costs[start:end].sum()), np.zeros(column_count, np.float32)
    starts = np.zeros(end - start + 1, np.int64)
    block = CsrMatrix(starts, np.empty(capacity, np.int32), np.empty(capacity, np.float32))
    _multiply_rows(left.slice_rows(slice(start, end)), right, limit or column_count, totals, block)
    return CsrMatrix(starts, block.columns[: starts[-1]], block.weights[: starts[-1]])


def multiply_in_blocks(
    left: csr_array, right: csr_array, progress: Progress, budget: int = PRODUCTS_PER_BLOCK
) -> Iterator[CsrMatrix]:
    """Yield the rows of `left @ right` in blocks of at most `budget` multiplications."""
    operands = prepare_product(left, right)
    for start, end in split_by_cost(operands.costs, budget, progress):
        yield multiply_row_range(operands, start, end, None)


def multiply_top_k(left: csr_array, right: csr_array, limit: int, progress: Progress) -> CsrMatrix:
    """Return the `limit` largest entries in each row of `left @ right`."""
    return sum_products_top_k(to_partitioned(prepare_product(left, right)), limit, progress)


def sum_product_blocks(
    operands: PartitionedDataset[ProductOperands], progress: Progress, limit: int | None = None
) -> Iterator[tuple[int, CsrMatrix]]:
    """Yield the first row index and the rows of each block of the partitions' summed products."""
    costs = operands.map_reduce(attrgetter("costs"), add)
    column_count = operands.map_reduce(attrgetter("column_count"), max)
    costs = estimate_row_costs(costs, column_count, len(operands))
    # An entry that is small in one partition may be large in the sum, so it cannot be pruned.
    limit = limit if len(operands) == 1 else None
    for start, end in split_by_cost(costs, PRODUCTS_PER_BLOCK, progress):
        yield start, operands.map_reduce(multiply_row_range, _add_matrices, start, end, limit)


def sum_products_top_k(
    operands: PartitionedDataset[ProductOperands], limit: int, progress: Progress
) -> CsrMatrix:
    """Return the `limit` largest entries in each row of the sum of the partitions' products."""
    blocks = sum_product_blocks(operands, progress, limit)
    return csr.stack_rows(csr.select_row_top_k(block, limit) for _, block in blocks)


def estimate_row_costs(costs: Integers, column_count: int, partition_count: int) -> Integers:
    """Return, by row, the greater of one partition's work and the size of the sum."""
    return np.maximum(costs // partition_count, np.minimum(costs, column_count))


def _add_matrices(first: CsrMatrix, second: CsrMatrix) -> CsrMatrix:
    column_count = int(max(first.columns.max(initial=0), second.columns.max(initial=0))) + 1
    return from_scipy(first.to_scipy(column_count) + second.to_scipy(column_count))


@kernel
def _multiply_rows(
    left: CsrMatrix, right: CsrMatrix, limit: int, totals: Floats, product: CsrMatrix
) -> None:
    """Multiply by Gustavson's algorithm. `totals` has a zero for each column, before and after.

    `product` has capacity for every multiplication, so the loops write first and count afterwards,
    which avoids an unpredictable branch. Unsigned indexes avoid another.
    """
    starts, columns, weights = product
    for row in range(len(left.starts) - 1):
        start = end = starts[row]
        for left_entry in range(left.starts[row], left.starts[row + 1]):
            inner, factor = left.columns[left_entry], left.weights[left_entry]
            for entry in range(right.starts[inner], right.starts[inner + 1]):
                column = np.uint32(right.columns[np.uint64(entry)])
                columns[np.uint64(end)] = column
                end += totals[column] == 0
                totals[column] += factor * right.weights[np.uint64(entry)]
        for entry in range(start, end):
            column = np.uint32(columns[np.uint64(entry)])
            weights[np.uint64(entry)], totals[column] = totals[column], 0
        starts[row + 1] = start + _prune_to_top_k(columns[start:end], weights[start:end], limit)


@jit_without_refcounts
def _prune_to_top_k(columns: Indexes, weights: Floats, limit: int) -> int:
    """Move the entries that may be among the `limit` largest to the front, and return their count.

    The minimum of the maxima of `limit` disjoint groups is a lower bound on those entries.
    """
    threshold, count = np.float32(np.inf if len(weights) > limit else -np.inf), 0
    for group in range(limit if len(weights) > limit else 0):
        maximum = weights[group]
        for entry in range(group, len(weights), limit):
            maximum = max(maximum, weights[np.uint64(entry)])
        threshold = min(threshold, maximum)
    for entry in range(len(weights)):
        column, weight = columns[entry], weights[entry]
        columns[np.uint64(count)], weights[np.uint64(count)] = column, weight
        count += (weight >= threshold) & (weight != 0)
    return count


def gather_weights(matrix: csr_array, pattern: CsrMatrix) -> Floats:
    """Return the value of `matrix` at each entry of `pattern`."""
    values = np.empty(len(pattern.columns), np.float32)
    _gather_weights(from_scipy(matrix), pattern, np.zeros(matrix.shape[1], np.float32), values)
    return values


@kernel
def _gather_weights(matrix: CsrMatrix, pattern: CsrMatrix, dense: Floats, values: Floats) -> None:
    for row in range(len(matrix.starts) - 1):
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            dense[matrix.columns[entry]] = matrix.weights[entry]
        for entry in range(pattern.starts[row], pattern.starts[row + 1]):
            values[entry] = dense[pattern.columns[entry]]
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            dense[matrix.columns[entry]] = 0


def compute_gram_matrix(matrix: csr_array) -> Floats:
    """Return the dense lower triangle of `matrix.T @ matrix`."""
    gram = np.zeros((matrix.shape[1],) * 2, np.float32)
    _accumulate_gram(from_scipy(matrix.sorted_indices()), from_scipy(matrix.T.tocsr()), gram)
    return gram


@kernel
def _accumulate_gram(matrix: CsrMatrix, transpose: CsrMatrix, gram: Floats) -> None:
    """Requires sorted columns in each row of `matrix`."""
    for column in range(len(gram)):
        totals = gram[column]
        for transposed_entry in range(transpose.starts[column], transpose.starts[column + 1]):
            row, factor = transpose.columns[transposed_entry], transpose.weights[transposed_entry]
            for entry in range(matrix.starts[row], matrix.starts[row + 1]):
                other_column = np.uint32(matrix.columns[np.uint64(entry)])
                if other_column > column:
                    break
                totals[other_column] += factor * matrix.weights[np.uint64(entry)]
