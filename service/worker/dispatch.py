"""The job worker's loop: leasing jobs, running them and recording their outcomes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coterie.core.ingestion.records.diagnostics import UnreadableFileError
from coterie.core.model.recipe import BuildError
from coterie.service import clock
from coterie.service.crawler import fetches
from coterie.service.fields import Json
from coterie.service.imports import import_jobs, undo
from coterie.service.jobs.queue import POLL_SECONDS
from coterie.service.jobs.runs import JobCancelledError, JobFailedError, JobRun, shutdown_event
from coterie.service.models import schedule
from coterie.service.privacy import purges, retention
from coterie.service.training import builds
from coterie.storage.backends.database import Database
from coterie.storage.errors import DatabaseUnavailableError, StorageError, translate_error
from coterie.storage.maintenance import data_files
from coterie.storage.repositories import jobs, uploads
from coterie.storage.repositories.jobs import LeaseLostError
from coterie.storage.system import disk

MAX_ATTEMPTS = 3
MAINTENANCE_SECONDS = 10
RETRY_SECONDS = 0.5

_JOB_HANDLERS: dict[str, Callable[[JobRun], None]] = {
    "import": import_jobs.run_import,
    "undo": undo.run_undo,
    "build": builds.run_build,
    "fetch": fetches.run_fetch,
    "purge": purges.run_purge,
}
_MAINTENANCE_TASKS: dict[str, Callable[[Database], object]] = {
    "sweep": data_files.delete_orphan_files,
    "reserve": lambda db: disk.ensure_reserve(db.data_directory),
    "retention": retention.enqueue_due_purges,
    "schedule": schedule.enqueue_due_builds,
}

log = logging.getLogger(__name__)


def run_worker(db: Database) -> None:
    """Run jobs, and maintenance tasks between them, until `shutdown_event` is set."""
    failing_tasks: set[str] = set()
    next_maintenance_time = 0.0
    while not shutdown_event.is_set():
        if time.monotonic() >= next_maintenance_time:
            for name, run_task in _MAINTENANCE_TASKS.items():
                with _log_task_errors(name, failing_tasks):
                    run_task(db)
            next_maintenance_time = time.monotonic() + MAINTENANCE_SECONDS
        delay_seconds = RETRY_SECONDS
        with _log_task_errors("queue", failing_tasks):
            delay_seconds = 0 if run_next_job(db) else POLL_SECONDS
        db.run_maintenance(after_job=False)
        time.sleep(delay_seconds)


def run_next_job(db: Database, site_key: int | None = None) -> bool:
    """Run the next due job of `site_key`, or of any site. Return whether there was one."""
    with jobs.lease_next_job(db, clock.now(), site_key) as job:
        if job is None:
            return False
        start = time.monotonic()
        try:
            run = JobRun(db, job)
            with run.keep_lease_alive():
                _run_attempt(run)
            uploads.delete_upload(db, job.upload)
            state = jobs.get_job(db, job.id).state
        except LeaseLostError:
            uploads.delete_orphan_uploads(db)
            state = "interrupted"
    fields = {"job": job.id, "kind": job.kind, "attempt": job.attempt, "state": state}
    log.info("job", extra={"fields": fields | {"seconds": round(time.monotonic() - start, 3)}})
    db.run_maintenance(after_job=True)
    return True


@contextmanager
def _log_task_errors(task: str, failing_tasks: set[str]) -> Iterator[None]:
    """Log a task's failure once, and then its recovery."""
    try:
        yield
    except Exception as error:
        if task not in failing_tasks:
            reason = {"reason": str(error)} if isinstance(error, StorageError) else {}
            log.exception("task failed", extra={"fields": {"task": task} | reason})
        failing_tasks.add(task)
    else:
        if task in failing_tasks:
            log.info("task recovered", extra={"fields": {"task": task}})
        failing_tasks.discard(task)


def _run_attempt(run: JobRun) -> None:
    try:
        (run.record_progress if run.job.kind == "undo" else run.report_progress)("starting", 0)
        if run.job.attempt > MAX_ATTEMPTS:
            message = f"The job's worker died {MAX_ATTEMPTS} times, possibly for lack of memory."
            raise JobFailedError(message)
        _JOB_HANDLERS[run.job.kind](run)
    except JobCancelledError:
        _finish_job(run, "cancelled", None)
    except JobFailedError as failure:
        _finish_job(run, "failed", str(failure), failure.result)
    except DatabaseUnavailableError, LeaseLostError:
        raise  # The job runs again when its lease expires.
    except (BuildError, UnreadableFileError, StorageError) as error:
        _finish_job(run, "failed", str(error))
    except OSError as error:
        _finish_job(run, "failed", str(translate_error(error, "used")))
    except MemoryError:
        message = "The job ran out of memory. Raise the service's limit, or use less data."
        _finish_job(run, "failed", message)
    except Exception as error:
        # If the site was deleted during the job, this raises LeaseLostError and nothing is logged.
        message = f"Coterie failed with {type(error).__name__}. The service log has the traceback."
        _finish_job(run, "failed", message)
        log.exception("job crashed", extra={"fields": {"job": run.job.id}})


def _finish_job(run: JobRun, state: str, error: str | None, result: Json | None = None) -> None:
    """Record `state`. An import is rolled back first, so that a kill in between reruns the job.

    On a full disk, release the reserve file and retry until the write succeeds.
    """
    db = run.site.db
    while not shutdown_event.is_set():
        try:
            if run.job.kind == "import" and not _try_rollback(run):
                error = f"{error or ''} Its rollback failed: POST /jobs/{run.job.id}/undo.".strip()
            with db.transaction():
                return jobs.finish_job(db, run.job, state, result, error, clock.now())
        except StorageError:
            disk.release_reserve(db.data_directory)
            db.run_maintenance(after_job=True)
            time.sleep(RETRY_SECONDS)
    raise LeaseLostError


def _try_rollback(run: JobRun) -> bool:
    """An error that a retry cannot fix must not block the site's queue."""
    try:
        undo.roll_back_import(run)
    except StorageError, LeaseLostError:
        raise
    except Exception:
        log.exception("rollback crashed", extra={"fields": {"job": run.job.id}})
        return False
    return True
