"""Visitor support: a link between two features requires two distinct visitors who have both.

A link that one visitor supports would disclose that visitor's history to anyone who knows one of
its items.
"""

from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coterie.core.preprocessing.sessions import Sessions
from coterie.core.preprocessing.units import Units, build_item_sets
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.jit import jit_without_refcounts, kernel
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, build_indicator_matrix, from_scipy

MIN_LINK_VISITORS = 2
LINKS_PER_BLOCK = 1_000_000
# A binary search costs about as much as scanning this many entries.
_SEARCH_COST = 16

# For each feature, the sorted indexes of its visitors within one partition.
type VisitorIndex = PartitionedDataset[CsrMatrix]


def index_item_visitors(sessions: Sessions, servable: Mask) -> CsrMatrix:
    item_sets = build_item_sets(sessions.visitor_starts, sessions.items, len(servable))
    return from_scipy(item_sets[:, np.flatnonzero(servable)].T.tocsr())


def index_unit_features(units: Units) -> CsrMatrix:
    return index_visitors(units.features, units)


def index_unit_items(units: Units) -> CsrMatrix:
    return index_visitors(units.items, units)


def index_visitors(by_unit: csr_array, units: Units) -> CsrMatrix:
    """For each column of `by_unit`, the visitors who have a unit with a value in it."""
    visitors = np.repeat(units.visitor, np.diff(by_unit.indptr))
    shape = by_unit.shape[1], len(units.visitor_keys)
    return from_scipy(build_indicator_matrix(by_unit.indices, visitors, shape))


def find_supported_links(
    links: CsrMatrix, row_index: VisitorIndex, column_index: VisitorIndex, progress: Progress
) -> Mask:
    """Mark the entries whose row and column have MIN_LINK_VISITORS visitors in common."""
    rows = links.get_row_indexes().astype(np.int32)
    counts = count_common_visitors(rows, links.columns, row_index, column_index, progress)
    return counts >= MIN_LINK_VISITORS


def count_common_visitors(
    rows: Indexes,
    columns: Indexes,
    row_index: VisitorIndex,
    column_index: VisitorIndex,
    progress: Progress,
) -> NDArray[np.uint8]:
    """For each pair, the visitors in common, capped at MIN_LINK_VISITORS.

    Partitions share no visitor, so counts add up. It is fastest if equal `rows` are adjacent.
    """
    counts = np.empty(len(rows), np.uint8)
    for start in range(0, len(rows), LINKS_PER_BLOCK):
        progress.check_cancelled()
        block = slice(start, start + LINKS_PER_BLOCK)
        total = row_index.map_reduce(
            _count_in_partition, add, column_index, rows[block], columns[block]
        )
        counts[block] = np.minimum(total, MIN_LINK_VISITORS)
    return counts


def _count_in_partition(
    row_index: CsrMatrix, column_index: CsrMatrix, rows: Indexes, columns: Indexes
) -> Indexes:
    last_visitor = max(row_index.columns.max(initial=0), column_index.columns.max(initial=0))
    counts = np.zeros(len(rows), np.int32)
    # Arrays from another process may be read-only, which numba would compile separately.
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    _intersect(row_index, column_index, rows, columns, np.full(last_visitor + 1, -1), counts)
    return counts


@kernel
def _intersect(
    row_index: CsrMatrix,
    column_index: CsrMatrix,
    rows: Indexes,
    columns: Indexes,
    visitor_rows: Integers,
    counts: Indexes,
) -> None:
    """Invariant: `visitor_rows[visitor] == row` exactly if the visitor is in the current row."""
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        start, end = row_index.starts[row], row_index.starts[row + 1]
        if pair == 0 or row != rows[pair - 1]:
            for entry in range(start, end):
                visitor_rows[row_index.columns[entry]] = row
        low, high = column_index.starts[column], column_index.starts[column + 1]
        count = 0
        if high - low > _SEARCH_COST * (end - start):
            for entry in range(start, end):
                count += _contains(column_index.columns, low, high, row_index.columns[entry])
                if count == MIN_LINK_VISITORS:
                    break
        else:
            for entry in range(low, high):
                count += visitor_rows[column_index.columns[entry]] == row
                if count == MIN_LINK_VISITORS:
                    break
        counts[pair] = count


@jit_without_refcounts
def _contains(values: Indexes, low: int, high: int, value: int) -> bool:
    """Binary search in the sorted, non-empty `values[low:high]`."""
    while high - low > 1:
        middle = (low + high) // 2
        if values[middle] <= value:
            low = middle
        else:
            high = middle
    return bool(values[low] == value)
