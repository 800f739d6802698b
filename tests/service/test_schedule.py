from concurrent.futures import ThreadPoolExecutor

import pytest

from coterie.core.ingestion.records.times import MINUTE_MS
from coterie.service import clock, events, sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.models import registry, schedule
from coterie.service.training import builds
from coterie.service.users import profiles
from coterie.service.worker import dispatch
from coterie.storage.files import model_file
from coterie.storage.repositories import catalogue, event_imports, jobs, pages, taxonomy, users
from coterie.storage.repositories.models import get_model_path
from coterie.storage.repositories.sites import bump_data_revision

EVENTS = [{"user": user, "item": item, "time": 1_700_000_000} for user in "ab" for item in "xy"]


class ScheduledSite:
    """A site that is rebuilt every ten minutes, on a fake clock."""

    def __init__(self, db):
        self.db, self.now = db, clock.now()
        sites.save_site(db, "shop", {"rebuild_minutes": 10})

    @property
    def site(self):
        return sites.get_site(self.db, "shop")

    def run_build(self, **recipe):
        builds.enqueue_build(self.site, {"activate": True} | recipe)
        dispatch.run_next_job(self.db)

    def add_event(self):
        events.record_events(self.site, [{"user": f"user-{self.site.events}", "item": "x"}])

    def advance_clock(self, minutes):
        """Advance the clock, run the builds that become due, and return their recipes."""
        self.now += minutes * MINUTE_MS
        schedule.enqueue_due_builds(self.db)
        queued = [
            job.request for job in jobs.list_jobs(self.site, 2**62, 99) if job.state == "queued"
        ]
        while dispatch.run_next_job(self.db):
            pass
        return queued


@pytest.fixture
def shop(db, monkeypatch):
    shop = ScheduledSite(db)
    monkeypatch.setattr(clock, "now", lambda: shop.now)
    events.record_events(shop.site, EVENTS)
    return shop


def wrap_in_transaction(change):
    def write(site):
        with site.transaction():
            change(site)

    return write


def create_settings_change(**settings):
    return lambda site: sites.save_site(site.db, site.name, settings)


CHANGES = {
    "event": lambda site: events.record_events(site, [EVENTS[0] | {"user": "c"}]),
    "item": wrap_in_transaction(
        lambda site: catalogue.upsert_items(site, [{"id": "x", "title": "X"}])
    ),
    "profile": lambda site: profiles.save_profiles(site, [{"user": "a", "interests": ["x", "y"]}]),
    "taxonomy": wrap_in_transaction(
        lambda site: taxonomy.replace_taxonomy(site, [("A",), ("A", "B")])
    ),
    "page": wrap_in_transaction(
        lambda site: pages.save_page(site, 999, "Title", "Text", clock.now())
    ),
    "robot": lambda site: event_imports.add_robot_days(site, 1, [("user", "a", 5)]),
    "gap": create_settings_change(session_gap_minutes=5),
    "zone": create_settings_change(timezone="Europe/Athens"),
    "weights": create_settings_change(event_weights={"view": 2}),
    "synonyms": create_settings_change(synonyms={"couch": ["sofa"]}),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_triggers_a_rebuild_and_its_repeat_does_not(shop, change):
    shop.run_build()
    change(shop.site)
    assert shop.advance_clock(9) == []
    assert shop.advance_clock(1) == [{"activate": True}]
    assert shop.site.active_model == 2
    change(shop.site)
    assert shop.advance_clock(10) == []


@pytest.mark.parametrize(
    "change", [bump_data_revision, lambda site: users.add_merge(site, 998, 999)]
)
def test_deletions_and_merges_trigger_a_rebuild(shop, change):
    shop.run_build()
    wrap_in_transaction(change)(shop.site)
    assert shop.advance_clock(10)


def test_settings_that_no_build_reads_trigger_no_rebuild(shop):
    shop.run_build()
    create_settings_change(keep_models=3, rebuild_minutes=5, session_gap_minutes=60)(shop.site)
    assert shop.advance_clock(10) == []


def test_only_sites_with_a_schedule_and_data_are_built(shop, monkeypatch):
    monkeypatch.setattr(schedule, "SITES_PER_PAGE", 1)
    events.record_events(sites.get_site(shop.db, "default"), EVENTS)
    sites.save_site(shop.db, "empty", {"rebuild_minutes": 1})
    assert shop.advance_clock(0) == [{"activate": True}]
    assert shop.db.fetch_value("SELECT count(*) FROM jobs") == 1


def test_concurrent_callers_queue_one_build(shop):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(schedule.enqueue_due_builds, [shop.db] * 16))
    assert len(shop.advance_clock(1000)) == 1


def test_an_event_during_a_build_triggers_a_rebuild(shop, monkeypatch):
    write = model_file.write_model
    with monkeypatch.context() as patch:
        patch.setattr(
            model_file, "write_model", lambda *arguments: (write(*arguments), shop.add_event())
        )
        shop.run_build()
    assert shop.advance_clock(10)


def test_a_rollback_stays_until_new_data_and_then_its_recipe_is_reused(shop):
    recipe = {"since": "99y", "communities": [{"unit": "user"}]}
    shop.run_build(**recipe)
    shop.add_event()
    shop.run_build()
    registry.activate_model(shop.site, 1)
    assert shop.advance_clock(1000) == []
    shop.add_event()
    assert shop.advance_clock(0) == [recipe | {"activate": True}]


def test_an_inactive_build_neither_delays_nor_replaces_a_rebuild(shop):
    shop.run_build()
    shop.add_event()
    assert shop.advance_clock(9) == []
    shop.run_build(activate=False, communities=[{"unit": "user"}])
    assert shop.advance_clock(1) == [{"activate": True}]


def test_a_failing_recipe_is_retried_with_exponential_backoff(shop):
    shop.run_build(types=["view"])
    create_settings_change(event_weights={"view": 0})(shop.site)
    attempt_minutes = [minute for minute in range(10, 200, 10) if shop.advance_clock(10)]
    assert attempt_minutes == [10, 30, 70, 130, 190]
    assert shop.site.active_model == 1


@pytest.mark.embedded
def test_the_rebuild_of_a_damaged_model_is_retried_without_a_schedule(shop):
    create_settings_change(rebuild_minutes=None)(shop.site)
    shop.run_build()
    get_model_path(shop.site, 1).unlink()
    assert ModelCache().get_snapshot(shop.site).number is None
    jobs.cancel_job(shop.db, jobs.list_jobs(shop.site, 2**62, 1)[0], shop.now)
    assert shop.advance_clock(1) == []
    assert shop.advance_clock(1)
    assert ModelCache().get_snapshot(shop.site).number == 2
    assert shop.advance_clock(1000) == []
