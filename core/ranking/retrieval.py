"""Next-item scores for recommendations and directories: retrieval, followed by reranking."""

from typing import Literal, NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import (
    VisitorFeatures,
    VisitorMatch,
    match_visitor,
)
from coterie.core.communities.assignment.overrides import JOINED_SCORE
from coterie.core.ranking import reranking
from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.runtime.jit import jit_without_refcounts, subkernel
from coterie.core.serving.serving_model import MatchingIndex, ScoringIndex, ServingModel
from coterie.core.sparse import accumulator
from coterie.core.sparse.accumulator import KEY, SLOT_COUNT, SparseAccumulator, SparseVector

type Strategy = Literal["blend", "community"]

MAX_SOURCE_COMMUNITIES = 20
# The weight, in every strategy, of the current features' linked items, and how many are read.
LINK_WEIGHT, MAX_LINK_ENTRIES = 1.0, 1_000
# The weight of the items that share a topic with the latest item, which serves cold starts.
TOPIC_WEIGHT, MAX_TOPIC_ENTRIES, MAX_ITEM_TOPICS = 0.05, 10, 3
# The reranker's share of a blended score. Held-out cases have no declared interests or joined
# communities, so for a visitor who has either, retrieval keeps an equal share.
RERANKER_SHARE, EXPLICIT_RERANKER_SHARE = 0.98, 0.5
# The decay of a known user's history outside a session.
USER_RECENCY_EXPONENT = 0.3
# The factor on the score of a disliked item's nearest neighbour, and how many dislikes are read.
DISLIKE_FACTOR, MAX_DISLIKES = 0.2, 10


class RetrievalConfig(NamedTuple):
    """The fixed weight of each candidate source, and how many entries a request reads from it.

    Rows share the entries by weight, so a long history costs no more than a short one.
    """

    community_weight: float
    neighbour_weight: float
    popularity_weight: float
    profile_entries: int
    neighbour_entries: int


RETRIEVAL_CONFIGS = {
    "community": RetrievalConfig(1.0, 0.0, 0.0, 1_000, 0),
    "blend": RetrievalConfig(0.25, 0.75, 0.001, 300, 1_500),
}


class ScoredItems(NamedTuple):
    """Final scores in `accumulator.totals`, and the retrieval contributions in its trace.

    A score is `(1 - reranker_share) * retrieval score + reranker_share * probability`.
    """

    accumulator: SparseAccumulator
    match: VisitorMatch
    communities: SparseVector
    candidates: reranking.Candidates
    weights: Floats
    probabilities: Floats
    reranker_share: float


def get_recency_exponent(
    serving_model: ServingModel, visitor: VisitorFeatures, strategy: Strategy
) -> float:
    if strategy == "blend" and visitor.is_user_history and len(serving_model.model.ranker.weights):
        return USER_RECENCY_EXPONENT
    return serving_model.model.recency_exponent


@subkernel
def score_visitor(
    matching: MatchingIndex,
    scoring: ScoringIndex,
    visitor: VisitorFeatures,
    allowed: Mask,
    excluded: Indexes,
    config: RetrievalConfig,
    recency_exponent: float,
) -> ScoredItems:
    """Match communities, retrieve candidates, and rerank the best if the ranker has weights."""
    match = match_visitor(matching, visitor, recency_exponent)
    communities = _select_communities(match.communities, matching.redundancy_weights)
    scores = _retrieve_candidates(scoring, match, communities, allowed, excluded, config)
    share = EXPLICIT_RERANKER_SHARE if len(visitor.profile_features) else RERANKER_SHARE
    for override_score in visitor.override_scores:
        share = EXPLICIT_RERANKER_SHARE if override_score == JOINED_SCORE else share
    weights = scoring.ranker.weights
    if not (config.neighbour_weight and len(weights) and match.history.sizes[SLOT_COUNT]):
        share = 0.0
    limit = reranking.RERANK_CANDIDATES if share else 0
    candidates = reranking.select_candidates(scoring, match, len(communities.keys), scores, limit)
    slots, features, history_length = candidates
    column_weights = reranking.interpolate_weights(weights, visitor.is_user_history, history_length)
    probabilities = reranking.predict_probabilities(features, column_weights)
    for slot in range(scores.sizes[SLOT_COUNT]):
        scores.totals[slot] *= 1 - share
    for index in range(len(slots)):
        scores.totals[slots[index]] += share * probabilities[index]
    _penalise_disliked(scores, scoring, visitor.disliked_items[-MAX_DISLIKES:])
    return ScoredItems(scores, match, communities, candidates, column_weights, probabilities, share)


