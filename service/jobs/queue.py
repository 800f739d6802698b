"""Reading, awaiting and cancelling jobs."""

import threading
import time

from coterie.service import clock
from coterie.service.errors import ConflictError, NotFoundError
from coterie.service.fields import Json
from coterie.service.paging import MAX_CURSOR, build_page
from coterie.storage.repositories import jobs, uploads
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

POLL_SECONDS = 0.02


def get_job(site: Site, job_id: int) -> Job:
    if (job := jobs.find_job(site, job_id)) is None:
        raise NotFoundError(f"The site has no job {job_id}. GET /jobs lists them.")
    return job


def wait_for_job(site: Site, job: Job, timeout: float, stop_event: threading.Event) -> Job:
    deadline = time.monotonic() + timeout
    while (
        job.finished is None and time.monotonic() < deadline and not stop_event.wait(POLL_SECONDS)
    ):
        job = get_job(site, job.id)
    return job


def cancel_job(site: Site, job_id: int) -> Job:
    job = jobs.cancel_job(site.db, get_job(site, job_id), clock.now())
    if job.state in ("succeeded", "failed"):
        raise ConflictError(f"Job {job.id} has already {job.state}, so it cannot be cancelled.")
    if job.finished is not None:
        uploads.delete_upload(site.db, job.upload)
    return job


def serialise_job(job: Job) -> Json:
    outcome = {"result": job.result, "error": job.error}
    return {
        "id": job.id,
        "kind": job.kind,
        "state": job.state,
        "stage": job.stage,
        "progress": round(job.progress, 3),
        "created": clock.format_iso(job.created),
        "started": clock.format_iso(job.started),
        "finished": clock.format_iso(job.finished),
    } | {name: value for name, value in outcome.items() if value is not None}


def list_jobs(site: Site, limit: int, cursor: int = MAX_CURSOR) -> Json:
    entries = [(job.id, serialise_job(job)) for job in jobs.list_jobs(site, cursor, limit + 1)]
    return build_page("jobs", entries, limit, jobs.count_jobs(site))
