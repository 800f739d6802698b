"""Cluster mining: the maximal cliques of the feature graph at an explicit or a swept threshold.

Over a topic tree, this is the Community Directory Miner.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie.core.communities.cliques import thresholds
from coterie.core.communities.cliques.enumeration import find_maximal_cliques
from coterie.core.communities.cliques.graph import FeatureGraph, build_feature_graph
from coterie.core.communities.feature_spaces import FeatureSpace
from coterie.core.communities.method import CommunityMethod, MinedPatterns, Parameter, Sweep
from coterie.core.communities.quality import QualityPoint, measure_quality
from coterie.core.model.recipe import BuildError, MiningConfig
from coterie.core.preprocessing.units import UnitDataset, Units, compute_idf
from coterie.core.runtime.arrays import Mask
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix


class CliqueBudget(NamedTuple):
    """Limits on the number of cliques at one threshold, and on the sum of their sizes."""

    max_cliques: int
    max_total_size: int


MAX_CLIQUE_BUDGET = CliqueBudget(200_000, 5_000_000)

_ELIGIBLE_FEATURES = {
    "items": "items that are in the catalogue, or that have min_item_visitors visitors",
    "topics": "topics that have items, and those that profiles and queries name",
    "transitions": "transitions that two visitors took, and that pass min_frequency",
    "interests": "interests that two users declared, or that name a listed item or a topic",
}


def mine_cliques(mining: MiningConfig, space: FeatureSpace, progress: Progress) -> MinedPatterns:
    """Raise BuildError if an explicit `mining.threshold` exceeds MAX_CLIQUE_BUDGET."""
    assert mining.min_support is not None
    units, feature_count, threshold = space.units, space.used_feature_count, mining.threshold
    is_normalised = mining.kind != "topics" or mining.topic_level is not None
    graph = build_feature_graph(units, mining.min_support, is_normalised, progress)
    curve = _sweep_thresholds(graph, space, progress)
    if threshold is None and curve:
        gap = thresholds.find_noise_gap(graph, units) if is_normalised else thresholds.NO_NOISE_GAP
        threshold = thresholds.choose_best_point(curve, feature_count, gap).threshold
    cliques: CsrMatrix | None = csr.stack_rows([])
    if threshold is not None:
        cliques = _enumerate_cliques(graph, space.ancestors, threshold, MAX_CLIQUE_BUDGET, progress)
    if cliques is None:
        raise BuildError(_format_budget_error(threshold or 0.0, curve))
    quality = measure_quality(cliques, threshold, feature_count)
    if threshold is not None:
        curve = sorted({*curve, quality}, key=lambda point: -(point.threshold or 0.0))
    mining = replace(mining, threshold=threshold)
    is_specific = _find_most_specific(cliques, space.ancestors)
    edge_indexes = np.flatnonzero(graph.weights >= (np.inf if threshold is None else threshold))
    edge_indexes = edge_indexes[np.argsort(graph.edges[edge_indexes] @ (graph.vertex_count, 1))]
    return MinedPatterns(
        mining=mining,
        features=csr.select_row_top_k(_weight_features(cliques, is_specific, units)),
        membership_terms=cliques.filter_entries(is_specific),
        term_count=len(units.frequency),
        postings=space.build_postings(),
        min_matches=2,
        quality=quality,
        curve=curve,
        empty_reason="" if quality.count else _explain_empty_result(mining, units, graph),
        edges=graph.edges[edge_indexes],
        edge_weights=graph.weights[edge_indexes].astype(np.float32),
    )


_THRESHOLD_DESCRIPTION = "Weaker edges are dropped. By default, the best of a sweep."
CLIQUES = CommunityMethod(
    name="cliques",
    title="Cliques",
    parameters=(Parameter("threshold", 0, 1, _THRESHOLD_DESCRIPTION, 0.2),),
    sweep_parameter=Sweep("threshold", "The weakest edge kept.", 0.1),
    mine=mine_cliques,
    remarks={"topics": "the Community Directory Miner", "transitions": "paths"},
)


def _sweep_thresholds(
    graph: FeatureGraph, space: FeatureSpace, progress: Progress
) -> list[QualityPoint]:
    """Measure decreasing thresholds, until one gives too many communities to be useful."""
    max_cliques = min(max(5_000, 2 * graph.vertex_count), MAX_CLIQUE_BUDGET.max_cliques)
    budget = CliqueBudget(max_cliques, min(20 * max_cliques, MAX_CLIQUE_BUDGET.max_total_size))
    curve = []
    for threshold in thresholds.list_sweep_thresholds(graph):
        cliques = _enumerate_cliques(graph, space.ancestors, threshold, budget, progress)
        if cliques is None:
            break
        curve.append(measure_quality(cliques, threshold, space.used_feature_count))
    return curve


def _enumerate_cliques(
    graph: FeatureGraph,
    ancestors: csr_array,
    threshold: float,
    budget: CliqueBudget,
    progress: Progress,
) -> CsrMatrix | None:
    """Return the maximal cliques with 2 or more most specific features, or None over `budget`."""
    if graph.pruning_threshold and threshold <= graph.pruning_threshold:
        return None
    progress.check_cancelled()
    vertices, adjacency = graph.apply_threshold(threshold)
    batches, clique_count, total_size = [], 0, 0
    for batch in find_maximal_cliques(adjacency):
        clique_count += len(batch.starts) - 1
        total_size += len(batch.members)
        if clique_count > budget.max_cliques or total_size > budget.max_total_size:
            return None
        progress.check_cancelled()
        batches.append(csr.create_binary_csr(batch.starts, vertices[batch.members]))
    cliques = csr.stack_rows(batches)
    specific_features = cliques.filter_entries(_find_most_specific(cliques, ancestors))
    return csr.take_rows(cliques, np.flatnonzero(np.diff(specific_features.starts) > 1))


def _find_most_specific(cliques: CsrMatrix, ancestors: csr_array) -> Mask:
    """Mark the entries that are not an ancestor of another feature of their clique."""
    if not ancestors.nnz:
        return np.ones(len(cliques.columns), np.bool_)
    width = ancestors.shape[0]
    implied = (cliques.to_scipy(width) @ ancestors).tocoo()
    implied_keys = implied.row.astype(np.int64) * width + implied.col
    return ~np.isin(cliques.get_row_indexes() * width + cliques.columns, implied_keys)


def _weight_features(cliques: CsrMatrix, is_specific: Mask, units: UnitDataset) -> CsrMatrix:
    """Weight by frequency times IDF, with a maximum of 1. Ancestors are redundant, so rank last."""
    scores = (units.frequency * compute_idf(units.frequency, units.count))[cliques.columns]
    starts, rows = cliques.starts[:-1], cliques.get_row_indexes()
    min_scores = np.minimum.reduceat(np.where(is_specific, scores, np.inf), starts)
    weights = np.where(is_specific, scores, min_scores[rows] / 2)
    weights /= np.maximum.reduceat(weights, starts)[rows]
    return cliques._replace(weights=weights.astype(np.float32))


def _format_budget_error(threshold: float, curve: list[QualityPoint]) -> str:
    advice = "Raise the threshold or min_support."
    if feasible := [point for point in curve if (point.threshold or 0.0) > threshold]:
        advice = (
            f"A threshold of {feasible[-1].threshold} fits, and gives {feasible[-1].count:,} "
            "communities; or omit the threshold to have it chosen automatically."
        )
    max_cliques, max_total_size = MAX_CLIQUE_BUDGET
    return (
        f"A threshold of {threshold} gives more than a model can hold: {max_cliques:,} "
        f"communities, or {max_total_size:,} features in total. {advice}"
    )


def _has_feature_pair(units: Units) -> bool:
    return bool((np.diff(units.features.indptr) > 1).any())


def _explain_empty_result(mining: MiningConfig, units: UnitDataset, graph: FeatureGraph) -> str:
    if not any(units.partitions.map_collect(_has_feature_pair)):
        eligible = _ELIGIBLE_FEATURES[mining.kind]
        return f"no {mining.unit} holds two {mining.kind}. The ones that count are {eligible}"
    if graph.pruning_threshold and mining.threshold is None:
        return "too many pairs have the same weight to choose a threshold. Raise min_support"
    if not len(graph.weights):
        return (
            f"no two {mining.kind} occur together in at least {mining.min_support} units and for "
            "two different visitors. Send more data, or lower min_support"
        )
    if mining.threshold is None:
        return "even the highest threshold gives too many cliques. Raise min_support"
    if mining.threshold > graph.weights.max():
        return (
            f"the strongest pair weighs {graph.weights.max():.3g}, below the threshold of "
            f"{mining.threshold}. Lower the threshold, or omit it"
        )
    return f"at a threshold of {mining.threshold}, topics co-occur only with their own ancestors"
