"""CSR matrices as three plain arrays, which a model can store and a kernel can read."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask


class CsrMatrix(NamedTuple):
    """Row `r` has the `columns` and `weights` at `starts[r]:starts[r + 1]`."""

    starts: Integers
    columns: Indexes
    weights: Floats

    def get_row(self, row: int) -> tuple[Indexes, Floats]:
        span = slice(self.starts[row], self.starts[row + 1])
        return self.columns[span], self.weights[span]

    def slice_rows(self, rows: slice) -> CsrMatrix:
        starts = self.starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return CsrMatrix(starts - starts[0], self.columns[entries], self.weights[entries])

    def get_row_indexes(self) -> Integers:
        """Return the row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def filter_entries(self, mask: Mask) -> CsrMatrix:
        entries = np.flatnonzero(mask)
        starts = np.searchsorted(entries, self.starts)
        return CsrMatrix(starts, self.columns[entries], self.weights[entries])

    def drop_diagonal(self) -> CsrMatrix:
        return self.filter_entries(self.columns != self.get_row_indexes())

    def transpose(self, column_count: int) -> CsrMatrix:
        return from_scipy(self.to_scipy(column_count).T.tocsr())

    def is_row_subset(self, mask: Mask) -> Mask:
        """Mark the rows whose columns are all in `mask`."""
        return np.asarray(np.diff(self.filter_entries(~mask[self.columns]).starts) == 0)

    def sum_rows(self) -> Floats:
        sums = np.zeros(len(self.starts) - 1, np.float32)
        non_empty = np.flatnonzero(np.diff(self.starts))
        sums[non_empty] = np.add.reduceat(self.weights, self.starts[non_empty], dtype=np.float64)
        return sums

    def scale_rows(self, factors: NDArray[np.floating[Any]]) -> CsrMatrix:
        by_entry = np.repeat(factors.astype(np.float32), np.diff(self.starts))
        return self._replace(weights=self.weights * by_entry)

    def normalise_l2(self) -> CsrMatrix:
        """Scale each row to unit length. Requires non-negative weights."""
        squares = self._replace(weights=self.weights**2).normalise_l1()
        return squares._replace(weights=np.sqrt(squares.weights))

    def normalise_l1(self) -> CsrMatrix:
        """Scale each row to sum to 1."""
        return self.scale_rows(1 / np.maximum(self.sum_rows(), np.finfo(np.float32).tiny))

    def to_scipy(self, column_count: int) -> csr_array:
        # With 64-bit starts scipy widens the columns too, and then copies them for each product.
        starts = self.starts.astype(np.int32 if self.starts[-1] < 2**31 else np.int64)
        shape = (len(starts) - 1, column_count)
        return csr_array((self.weights.copy(), self.columns.copy(), starts), shape=shape)


def compute_offsets(lengths: NDArray[np.integer[Any]]) -> Integers:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


def concatenate_ranges(starts: Integers, lengths: Integers) -> Integers:
    """Concatenate `arange(start, start + length)` for each start and length."""
    indexes = np.repeat(starts - compute_offsets(lengths)[:-1], lengths)
    indexes += np.arange(len(indexes))
    return indexes


def from_scipy(matrix: csr_array) -> CsrMatrix:
    return CsrMatrix(
        np.asarray(matrix.indptr, np.int64),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )


def create_binary_csr(starts: Integers, columns: Indexes) -> CsrMatrix:
    return CsrMatrix(starts, columns, np.ones(len(columns), np.float32))


def create_empty_csr(row_count: int) -> CsrMatrix:
    return create_binary_csr(np.zeros(row_count + 1, np.int64), np.empty(0, np.int32))


def create_identity_csr(size: int) -> CsrMatrix:
    return create_binary_csr(np.arange(size + 1), np.arange(size, dtype=np.int32))


def lists_to_csr(rows: Sequence[Sequence[int]]) -> CsrMatrix:
    starts = compute_offsets(np.array([len(row) for row in rows], np.int64))
    return create_binary_csr(starts, np.array([column for row in rows for column in row], np.int32))


def build_indicator_matrix(
    rows: Indexes | Integers, columns: Indexes | Integers, shape: tuple[int, int]
) -> csr_array:
    """Return a matrix with sorted columns and a 1 at each (row, column), even if it is repeated."""
    coordinates = (rows.astype(np.int32), columns.astype(np.int32))
    matrix = csr_array((np.ones(len(rows), np.float32), coordinates), shape=shape)
    matrix.data[:] = 1
    return matrix


