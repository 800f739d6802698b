"""Order statistics of partitioned integers, computed from counts alone."""

from collections.abc import Callable
from operator import add

import numpy as np

from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset

_RANK_BIN_COUNT, _QUANTILE_BIN_COUNT = 512, 8


class OrderStatistics:
    """Each partition must be sorted. Results do not depend on the partitioning."""

    def __init__(self, values: PartitionedDataset[Integers]) -> None:
        self._values = values
        counts, ends = zip(*values.map_collect(_get_count_and_range), strict=True)
        self.count: int = sum(counts)
        extremes = [end for pair in ends for end in pair]
        self.minimum: int = min(extremes, default=0)
        self._maximum: int = max(extremes, default=0)

    def find_value(self, rank: int) -> int:
        """Return the value at the zero-based `rank`."""
        edges, ranks = self._refine_bins(
            lambda ranks: (ranks[:-1] <= rank) & (rank < ranks[1:]), _RANK_BIN_COUNT
        )
        return int(edges[np.searchsorted(ranks, rank, "right")])

    def compute_median(self) -> float:
        """Return the median, or 0 if there are no values."""
        middle = {(self.count - 1) // 2, self.count // 2}
        return sum(map(self.find_value, middle)) / len(middle) if self.count else 0.0

    def compute_quantiles(self, bin_count: int) -> tuple[Integers, Integers]:
        """Return ascending bin edges, and the number of values at or below each.

        A bin holds equal values, or at most 1 / `bin_count` of all values.
        """
        max_bin_size = max(self.count // bin_count, 1)
        return self._refine_bins(lambda ranks: np.diff(ranks) > max_bin_size, _QUANTILE_BIN_COUNT)

    def _refine_bins(
        self, too_coarse: Callable[[Integers], Mask], split_count: int
    ) -> tuple[Integers, Integers]:
        """Split each bin that is `too_coarse` into `split_count` bins, until none is left."""
        edges, ranks = np.array([self.minimum - 1, self._maximum]), np.array([0, self.count])
        while len(coarse_bins := np.flatnonzero(too_coarse(ranks) & (np.diff(edges) > 1))):
            low, high = edges[coarse_bins, None], edges[coarse_bins + 1, None]
            probes = low - (low - high) // split_count * np.arange(1, split_count)
            probes = probes[probes < high]
            counts = self._values.map_reduce(_count_at_or_below, add, probes)
            order = np.argsort(edges := np.concatenate([edges, probes]), kind="stable")
            edges, ranks = edges[order], np.concatenate([ranks, counts])[order]
        return edges, ranks


def _get_count_and_range(values: Integers) -> tuple[int, list[int]]:
    return len(values), [*values[:1].tolist(), *values[-1:].tolist()]


def _count_at_or_below(values: Integers, probes: Integers) -> Integers:
    return np.searchsorted(values, probes, "right")
