"""Fitting of the reranker on held-out cases, with a validation model that has not seen them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import VisitorFeatures
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.model.schema import Model
from coterie.core.preprocessing.transitions import find_transition_features
from coterie.core.ranking import reranking, retrieval
from coterie.core.ranking.holdout import CaseSplit, Holdout, HoldoutCase
from coterie.core.ranking.reranking import RERANK_CANDIDATES
from coterie.core.ranking.signals import registry
from coterie.core.ranking.signals.interactions import UsageData
from coterie.core.ranking.signals.merging import build_ranker
from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.runtime.jit import request_kernel
from coterie.core.serving.serving_model import (
    MatchingIndex,
    ScoringIndex,
    ServingModel,
    build_serving_model,
)
from coterie.core.sparse.accumulator import KEY
from coterie.core.training.evaluation import evaluate_model
from coterie.core.training.regression import TrainingSet, fit_weights

# The minimum number of cases with an expected item among their candidates.
MIN_EXAMPLES = 150
# Only the top of a list is seen, so a session's target is fitted against the hardest negatives.
# A user has many targets, and keeps every candidate.
SESSION_CANDIDATES = 30

_BLEND_CONFIG = retrieval.RETRIEVAL_CONFIGS["blend"]
_REQUIRES_ORDER = np.array([name.endswith((".decayed", ".last")) for name in registry.COLUMNS])
_IS_NON_NEGATIVE = np.array([signal.non_negative for signal in registry.COLUMNS.values()])


class RerankerParameters(NamedTuple):
    """Hyperparameters and weights fitted on the validation split, with test-split metrics."""

    signal_parameters: Mapping[str, Any]
    weights: Floats
    metrics: dict[str, Any] | None


def tune_signals(usage: UsageData, holdout: Holdout) -> UsageData:
    """Return `usage` with the hyperparameters of every signal that has any."""
    tuners = {signal.name: signal.tune for signal in registry.USAGE_SIGNALS if signal.tune}
    return usage._replace(parameters={name: tune(usage, holdout) for name, tune in tuners.items()})


def fit_reranker(model: Model, usage: UsageData, holdout: Holdout) -> RerankerParameters:
    """Tune the signals and fit the weights. `model` and `usage` must exclude held-out sessions."""
    usage = tune_signals(usage, holdout)
    ranker, visible = build_ranker(model, usage), np.ones(len(model.item_ids), np.bool_)

    def serve_with(weights: Floats) -> ServingModel:
        usage.progress.check_cancelled()
        return build_serving_model(model._replace(ranker=ranker._replace(weights=weights)), visible)

    # Without weights, requests skip the reranker and compute no features.
    serving_model = serve_with(np.zeros((2, 2, 2, registry.COLUMN_COUNT), np.float32))
    sessions = _add_serving_features(serving_model, holdout.session_cases)
    users = _add_serving_features(serving_model, holdout.user_cases)
    fitted = []
    for cases, is_ordered, candidate_count in (
        (sessions.validation, holdout.is_ordered, SESSION_CANDIDATES),
        (users.validation, True, RERANK_CANDIDATES),
    ):
        usage.progress.check_cancelled()
        examples = build_training_set(serving_model, cases)
        if len(examples.targets) >= MIN_EXAMPLES:
            usable = ~_REQUIRES_ORDER | is_ordered
            fitted.append(fit_blend_weights(examples, usable, candidate_count))
        del examples
    # If sessions or users have too few examples, both get the same weights.
    weights = np.stack([fitted[0], fitted[-1]]) if fitted else registry.UNFITTED_WEIGHTS
    serving_model = serve_with(weights)
    splits = {"sessions": sessions, "users": users}
    metrics = {name: evaluate_model(serving_model, split.test) for name, split in splits.items()}
    return RerankerParameters(usage.parameters, weights, metrics if any(metrics.values()) else None)


def refit_signals(model: Model, usage: UsageData, parameters: RerankerParameters) -> Model:
    """Return `model` with a ranker of the fitted `parameters` and signals from all of `usage`."""
    ranker = build_ranker(model, usage._replace(parameters=parameters.signal_parameters))
    report = model.report | {"quality": parameters.metrics}
    return model._replace(ranker=ranker._replace(weights=parameters.weights), report=report)


def _add_serving_features(serving_model: ServingModel, split: CaseSplit) -> CaseSplit:
    """Add the transition features and membership overrides that a request would add."""
    vocabulary = serving_model.model.vocabulary

    def add_features(case: HoldoutCase) -> HoldoutCase:
        visitor = case.visitor
        if vocabulary.layout.transitions:
            transitions = find_transition_features(vocabulary, visitor.items)
            visitor = visitor._replace(transitions=transitions)
        return HoldoutCase(apply_membership_overrides(serving_model, visitor), case.expected)

    return CaseSplit._make(list(map(add_features, cases)) for cases in split)


def fit_blend_weights(examples: TrainingSet, usable: Mask, candidate_count: int) -> Floats:
    """Fit the `usable` columns and their squares, on the top candidates of a linear first fit."""
    if candidate_count < RERANK_CANDIDATES:
        linear_weights = fit_weights(examples, usable, _IS_NON_NEGATIVE)
        examples = examples.select_top_candidates(linear_weights, candidate_count)
    terms = [examples.features, reranking.compute_signed_square(examples.features)]
    examples = examples._replace(features=np.concatenate(terms, axis=2))
    return fit_weights(examples, np.tile(usable, 2), np.tile(_IS_NON_NEGATIVE, 2)).reshape(2, 2, -1)


def build_training_set(serving_model: ServingModel, cases: Sequence[HoldoutCase]) -> TrainingSet:
    """Compute the features of the cases with an expected candidate. Requires ranker weights."""
    shape, lengths = (len(cases), RERANK_CANDIDATES), np.zeros(len(cases), np.float32)
    features = np.zeros((*shape, registry.COLUMN_COUNT), np.float32)
    mask, targets = np.zeros(shape, np.bool_), np.zeros(shape, np.float32)
    for row, case in enumerate(cases):
        recency_exponent = retrieval.get_recency_exponent(serving_model, case.visitor, "blend")
        items, case_features, lengths[row] = _extract_features(
            serving_model.matching, serving_model.scoring, case.visitor, recency_exponent
        )
        cells = row, slice(len(items))
        features[cells], mask[cells] = case_features, True
        targets[cells] = (items[:, None] == case.expected).any(axis=1) * case.sample_weight
    rows = targets.any(axis=1)
    return TrainingSet(features[rows], mask[rows], targets[rows], lengths[rows])


@request_kernel
def _extract_features(
    matching: MatchingIndex,
    scoring: ScoringIndex,
    visitor: VisitorFeatures,
    recency_exponent: float,
) -> tuple[Indexes, Floats, float]:
    scored = retrieval.score_visitor(
        matching, scoring, visitor, matching.visible, visitor.items, _BLEND_CONFIG, recency_exponent
    )
    slots, features, history_length = scored.candidates
    items = np.empty(len(slots), np.int32)
    for index in range(len(slots)):
        items[index] = scored.accumulator.slots[slots[index], KEY]
    return items, features, history_length