def stack_rows(blocks: Iterable[CsrMatrix]) -> CsrMatrix:
    blocks = [create_empty_csr(0), *blocks]
    return CsrMatrix(
        compute_offsets(np.concatenate([np.diff(block.starts) for block in blocks])),
        np.concatenate([block.columns for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
    )


def take_rows(matrix: CsrMatrix, rows: Indexes | Integers) -> CsrMatrix:
    """Return the given rows in the given order. The cost is proportional to their entries."""
    starts = matrix.starts.take(rows)
    lengths = matrix.starts.take(rows + 1) - starts
    entries = concatenate_ranges(starts, lengths)
    return CsrMatrix(compute_offsets(lengths), matrix.columns[entries], matrix.weights[entries])


def select_row_top_k(matrix: CsrMatrix, limit: int | Integers | None = None) -> CsrMatrix:
    """Return the `limit` largest entries of each row, by descending weight and then by column.

    Requires non-negative weights, whose bit patterns sort as their values do: one integer then
    carries a weight and its column through a plain sort.
    """
    packed = np.empty(len(matrix.columns), "<u8")
    halves = packed.view("<u4")
    halves[0::2], halves[1::2] = matrix.columns, ~matrix.weights.view(np.uint32)
    lengths = np.diff(matrix.starts)
    counts = lengths if limit is None else np.minimum(lengths, limit)
    unsorted = np.stack([matrix.starts[:-1], lengths, counts])[:, lengths > 1]
    for start, length, count in zip(*unsorted.tolist(), strict=True):
        if length > 2 * count:
            packed[start : start + length].partition(count)
            length = count
        packed[start : start + length].sort()
    halves = packed[concatenate_ranges(matrix.starts[:-1], counts)].view("<u4")
    columns, weights = halves[0::2].astype(np.int32), (~halves[1::2]).view(np.float32)
    return CsrMatrix(compute_offsets(counts), columns, weights)


def replace_rows(matrix: CsrMatrix, rows: Indexes | Integers, new: CsrMatrix) -> CsrMatrix:
    """Return `matrix` with the ascending `rows` replaced by `new`, block-copying the others."""
    old_starts, old_ends = matrix.starts.take(rows), matrix.starts.take(rows + 1)
    shifts = new.starts - compute_offsets(old_ends - old_starts)
    starts = shifts.repeat(np.diff(np.concatenate([[0], rows + 1, [len(matrix.starts)]])))
    starts += matrix.starts
    # One block of retained entries precedes each run of adjacent rows, and one follows the last.
    runs = np.flatnonzero(old_starts != np.append(-1, old_ends[:-1]))
    bounds = new.starts[np.append(runs, len(rows))].tolist()
    block_starts = np.append(0, old_ends)[np.append(runs, len(rows))].tolist()
    blocks = list(map(slice, block_starts, [*old_starts[runs].tolist(), None], strict=True))
    insertions = list(map(slice, bounds, [*bounds[1:], None], strict=True))

    def splice(old_values: NDArray[Any], new_values: NDArray[Any]) -> NDArray[Any]:
        pairs = zip(blocks, insertions, strict=True)
        parts = [part for old, new in pairs for part in (old_values[old], new_values[new])]
        return np.concatenate(parts, dtype=old_values.dtype)

    return CsrMatrix(
        starts, splice(matrix.columns, new.columns), splice(matrix.weights, new.weights)
    )


def filter_columns(matrix: CsrMatrix, column_mask: Mask) -> CsrMatrix:
    """Keep the columns in `column_mask`. Fast if few are removed; without a copy if none is."""
    mask = column_mask.take(matrix.columns)
    if not len(removed := np.flatnonzero(~mask)):
        return matrix
    starts = matrix.starts - removed.searchsorted(matrix.starts)
    return CsrMatrix(starts, matrix.columns[mask], matrix.weights[mask])


def union_rows(selections: CsrMatrix, matrix: CsrMatrix) -> CsrMatrix:
    """For each row of `selections`, return the sorted union of the `matrix` rows that it lists."""
    selected = take_rows(matrix, selections.columns)
    rows = selections.get_row_indexes().repeat(np.diff(selected.starts))
    pairs = np.sort(rows << 32 | selected.columns)
    pairs = pairs[pairs != np.append(-1, pairs[:-1])]
    starts = pairs.searchsorted(np.arange(len(selections.starts)) << 32)
    return create_binary_csr(starts, pairs.astype(np.int32))


def append_empty_rows(matrix: CsrMatrix, count: int) -> CsrMatrix:
    """Append `count` empty rows, sharing the entries with `matrix`."""
    return matrix._replace(starts=np.pad(matrix.starts, (0, count), "edge"))
