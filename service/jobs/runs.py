"""One attempt at a job: its heartbeat, progress, cancellation and completion."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from coterie.service import clock
from coterie.service.fields import Json
from coterie.storage.backends.database import Database
from coterie.storage.errors import StorageError
from coterie.storage.repositories import jobs, sites
from coterie.storage.repositories.jobs import Job, LeaseLostError

HEARTBEAT_SECONDS = 0.2

# Set when this process is to stop. The running job's lease is then released.
shutdown_event = threading.Event()

log = logging.getLogger(__name__)


class JobCancelledError(Exception):
    pass


class JobFailedError(Exception):
    """An expected failure of a job, with an optional partial result."""

    def __init__(self, message: str, result: Json | None = None) -> None:
        super().__init__(message)
        self.result = result


class JobRun:
    def __init__(self, db: Database, job: Job) -> None:
        self.job = job
        self.site = sites.get_site_by_key(db, job.site)
        self._progress = ("starting", 0.0)
        self._cancelled = job.cancel_requested
        self._lease_lost = False

    def report_progress(self, stage: str, fraction: float) -> None:
        """Record progress. Raise JobCancelledError or LeaseLostError if the job must stop."""
        self.record_progress(stage, fraction)
        if self._cancelled:
            raise JobCancelledError

    def record_progress(self, stage: str, fraction: float) -> None:
        """As `report_progress`, for work that must not be cancelled."""
        self._progress = (stage, max(fraction, self._progress[1]))
        if self._lease_lost or shutdown_event.is_set():
            raise LeaseLostError

    @contextmanager
    def bulk_transaction(self) -> Iterator[None]:
        """A bulk transaction of the site. Raise LeaseLostError if the lease is lost."""
        with self.site.bulk_transaction():
            jobs.increment_stored_rows(self.site.db, self.job, 0)
            yield

    def mark_succeeded(self, result: Json) -> None:
        """Requires the transaction of the job's last write, so that no rerun repeats it."""
        if self.job.kind == "import" and jobs.get_job(self.site.db, self.job.id).cancel_requested:
            raise JobCancelledError  # The request came after the last heartbeat.
        jobs.finish_job(self.site.db, self.job, "succeeded", result, None, clock.now())

    @contextmanager
    def keep_lease_alive(self) -> Iterator[None]:
        finished = threading.Event()
        thread = threading.Thread(target=self._run_heartbeat, args=[finished], daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _run_heartbeat(self, finished: threading.Event) -> None:
        has_warned = False
        while not finished.wait(HEARTBEAT_SECONDS) and not shutdown_event.is_set():
            try:
                self._cancelled = jobs.get_job(self.site.db, self.job.id).cancel_requested
                jobs.renew_lease(self.site.db, self.job, *self._progress, clock.now())
            except LeaseLostError:
                self._lease_lost = True
                return
            except StorageError as error:
                if not has_warned:
                    fields = {"job": self.job.id, "reason": str(error)}
                    log.warning("missed heartbeat", extra={"fields": fields})
                has_warned = True
        if shutdown_event.is_set():
            # From this thread, since the job may be killed before its next progress report.
            with suppress(LeaseLostError, StorageError):
                jobs.release_lease(self.site.db, self.job)
