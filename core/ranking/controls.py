"""Filters, boosts and topic caps, and the ranking of non-personalised lists under them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import NO_FEATURES, VisitorFeatures
from coterie.core.ranking.recommend import Ranking, recommend_items
from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.serving.serving_model import CandidateFilter, ServingModel
from coterie.core.sparse.csr import CsrMatrix


class CandidateTier(NamedTuple):
    """Items with positive scores, best first, and the source that they are labelled with."""

    items: Indexes
    scores: Floats
    source: str


def restrict_filter(base: CandidateFilter, allowed: Mask, boost: Floats | None) -> CandidateFilter:
    allowed = allowed & base.allowed
    items, scores = _filter_and_boost(base.fallback_items, base.fallback_scores, allowed, boost)
    return CandidateFilter(allowed, base.boost if boost is None else boost, items, scores)


def build_topic_mask(serving_model: ServingModel, topics: Iterable[int]) -> Mask:
    mask = np.zeros(len(serving_model.model.item_ids), np.bool_)
    for topic in topics:
        mask[serving_model.directory_index.topic_items.get_row(topic)[0]] = True
    return mask


def rank_tiers(
    serving_model: ServingModel,
    tiers: Sequence[CandidateTier],
    candidate_filter: CandidateFilter,
    limit: int,
    reasons: list[int],
    community: int = -1,
) -> Ranking:
    """Concatenate `tiers` and fallbacks with non-increasing scores, without the `reasons` items."""
    ranking, allowed = Ranking([], [], [], [], []), candidate_filter.allowed.copy()
    allowed[reasons] = False
    boost, scale = candidate_filter.boost if len(candidate_filter.boost) else None, 1.0
    for tier in tiers:
        items, scores = _filter_and_boost(tier.items, tier.scores, allowed, boost)
        if count := min(len(items), limit - len(ranking.items)):
            allowed[items[:count]] = False
            ranking.items.extend(items[:count].tolist())
            ranking.scores.extend((scores[:count] * scale).tolist())
            ranking.sources.extend([tier.source] * count)
            ranking.communities.extend([community] * count)
            ranking.reasons.extend([reasons] * count)
            scale = ranking.scores[-1]
    if not (count := limit - len(ranking.items)):
        return ranking
    # A visitor without features gets only fallback items.
    visitor, excluded = VisitorFeatures(NO_FEATURES), np.array(reasons + ranking.items, np.int32)
    rest = recommend_items(serving_model, visitor, excluded, "community", count, candidate_filter)
    rest = rest._replace(scores=[scale * score for score in rest.scores])
    return Ranking._make(map(add, ranking, rest, strict=True))


def apply_topic_cap(items: Sequence[int], item_topics: CsrMatrix, cap: int) -> list[int]:
    """Return the indexes of the `items` that greedily fit a limit of `cap` items per topic."""
    counts, indexes = Counter[int](), []
    for index, item in enumerate(items):
        topics = item_topics.get_row(item)[0].tolist()
        if all(counts[topic] < cap for topic in topics):
            counts.update(topics)
            indexes.append(index)
    return indexes


def _filter_and_boost(
    items: Indexes, scores: Floats, allowed: Mask, boost: Floats | None
) -> tuple[Indexes, Floats]:
    """Return the allowed `items` in boosted order, with scores of at most 1."""
    mask = allowed[items]
    # An unused item gets a positive score, so that a boost can reorder it.
    items, scores = items[mask], np.maximum(scores[mask], np.float32(1e-9))
    if boost is not None:
        scores = scores * boost[items]
        order = np.argsort(-scores, kind="stable")
        items, scores = items[order], scores[order]
    return items, scores / scores.max(initial=1)
