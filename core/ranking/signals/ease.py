"""EASE (Steck, 2019): a ridge regression of each frequent item on the others, sparsified."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from coterie.core.communities.assignment.matching import MAX_RECENT_ITEMS
from coterie.core.ranking.holdout import Holdout, HoldoutCase
from coterie.core.ranking.signals.interactions import Interactions, UsageData
from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.runtime.partitions import PartitionedDataset, add_tuples
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, compute_offsets, lists_to_csr
from coterie.core.sparse.products import compute_gram_matrix

# Solving takes cubic time and quadratic memory, so only this many of the most used items take part.
SESSION_ITEM_LIMIT, VISITOR_ITEM_LIMIT, TUNING_ITEM_LIMIT = 3_200, 2_000, 800
MAX_TUNING_CASES = 1_500
EASE_TOP_K = 300
HALF_LIFE_GRID = (np.inf, 0.3, 0.05, 0.01)
PENALTY_GRID = tuple(10.0 * 3**step for step in range(8))


class EaseParameters(NamedTuple):
    half_life: float
    penalty: float


class _DesignMatrix:
    """Decayed, length-normalised interactions, with each item's sum of squares."""

    def __init__(self, interactions: PartitionedDataset[Interactions], half_life: float) -> None:
        self.matrices = interactions.map(Interactions.normalise_lengths, half_life)
        self.square_sums, self.entry_count = self.matrices.map_reduce(_sum_squares, add_tuples)
        self.item_count = len(self.square_sums)

    def select_top_items(self, limit: int) -> Integers:
        # Single precision makes equal sums tie, whatever the order of their terms.
        return np.sort(np.argsort(-self.square_sums.astype(np.float32), kind="stable")[:limit])

    def compute_gram(self, items: Integers) -> Floats:
        """Return the Gram matrix for entries of mean square 1, so that a penalty needs no scale."""
        gram: Floats = self.matrices.map_reduce(_compute_partition_gram, add, items)
        return gram * np.float32(float(self.entry_count / (self.square_sums.sum() or 1.0)))


def tune_session_ease(usage: UsageData, holdout: Holdout) -> EaseParameters | None:
    return _tune_ease(usage.sessions, holdout.session_cases.validation, usage.progress)


def tune_visitor_ease(usage: UsageData, holdout: Holdout) -> EaseParameters | None:
    return _tune_ease(usage.visitors, holdout.user_cases.validation, usage.progress)


def fit_session_ease(usage: UsageData) -> CsrMatrix | None:
    parameters = usage.parameters["session_ease"]
    return fit_ease(usage.sessions, parameters, SESSION_ITEM_LIMIT) if parameters else None


def fit_visitor_ease(usage: UsageData) -> CsrMatrix | None:
    parameters = usage.parameters["visitor_ease"]
    return fit_ease(usage.visitors, parameters, VISITOR_ITEM_LIMIT) if parameters else None


def fit_ease(
    interactions: PartitionedDataset[Interactions], parameters: EaseParameters, item_limit: int
) -> CsrMatrix:
    """Return each item's coefficients of largest magnitude in the other items' regressions.

    The positive coefficients of an average row sum to 1, whatever the penalty.
    """
    design = _DesignMatrix(interactions, parameters.half_life)
    items = design.select_top_items(item_limit)
    solution = _solve_ease(design.compute_gram(items), parameters.penalty)
    magnitudes, cutoff = np.abs(solution), max(len(items) - EASE_TOP_K - 1, 0)
    thresholds = np.partition(magnitudes, cutoff, axis=1)[:, cutoff : cutoff + 1]
    rows, columns = np.divmod(np.flatnonzero(magnitudes > thresholds), len(items))
    starts = compute_offsets(np.bincount(items[rows], minlength=design.item_count))
    weights = solution[rows, columns]
    weights *= len(items) / max(float(weights.clip(0).sum()), 1e-9)
    return CsrMatrix(starts, items[columns].astype(np.int32), weights)


def _tune_ease(
    interactions: PartitionedDataset[Interactions], cases: Sequence[HoldoutCase], progress: Progress
) -> EaseParameters | None:
    """Choose the half-life and then the penalty with the best DCG on `cases`, if there are any."""
    if not (cases := cases[:MAX_TUNING_CASES]):
        return None
    design = _DesignMatrix(interactions, HALF_LIFE_GRID[2])
    items, item_count = design.select_top_items(TUNING_ITEM_LIMIT), design.item_count
    del design

    def to_matrix(item_lists: list[list[int]]) -> csr_array:
        return csr_array(lists_to_csr(item_lists).to_scipy(item_count)[:, items])

    histories = [[*dict.fromkeys(case.visitor.items[::-1].tolist())] for case in cases]
    recent = to_matrix([history[:MAX_RECENT_ITEMS] for history in histories]).toarray()
    seen = to_matrix(histories).nonzero()
    rows, targets = to_matrix([case.expected.tolist() for case in cases]).nonzero()
    sample_weights = np.array([case.sample_weight for case in cases])[rows]

    @cache
    def compute_gram(half_life: float) -> Floats:
        return _DesignMatrix(interactions, half_life).compute_gram(items)

    @cache
    def compute_dcg(half_life: float, penalty: float) -> float:
        progress.check_cancelled()
        scores = recent @ _solve_ease(compute_gram(half_life), penalty)
        scores[seen] = -np.inf
        ranks = (scores[rows] >= scores[rows, targets][:, None]).sum(axis=1)
        return float((sample_weights / np.log2(ranks + 1)).sum())

    half_life = _hill_climb(HALF_LIFE_GRID, 1, lambda value: compute_dcg(value, PENALTY_GRID[2]))
    penalty = _hill_climb(PENALTY_GRID, 2, lambda value: compute_dcg(half_life, value))
    return EaseParameters(half_life, penalty)


def _hill_climb(grid: Sequence[float], index: int, score: Callable[[float], float]) -> float:
    """Return the local maximum of `score` that is reached from `grid[index]`."""
    for step in 1, -1:
        while 0 <= index + step < len(grid) and score(grid[index + step]) > score(grid[index]):
            index += step
    return grid[index]


def _sum_squares(matrix: csr_array) -> tuple[Any, ...]:
    return np.bincount(matrix.indices, np.square(matrix.data), matrix.shape[1]), matrix.nnz


def _compute_partition_gram(matrix: csr_array, items: Integers) -> Floats:
    return compute_gram_matrix(matrix[:, items])


def _solve_ease(gram: Floats, penalty: float) -> Floats:
    """Return the matrix whose row i has item i's coefficient in each other item's regression."""
    system = gram.copy().T
    # The second term keeps collinear items solvable in single precision, however frequent they are.
    system[np.diag_indices_from(system)] += penalty + 1e-3 * gram.diagonal()
    factor, _ = lapack.spotrf(system, overwrite_a=True)
    triangle = lapack.spotri(factor, overwrite_c=True)[0].T
    solution: Floats = triangle + triangle.T
    solution /= -triangle.diagonal()
    np.fill_diagonal(solution, 0)
    return solution
