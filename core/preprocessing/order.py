"""How well the order of events within sessions predicts the next item."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coterie.core.preprocessing.sessions import Sessions, count_sessions
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.arrays import Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, create_identity_csr
from coterie.core.sparse.products import ProductOperands, prepare_product, sum_product_blocks

MAX_RECENCY_EXPONENT = 3.0


@dataclass(frozen=True)
class SequenceStatistics:
    """`transition_counts` counts how often each servable item directly follows another.

    The item k events back has about k ** -`recency_exponent` times the predictive weight of the
    last one. The exponent is 0 where order is meaningless, and above 2 where visitors follow links.
    """

    transition_counts: PartitionedDataset[csr_array]
    recency_exponent: float

    def weight_transitions(self) -> PartitionedDataset[csr_array]:
        """Return the transition counts, scaled by `recency_exponent`."""
        return self.transition_counts.map(_scale_counts, self.recency_exponent)


def _scale_counts(counts: csr_array, exponent: float) -> csr_array:
    weights = exponent * counts
    weights.eliminate_zeros()
    return weights


def analyse_sequences(
    sessions: PartitionedDataset[Sessions], servable: Mask, progress: Progress
) -> SequenceStatistics:
    """Estimate the recency exponent from the dependence between items at lags 1 and 2.

    Rows of a basket or of an export without times are often in catalogue order, which is predictive
    but meaningless. So the exponent is scaled by the share of steps whose times differ.
    """
    counts = sessions.map(_count_lagged_pairs, servable, 1, progress)
    lag_1 = _measure_dependence(counts, progress)
    lag_2 = _measure_dependence(sessions.map(_count_lagged_pairs, servable, 2, progress), progress)
    exponent = min(max(math.log2((lag_1 + 1) / (lag_2 + 1)), 0.0), MAX_RECENCY_EXPONENT)
    return SequenceStatistics(counts, count_sessions(sessions).timed_share * exponent)


def sum_pair_counts(
    pairs: PartitionedDataset[csr_array], progress: Progress, backward: bool = False
) -> Iterator[tuple[int, CsrMatrix]]:
    """Yield the counts summed over partitions, as (first row, block of rows)."""
    return sum_product_blocks(pairs.map(_to_operands, backward), progress)


def _to_operands(pairs: csr_array, backward: bool) -> ProductOperands:
    identity = create_identity_csr(pairs.shape[0]).to_scipy(pairs.shape[0])
    return prepare_product(identity, pairs.T.tocsr() if backward else pairs)


def _count_lagged_pairs(
    sessions: Sessions, servable: Mask, lag: int, progress: Progress
) -> csr_array:
    """Count the item pairs that are `lag` events apart, in sessions that are not overlong."""
    progress.check_cancelled()
    lengths = np.diff(sessions.starts)
    session = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    usable = (lengths <= MAX_UNIT_ITEMS)[session] & servable[sessions.items]
    items = (np.cumsum(servable, dtype=np.int32) - 1)[sessions.items]
    progress.check_cancelled()
    before, after = slice(None, -lag), slice(lag, None)
    paired = usable[before] & usable[after] & (session[before] == session[after])
    paired &= items[before] != items[after]
    pairs, width = (items[before][paired], items[after][paired]), int(servable.sum())
    progress.check_cancelled()
    return csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=(width, width))


def _measure_dependence(pairs: PartitionedDataset[csr_array], progress: Progress) -> float:
    """Return chi-square per pair, plus 1: about 1 if the two items are independent.

    It uses n(n - 1) for n squared, so that a pair seen once, as by chance, adds nothing.
    """
    (row_sums, column_sums), total = pairs.map_reduce(_compute_marginals, add), 0.0
    for first_row, block in sum_pair_counts(pairs, progress):
        rows = block.filter_entries(block.weights > 1)
        counts = rows.weights.astype(np.float64)
        expected = row_sums[first_row + rows.get_row_indexes()] * column_sums[rows.columns]
        # An exact sum does not depend on the order of the entries, which varies with partitioning.
        total += math.fsum((counts * (counts - 1) / expected).tolist())
    return total


def _compute_marginals(pairs: csr_array) -> NDArray[np.float64]:
    return np.stack([pairs.sum(axis=axis, dtype=np.float64) for axis in (1, 0)])
