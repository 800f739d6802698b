"""A model that is far worse than the active one is stored, but not activated."""

import pytest
from click.testing import CliRunner

from coterie.cli.main import main
from coterie.core.ingestion.records.times import DAY_MS, MINUTE_MS
from coterie.service import clock, events, sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.models import registry, schedule
from coterie.service.privacy import retention
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import catalogue, jobs
from coterie.storage.repositories.models import delete_model_file
from tests.core.sites import generate_planted_sessions


class Shop:
    """A site with three baskets from yesterday, and one event from the last 30 minutes."""

    def __init__(self, db):
        self.db, self.now = db, clock.now()
        sites.save_site(db, "shop", {"keep_models": 2})
        self.add_baskets([["a", "b"]] * 3, age_days=1)
        self.add_baskets([["a"]])

    @property
    def site(self):
        return sites.get_site(self.db, "shop")

    def add_baskets(self, baskets, age_days=0):
        with self.site.transaction():
            catalogue.upsert_items(
                self.site, [{"id": item} for item in sorted(set().union(*baskets))]
            )
        first, time = self.site.events, (self.now - age_days * DAY_MS) // 1000
        events.record_events(
            self.site,
            [
                {"user": f"u{first + index}", "item": item, "time": time}
                for index, basket in enumerate(baskets)
                for item in basket
            ],
        )

    def build(self, **recipe):
        job = builds.enqueue_build(self.site, {"activate": True} | recipe)
        dispatch.run_next_job(self.db)
        return jobs.get_job(self.db, job.id)

    def run_schedule(self, minutes):
        self.now += minutes * MINUTE_MS
        schedule.enqueue_due_builds(self.db)
        return dispatch.run_next_job(self.db)

    def list_numbers(self):
        return [model["number"] for model in registry.list_models(self.site, 99)["models"]]

    def delete_model_file(self, number):
        with self.site.transaction():
            delete_model_file(self.site, number)


@pytest.fixture
def shop(db, monkeypatch):
    shop = Shop(db)
    monkeypatch.setattr(clock, "now", lambda: shop.now)
    return shop


def test_rejected_models_neither_prune_nor_substitute_for_good_ones(shop):
    shop.build()
    assert [shop.build(since="30m").state for _ in range(3)] == ["failed"] * 3
    assert (shop.site.active_model, shop.list_numbers()) == (1, [4, 1])
    shop.build()
    assert (shop.site.active_model, shop.list_numbers()) == (5, [5, 4, 1])
    shop.delete_model_file(5)
    assert ModelCache().get_snapshot(shop.site).number == 1


def test_the_schedule_retries_a_rejected_build_only_with_new_data(shop):
    sites.save_site(shop.db, "shop", {"rebuild_minutes": 10})
    shop.build(since="2d")
    shop.now += 2 * DAY_MS
    shop.add_baskets([["a"]])
    assert shop.run_schedule(10)
    assert (shop.site.active_model, shop.list_numbers()) == (1, [2, 1])
    assert not shop.run_schedule(120)
    shop.add_baskets([["a", "b"]] * 3)
    assert shop.run_schedule(120)
    assert shop.site.active_model == 3


def test_a_rejected_manual_build_does_not_delay_the_schedule(shop):
    sites.save_site(shop.db, "shop", {"rebuild_minutes": 10})
    shop.build()
    shop.add_baskets([["b"]])
    assert shop.build(since="30m").state == "failed"
    assert shop.run_schedule(120)
    assert shop.site.active_model == 3


def test_a_model_that_covers_visitors_but_predicts_nothing_is_rejected(shop):
    pairs = [[f"first{number}", f"second{number}"] for number in range(60)]
    shop.add_baskets(pairs * 4, age_days=1)
    shop.build()
    shop.add_baskets([[first for first, _ in pairs]] * 2)
    job = shop.build(since="30m")
    comparison = registry.describe_model(shop.site, job.result["model"])["comparison"]
    assert job.state == "failed"
    assert comparison["candidate"]["covered"] == comparison["active"]["covered"] == 100


def test_a_shorter_window_or_another_method_that_serves_well_is_activated(shop):
    shop.add_baskets(generate_planted_sessions(0, sessions=600)[1], age_days=5)
    shop.add_baskets(generate_planted_sessions(1, sessions=40)[1])
    shop.build()
    for recipe in {}, {"communities": [{"method": "cobweb"}]}:
        job = shop.build(since="30m", **recipe)
        assert (job.state, shop.site.active_model) == ("succeeded", job.result["model"])
        assert "comparison" in registry.describe_model(shop.site, shop.site.active_model)


def test_a_first_model_and_one_that_replaces_a_damaged_model_are_activated(shop):
    assert shop.build(since="30m").state == "succeeded"
    shop.build()
    shop.delete_model_file(2)
    assert shop.build(since="30m").state == "succeeded"


def test_a_model_of_what_retention_left_is_activated(shop):
    shop.build()
    sites.save_site(shop.db, "shop", {"retention_days": 1})
    shop.now += DAY_MS * 3 // 2
    shop.add_baskets([["b"]])
    retention.enqueue_due_purges(shop.db)
    dispatch.run_next_job(shop.db)
    assert shop.site.events <= 2
    assert shop.build(since="30m").state == "succeeded"


def test_a_model_of_a_shrunken_catalogue_is_activated(shop):
    shop.add_baskets([[f"old{number}", "a"] for number in range(20)] * 2, age_days=1)
    shop.add_baskets([["a", "b"]] * 2)
    shop.build()
    with shop.site.transaction():
        catalogue.upsert_items(
            shop.site, [{"id": f"old{number}", "hidden": True} for number in range(20)]
        )
    assert shop.build(since="30m").state == "succeeded"


def test_the_build_command_fails_and_the_activate_command_overrides(tmp_path):
    shop = Shop(open_database(tmp_path))
    shop.build()
    options = ["--data", str(tmp_path), "--site", "shop"]
    result = CliRunner().invoke(main, ["build", "--recipe", '{"since": "30m"}', *options])
    assert (result.exit_code, shop.site.active_model) == (1, 1)
    assert "coterie activate 2 --site shop" in result.output
    assert CliRunner().invoke(main, ["activate", "2", *options]).exit_code == 0
    assert shop.site.active_model == 2
