"""Session-item and visitor-item interaction matrices, with event weights and ages."""

from collections.abc import Mapping
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coterie.core.preprocessing.order import SequenceStatistics
from coterie.core.preprocessing.sessions import Sessions, count_sessions
from coterie.core.preprocessing.support import VisitorIndex, index_item_visitors
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.arrays import Floats, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.runtime.quantiles import OrderStatistics
from coterie.core.sparse.csr import CsrMatrix, concatenate_ranges

# The number of pairs is quadratic in a row's length, so a row keeps only its latest items.
MAX_ROW_ITEMS = 500
LENGTH_DISCOUNT = 0.25
AGE_QUANTILE_COUNT = 4_096


class Interactions(NamedTuple):
    """A row for each session or visitor: its distinct items, with their maximum event weights.

    An entry's age is the fraction of all sessions that began after the item's latest use. Unlike
    a time, it needs no scale, and a wrong clock cannot distort it.
    """

    matrix: CsrMatrix
    ages: Floats
    item_count: int

    def apply_decay(self, half_life: float) -> CsrMatrix:
        """Decay weights so that the product of two halves at `half_life`, and slowly after it."""
        divisors = np.sqrt(1 + self.ages / np.float32(half_life))
        return self.matrix._replace(weights=np.asarray(self.matrix.weights / divisors, np.float32))

    def sum_by_item(self, half_life: float) -> NDArray[Any]:
        """Sum each item's weights under exponential decay."""
        weights = self.matrix.weights * np.exp2(self.ages.astype(np.float64) / -half_life)
        return np.bincount(self.matrix.columns, weights, minlength=self.item_count)

    def normalise_lengths(self, half_life: float) -> csr_array:
        """Return the decayed matrix, with long rows discounted for their many pairs."""
        factors = np.diff(self.matrix.starts).clip(1) ** -LENGTH_DISCOUNT
        return self.apply_decay(half_life).scale_rows(factors).to_scipy(self.item_count)


class UsageData(NamedTuple):
    """The input of the signals that are learned from events."""

    sessions: PartitionedDataset[Interactions]
    visitors: PartitionedDataset[Interactions]
    item_visitors: VisitorIndex | None  # None if one visitor may link two items
    order: SequenceStatistics
    progress: Progress
    parameters: Mapping[str, Any] = {}  # tuned hyperparameters, by signal name


def prepare_usage(
    sessions: PartitionedDataset[Sessions],
    order: SequenceStatistics,
    servable: Mask,
    allow_single_visitor: bool,
    progress: Progress,
) -> UsageData:
    counts, quantiles = count_sessions(sessions), _compute_age_quantiles(sessions)
    by_session = by_visitor = sessions.map(_build_interactions, servable, quantiles, False)
    progress.check_cancelled()
    if counts.visitors < counts.sessions:
        by_visitor = sessions.map(_build_interactions, servable, quantiles, True)
    item_visitors = None if allow_single_visitor else sessions.map(index_item_visitors, servable)
    return UsageData(by_session, by_visitor, item_visitors, order, progress)


def compute_popularity(usage: UsageData, half_life: float) -> Floats:
    """Return each item's fraction of all decayed interaction weight."""
    totals = usage.visitors.map_reduce(Interactions.sum_by_item, add, half_life)
    return np.asarray(totals / (totals.sum() or 1.0), np.float32)


def _compute_age_quantiles(sessions: PartitionedDataset[Sessions]) -> tuple[Integers, Floats]:
    """Return ascending times, and the age of a session that began by each and after the last."""
    statistics = OrderStatistics(sessions.map(_sort_session_times))
    times, ranks = statistics.compute_quantiles(AGE_QUANTILE_COUNT)
    distinct = np.diff(ranks, prepend=0) > 0
    return times[distinct], (1 - ranks[distinct] / max(statistics.count, 1)).astype(np.float32)


def _sort_session_times(sessions: Sessions) -> Integers:
    return np.sort(sessions.time)


def _build_interactions(
    sessions: Sessions, servable: Mask, quantiles: tuple[Integers, Floats], by_visitor: bool
) -> Interactions:
    """Order rows by arrival, so that sums over them do not depend on visitor or session keys."""
    item_count, lengths = int(servable.sum()), np.diff(sessions.starts)
    row_keys = sessions.visitor if by_visitor else np.arange(len(lengths))
    row_starts = np.flatnonzero(np.diff(row_keys, prepend=-1))
    arrivals = np.minimum.reduceat(sessions.arrival, row_starts)
    row_order = np.argsort(arrivals, kind="stable")
    session_counts = np.diff(row_starts, append=len(lengths))[row_order]
    session_order = concatenate_ranges(row_starts[row_order], session_counts)
    session_rows = np.repeat(np.arange(len(row_order)), session_counts)

    lengths = np.where(lengths <= MAX_UNIT_ITEMS, lengths, 0)[session_order]
    events = concatenate_ranges(sessions.starts[session_order], lengths)
    items = np.where(servable, np.cumsum(servable, dtype=np.int32) - 1, -1)[sessions.items[events]]
    times, time_ages = quantiles
    ages = np.repeat(time_ages[np.searchsorted(times, sessions.time[session_order])], lengths)
    keys = np.repeat(session_rows * item_count, lengths) + items
    # `keys` are already ordered by row, so this sort is nearly linear.
    order = np.argsort(keys, kind="stable")
    order = order[items[order] >= 0]

    entry_starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    ages, entries = np.minimum.reduceat(ages[order], entry_starts), order[entry_starts]
    weights = np.ones(len(entries), np.float32)
    if len(sessions.weights):
        weights = np.maximum.reduceat(sessions.weights[events[order]], entry_starts)
    starts = np.searchsorted(keys[entries], np.arange(len(row_order) + 1) * item_count)
    latest = _select_latest_entries(starts, ages, arrivals[row_order])
    matrix = CsrMatrix(starts, items[entries], weights).filter_entries(latest)
    return Interactions(matrix, ages[latest], item_count)


def _select_latest_entries(starts: Integers, ages: Floats, seeds: Integers) -> Mask:
    """Mark the MAX_ROW_ITEMS latest entries of each row, breaking ties at random."""
    is_latest = np.ones(len(ages), np.bool_)
    for row in np.flatnonzero(np.diff(starts) > MAX_ROW_ITEMS):
        random = np.random.default_rng(abs(seeds[row]))
        entries = random.permutation(np.arange(starts[row], starts[row + 1]))
        is_latest[entries[np.argsort(ages[entries], kind="stable")[MAX_ROW_ITEMS:]]] = False
    return is_latest
