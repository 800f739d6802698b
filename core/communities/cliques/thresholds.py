"""Automatic choice of the connectivity threshold."""

import math
from typing import NamedTuple

import numpy as np

from coterie.core.communities.cliques.graph import FeatureGraph
from coterie.core.communities.quality import SWEEP_POINTS, QualityPoint, round_down_threshold
from coterie.core.preprocessing.units import UnitDataset

SWEEP_RATIO = 0.9
# With fewer units, a real association may not be significant and would be classified as noise.
MIN_NOISE_TEST_UNITS = 100
# Insignificant edges allowed per significant edge. Features that communities share are frequent,
# so the edges between them are often insignificant.
MAX_NOISE_RATIO = 0.4
# Up to this size, a community may validly contain every feature of a site.
SMALL_COMMUNITY_SIZE = 4


class NoiseGap(NamedTuple):
    """Thresholds in (`low`, `high`] keep every significant edge and few others."""

    low: float
    high: float


NO_NOISE_GAP = NoiseGap(0.0, 0.0)


def list_sweep_thresholds(graph: FeatureGraph) -> list[float]:
    """Return rounded edge weights in descending order.

    Above SWEEP_POINTS distinct weights they are spaced geometrically, not by rank, so that the
    sweep cannot skip the noise gap.
    """
    weights = np.unique(graph.weights)
    if len(weights) > SWEEP_POINTS:
        ratio = max(SWEEP_RATIO, (weights[0] / weights[-1]) ** (1 / SWEEP_POINTS))
        steps = math.ceil(math.log(weights[0] / weights[-1], ratio))
        weights = weights[np.searchsorted(weights, weights[-1] * ratio ** np.arange(steps + 1))]
    rounded = {round_down_threshold(repr(weight)) for weight in weights.tolist()}
    return sorted((weight for weight in rounded if weight > graph.pruning_threshold), reverse=True)


def find_noise_gap(graph: FeatureGraph, units: UnitDataset) -> NoiseGap:
    """Return the weight range that separates a normalised graph's significant edges from noise.

    An edge is significant if the Chernoff bound on its count, assuming independent features, is
    below 1 / the number of possible pairs. Most sites have no such gap: `low` exceeds `high`.
    """
    if units.count < MIN_NOISE_TEST_UNITS or not len(graph.weights):
        return NO_NOISE_GAP
    first, second = units.frequency[graph.edges.T]
    observed, expected = graph.weights * np.maximum(first, second), first * second / units.count
    exponent = observed * np.log(observed / expected) - (observed - expected)
    is_significant = (observed > expected) & (exponent > 2 * math.log(graph.vertex_count))
    if not is_significant.any():
        return NO_NOISE_GAP
    noise_weights = np.sort(graph.weights[~is_significant])[::-1]
    max_noise_edges = int(MAX_NOISE_RATIO * is_significant.sum())
    low = float(noise_weights[max_noise_edges]) if max_noise_edges < len(noise_weights) else 0.0
    return NoiseGap(low, float(graph.weights[is_significant].min()))


def choose_best_point(curve: list[QualityPoint], feature_count: int, gap: NoiseGap) -> QualityPoint:
    """Maximise the harmonic mean of coverage and distinctiveness; ties go to the earlier point.

    That objective has two failure modes. One clique of all features maximises it, so that is a
    last resort. It also rewards covering noise and splitting overlaps. Both add communities, so
    the point in `gap` with the fewest is preferred, if its communities are distinct.
    """
    max_mean_size = max(0.75 * feature_count, SMALL_COMMUNITY_SIZE)
    candidates = [point for point in curve if 0 < point.mean_size <= max_mean_size]
    in_gap = [point for point in candidates if gap.low < (point.threshold or 0.0) <= gap.high]
    if distinct := [point for point in in_gap if point.distinctiveness >= 0.5]:
        return min(distinct, key=lambda point: point.count)
    return max(candidates or curve, key=lambda point: point.harmonic_mean)
