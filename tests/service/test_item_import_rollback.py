"""An import of items that does not succeed leaves nothing."""

import pytest

from coterie.service import items
from coterie.service.imports import catalogue_undo, import_jobs
from coterie.service.jobs import queue as jobs
from coterie.service.jobs.runs import JobCancelledError, JobRun
from coterie.service.worker import dispatch
from coterie.storage.repositories import catalogue, catalogue_history, id_mapping, sites
from coterie.storage.repositories import jobs as queue
from coterie.storage.repositories.jobs import LeaseLostError

OPTIONS = {"kind": "items", "mode": "replace"}
CONTENT = b"id,title,url\n" + b"".join(b"%d,New,/p/%d\n" % (n, n) for n in range(2_000))


@pytest.fixture
def site(db):
    items.save_items(sites.find_site(db, "default"), [{"id": "0", "title": "Old"}, {"id": "other"}])
    return sites.find_site(db, "default")


def get_state(site):
    stored = list(catalogue.iterate_items(site, catalogue.ITEM_FIELDS))
    return stored, id_mapping.count_ids(site), catalogue.read_state(site).is_complete


def interrupt_after_first_write(site, monkeypatch, error):
    def report_progress(run, *_):
        if queue.get_job(site.db, run.job.id).stored:
            raise error

    monkeypatch.setattr(JobRun, "report_progress", report_progress)


@pytest.mark.parametrize(
    ("error", "state"), [(JobCancelledError(), "cancelled"), (MemoryError(), "failed")]
)
def test_an_interrupted_import_is_reverted(site, monkeypatch, error, state):
    before = get_state(site)
    job = import_jobs.enqueue_import(site, OPTIONS, [CONTENT])
    interrupt_after_first_write(site, monkeypatch, error)
    dispatch.run_next_job(site.db)
    assert (jobs.get_job(site, job.id).state, get_state(site)) == (state, before)


@pytest.mark.parametrize("state", ["cancelled", "failed"])
def test_the_next_worker_reverts_what_a_dead_worker_stored(site, monkeypatch, state):
    before = get_state(site)
    job = import_jobs.enqueue_import(site, OPTIONS, [CONTENT])
    with monkeypatch.context() as patch:
        interrupt_after_first_write(site, patch, LeaseLostError())
        dispatch.run_next_job(site.db)
    assert get_state(site) != before
    if state == "cancelled":
        jobs.cancel_job(site, job.id)
    attempt = dispatch.MAX_ATTEMPTS if state == "failed" else 1
    site.db.execute("UPDATE jobs SET lease_until = 0, attempt = $1", (attempt,))
    dispatch.run_next_job(site.db)
    assert (jobs.get_job(site, job.id).state, get_state(site)) == (state, before)


def test_undo_records_are_bounded(site):
    for price in range(3 * catalogue_undo.MAX_UNDOABLE_IMPORTS):
        import_jobs.enqueue_import(site, {"kind": "items"}, [b"id,price\n0,%d\n" % price])
        dispatch.run_next_job(site.db)
    assert len(catalogue_history.list_imports(site, "items")) == catalogue_undo.MAX_UNDOABLE_IMPORTS
    change_count = site.db.fetch_value("SELECT count(*) FROM item_changes")
    assert change_count <= catalogue_undo.MAX_UNDOABLE_IMPORTS + 1
