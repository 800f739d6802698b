"""The job queue. A worker holds a lease on its job, and a job whose lease expires runs again.

A process that runs a job also holds a shared file lock. If that lock is free, every lease belongs
to a dead process and is expired at once, unless other machines share the database.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import orjson

from coterie.storage.backends.database import Database, encode_json
from coterie.storage.repositories.sites import Site
from coterie.storage.system.locks import lock_file, try_lock_file

LEASE_MS = 10_000
_RUNNING_LOCK_FILE = "running.lock"
_IS_LEASED = "finished IS NULL AND state = 'running' AND lease_until > 0"
_FROM_BUILDS = "FROM jobs WHERE site = $1 AND kind = 'build'"


class Job(NamedTuple):
    id: int
    site: int
    kind: str
    request: dict[str, Any]
    upload: str | None
    state: str
    stage: str | None
    progress: float
    result: dict[str, Any] | None
    error: str | None
    attempt: int
    cancel_requested: bool
    stored: int
    created: int
    started: int | None
    finished: int | None


class BuildOutcome(NamedTuple):
    finished_at: int
    succeeded: bool


class LeaseLostError(Exception):
    """The job was claimed by another worker, released, or deleted with its site."""


def add_job(site: Site, kind: str, request: dict[str, Any], upload: str | None, now: int) -> Job:
    """Requires a transaction."""
    sql = """INSERT INTO jobs (site, kind, request, upload, created)
             VALUES ($1, $2, $3, $4, $5) RETURNING id"""
    return get_job(site.db, site.fetch_value(sql, kind, encode_json(request), upload, now))


def get_job(db: Database, job_id: int) -> Job:
    if jobs := _select_jobs(db, "id = $1", job_id):
        return jobs[0]
    raise LeaseLostError


def find_job(site: Site, job_id: int) -> Job | None:
    return next(iter(_select_jobs(site.db, "site = $1 AND id = $2", site.key, job_id)), None)


def list_jobs(site: Site, before_id: int, limit: int) -> list[Job]:
    where = "site = $1 AND id < $2 ORDER BY id DESC LIMIT $3"
    return _select_jobs(site.db, where, site.key, before_id, limit)


def count_jobs(site: Site) -> int:
    return int(site.fetch_value("SELECT count(*) FROM jobs WHERE site = $1"))


def count_jobs_by_state(db: Database) -> list[tuple[str, str, str, int]]:
    return db.fetch_all("""SELECT name, kind, state, count(*) FROM jobs JOIN sites ON key = site
                           WHERE deleted = 0 GROUP BY name, kind, state""")


@contextmanager
def lease_next_job(db: Database, now: int, site_key: int | None = None) -> Iterator[Job | None]:
    """Claim a job for the duration of the block."""
    _expire_orphan_leases(db)
    with lock_file(db.data_directory / _RUNNING_LOCK_FILE, shared=True):
        yield claim_job(db, now, site_key)


def try_lock_idle_queue(db: Database) -> AbstractContextManager[bool]:
    """Yield whether no process is running a job. If so, none starts one during the block."""
    return try_lock_file(db.data_directory / _RUNNING_LOCK_FILE)


def claim_job(db: Database, now: int, site_key: int | None = None) -> Job | None:
    """Lease a site's oldest unfinished job, unless a live worker holds it.

    Sites are served round-robin: the one whose previous job finished earliest goes first.
    """
    select_next = """SELECT id FROM jobs
        WHERE id IN (SELECT min(id) FROM jobs WHERE finished IS NULL GROUP BY site)
        AND finished IS NULL AND lease_until < $1 AND site = coalesce($2, site)
        ORDER BY coalesce((
            SELECT previous.finished FROM jobs AS previous
            WHERE previous.site = jobs.site AND previous.id < jobs.id
            AND previous.started IS NOT NULL ORDER BY previous.id DESC LIMIT 1), 0), id LIMIT 1"""
    if db.fetch_value(select_next, (now, site_key)) is None:
        return None
    sql = f"""UPDATE jobs SET state = 'running', attempt = attempt + 1, lease_until = $3,
                  started = coalesce(started, $1)
              WHERE id = ({select_next} {db.dialect.skip_locked}) RETURNING id"""
    with db.transaction():
        job_id = db.fetch_value(sql, (now, site_key, now + LEASE_MS))
        return None if job_id is None else get_job(db, job_id)


def renew_lease(db: Database, job: Job, stage: str, progress: float, now: int) -> None:
    """Autocommit, since the calling thread competes for the GIL and must hold no lock meanwhile."""
    assignments = "stage = $3, progress = $4, lease_until = $5"
    _update_leased_job(db, job, assignments, stage, progress, now + LEASE_MS)


def release_lease(db: Database, job: Job) -> None:
    """Let another worker claim the job at once, without counting this attempt."""
    _update_leased_job(db, job, "stage = 'interrupted', attempt = attempt - 1, lease_until = 0")


def increment_stored_rows(db: Database, job: Job, row_count: int) -> None:
    """Requires the transaction that stores the rows, so that the count survives a crash."""
    _update_leased_job(db, job, "stored = stored + $3", row_count)


def finish_job(
    db: Database, job: Job, state: str, result: dict[str, Any] | None, error: str | None, now: int
) -> None:
    """Requires a transaction."""
    assignments = """state = $3, stage = NULL, result = $4, error = $5, finished = $6,
                     progress = CASE WHEN $3 = 'succeeded' THEN 1 ELSE progress END"""
    result_json = None if result is None else encode_json(result)
    _update_leased_job(db, job, assignments, state, result_json, error, now)


def cancel_job(db: Database, job: Job, now: int) -> Job:
    """Cancel a queued job, or request cancellation of a running one."""
    with db.transaction(job.site):
        sql = "UPDATE jobs SET cancel_requested = 1 WHERE id = $1 AND finished IS NULL"
        db.execute(sql, (job.id,))
        sql = (
            "UPDATE jobs SET state = 'cancelled', finished = $2 WHERE id = $1 AND state = 'queued'"
        )
        db.execute(sql, (job.id, now))
        return get_job(db, job.id)


def list_pending_uploads(db: Database) -> set[str]:
    return set(db.fetch_column("SELECT upload FROM jobs WHERE finished IS NULL"))


def has_unfinished_build(site: Site) -> bool:
    return bool(site.fetch_value(f"SELECT 1 {_FROM_BUILDS} AND finished IS NULL LIMIT 1"))


def list_build_outcomes(site: Site, limit: int) -> list[BuildOutcome]:
    """Return the outcomes of builds that requested activation, newest first."""
    sql = f"""SELECT finished, state {_FROM_BUILDS} AND finished IS NOT NULL
              AND json_extract(request, '$.activate') = 1 ORDER BY id DESC LIMIT $2"""
    rows = site.fetch_all(sql, limit)
    return [BuildOutcome(finished_at, state == "succeeded") for finished_at, state in rows]


def find_requested_recipe(site: Site, model_number: int) -> dict[str, Any] | None:
    """Return a build's request as sent. The model's report has it with automatic values filled."""
    sql = f"""SELECT request {_FROM_BUILDS} AND json_extract(result, '$.model') = $2
              ORDER BY id DESC LIMIT 1"""
    return orjson.loads(request) if (request := site.fetch_value(sql, model_number)) else None


def _expire_orphan_leases(db: Database) -> None:
    if not db.is_shared and db.fetch_value(f"SELECT 1 FROM jobs WHERE {_IS_LEASED} LIMIT 1"):
        with try_lock_idle_queue(db) as is_idle:
            if is_idle:
                with db.transaction():
                    db.execute(f"UPDATE jobs SET lease_until = 0 WHERE {_IS_LEASED}")


def _update_leased_job(db: Database, job: Job, assignments: str, *values: Any) -> None:
    """`values` are bound from `$3`."""
    sql = f"UPDATE jobs SET {assignments} WHERE id = $1 AND attempt = $2 AND {_IS_LEASED}"
    if not db.execute(sql, (job.id, job.attempt, *values)):
        raise LeaseLostError


def _select_jobs(db: Database, where: str, *values: Any) -> list[Job]:
    rows = db.fetch_all(f"SELECT {', '.join(Job._fields)} FROM jobs WHERE {where}", values)
    return [
        Job._make(row)._replace(request=orjson.loads(row[3]), result=orjson.loads(row[8] or "null"))
        for row in rows
    ]
