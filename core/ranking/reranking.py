"""The second stage: features of the best candidates, and the softmax regression over them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import MAX_RECENT_ITEMS, VisitorMatch
from coterie.core.ranking.signals import registry
from coterie.core.ranking.signals.registry import COLUMN_COUNT, Candidate
from coterie.core.runtime.arrays import Floats, Indexes
from coterie.core.runtime.jit import jit_inline, jit_inline_without_refcounts, subkernel
from coterie.core.serving.serving_model import ScoringIndex
from coterie.core.sparse import accumulator
from coterie.core.sparse.accumulator import ENTRY, HEAD, KEY, ORIGIN, PREVIOUS, SLOT_COUNT

RERANK_CANDIDATES = 100
_MEAN, _MAX, _DECAYED, _LAST = map(registry.POOLINGS.index, ("mean", "max", "decayed", "last"))
_PAIR_SIGNAL_COUNT, _POOLING_COUNT = len(registry.PAIR_SIGNALS), len(registry.POOLINGS)
_FIRST_ITEM_COLUMN = COLUMN_COUNT - len(registry.ITEM_SIGNALS)


class Candidates(NamedTuple):
    slots: Indexes  # in the accumulator of retrieval scores
    features: Floats  # by candidate and column
    history_length: float  # on a logarithmic scale from 0 to 1


def _chain_visitor_signals(count: int) -> Callable[..., None]:
    """Return a subkernel that computes the first `count` visitor signals into a feature row.

    numba cannot loop over functions, so each subkernel inlines its predecessor.
    """
    if not count:
        return jit_inline_without_refcounts(lambda row, scoring, match, candidate: None)
    signal, fill_previous = registry.VISITOR_SIGNALS[count - 1], _chain_visitor_signals(count - 1)
    column, compute = registry.COLUMN_NAMES.index(signal.name), signal.compute

    def fill(row: Floats, scoring: ScoringIndex, match: VisitorMatch, candidate: Candidate) -> None:
        fill_previous(row, scoring, match, candidate)
        row[column] = compute(scoring, match, candidate)

    fill.__qualname__ += f"_{count}"  # Compiled symbols are named after it, and must differ.
    return jit_inline_without_refcounts(fill)


_fill_visitor_columns = _chain_visitor_signals(len(registry.VISITOR_SIGNALS))


@subkernel
def select_candidates(
    scoring: ScoringIndex,
    match: VisitorMatch,
    community_count: int,
    scores: accumulator.SparseAccumulator,
    limit: int,
) -> Candidates:
    """Select the items with the best retrieval `scores`, and compute features from the trace."""
    slots, trace = accumulator.select_approx_top_k(scores, limit), scores.trace
    features = np.zeros((len(slots), COLUMN_COUNT), np.float32)
    poolings, ranker = _compute_pooling_weights(match), scoring.ranker
    pair_values, item_values = ranker.signal_values, ranker.item_signal_values
    for index in range(len(slots)):
        row, item = features[index], scores.slots[slots[index], KEY]
        community_score = topic_score = np.float32(0)
        step = scores.slots[slots[index], HEAD]
        while step >= 0:
            origin = trace[step, ORIGIN] - community_count
            if origin < 0:
                community_score += scores.contributions[step]
            elif origin == len(poolings) + match.current_count:
                topic_score += scores.contributions[step]
            elif origin < len(poolings) and poolings[origin, _MEAN]:
                _pool_signals(row, pair_values, trace[step, ENTRY], poolings, origin)
            step = trace[step, PREVIOUS]
        _fill_visitor_columns(row, scoring, match, Candidate(item, community_score, topic_score))
        for column in range(_FIRST_ITEM_COLUMN, COLUMN_COUNT):
            row[column] = item_values[item, column - _FIRST_ITEM_COLUMN]
    # A signed fourth root compresses large values as a logarithm does, at far less cost.
    values = features.reshape(-1)
    for index in range(len(values)):
        values[index] = np.copysign(np.sqrt(np.sqrt(abs(values[index]))), values[index])
    history_length = np.log(max(match.history.sizes[SLOT_COUNT], 1)) / np.log(MAX_RECENT_ITEMS)
    return Candidates(slots, features, history_length)


@jit_inline_without_refcounts
def _pool_signals(row: Floats, values: Floats, entry: int, poolings: Floats, origin: int) -> None:
    mean_weight, decayed_weight = poolings[origin, _MEAN], poolings[origin, _DECAYED]
    for signal in range(_PAIR_SIGNAL_COUNT):
        value, max_column = values[entry, signal], _MAX * _PAIR_SIGNAL_COUNT + signal
        row[_MEAN * _PAIR_SIGNAL_COUNT + signal] += mean_weight * value
        row[_DECAYED * _PAIR_SIGNAL_COUNT + signal] += decayed_weight * value
        row[max_column] = max(row[max_column], value)
    for signal in range(_PAIR_SIGNAL_COUNT if poolings[origin, _LAST] else 0):
        row[_LAST * _PAIR_SIGNAL_COUNT + signal] = values[entry, signal]


@subkernel
def _compute_pooling_weights(match: VisitorMatch) -> Floats:
    """Return each recent feature's weight in each pooling, or 0 if it is not a history item."""
    history, features = match.history, match.recent.keys
    weights = np.zeros((len(features), _POOLING_COUNT), np.float32)
    mean_total = decayed_total = 1e-30
    for index in range(len(features)):
        rank = accumulator.find_slot(history, features[index])
        if rank >= 0:
            weights[index, _MEAN], weights[index, _LAST] = history.totals[rank], rank == 0
            weights[index, _DECAYED] = history.totals[rank] / (rank + 1)
            mean_total += weights[index, _MEAN]
            decayed_total += weights[index, _DECAYED]
    for index in range(len(features)):
        weights[index, _MEAN] /= mean_total
        weights[index, _DECAYED] /= decayed_total
    return weights


@subkernel
def interpolate_weights(fitted: Floats, is_user: bool, history_length: float) -> Floats:
    """Interpolate `Ranker.weights` for a history: the weights of each column and of its square."""
    weights, kind = np.zeros((2, COLUMN_COUNT), np.float32), int(is_user)
    for power in range(2 if len(fitted) else 0):
        for column in range(COLUMN_COUNT):
            short, long = fitted[kind, 0, power, column], fitted[kind, 1, power, column]
            weights[power, column] = short + history_length * (long - short)
    return weights


@jit_inline
def compute_signed_square(value: Any) -> Any:
    """Return the nonlinear term of a feature, which is a scalar or an array."""
    return value * np.abs(value)


@jit_inline_without_refcounts
def compute_logit_term(weights: Floats, column: int, value: np.float32) -> np.float32:
    square = compute_signed_square(value)
    return np.float32(weights[0, column] * value + weights[1, column] * square)


@subkernel
def predict_probabilities(features: Floats, weights: Floats) -> Floats:
    """Return each candidate's probability of being the next item: the softmax of the logits."""
    values, max_logit, total = np.zeros(len(features), np.float32), np.float32(-np.inf), 0.0
    for column in range(COLUMN_COUNT):
        for index in range(len(values) if weights[0, column] or weights[1, column] else 0):
            values[index] += compute_logit_term(weights, column, features[index, column])
    for logit in values:
        max_logit = max(max_logit, logit)
    for index in range(len(values)):
        values[index] = np.exp(values[index] - max_logit)
        total += values[index]
    for index in range(len(values)):
        values[index] /= total
    return values
