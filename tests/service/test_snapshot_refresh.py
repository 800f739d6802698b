import random

import numpy as np
import pytest

from coterie.core.ingestion.urls.normalisation import UrlRules
from coterie.service import events, items
from coterie.service.key_index import KeyIndex
from coterie.service.model_cache.cache import ModelCache
from coterie.service.recommendation.filters import RankingOptions, build_request_filter
from tests.service.test_catalogue_overlay import get_site
from tests.service.test_model_cache import run_build


@pytest.fixture
def shop(db):
    entries = [{"id": item_id, "url": f"/p/{item_id}", "categories": [["A"]]} for item_id in "abc"]
    items.save_items(get_site(db), entries)
    events.record_events(
        get_site(db), [{"user": u, "item": i} for u in "uvw" for i in ("a", "b", "/old")]
    )
    run_build(db)
    return db


def test_snapshot_reflects_all_edits_so_far(shop):
    generator, model_cache = random.Random(1), ModelCache()
    expected = {item_id: {"url": f"/p/{item_id}", "categories": [["A"]]} for item_id in "abc"}
    for step in range(120):
        item_id = generator.choice("abcdefg")
        edit = generator.choice(
            [
                {"title": f"Title {step}"},
                {"url": f"https://shop.example/{step}"},
                {"hidden": generator.random() < 0.5},
                {"attributes": {"size": generator.choice(["S", "M", None])}},
                {"categories": [[generator.choice("AB"), generator.choice("CD")]]},
            ]
        )
        items.save_items(get_site(shop), [{"id": item_id, **edit}])
        expected.setdefault(item_id, {}).update(edit)
        site = get_site(shop)
        for snapshot in model_cache.get_snapshot(site), ModelCache().get_snapshot(site):
            small_items = build_request_filter(
                site, snapshot, RankingOptions(filter={"size": "s"})
            ).allowed
            for item_id, entry in expected.items():
                item, is_visible = (
                    snapshot.overlay.find_item(item_id, UrlRules()),
                    not entry.get("hidden"),
                )
                summary = {"id": item_id, "title": entry.get("title"), "url": entry.get("url")}
                assert snapshot.overlay.metadata[item] == summary
                assert snapshot.overlay.find_item(entry.get("url", item_id), UrlRules()) == item
                assert snapshot.serving_model.candidate_filter.allowed[item] == is_visible
                assert small_items[item] == (
                    is_visible and entry.get("attributes") == {"size": "S"}
                )
                for path in entry.get("categories", ()):
                    topic_items = build_request_filter(
                        site, snapshot, RankingOptions(topic=[" > ".join(path)])
                    ).allowed
                    assert topic_items[item] == is_visible


def test_price_edit_keeps_the_snapshot_caches_and_title_edit_clears_them(shop):
    model_cache = ModelCache()
    first = model_cache.get_snapshot(get_site(shop))
    items.save_items(get_site(shop), [{"id": "a", "attributes": {"price": 3}}])
    assert model_cache.get_snapshot(get_site(shop)).cache_scope is first.cache_scope
    items.save_items(get_site(shop), [{"id": "a", "title": "Assam"}])
    renamed = model_cache.get_snapshot(get_site(shop))
    assert renamed.cache_scope is not first.cache_scope
    assert renamed.serving_model is first.serving_model
    assert first.overlay.metadata[first.overlay.item_by_id["a"]]["title"] is None


def test_url_resolves_in_each_spelling_once_it_is_listed(shop):
    model_cache, spellings = (
        ModelCache(),
        ["https://shop.example/n?utm_source=x", "shop.example/n", "/n"],
    )
    assert {
        model_cache.get_snapshot(get_site(shop)).overlay.find_item(url, UrlRules())
        for url in spellings
    } == {-1}
    items.save_items(get_site(shop), [{"id": "c", "url": "https://shop.example/n"}])
    snapshot = model_cache.get_snapshot(get_site(shop))
    assert {snapshot.overlay.find_item(url, UrlRules()) for url in spellings} == {
        snapshot.overlay.item_by_id["c"]
    }


def test_key_index_agrees_with_a_dictionary():
    generator, index, expected = np.random.default_rng(1), KeyIndex(np.array([5, 3])), {5: 0, 3: 1}
    for size in range(12):
        keys, indexes = (
            generator.integers(1, 30, size),
            generator.integers(9, size=size, dtype=np.int32),
        )
        index = index.merge_keys(keys, indexes)
        expected |= dict(zip(keys.tolist(), indexes.tolist(), strict=True))
        assert index.get_indexes(np.arange(32)).tolist() == [expected.get(k, -1) for k in range(32)]
        assert index.merge_keys(keys, indexes) is index
