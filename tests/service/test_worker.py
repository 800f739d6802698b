import errno
import threading

import pytest

from coterie.service import events, sites
from coterie.service.imports import import_jobs
from coterie.service.jobs import queue
from coterie.service.jobs.runs import JobRun, shutdown_event
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.maintenance import data_files
from coterie.storage.repositories import jobs, models


@pytest.fixture
def site(db):
    events.record_events(
        sites.get_site(db, "default"), [{"user": u, "item": i} for u in "ab" for i in "xy"]
    )
    return sites.get_site(db, "default")


def test_job_that_repeatedly_kills_its_worker_fails(site):
    job = import_jobs.enqueue_import(site, {"kind": "events"}, [b"user,item\na,b\n"])
    for attempt in range(dispatch.MAX_ATTEMPTS):
        assert jobs.claim_job(site.db, 1 + attempt * 2 * jobs.LEASE_MS)
    assert dispatch.run_next_job(site.db)
    assert "died 3 times" in queue.get_job(site, job.id).error
    assert not list(site.db.data_directory.glob("uploads/*"))


def test_build_cancelled_at_its_last_step_publishes_nothing(site, monkeypatch):
    job = builds.enqueue_build(site, {"activate": True})
    monkeypatch.setattr(JobRun, "report_progress", lambda *_: queue.cancel_job(site, job.id))
    dispatch.run_next_job(site.db)
    assert queue.get_job(site, job.id).state == "cancelled"
    assert sites.get_site(site.db, "default").active_model is None
    assert not list(site.db.data_directory.glob("models/*/*"))


@pytest.fixture
def request_shutdown():
    yield shutdown_event.set
    shutdown_event.clear()


def create_failing_task(error):
    def raise_error(*_):
        raise error

    return raise_error


@pytest.mark.parametrize(
    ("error", "message"),
    [(MemoryError(), "out of memory"), (OSError(errno.ENOSPC, "No space"), "disk is full")],
)
def test_job_reports_exhausted_memory_or_disk(site, monkeypatch, error, message):
    monkeypatch.setitem(dispatch._JOB_HANDLERS, "build", create_failing_task(error))
    job = builds.enqueue_build(site, {"activate": True})
    dispatch.run_next_job(site.db)
    assert message in queue.get_job(site, job.id).error


def test_shutdowns_do_not_count_as_attempts(site, request_shutdown):
    job = import_jobs.enqueue_import(site, {"kind": "events"}, [b"user,item\na,b\n"])
    request_shutdown()
    for _ in range(dispatch.MAX_ATTEMPTS + 1):
        assert dispatch.run_next_job(site.db)
    assert queue.get_job(site, job.id).stage == "interrupted"
    shutdown_event.clear()
    dispatch.run_next_job(site.db)
    assert queue.get_job(site, job.id).result["accepted"] == 1


def test_failing_maintenance_task_blocks_nothing_and_is_logged_once(
    site, request_shutdown, monkeypatch, caplog
):
    job = builds.enqueue_build(site, {"activate": True})
    tasks = {
        "broken": create_failing_task(ValueError()),
        "stop": lambda _: queue.get_job(site, job.id).finished and request_shutdown(),
    }
    monkeypatch.setattr(dispatch, "_MAINTENANCE_TASKS", tasks)
    monkeypatch.setattr(dispatch, "MAINTENANCE_SECONDS", 0)
    dispatch.run_worker(site.db)
    assert queue.get_job(site, job.id).state == "succeeded"
    assert [line.fields for line in caplog.records if line.exc_info] == [{"task": "broken"}]


def test_job_whose_row_is_deleted_ends_without_an_error(site, monkeypatch, caplog):
    import_jobs.enqueue_import(site, {"kind": "events"}, [b"user,item\na,b\n"])
    monkeypatch.setattr(JobRun, "report_progress", lambda *_: site.db.execute("DELETE FROM jobs"))
    assert dispatch.run_next_job(site.db)
    assert not list(site.db.data_directory.glob("uploads/*"))
    assert not [line for line in caplog.records if line.exc_info]


@pytest.mark.embedded
def test_the_sweep_deletes_the_files_of_killed_builds_and_keeps_a_running_draft(site):
    builds.enqueue_build(site, {"activate": True})
    dispatch.run_next_job(site.db)
    job, model_path = builds.enqueue_build(site, {}), models.get_model_path(site, 1)
    draft_path = model_path.with_name(f"{job.id}-1.draft")
    for name in draft_path.name, f"{job.id}-0.draft", "7-1.draft", "2.model", "2.damaged":
        model_path.with_name(name).touch()
    with jobs.lease_next_job(site.db, 1):
        data_files.delete_orphan_files(site.db)
    assert set(site.db.data_directory.glob("models/*/*")) == {model_path, draft_path}


@pytest.mark.embedded
def test_the_sweep_keeps_a_model_whose_row_is_not_committed_yet(site, monkeypatch):
    install_draft = models.install_draft
    sweep = threading.Thread(target=data_files.delete_orphan_files, args=[site.db])

    def install_and_sweep(*arguments):
        install_draft(*arguments)
        sweep.start()
        sweep.join(0.5)

    monkeypatch.setattr(models, "install_draft", install_and_sweep)
    builds.enqueue_build(site, {"activate": True})
    dispatch.run_next_job(site.db)
    sweep.join()
    assert models.get_model_path(site, 1).exists()


@pytest.mark.embedded
def test_pruned_model_files_are_deleted(site):
    sites.save_site(site.db, "default", {"keep_models": 2})
    for _ in range(4):
        builds.enqueue_build(site, {"activate": True})
        dispatch.run_next_job(site.db)
    assert {path.name for path in site.db.data_directory.glob("models/*/*")} == {
        "3.model",
        "4.model",
    }
    assert (site.db.data_directory / "coterie.db-wal").stat().st_size == 0
