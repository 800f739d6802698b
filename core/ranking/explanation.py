"""Attribution of a recommended item to a source, a community and the visitor's features."""

import numpy as np

from coterie.core.communities.assignment.matching import VisitorMatch
from coterie.core.ranking.reranking import compute_logit_term
from coterie.core.ranking.retrieval import RetrievalConfig, ScoredItems
from coterie.core.ranking.signals.registry import COLUMNS, PAIR_SIGNALS, SOURCE_NAMES
from coterie.core.runtime.arrays import Floats, Indexes
from coterie.core.runtime.jit import jit_inline_without_refcounts, jit_without_refcounts, subkernel
from coterie.core.serving.serving_model import ScoringIndex
from coterie.core.sparse import accumulator
from coterie.core.sparse.accumulator import ENTRY, HEAD, ORIGIN, PREVIOUS, allocate_vector

REASONS_PER_ITEM = 3

_COMMUNITY, _TOPIC, _POPULARITY = map(SOURCE_NAMES.index, ("community", "topic", "popularity"))
_TRANSITION, _INTEREST = map(SOURCE_NAMES.index, ("transition", "interest"))
_COOCCURRENCE, _FALLBACK = map(SOURCE_NAMES.index, ("cooccurrence", "fallback"))
_COLUMN_SOURCES = np.array([SOURCE_NAMES.index(signal.source) for signal in COLUMNS.values()])
_RETRIEVAL_WEIGHTS = np.array([signal.retrieval_weight for signal in PAIR_SIGNALS], np.float32)


@subkernel
def explain_items(
    scoring: ScoringIndex,
    scored: ScoredItems,
    config: RetrievalConfig,
    items: Indexes,
    personal_count: int,
) -> tuple[Indexes, Indexes, Indexes]:
    """Return each item's source, community and REASONS_PER_ITEM reasons, padded with -1.

    The items after the first `personal_count` are fallbacks.
    """
    sources, communities = np.empty(len(items), np.int32), np.empty(len(items), np.int32)
    reasons, features = allocate_vector(REASONS_PER_ITEM * len(items)), scored.match.recent.keys
    by_feature = allocate_vector(len(features)).weights
    by_source, logits = allocate_vector(_FALLBACK).weights, allocate_vector(_FALLBACK).weights
    for index in range(personal_count, len(items)):
        sources[index], communities[index] = _FALLBACK, -1
    for index in range(personal_count):
        for source in range(_FALLBACK):
            by_source[source] = logits[source] = 0.0
        by_source[_POPULARITY] = config.popularity_weight * scoring.popularity[items[index]]
        slot, sources[index] = accumulator.find_slot(scored.accumulator, items[index]), 0
        communities[index] = _attribute_retrieval(scoring, scored, slot, by_source, by_feature)
        _attribute_reranking(scored, slot, by_source, logits)
        for source in range(_FALLBACK):
            if by_source[source] > by_source[sources[index]]:
                sources[index] = source
        start, end = REASONS_PER_ITEM * index, REASONS_PER_ITEM * (index + 1)
        for origin in range(len(features)):
            if by_feature[origin] > 0 and by_feature[origin] >= reasons.weights[end - 1]:
                accumulator.insert_top_k(reasons, start, end, features[origin], by_feature[origin])
            by_feature[origin] = 0.0
    return sources, communities, reasons.keys


@jit_without_refcounts
def _attribute_retrieval(
    scoring: ScoringIndex, scored: ScoredItems, slot: int, by_source: Floats, by_feature: Floats
) -> int:
    """Sum an item's contributions by source and by recent feature. Return the top community."""
    scores, match = scored.accumulator, scored.match
    communities, features = scored.communities.keys, match.recent.keys
    community, max_contribution, step = np.int32(-1), 0.0, scores.slots[slot, HEAD]
    while step >= 0:
        origin, contribution = scores.trace[step, ORIGIN], scores.contributions[step]
        index = origin - len(communities)
        if index < 0:
            source = _COMMUNITY
            if contribution >= max_contribution:
                community, max_contribution = communities[origin], contribution
        elif index < len(features):
            source = _find_dominant_source(scoring.ranker.signal_values, scores.trace[step, ENTRY])
        elif index < len(features) + match.current_count:
            index -= len(features)
            source = _TRANSITION if features[index] < len(scoring.popularity) else _INTEREST
        else:
            index, source = 0, _TOPIC
        by_source[source] += contribution
        if index >= 0:
            by_feature[index] += contribution
        step = scores.trace[step, PREVIOUS]
    if community >= 0:
        _attribute_community(match, community, by_source[_COMMUNITY], by_feature)
    return int(community)


@jit_inline_without_refcounts
def _find_dominant_source(signal_values: Floats, entry: np.int32) -> int:
    """Return the source of the pair signal that contributes most to a neighbour table entry."""
    if entry >= len(signal_values):  # The rows of features other than items have one signal.
        return _COOCCURRENCE
    dominant, maximum = 0, 0.0
    for signal in range(len(_RETRIEVAL_WEIGHTS)):
        if _RETRIEVAL_WEIGHTS[signal] * signal_values[entry, signal] > maximum:
            dominant, maximum = signal, _RETRIEVAL_WEIGHTS[signal] * signal_values[entry, signal]
    return int(_COLUMN_SOURCES[dominant])


@jit_without_refcounts
def _attribute_reranking(scored: ScoredItems, slot: int, by_source: Floats, logits: Floats) -> None:
    """Divide a candidate's probability among the sources, in proportion to positive `logits`."""
    (slots, features, _), share = scored.candidates, scored.reranker_share
    index, total = 0, 1e-30
    while index < len(slots) and slots[index] != slot:
        index += 1
    if index == len(slots):
        return
    for column, source in enumerate(_COLUMN_SOURCES):
        logits[source] += compute_logit_term(scored.weights, column, features[index, column])
    for source in range(len(logits)):
        total += max(logits[source], 0.0)
    for source in range(len(logits)):
        by_source[source] *= 1 - share
        by_source[source] += share * scored.probabilities[index] * max(logits[source], 0.0) / total


@jit_without_refcounts
def _attribute_community(
    match: VisitorMatch, community: np.int32, score: float, by_feature: Floats
) -> None:
    """Divide `score` among the recent features, in proportion to their part in the match."""
    features, matches = match.features, match.communities
    slot = accumulator.find_slot(matches, community)
    step = matches.slots[slot, HEAD]
    while step >= 0:
        feature_slot = matches.trace[step, ORIGIN]
        share = matches.contributions[step] / matches.totals[slot] / features.totals[feature_slot]
        feature_step = features.slots[feature_slot, HEAD]
        while feature_step >= 0:
            origin = features.trace[feature_step, ORIGIN]
            by_feature[origin] += score * share * features.contributions[feature_step]
            feature_step = features.trace[feature_step, PREVIOUS]
        step = matches.trace[step, PREVIOUS]
