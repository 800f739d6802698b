import logging
from unittest.mock import Mock

import pytest

from coterie.service import events, sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.privacy import erasure
from coterie.service.readiness import ReadinessProbe
from coterie.service.recommendation import personalise
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.files import model_file
from coterie.storage.files.model_file import NewerModelError
from coterie.storage.repositories import jobs, models
from tests.storage.model_files import increment_format_version

pytestmark = pytest.mark.embedded


def build_site(db, name):
    sites.save_site(db, name, {})
    events.record_events(
        sites.get_site(db, name), [{"user": u, "item": i} for u in "abcde" for i in "xy"]
    )
    builds.enqueue_build(sites.get_site(db, name), {"activate": True})
    dispatch.run_next_job(db)
    return sites.get_site(db, name)


def find_faults(db):
    return ReadinessProbe(db, ModelCache()).find_faults(kernels_loaded=True)


def test_a_model_that_cannot_answer_fails_readiness_until_it_can(db, monkeypatch, caplog):
    build_site(db, "shop")
    probe = ReadinessProbe(db, ModelCache())
    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(personalise, "recommend_items", Mock(side_effect=TypeError))
        for _ in range(2):
            (fault,) = probe.find_faults(kernels_loaded=True)
            assert fault.startswith("1 of 1 active models cannot be served")
    assert caplog.messages == ["model cannot be served"]
    assert probe.find_faults(kernels_loaded=True) == []


def test_damage_fails_readiness_only_when_no_site_is_served_from_a_model(db):
    first, second = build_site(db, "first"), build_site(db, "second")
    models.get_model_path(first, 1).unlink()
    assert find_faults(db) == []
    models.get_model_path(second, 1).unlink()
    assert "2 of 2 active models" in find_faults(db)[0]


def test_a_newer_model_fails_readiness_and_is_neither_rebuilt_nor_deleted(db):
    site = build_site(db, "shop")
    path = models.get_model_path(site, 1)
    increment_format_version(path)
    content = path.read_bytes()
    assert "newer Coterie" in find_faults(db)[0]
    with pytest.raises(NewerModelError):
        ModelCache().get_snapshot(site)
    assert not models.is_marked_damaged(site, 1)
    assert jobs.count_jobs(site) == 1

    purge = erasure.erase_subject(site, user="a")
    dispatch.run_next_job(db)
    assert "newer Coterie" in jobs.get_job(db, purge.id).error
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("module", "name"), [(model_file, "read_model"), (personalise, "recommend_items")]
)
def test_a_build_whose_model_cannot_be_served_publishes_nothing(db, monkeypatch, module, name):
    site = build_site(db, "shop")
    monkeypatch.setattr(module, name, Mock(side_effect=TypeError))
    job = builds.enqueue_build(site, {"activate": True})
    dispatch.run_next_job(db)
    assert jobs.get_job(db, job.id).state == "failed"
    assert sites.get_site(db, "shop").active_model == models.count_models(site) == 1
    assert [path.name for path in models.get_model_path(site, 1).parent.iterdir()] == ["1.model"]
