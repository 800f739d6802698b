"""Reads do no work that a catalogue write can do, and incremental updates equal full ones."""

import random
import threading
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.processes import wait_until
from coterie.core.serving.serving_model import build_serving_model
from coterie.core.topics.classification.classifier import TopicClassifier
from coterie.service import events, items, sites, topics
from coterie.service.model_cache import cache
from coterie.service.model_cache.cache import ModelCache
from coterie.service.model_cache.snapshot import get_public_snapshot
from coterie.service.training import builds
from coterie.service.worker import dispatch

TEXTS = {"Tea": "green leaves brewed in a pot", "Tools": "steel hammer and nails"}
BATCH = [{"id": f"new{index}", "text": TEXTS["Tea"]} for index in range(items.MIN_PREFETCH_ITEMS)]


def get_site(db):
    return sites.get_site(db, "default")


def run_build(db):
    builds.enqueue_build(get_site(db), {"activate": True})
    dispatch.run_next_job(db)


def get_topic_labels(snapshot, item_id):
    item_topics = snapshot.model.topics.item_topics.get_row(snapshot.overlay.item_by_id[item_id])[0]
    return [snapshot.tree.labels[topic] for topic in item_topics]


@pytest.fixture
def model_cache(db):
    entries = [
        {"id": f"{label}{index}", "text": text, "categories": [["Shop", label]]}
        for label, text in TEXTS.items()
        for index in range(3)
    ]
    items.save_items(get_site(db), entries)
    item_ids = "Tea0", "Tea1", "Tools0", "/log", "/log?ref=x"
    events.record_events(get_site(db), [{"user": u, "item": i} for u in "uvwxy" for i in item_ids])
    run_build(db)
    model_cache = ModelCache()
    model_cache.get_snapshot(get_site(db))
    return model_cache


def test_a_read_uses_the_topic_that_the_write_predicted(db, model_cache, monkeypatch):
    items.save_items(get_site(db), [{"id": "new", "text": TEXTS["Tea"]}])
    items.save_items(get_site(db), [{"id": "new", "attributes": {"price": 1}}])
    monkeypatch.setattr(TopicClassifier, "classify", Mock(side_effect=AssertionError))
    for reader in model_cache, ModelCache():
        assert get_topic_labels(reader.get_snapshot(get_site(db)), "new") == ["Tea"]


def test_a_prediction_applies_only_to_its_own_model(db, model_cache):
    items.save_items(get_site(db), [{"id": "a", "text": "dog", "categories": [["Animals"]]}])
    run_build(db)
    items.save_items(get_site(db), [{"id": "new", "text": TEXTS["Tea"]}])
    for number in 1, 2:
        assert get_topic_labels(model_cache.get_snapshot(get_site(db), number), "new") == ["Tea"]


def test_a_new_item_renumbers_nothing_and_keeps_derived_values(db, model_cache):
    snapshots = []
    for entry in BATCH[:2]:
        items.save_items(get_site(db), [entry])
        snapshots.append(model_cache.get_snapshot(get_site(db)))
    first, second = snapshots
    assert second.model.ranker is first.model.ranker
    assert second.cache_scope is first.cache_scope
    assert "new1" not in first.overlay.item_by_id
    assert second.visible.sum() == first.visible.sum() + 1


def test_no_reader_refreshes_a_snapshot_for_a_large_batch(db, model_cache, monkeypatch):
    threads, refresh_snapshot = [], cache.refresh_snapshot

    def record_thread(*arguments):
        threads.append(threading.current_thread())
        return refresh_snapshot(*arguments)

    def read_before_acknowledgement(site):
        assert "new0" not in model_cache.get_snapshot(site).overlay.item_by_id
        assert wait_until(lambda: "new0" in model_cache.get_snapshot(site).overlay.item_by_id)

    monkeypatch.setattr(cache, "refresh_snapshot", record_thread)
    items.save_items(get_site(db), BATCH, read_before_acknowledgement)
    assert get_topic_labels(model_cache.get_snapshot(get_site(db)), "new0") == ["Tea"]
    assert len(threads) == 1
    assert threading.current_thread() not in threads


def test_an_idle_worker_serves_an_acknowledged_batch(db, model_cache):
    items.save_items(get_site(db), BATCH, ModelCache().prefetch_snapshot)
    assert "new0" in model_cache.get_snapshot(get_site(db)).overlay.item_by_id


@pytest.mark.parametrize("item_id", ["Tea0", "Tea1"], ids=["repeated", "other"])
def test_hiding_during_an_unacknowledged_batch_holds_in_the_next_read(db, model_cache, item_id):
    def hide_item(site):
        items.save_items(site, [{"id": item_id, "hidden": True}])
        snapshot = model_cache.get_snapshot(get_site(db))
        assert not snapshot.visible[snapshot.overlay.item_by_id[item_id]]

    items.save_items(
        get_site(db), [*BATCH, {"id": "Tea0", "hidden": True}], prefetch := Mock(wraps=hide_item)
    )
    prefetch.assert_called_once()


def summarise_snapshot(snapshot):
    ids, tree = snapshot.model.item_ids, snapshot.tree
    rows = map(snapshot.serving_model.directory_index.topic_items.get_row, range(len(tree.paths)))
    members = {
        topic_id: (label, {ids[item] for item in row})
        for topic_id, label, (row, _) in zip(tree.topic_by_id, tree.labels, rows, strict=True)
        if len(row)
    }
    return {ids[item] for item in np.flatnonzero(snapshot.visible)}, members


def assert_same_arrays(actual, expected):
    if isinstance(actual, np.ndarray):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
    else:
        for pair in zip(actual, expected, strict=True):
            assert_same_arrays(*pair)


def test_incremental_updates_equal_a_full_computation(db, model_cache):
    generator = random.Random(1)
    item_ids = ["Tea0", "Tea1", "Tools0", "Tools1", "/log", "new0", "new1", "new2"]
    for step in range(150):
        item_id, label = generator.choice(item_ids), generator.choice([*TEXTS, "Toys"])
        changes = [
            {"hidden": generator.random() < 0.5},
            {"title": "Listed", "categories": [["Shop", label]]},
            {"title": "Listed", "categories": [["Shop"], [label]]},
        ]
        if step % 50 == 20:
            snapshot = model_cache.get_snapshot(get_site(db))
            topics.edit_topic(
                get_site(db), snapshot, snapshot.model.topics.ids[2], {"hidden": step < 100}
            )
        elif step % 7 == 6:
            items.delete_items(get_site(db), [item_id])
        else:
            items.save_items(get_site(db), [{"id": item_id} | generator.choice(changes)])
        site = get_site(db)
        pairs = [(model_cache.get_snapshot(site), ModelCache().get_snapshot(site))]
        if step % 3 == 0:
            pairs.append([get_public_snapshot(site, snapshot) for snapshot in pairs[0]])
        for snapshot, reopened in pairs:
            assert summarise_snapshot(snapshot) == summarise_snapshot(reopened)
            actual, model = snapshot.serving_model, snapshot.overlay.model
            expected = build_serving_model(model, snapshot.visible, (), snapshot.tree.hidden)
            assert_same_arrays(actual.directory_index, expected.directory_index)
            assert_same_arrays(actual.scoring.cold_start_items, expected.scoring.cold_start_items)
