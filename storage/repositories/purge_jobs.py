"""Queuing and coalescing purge jobs, and redacting the results of finished jobs."""

from collections.abc import Callable
from typing import Any

import orjson

from coterie.storage.backends.database import Database, encode_json
from coterie.storage.repositories.jobs import Job, get_job
from coterie.storage.repositories.sites import Site

_IS_QUEUED = "finished IS NULL AND kind = 'purge' AND state = 'queued'"
_FROM_UNSTARTED = f"FROM jobs WHERE site = $1 AND {_IS_QUEUED} AND attempt = 0"


def enqueue_purge(site: Site, now: int) -> Job:
    """Reuse a queued purge if there is one. Requires a transaction."""
    job_id = site.fetch_value(f"SELECT min(id) {_FROM_UNSTARTED}")
    return get_job(site.db, job_id) if job_id else _insert_job(site, now, {}, None)


def enqueue_erasure(site: Site, now: int, erasure_id: int, counts: dict[str, int]) -> Job:
    """Queue a separate job for the erasure, with `counts` in its result. Requires a transaction."""
    return _insert_job(site, now, {"erasure": erasure_id}, encode_json({"erased": counts}))


def finish_covered_purges(
    site: Site, erasure_ids: set[int], result: dict[str, Any], now: int
) -> None:
    """Finish the queued jobs of erasures that another purge completed. Requires a transaction."""
    queued = site.fetch_all(f"SELECT id, request, result {_FROM_UNSTARTED}")
    rows = [
        (job_id, encode_json(orjson.loads(counts) | result), now)
        for job_id, request, counts in queued
        if orjson.loads(request).get("erasure") in erasure_ids
    ]
    sql = """UPDATE jobs SET state = 'succeeded', progress = 1, result = $2, started = $3,
             finished = $3 WHERE id = $1 AND state = 'queued'"""
    site.db.execute_many(sql, rows)


def _insert_job(site: Site, now: int, request: dict[str, Any], result_json: str | None) -> Job:
    # No worker claims a job before `lease_until`, which is how a purge is deferred.
    sql = """INSERT INTO jobs (site, kind, request, result, created, lease_until)
             SELECT $1, 'purge', $2, $3, $4, next_after FROM vacuums RETURNING id"""
    return get_job(site.db, site.fetch_value(sql, encode_json(request), result_json, now))


def defer_purges(db: Database, start_time: int) -> None:
    """Start no purge before `start_time`. Requires a transaction."""
    db.execute("UPDATE vacuums SET next_after = $1", (start_time,))
    db.execute(f"UPDATE jobs SET lease_until = $1 WHERE {_IS_QUEUED}", (start_time,))


def has_pending_or_failed(site: Site, failed_after: int) -> bool:
    """Return whether the latest purge is unfinished, or did not succeed after `failed_after`."""
    sql = """SELECT finished IS NULL OR (state <> 'succeeded' AND finished > $2) FROM jobs
             WHERE site = $1 AND kind = 'purge' ORDER BY id DESC LIMIT 1"""
    return bool(site.fetch_value(sql, failed_after))


def list_unpurged_sites(db: Database) -> list[int]:
    """Return sites with an incomplete erasure or deletion. A slow request can write after one."""
    sql = """SELECT site FROM erasures UNION SELECT key FROM sites WHERE deleted = 1 AND (
                 EXISTS (SELECT 1 FROM names WHERE site = sites.key) OR
                 (SELECT kind = 'purge' AND state = 'succeeded' FROM jobs
                  WHERE site = sites.key ORDER BY id DESC LIMIT 1) IS NOT TRUE)"""
    return db.fetch_column(sql)


def rewrite_outcomes(site: Site, rewrite: Callable[[Any], Any]) -> None:
    """Apply `rewrite` to the result and the error of each import, fetch and failed job."""
    sql = """SELECT id, result, error FROM jobs WHERE site = $1 AND id > $2 AND finished IS NOT NULL
             AND (kind IN ('import', 'fetch') OR state = 'failed') ORDER BY id LIMIT 200"""
    after_id = 0
    while rows := site.fetch_all(sql, after_id):
        after_id, changed = rows[-1][0], []
        for job_id, result, error in rows:
            new_result = result and encode_json(rewrite(orjson.loads(result)))
            if (new_row := (job_id, new_result, rewrite(error))) != (job_id, result, error):
                changed.append(new_row)
        if changed:
            with site.bulk_transaction():
                update = "UPDATE jobs SET result = $2, error = $3 WHERE id = $1"
                site.db.execute_many(update, changed)
