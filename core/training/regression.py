"""Softmax regression over each case's candidates, by Newton's method."""

from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Floats, Mask

# Quadratic penalties on the weights of standardised features, and on their change with length.
L2_PENALTY, LENGTH_PENALTY = 5.0, 10.0
MAX_ITERATIONS, TOLERANCE = 12, 1e-4
ROWS_PER_BLOCK = 2_000


class TrainingSet(NamedTuple):
    features: Floats  # by case, candidate and column
    mask: Mask  # by case and candidate; False for padding
    targets: Floats  # by case and candidate, the sample weight of an expected item, or 0
    history_length: Floats  # by case

    def select_top_candidates(self, weights: Floats, count: int) -> TrainingSet:
        """Keep the `count` candidates of each case that `weights` rank highest."""
        features, mask, targets, lengths = self
        short, long = np.moveaxis(features @ weights.T, 2, 0)
        logits = np.where(mask, short + lengths[:, None] * (long - short), -np.inf)
        top = np.arange(len(logits))[:, None], np.argsort(-logits, kind="stable")[:, :count]
        return TrainingSet(features[top], mask[top], targets[top], lengths)


def fit_weights(examples: TrainingSet, usable: Mask, non_negative: Mask) -> Floats:
    """Fit each column's weight for the shortest and the longest history; 0 if not `usable`."""
    rows = examples.features[examples.mask]
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= mean
    deviation = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    usable, weights = usable & (deviation > 1e-4), np.zeros((2, len(usable)), np.float32)
    if not usable.any():
        return weights
    # A softmax is invariant to the mean, which would only waste single precision.
    standardised = examples.features.compress(usable, axis=2)
    standardised -= mean[usable]
    standardised /= deviation[usable]
    width, lengths = standardised.shape[2], examples.history_length
    shares = np.column_stack([1 - lengths, lengths])[:, None, :, None]
    design = (standardised[:, :, None, :] * shares).reshape(*examples.mask.shape, 2 * width)
    length_penalty = LENGTH_PENALTY * np.array([[1, -1], [-1, 1]])
    penalty = np.kron(L2_PENALTY / 2 * np.eye(2) + length_penalty, np.eye(width))
    solution = _minimise_loss(design, examples, penalty, np.tile(non_negative[usable], 2))
    weights[:, usable] = solution.reshape(2, width) / deviation[usable]
    return weights


def _minimise_loss(design: Floats, examples: TrainingSet, penalty: Floats, bounded: Mask) -> Floats:
    """Run projected Newton steps with backtracking. The `bounded` weights stay non-negative."""
    rows, mass = design.reshape(-1, design.shape[2]), examples.targets.sum(axis=1, keepdims=True)

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        logits = np.where(examples.mask, (rows @ weights).reshape(design.shape[:2]), -1e9)
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits.clip(-30))
        total = odds.sum(axis=1, keepdims=True)
        loss = (mass * np.log(total)).sum() - (examples.targets * logits).sum()
        return float(loss + weights @ penalty @ weights / 2), np.asarray(odds / total, np.float32)

    weights = np.zeros(len(penalty), np.float32)
    loss, probabilities = compute_loss(weights)
    for _ in range(MAX_ITERATIONS):
        predicted, previous_loss = mass * probabilities, loss
        gradient = (predicted - examples.targets).ravel() @ rows + penalty @ weights
        means = (probabilities[:, None, :] @ design)[:, 0] * np.sqrt(mass)
        hessian = _compute_weighted_gram(rows, predicted.ravel()) - means.T @ means + penalty
        free, step = ~(bounded & (weights <= 0) & (gradient > 0)), np.zeros_like(weights)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        for step_size in 0.5 ** np.arange(8, dtype=np.float32):
            trial = weights - step_size * step
            trial[bounded] = trial[bounded].clip(0)
            trial_loss, trial_probabilities = compute_loss(trial)
            if trial_loss < loss:
                weights, loss, probabilities = trial, trial_loss, trial_probabilities
                break
        if previous_loss - loss <= TOLERANCE * loss:
            break
    return weights


def _compute_weighted_gram(rows: Floats, weights: Floats) -> Floats:
    """Return `rows.T @ diag(weights) @ rows`, computed in blocks that fit the CPU cache."""
    gram, roots = np.zeros((rows.shape[1],) * 2, np.float32), np.sqrt(weights)[:, None]
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        block = rows[start : start + ROWS_PER_BLOCK] * roots[start : start + ROWS_PER_BLOCK]
        gram += block.T @ block
    return gram
