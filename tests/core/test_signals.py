"""The contract that every registered ranking signal satisfies."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from coterie.core.preprocessing.order import analyse_sequences
from coterie.core.preprocessing.sessions import split_sessions
from coterie.core.ranking.holdout import split_holdout
from coterie.core.ranking.signals import registry
from coterie.core.ranking.signals.interactions import prepare_usage
from coterie.core.ranking.signals.merging import compute_pair_signals
from coterie.core.runtime.partitions import to_partitioned
from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.topics.text.documents import Document
from coterie.core.training.pipeline import build_model
from coterie.core.training.reranker import build_training_set, tune_signals
from tests.core.sites import HOUR_MS, get_item_indexes, make_serving_model, make_site
from tests.core.test_visitor_support import plant_private_baskets

ALL_SIGNALS = (*registry.PAIR_SIGNALS, *registry.VISITOR_SIGNALS, *registry.ITEM_SIGNALS)


def parametrize_signals(signals):
    return pytest.mark.parametrize("signal", signals, ids=lambda signal: signal.name)


@pytest.fixture(scope="module")
def planted():
    """A site where every signal applies. Private items have no text that could link them."""
    item_lists, visitors, baskets = plant_private_baskets(seed=2, session_count=2_500)
    private_ids = [item for basket in baskets for item in basket]
    catalogue = {item: ["all"] for item in {"unused"}.union(*item_lists)}
    events, items = make_site(item_lists, catalogue, visitors, step_ms=1000)
    documents = [
        Document("" if item in private_ids else "word" + "abcdefghi"[index % 9], "", "")
        for index, item in enumerate(items.ids)
    ]
    model = build_model(events, replace(items, documents=documents), None, HOUR_MS, lambda *_: None)
    sessions = to_partitioned(split_sessions(events, HOUR_MS, NO_PROGRESS))
    order = analyse_sequences(sessions, items.in_catalogue, NO_PROGRESS)
    holdout = split_holdout(sessions, items.in_catalogue)
    usage = prepare_usage(sessions, order, items.in_catalogue, False, NO_PROGRESS)
    usage = tune_signals(usage, holdout)
    examples = build_training_set(make_serving_model(model), holdout.session_cases.test)
    return SimpleNamespace(
        model=model,
        usage=usage,
        matrices=compute_pair_signals(model, usage),
        features=examples.features[examples.mask],
        private_items=get_item_indexes(model, private_ids),
    )


def test_stored_names_are_unique():
    assert len({signal.name for signal in ALL_SIGNALS}) == len(ALL_SIGNALS)
    pooled_count = len(registry.PAIR_SIGNALS) * len(registry.POOLINGS)
    assert pooled_count + len(ALL_SIGNALS) - len(registry.PAIR_SIGNALS) == registry.COLUMN_COUNT


@parametrize_signals(registry.PAIR_SIGNALS)
def test_a_pair_signal_is_a_finite_square_matrix_without_self_links(planted, signal):
    matrix, item_count = planted.matrices[signal.name], len(planted.model.item_ids)
    assert len(matrix.starts) == item_count + 1
    assert 0 <= matrix.columns.min() <= matrix.columns.max() < item_count
    assert matrix.weights.dtype == np.float32
    assert np.isfinite(matrix.weights).all()
    assert (matrix.weights > 0).any()
    assert (matrix.columns != matrix.get_row_indexes()).all()


@parametrize_signals(registry.PAIR_SIGNALS)
def test_a_pair_signal_has_no_link_with_one_visitor(planted, signal):
    links = planted.matrices[signal.name].to_scipy(len(planted.model.item_ids)).toarray() > 0
    assert not links[planted.private_items].any()
    assert not links[:, planted.private_items].any()


@parametrize_signals(registry.PAIR_SIGNALS)
def test_a_pair_signal_is_stored_under_its_name(planted, signal):
    ranker, item_count = planted.model.ranker, len(planted.model.item_ids)
    table = ranker.neighbours.slice_rows(slice(0, item_count))
    dense = planted.matrices[signal.name].to_scipy(item_count).toarray()
    stored = ranker.signal_values[:, registry.PAIR_SIGNAL_NAMES.index(signal.name)]
    assert stored.any()
    # The model's hyperparameters were tuned without the held-out sessions, so values may differ.
    assert np.corrcoef(stored, dense[table.get_row_indexes(), table.columns])[0, 1] > 0.9


@parametrize_signals(registry.ITEM_SIGNALS)
def test_an_item_signal_has_a_finite_value_for_each_item(planted, signal):
    values = signal.compute(planted.usage)
    assert (values.shape, values.dtype) == ((len(planted.model.item_ids),), np.float32)
    assert np.isfinite(values).all()


@parametrize_signals(ALL_SIGNALS)
def test_a_signal_reaches_the_reranker(planted, signal):
    columns = [owner is signal for owner in registry.COLUMNS.values()]
    features, weights = planted.features[:, columns], planted.model.ranker.weights[..., columns]
    assert signal.source in registry.SOURCE_NAMES
    assert np.isfinite(features).all()
    assert features.any(axis=0).all()
    assert np.isfinite(weights).all()
    assert weights.min() >= 0 or not signal.non_negative
