from concurrent.futures import ThreadPoolExecutor

import pytest

from coterie.storage.repositories import jobs, sites, uploads
from coterie.storage.repositories.jobs import LEASE_MS, LeaseLostError


def enqueue_job(db, name):
    sites.upsert_site(db, name, {})
    with db.transaction():
        return jobs.add_job(sites.find_site(db, name), "build", {}, None, 1).id


def test_a_site_runs_one_job_at_a_time_in_order(db):
    first, second, other = enqueue_job(db, "a"), enqueue_job(db, "a"), enqueue_job(db, "b")
    running = jobs.claim_job(db, 1)
    assert (running.id, jobs.claim_job(db, 1).id, jobs.claim_job(db, 1)) == (first, other, None)
    with db.transaction():
        jobs.finish_job(db, running, "succeeded", {}, None, 2)
    assert jobs.claim_job(db, 2).id == second


def test_sites_are_served_round_robin(db):
    a1, a2, a3, b1, b2, c1 = (enqueue_job(db, name) for name in "aaabbc")
    order = []
    for now in range(1, 7):
        job = jobs.claim_job(db, now)
        order.append(job.id)
        with db.transaction():
            jobs.finish_job(db, job, "succeeded", {}, None, now)
    assert order == [a1, b1, c1, a2, b2, a3]


def test_concurrent_workers_claim_distinct_jobs(db):
    queued = [enqueue_job(db, f"site-{number}") for number in range(20)]
    with ThreadPoolExecutor(6) as pool:
        claimed = list(pool.map(lambda _: jobs.claim_job(db, 1), range(60)))
    assert sorted(job.id for job in claimed if job) == queued


def test_an_expired_lease_is_reclaimed_and_fences_the_old_worker(db):
    enqueue_job(db, "a")
    expired_job = jobs.claim_job(db, 1)
    jobs.renew_lease(db, expired_job, "working", 0.5, LEASE_MS)
    assert jobs.claim_job(db, LEASE_MS + 2) is None
    assert jobs.claim_job(db, 2 * LEASE_MS + 2).attempt == 2
    with pytest.raises(LeaseLostError), db.transaction():
        jobs.finish_job(db, expired_job, "succeeded", {}, None, 3)


@pytest.mark.embedded
def test_a_job_is_reclaimed_early_only_if_its_worker_has_exited(db):
    enqueue_job(db, "a")
    with jobs.lease_next_job(db, 1) as first, jobs.lease_next_job(db, 2) as concurrent:
        assert (first.attempt, concurrent) == (1, None)
    with jobs.lease_next_job(db, 3) as second:
        assert second.attempt == 2


def test_a_released_lease_fences_its_worker(db):
    enqueue_job(db, "a")
    job = jobs.claim_job(db, 1)
    jobs.release_lease(db, job)
    with pytest.raises(LeaseLostError):
        jobs.renew_lease(db, job, "working", 0.5, 2)
    assert jobs.claim_job(db, 2).attempt == 1


@pytest.mark.embedded
def test_only_orphan_uploads_are_deleted(db):
    with uploads.receive_upload(sites.find_site(db, "default"), [b"x"]) as queued:
        uploads.delete_orphan_uploads(db)
        jobs.add_job(sites.find_site(db, "default"), "import", {}, queued, 1)
    uploads.get_upload_path(db, "orphan").write_bytes(b"x")
    uploads.delete_orphan_uploads(db)
    assert [path.name for path in db.data_directory.glob("uploads/*")] == [queued]
