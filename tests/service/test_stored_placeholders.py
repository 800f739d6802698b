import pytest

from coterie.core.ingestion.records.events import build_event_batch
from coterie.service import clock
from coterie.service.privacy import erasure
from coterie.service.usage import loading
from coterie.service.users import merges, profiles
from coterie.storage.migrations import schema
from coterie.storage.repositories import events, sites


@pytest.fixture
def site(db):
    """With what an earlier release accepted."""
    site = sites.find_site(db, "default")
    stored = [
        {"user": "undefined", "session": "visit", "item": "private"},
        {"session": "null", "item": "private"},
        {"user": "ada", "session": "null", "item": "tea"},
    ]
    with site.transaction():
        events.add_events(
            site, build_event_batch([event | {"type": "view"} for event in stored]), clock.now()
        )
    profiles.save_profiles(site, [{"user": "None", "interests": ["tea"]}])
    return sites.find_site(db, "default")


def test_builds_skip_stored_placeholders_and_they_stay_erasable(site):
    loaded = loading.load_build_data(site)
    assert loaded.ignored["events_of_placeholders"] == 2
    assert loaded.usage.session.tolist() == [0]
    assert not len(profiles.load_profiles(site).user)
    assert merges.can_use_session(site, "visit", None)
    assert len(erasure.export_subject(site, user="undefined")["events"]) == 1
    erasure.erase_subject(site, user="undefined")
    assert sites.get_site_by_key(site.db, site.key).events == 2


def test_the_migration_removes_merges_with_placeholders(db, site):
    merges.merge_guest(site, "ada", from_user="undefined")
    merges.merge_guest(site, "ada", from_user="Null")
    with db.transaction():
        for statement in schema.MIGRATION_SCRIPTS["placeholder_merges"].split(";"):
            db.execute(statement)
    assert (
        sites.get_site_by_key(db, site.key).merges
        == db.fetch_value("SELECT count(*) FROM merges")
        == 1
    )
