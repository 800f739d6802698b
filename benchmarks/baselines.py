"""Baseline recommenders on the same test cases.

Each uses its best hyperparameters on those cases, which favours it: Coterie is not tuned on them.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from implicit.utils import ParameterWarning
from numpy.typing import NDArray
from scipy.linalg import inv
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.measure import compute_ndcg, read_events

type Case = tuple[dict[str, Any], list[str]]
# For each setting, a row of scores for each case.
type Scores = Iterator[NDArray[Any]]


class Task(NamedTuple):
    """The training events, oldest first, and three weightings of each case's history."""

    units: NDArray[Any]
    items: NDArray[Any]
    uniform: csr_matrix
    decayed: csr_matrix
    last: csr_matrix

    def build_matrix(self, share: float = 1) -> csr_matrix:
        """Return the binary unit-item matrix of the latest `share` of the events."""
        start = int(len(self.units) * (1 - share))
        cells = self.units[start:], self.items[start:]
        shape = self.units.max() + 1, self.uniform.shape[1]
        return csr_matrix((np.ones(len(cells[0]), np.float32), cells), shape).sign()

    def score_histories(self, item_to_item: NDArray[Any]) -> Scores:
        return (history @ item_to_item for history in (self.uniform, self.decayed, self.last))


def _score_popular(task: Task) -> Scores:
    yield np.tile(np.asarray(task.build_matrix().sum(axis=0)), (task.uniform.shape[0], 1))


def _score_item_knn(task: Task) -> Scores:
    for model_class in CosineRecommender, BM25Recommender:
        for neighbour_count in 20, 200:
            model = model_class(K=neighbour_count)
            # implicit warns of a matrix that it has converted itself.
            with warnings.catch_warnings(action="ignore", category=ParameterWarning):
                model.fit(task.build_matrix().astype(np.float64), show_progress=False)
            yield from task.score_histories(model.similarity.astype(np.float32).toarray())


def _score_als(task: Task) -> Scores:
    for factors, penalty in (16, 1000), (64, 1000), (64, 100), (128, 100):
        model = AlternatingLeastSquares(factors, penalty, 10, iterations=10, random_state=0)
        model.fit(task.build_matrix(), show_progress=False)
        visitors = model.recalculate_user(np.arange(task.uniform.shape[0]), task.uniform)
        yield visitors @ model.item_factors.T


def _score_session_knn(task: Task) -> Scores:
    """The most similar sessions, by cosine, vote for their items (Ludewig and Jannach, 2018)."""
    usage = task.build_matrix()
    idf = np.log(usage.shape[0] / np.asarray(usage.sum(axis=0)).clip(1))
    histories = task.uniform, task.uniform.multiply(idf).tocsr(), task.decayed
    for history, sessions in product(histories, (usage, task.build_matrix(0.25))):
        similarities = history @ normalize(sessions).T
        for neighbour_count in 5000, 500, 100:
            _keep_top_k(similarities, neighbour_count)
            yield (similarities @ sessions).toarray()


def _keep_top_k(matrix: csr_matrix, count: int) -> None:
    for row in np.split(matrix.data, matrix.indptr[1:-1]):
        if len(row) > count:
            row[np.argpartition(row, -count)[:-count]] = 0
    matrix.eliminate_zeros()


def _score_sequential_rules(task: Task) -> Scores:
    """Score successors of the last item, with weight 1 / lag (Ludewig and Jannach, 2018)."""
    order = np.argsort(task.units, kind="stable")
    units, items = task.units[order], task.items[order]
    rules = np.zeros((task.uniform.shape[1],) * 2, np.float32)
    for lag in range(1, 11):
        is_same_unit = units[:-lag] == units[lag:]
        np.add.at(
            rules, (items[:-lag][is_same_unit], items[lag:][is_same_unit]), np.float32(1 / lag)
        )
        if lag in (1, 3, 10):
            yield task.last @ rules