@subkernel
def _select_communities(matches: SparseAccumulator, redundancy_weights: Floats) -> SparseVector:
    """Select the matched communities whose profiles are read, with weights that sum to 1."""
    weights = np.empty(matches.sizes[SLOT_COUNT], np.float32)
    for slot in range(len(weights)):
        weights[slot] = matches.totals[slot] * redundancy_weights[matches.slots[slot, KEY]]
    communities = accumulator.select_top_k(matches, weights, MAX_SOURCE_COMMUNITIES)
    return accumulator.scale_to_sum(communities, 1.0)


@subkernel
def get_current_features(match: VisitorMatch) -> SparseVector:
    (keys, weights), count = match.recent, match.current_count
    return accumulator.scale_to_sum(SparseVector(keys[:count], weights[:count]), LINK_WEIGHT)


@subkernel
def _retrieve_candidates(
    scoring: ScoringIndex,
    match: VisitorMatch,
    communities: SparseVector,
    allowed: Mask,
    excluded: Indexes,
    config: RetrievalConfig,
) -> SparseAccumulator:
    """Sum community profiles, neighbours, linked items and topic items by their fixed weights.

    Items that are `excluded` or not `allowed` get EXCLUDED_SCORE. A contribution's origin indexes
    the concatenation of `communities`, the recent features, the current features and the topic.
    """
    neighbours, links, recent = scoring.ranker.neighbours, scoring.linked_items, match.recent
    current, link_origin = get_current_features(match), len(communities.keys) + len(recent.keys)
    scores = accumulator.create_accumulator(
        config.profile_entries
        + min(accumulator.count_entries(neighbours, recent.keys), config.neighbour_entries)
        + min(accumulator.count_entries(links, current.keys), MAX_LINK_ENTRIES + len(current.keys))
        + (link_origin + MAX_ITEM_TOPICS * MAX_TOPIC_ENTRIES + len(excluded))
    )
    rows = accumulator.scale_to_sum(communities, config.community_weight)
    depth = config.profile_entries / config.community_weight
    accumulator.add_rows(scores, scoring.item_profiles, rows, depth, 0)
    if config.neighbour_weight:
        rows = accumulator.scale_to_sum(recent, config.neighbour_weight)
        depth = config.neighbour_entries / config.neighbour_weight
        accumulator.add_rows(scores, neighbours, rows, depth, len(communities.keys))
        if match.history.sizes[SLOT_COUNT]:
            _add_topic_items(scores, scoring, recent.keys[0], link_origin + match.current_count)
    accumulator.add_rows(scores, links, current, MAX_LINK_ENTRIES / LINK_WEIGHT, link_origin)
    slots, totals, popularity = scores.slots, scores.totals, scoring.popularity
    for slot in range(scores.sizes[SLOT_COUNT]):
        item = slots[slot, KEY]
        prior = config.popularity_weight * popularity[item]
        totals[slot] += prior if allowed[item] else accumulator.EXCLUDED_SCORE
    for item in excluded:
        totals[accumulator.ensure_slot(scores, item)] = accumulator.EXCLUDED_SCORE
    return scores


@jit_without_refcounts
def _add_topic_items(
    scores: SparseAccumulator, scoring: ScoringIndex, item: np.int32, origin: int
) -> None:
    """Add the unused items of `item`'s topics, or their popular items if `item` is unused."""
    starts, topics, _ = scoring.item_topics
    topic_count = min(starts[item + 1] - starts[item], MAX_ITEM_TOPICS)
    for entry in range(starts[item], starts[item] + topic_count):
        matrix, row = scoring.cold_start_items, topics[entry]
        if not scoring.popularity[item]:
            matrix, row = scoring.linked_items, np.int32(len(scoring.popularity) + row)
        weight = np.float32(TOPIC_WEIGHT / topic_count)
        accumulator.add_row(scores, matrix, row, weight, MAX_TOPIC_ENTRIES, origin)


@jit_without_refcounts
def _penalise_disliked(scores: SparseAccumulator, scoring: ScoringIndex, items: Indexes) -> None:
    """Lower the scores of the neighbours of `items` by their similarity. Scores stay positive."""
    starts, neighbours, weights = scoring.ranker.neighbours
    for item in items:
        for entry in range(starts[item], starts[item + 1]):
            slot = accumulator.find_slot(scores, neighbours[entry])
            if slot >= 0:
                similarity = weights[entry] / weights[starts[item]]
                scores.totals[slot] *= 1 - (1 - DISLIKE_FACTOR) * similarity
