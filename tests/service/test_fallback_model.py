import pytest

from benchmarks.processes import wait_until
from coterie.service import events, items, sites
from coterie.service.model_cache import fallback
from coterie.storage.repositories.sites import bump_erasure_revision


def get_site(db):
    return sites.get_site(db, "default")


def record_views(db, item):
    events.record_events(get_site(db), [{"user": user, "item": item} for user in "ab"])


@pytest.fixture
def slow_cache(db, monkeypatch):
    monkeypatch.setattr(fallback, "BACKGROUND_BUILD_SECONDS", 0)
    monkeypatch.setattr(fallback, "TTL_FACTOR", 0)
    record_views(db, "x")
    cache = fallback.FallbackModelCache()
    cache.get_snapshot(get_site(db))
    record_views(db, "y")
    return cache


def test_slow_model_serves_the_live_catalogue_during_its_rebuild(db, slow_cache):
    items.save_items(get_site(db), [{"id": "x", "title": "Tea"}])
    assert [
        summary["title"] for summary in slow_cache.get_snapshot(get_site(db)).overlay.metadata
    ] == ["Tea"]
    assert wait_until(lambda: "y" in slow_cache.get_snapshot(get_site(db)).overlay.item_by_id)


def test_erasure_rebuilds_the_model_synchronously(db, slow_cache):
    with db.transaction():
        bump_erasure_revision(get_site(db))
    assert "y" in slow_cache.get_snapshot(get_site(db)).overlay.item_by_id
