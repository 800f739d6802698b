"""The declaration of every ranking signal, and the reranker's columns that follow from them.

Model files store the names. A new signal is 0 in older models; a renamed or removed one requires a
model-file migration.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from coterie.core.communities.assignment.matching import VisitorMatch
from coterie.core.model.schema import Model, Ranker
from coterie.core.ranking.holdout import Holdout
from coterie.core.ranking.signals import ease, neighbours
from coterie.core.ranking.signals.interactions import UsageData, compute_popularity
from coterie.core.ranking.signals.neighbours import compute_transitions
from coterie.core.runtime.arrays import Floats
from coterie.core.runtime.jit import jit_inline_without_refcounts
from coterie.core.serving.serving_model import ScoringIndex
from coterie.core.sparse.csr import CsrMatrix

# What an explanation can name. Of two equal contributions, the earlier source is reported.
type Source = Literal[
    "community", "cooccurrence", "transition", "interest", "text", "topic", "popularity"
]
SOURCE_NAMES: tuple[str, ...] = (*get_args(Source.__value__), "fallback")


class Candidate(NamedTuple):
    """An item to rerank, with the parts of its retrieval score that no pair signal contributed."""

    item: np.int32
    community_score: np.float32
    topic_score: np.float32


@dataclass(frozen=True)
class Signal[Function]:
    name: str
    source: Source
    compute: Function
    non_negative: bool = field(default=False, kw_only=True)  # constrains its reranker weights


@dataclass(frozen=True)
class ModelSignal(Signal[Callable[[Model], CsrMatrix]]):
    """An item-by-item matrix derived from the model, and so available on a site of any size."""

    retrieval_weight: float


@dataclass(frozen=True)
class UsageSignal(Signal[Callable[[UsageData], CsrMatrix | None]]):
    """An item-by-item matrix learned from events, or None where it does not apply.

    Links with only one visitor are removed from it. `compute` finds the result of `tune` in
    `UsageData.parameters[name]`.
    """

    retrieval_weight: float
    tune: Callable[[UsageData, Holdout], Any] | None = None


class VisitorSignal(Signal[Callable[[ScoringIndex, VisitorMatch, Candidate], np.float32]]):
    """A value for a visitor and a candidate. `compute` is a subkernel that allocates no array."""


class ItemSignal(Signal[Callable[[UsageData], Floats]]):
    """A value for each item, computed by the build."""


@jit_inline_without_refcounts
def _get_community_score(_: ScoringIndex, match: VisitorMatch, candidate: Candidate) -> np.float32:
    return candidate.community_score


@jit_inline_without_refcounts
def _get_topic_score(_: ScoringIndex, match: VisitorMatch, candidate: Candidate) -> np.float32:
    return candidate.topic_score


PAIR_SIGNALS: tuple[ModelSignal | UsageSignal, ...] = (
    ModelSignal("cooccurrence", "cooccurrence", neighbours.get_cooccurrence, 1.0),
    UsageSignal("session_ease", "cooccurrence", ease.fit_session_ease, 1.0, ease.tune_session_ease),
    UsageSignal("visitor_ease", "cooccurrence", ease.fit_visitor_ease, 1.5, ease.tune_visitor_ease),
    UsageSignal("rp3beta", "cooccurrence", neighbours.compute_rp3beta, 0.5),
    UsageSignal("forward", "transition", compute_transitions, 1.0),
    UsageSignal("backward", "transition", partial(compute_transitions, backward=True), 0.3),
    ModelSignal("text", "text", neighbours.scale_text_similarity, 0.1),
)
VISITOR_SIGNALS = (
    # An explanation may name a community or a topic only if it raised the score.
    VisitorSignal("community", "community", _get_community_score, non_negative=True),
    VisitorSignal("topic", "topic", _get_topic_score, non_negative=True),
)
ITEM_SIGNALS = (
    ItemSignal("popularity.all", "popularity", partial(compute_popularity, half_life=np.inf)),
    ItemSignal("popularity.recent", "popularity", partial(compute_popularity, half_life=0.08)),
    ItemSignal("popularity.latest", "popularity", partial(compute_popularity, half_life=0.015)),
)

# Each pair signal has a column for each way of pooling it over the history.
POOLINGS = "mean", "max", "decayed", "last"
COLUMNS: dict[str, Signal[Any]] = {
    **{f"{signal.name}.{pooling}": signal for pooling in POOLINGS for signal in PAIR_SIGNALS},
    **{signal.name: signal for signal in (*VISITOR_SIGNALS, *ITEM_SIGNALS)},
}
COLUMN_NAMES, COLUMN_COUNT = list(COLUMNS), len(COLUMNS)
USAGE_SIGNALS = [signal for signal in PAIR_SIGNALS if isinstance(signal, UsageSignal)]
PAIR_SIGNAL_NAMES = [signal.name for signal in PAIR_SIGNALS]
ITEM_SIGNAL_NAMES = [signal.name for signal in ITEM_SIGNALS]
UNFITTED_WEIGHTS = np.empty((0, 2, 2, COLUMN_COUNT), np.float32)


def align_ranker(ranker: Ranker, signal_names: list[str], column_names: list[str]) -> Ranker:
    """Reorder a ranker that was stored with these names as registered. Absent columns are 0."""

    def align(name: str, stored_names: list[str], names: list[str]) -> Floats:
        array: Floats = getattr(ranker, name)
        if array.shape[-1] != len(stored_names):
            raise ValueError(f"ranker.{name} has shape {array.shape} for {len(stored_names)} names")
        if stored_names == names:
            return array
        aligned = np.zeros((*array.shape[:-1], len(names)), np.float32)
        aligned[..., list(map(names.index, stored_names))] = array
        return aligned

    item_names = [name for name in column_names if name in ITEM_SIGNAL_NAMES]
    return ranker._replace(
        signal_values=align("signal_values", signal_names, PAIR_SIGNAL_NAMES),
        item_signal_values=align("item_signal_values", item_names, ITEM_SIGNAL_NAMES),
        weights=align("weights", column_names, COLUMN_NAMES),
    )
