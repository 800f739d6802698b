"""The measures of Paliouras et al. that all methods share (sections 3.4 and 4.3)."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np
from numpy.typing import NDArray

from coterie.core.sparse.csr import CsrMatrix

type Frequencies = NDArray[np.float64]

SWEEP_POINTS = 60


@dataclass(frozen=True)
class QualityPoint:
    """The quality of the communities at one value of the method's sweep parameter."""

    threshold: float | None
    count: int
    mean_size: float
    coverage: float
    distinctiveness: float

    @property
    def harmonic_mean(self) -> float:
        total = self.coverage + self.distinctiveness
        return 2 * self.coverage * self.distinctiveness / total if total else 0.0


def measure_quality(
    communities: CsrMatrix, threshold: float | None, feature_count: int
) -> QualityPoint:
    """Apply equations 1 and 2 of Paliouras et al. to rows of features."""
    count, total_size = len(communities.starts) - 1, len(communities.columns)
    if not count:
        return QualityPoint(threshold, 0, 0.0, 0.0, 0.0)
    covered_count = int(np.count_nonzero(np.bincount(communities.columns)))
    coverage = covered_count / feature_count
    return QualityPoint(threshold, count, total_size / count, coverage, covered_count / total_size)


def compute_frequency_increase[T: (float, Frequencies)](frequency: T, baseline: T) -> T:
    """Return FI (section 3.4.1) from the frequency in a community and the overall `baseline`."""
    return frequency**2 - baseline**2


def round_down_threshold(value: float | str) -> float:
    """Round down to 3 significant digits, so that a user can copy the value into a recipe."""
    return float(Context(prec=3, rounding=ROUND_FLOOR).create_decimal(value))


def compute_curve_area(curve: list[QualityPoint]) -> float:
    """Integrate the running maximum of coverage over 1 - distinctiveness, from (0, 0) to 1."""
    points = sorted((1 - point.distinctiveness, point.coverage) for point in curve if point.count)
    area = overlap = coverage = 0.0
    for next_overlap, next_coverage in [*points, (1.0, 0.0)]:
        area += (next_overlap - overlap) * (coverage + max(coverage, next_coverage)) / 2
        overlap, coverage = next_overlap, max(coverage, next_coverage)
    return area
