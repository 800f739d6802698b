"""Erasure of expired logins and of the ids of deleted items."""

import pytest

from coterie.core.ingestion.records.times import DAY_MS
from coterie.service import clock, items, sites
from coterie.service.privacy import purges, retention
from coterie.storage.repositories import id_mapping, suppressions
from coterie.storage.repositories.id_mapping import IdKind
from tests.service.test_tombstones import (
    USER,
    erase_person,
    get_items,
    get_site,
    is_stored,
    post_events,
    run_jobs,
)


@pytest.fixture(autouse=True)
def disable_purge_delay(monkeypatch):
    monkeypatch.setattr(purges, "COOLDOWN_FACTOR", 0)


def apply_retention(db, days):
    sites.save_site(db, "default", {"retention_days": days})
    retention.enqueue_due_purges(db)
    run_jobs(db)


def expire_login(db):
    now = clock.now() // 1000
    post_events(
        db,
        {"user": USER, "session": "visit-51", "item": "old", "time": now - 40 * DAY_MS // 1000},
        {"session": "visit-51", "item": "recent", "time": now - 20 * DAY_MS // 1000},
    )
    apply_retention(db, 30)


def get_deleted_ids(db):
    return set(
        id_mapping.find_ids(
            get_site(db), suppressions.list_deleted_keys(get_site(db)).tolist()
        ).values()
    )


def test_a_session_is_erased_with_its_user_after_the_login_event_expired(db):
    expire_login(db)
    assert get_items(db, user=USER) == ["recent"]
    assert erase_person(db, user=USER)["events"] == 1
    assert not is_stored(db, "visit-51")


def test_an_expired_login_is_deleted_with_the_last_event_of_its_session(db):
    expire_login(db)
    apply_retention(db, 10)
    assert id_mapping.read_keys_by_id(get_site(db), IdKind.USER) == {}


def test_a_deleted_items_id_is_purged_and_the_item_stays_deleted(db):
    item_id, url = f"invoice-{USER}", f"/invoices/{USER}"
    items.save_items(get_site(db), [{"id": item_id, "url": url, "title": "Invoice"}])
    post_events(db, {"user": USER, "item": url})
    items.delete_items(get_site(db), [item_id])
    erase_person(db, user=USER)
    assert not is_stored(db, USER)
    assert set(sites.describe_site(get_site(db))["counts"].values()) == {0}
    assert suppressions.find_deleted_ids(get_site(db), [item_id, "other"]) == {item_id}

    returning = {item_id, url, f"{url}/?page=2"}
    post_events(db, *({"user": "bob", "item": item} for item in [*returning, "other"]))
    assert get_deleted_ids(db) == returning
    items.save_items(get_site(db), [{"id": item_id, "url": url, "title": "Invoice"}])
    assert suppressions.find_deleted_ids(get_site(db), [item_id, url]) == set()


@pytest.mark.parametrize("variant", ["/p/1", "/p/1/", "/p/1?variant=2"])
def test_a_deleted_item_keeps_its_ids_while_an_event_has_one_of_them(db, variant):
    items.save_items(get_site(db), [{"id": "product", "url": "/p/1"}])
    post_events(db, {"user": "bob", "item": variant})
    items.delete_items(get_site(db), ["product"])
    erase_person(db, user=USER)
    assert get_deleted_ids(db) >= {"product", "/p/1"}
