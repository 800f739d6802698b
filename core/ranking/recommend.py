"""Top-k recommendations for a visitor, with explanations and fallback items."""

from typing import NamedTuple

from coterie.core.communities.assignment.matching import VisitorFeatures
from coterie.core.ranking import retrieval
from coterie.core.ranking.explanation import REASONS_PER_ITEM, explain_items
from coterie.core.ranking.retrieval import score_visitor
from coterie.core.ranking.signals.registry import SOURCE_NAMES
from coterie.core.runtime.arrays import Floats, Indexes
from coterie.core.runtime.jit import request_kernel, subkernel
from coterie.core.serving.serving_model import (
    CandidateFilter,
    MatchingIndex,
    ScoringIndex,
    ServingModel,
)
from coterie.core.sparse import accumulator
from coterie.core.sparse.accumulator import KEY, SLOT_COUNT, SparseAccumulator, SparseVector

_MIN_SCORE = 1e-30


class Ranking(NamedTuple):
    """Items, best first, with the source, community (or -1) and features that contributed most."""

    items: list[int]
    scores: list[float]
    sources: list[str]
    communities: list[int]
    reasons: list[list[int]]


def recommend_items(
    serving_model: ServingModel,
    visitor: VisitorFeatures,
    excluded: Indexes,
    strategy: retrieval.Strategy,
    limit: int,
    candidate_filter: CandidateFilter | None = None,
) -> Ranking:
    """Rank the allowed items that are not `excluded`, and fill up to `limit` with fallbacks."""
    items, scores, sources, communities, reasons = _recommend_items(
        serving_model.matching,
        serving_model.scoring,
        candidate_filter or serving_model.candidate_filter,
        visitor,
        excluded,
        retrieval.RETRIEVAL_CONFIGS[strategy],
        retrieval.get_recency_exponent(serving_model, visitor, strategy),
        limit,
    )
    source_names = [SOURCE_NAMES[source] for source in sources.tolist()]
    rows = reasons.reshape(-1, REASONS_PER_ITEM).tolist()
    rows = [row if row[-1] >= 0 else row[: row.index(-1)] for row in rows]
    return Ranking(items.tolist(), scores.tolist(), source_names, communities.tolist(), rows)


@request_kernel
def _recommend_items(
    matching: MatchingIndex,
    scoring: ScoringIndex,
    candidate_filter: CandidateFilter,
    visitor: VisitorFeatures,
    excluded: Indexes,
    config: retrieval.RetrievalConfig,
    recency_exponent: float,
    limit: int,
) -> tuple[Indexes, Floats, Indexes, Indexes, Indexes]:
    allowed, boost = candidate_filter.allowed, candidate_filter.boost
    scored = score_visitor(matching, scoring, visitor, allowed, excluded, config, recency_exponent)
    scores = scored.accumulator
    for slot in range(scores.sizes[SLOT_COUNT] if len(boost) else 0):
        scores.totals[slot] *= boost[scores.slots[slot, KEY]]
    personal = accumulator.select_top_k(scores, scores.totals, limit)
    items, item_scores = _append_fallbacks(personal, scores, candidate_filter, limit)
    return items, item_scores, *explain_items(scoring, scored, config, items, len(personal.keys))


@subkernel
def _append_fallbacks(
    personal: SparseVector, scores: SparseAccumulator, candidate_filter: CandidateFilter, limit: int
) -> SparseVector:
    """Append the fallback items that are neither scored nor excluded in `scores`.

    Fallback scores are at most 1, so scaled by the last personal score they never exceed it.
    """
    items, weights = accumulator.allocate_vector(limit)
    count, scale = len(personal.keys), 1.0
    for index in range(count):
        items[index] = personal.keys[index]
        weights[index] = max(personal.weights[index], _MIN_SCORE)
        scale = weights[index]
    for index, item in enumerate(candidate_filter.fallback_items):
        if count == limit:
            break
        slot = accumulator.find_slot(scores, item)
        if slot < 0 or scores.totals[slot] == 0:
            items[count] = item
            weights[count] = max(scale * candidate_filter.fallback_scores[index], _MIN_SCORE)
            count += 1
    return SparseVector(items[:count], weights[:count])
