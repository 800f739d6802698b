from unittest.mock import Mock

import pytest

from coterie.service import events, sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.files import model_file
from coterie.storage.repositories import jobs, models


def run_build(db, activate=True):
    builds.enqueue_build(sites.get_site(db, "default"), {"activate": activate})
    dispatch.run_next_job(db)
    return sites.get_site(db, "default")


@pytest.fixture
def site(db):
    events.record_events(
        sites.get_site(db, "default"), [{"user": u, "item": i} for u in "ab" for i in "xy"]
    )
    return run_build(db)


@pytest.mark.embedded
def test_damaged_file_is_read_once_and_serves_again_when_restored(site, monkeypatch):
    run_build(site.db, activate=False)
    site, model_cache, path = run_build(site.db), ModelCache(), models.get_model_path(site, 3)
    original = path.read_bytes()
    path.write_bytes(original[:-1])
    monkeypatch.setattr(model_file, "read_model", read_model := Mock(wraps=model_file.read_model))
    assert [model_cache.get_snapshot(site).number for _ in range(5)] == [1] * 5
    assert [call.args[0].name for call in read_model.call_args_list] == ["3.model", "1.model"]
    assert ModelCache().get_snapshot(site).number == 1
    assert jobs.count_jobs(site) == 4

    path.write_bytes(original)
    assert model_cache.get_snapshot(site).number == 3
    assert not models.is_marked_damaged(site, 3)


def test_model_pruned_during_a_request_is_replaced_by_the_new_one(site):
    sites.save_site(site.db, "default", {"keep_models": 1})
    run_build(site.db)
    assert ModelCache().get_snapshot(site).number == 2
    assert jobs.count_jobs(site) == 2