def _score_rp3beta(task: Task) -> Scores:
    """A walk from item to unit to item, divided by a power of popularity (Paudel et al., 2016)."""
    usage = task.build_matrix()
    walk = (normalize(usage.T, "l1") @ normalize(usage, "l1")).toarray()
    popularity = np.asarray(usage.sum(axis=0)).clip(1)
    for scores in task.score_histories(walk):
        for beta in 0, 0.2, 0.4, 0.6:
            yield scores / popularity**beta


def _score_ease(task: Task, share: float = 1, penalties: Sequence[int] = (30, 200, 1000)) -> Scores:
    """A ridge regression of each item on the others (Steck, 2019)."""
    usage = task.build_matrix(share)
    gram = (usage.T @ usage).toarray()
    for penalty in penalties:
        inverse = inv(gram + penalty * np.eye(len(gram), dtype=np.float32))
        yield from task.score_histories(inverse / -inverse.diagonal())


def _score_recent_ease(task: Task) -> Scores:
    for share in 0.1, 0.25:
        yield from _score_ease(task, share, [500])


BASELINES: dict[str, Callable[[Task], Scores]] = {
    "Popular": _score_popular,
    "implicit kNN": _score_item_knn,
    "implicit ALS": _score_als,
    "Session kNN": _score_session_knn,
    "Sequential rules": _score_sequential_rules,
    "RP3beta": _score_rp3beta,
    "EASE": _score_ease,
    "EASE, recent": _score_recent_ease,
}


def _weight_histories(
    histories: Sequence[Sequence[int]], item_count: int, decay: float
) -> csr_matrix:
    """Weight the item that is k steps before the last by `decay` ** k."""
    weights = np.zeros((len(histories), item_count), np.float32)
    for row, history in zip(weights, histories, strict=True):
        latest_first = list(dict.fromkeys(reversed(history)))
        row[latest_first] = decay ** np.arange(len(latest_first))
    # Denormal numbers would slow every product.
    return csr_matrix(np.where(weights > 1e-6, weights, 0))


def _build_task(events: Iterable[dict[str, str]], cases: Sequence[Case]) -> tuple[Task, list[str]]:
    """Return the task and its item ids. A data set's times share one format, so sort as text."""
    events = sorted(events, key=lambda event: event.get("time", ""))
    unit = "session" if "items" in cases[0][0] and "session" in events[0] else "user"
    ids = sorted({event["item"] for event in events})
    item_indexes = {item: index for index, item in enumerate(ids)}
    units, items = zip(
        *((e[unit], item_indexes[e["item"]]) for e in events if e[unit]), strict=True
    )
    items_by_unit: dict[str, list[int]] = {}
    for name, item in zip(units, items, strict=True):
        items_by_unit.setdefault(name, []).append(item)
    histories = [
        [item_indexes[item] for item in visitor["items"] if item in item_indexes]
        if "items" in visitor
        else items_by_unit.get(visitor["user"], [])
        for visitor, _ in cases
    ]
    weightings = (_weight_histories(histories, len(ids), decay) for decay in (1, 0.5, 0))
    return Task(np.unique(units, return_inverse=True)[1], np.array(items), *weightings), ids


def evaluate_baselines(directory: Path, cases: Sequence[Case]) -> dict[str, float]:
    """Return each baseline's best NDCG@10, trained on sessions or on users to match `cases`."""
    task, ids = _build_task(read_events(directory / "events.csv.gz"), cases)
    seen = task.uniform.nonzero()

    def compute_mean_ndcg(scores: NDArray[Any]) -> float:
        scores[seen] = -np.inf
        ranked = []
        for _ in range(10):
            ranked.append(scores.argmax(axis=1))
            scores[np.arange(len(scores)), ranked[-1]] = -np.inf
        pairs = zip(np.transpose(ranked).tolist(), cases, strict=True)
        return float(
            np.mean([compute_ndcg([ids[i] for i in top], expected) for top, (_, expected) in pairs])
        )

    # implicit requires this, and BLAS threads spin when the cores are shared.
    with threadpool_limits(1, "blas"):
        return {
            name: max(map(compute_mean_ndcg, score_cases(task)))
            for name, score_cases in BASELINES.items()
        }
