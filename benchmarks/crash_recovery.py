"""SIGKILL at seeded random times during writes, an import and a build, followed by an audit."""

import http.client
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from benchmarks.processes import list_children, list_descendants, list_processes, wait_until
from benchmarks.service_process import ServiceProcess
from coterie.cli.demo import synthetic
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.files import model_file

KILL_TARGETS = ("job worker", "web worker", "whole service")
BATCH_SIZE = 5
IMPORT_ROWS = 40_000

_LIVE, _IMPORTED, _BUILT = (f"/v1/sites/{name}" for name in ("live", "imported", "built"))
_CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class CrashTrial:
    """Repeated kills on one data directory. `violations` lists the violated invariants."""

    def __init__(self, data_directory: Path, seed: int) -> None:
        self.violations: list[str] = []
        self.counts: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._id_counter = count()
        self._acknowledged: set[str] = set()
        self._jobs: set[int] = set()
        self._service = ServiceProcess(data_directory, workers=1)
        self._db = SqliteDatabase(data_directory)

    def run_kills(self, kills: int) -> None:
        try:
            for site in _LIVE, _IMPORTED, _BUILT:
                self._service.call("PUT", site)
            self._service.call("POST", f"{_BUILT}/items", list(synthetic.generate_items()))
            self._service.call(
                "POST", f"{_BUILT}/events", list(synthetic.generate_events(1_768_550_400))
            )
            # The first round loads the job worker's kernels, and the others time a round.
            seconds = min(self._run_round(None, 0) for _ in range(3))
            for kill in range(kills):
                self._run_round(
                    KILL_TARGETS[kill % len(KILL_TARGETS)], self._random.uniform(0, seconds)
                )
            self._audit()
        finally:
            descendants = list_descendants(self._service.process.pid)
            self._service.__exit__()
        self._check_invariant(
            not list_processes().keys() & descendants, "a process outlived the service"
        )

    def _run_round(self, target: str | None, delay: float) -> float:
        stop_event = threading.Event()
        with ThreadPoolExecutor() as pool:
            try:
                starters = [self._start_import, self._start_build]
                self._random.shuffle(starters)
                start = time.monotonic()
                writers = [
                    pool.submit(self._write_events, stop_event, has_ids)
                    for has_ids in (True, False)
                ]
                submissions = [pool.submit(starter) for starter in starters]
                if target:
                    time.sleep(delay)
                    self._kill_target(target)
                for submission in submissions:
                    submission.result()
                wait_until(
                    lambda: (
                        self._try_request("GET", "/readyz") and not self._count_unfinished_jobs()
                    ),
                    120,
                )
            finally:
                stop_event.set()
            for writer in writers:
                writer.result()
        return time.monotonic() - start

    def _kill_target(self, target: str) -> None:
        supervisor_pid = self._service.process.pid
        if target == "job worker":
            pids = list_children(supervisor_pid, "children jobs")
        elif target == "web worker":
            pids = list_children(list_children(supervisor_pid, "children web")[0])
        else:
            pids = [supervisor_pid, *list_descendants(supervisor_pid)]
        self._check_invariant(bool(pids), f"there was no {target} to kill")
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.counts[f"kills of the {target}"] += 1
        wait_until(lambda: not list_processes().keys() & pids)
        if target == "whole service":
            self._service.process.communicate()
            self._service = ServiceProcess(self._db.data_directory, workers=1)

    def _try_request(self, method: str, path: str, body: object = None) -> dict[str, int] | None:
        """Return the response body, or None on a connection error or an unready service."""
        try:
            response = self._service.send(method, path, body)
        except _CONNECTION_ERRORS:
            time.sleep(0.05)
            return None
        self._check_invariant(
            response.status < 300 or path == "/readyz", f"{path}: {response.body}"
        )
        return response.body if response.status < 300 else None

    def _write_events(self, stop_event: threading.Event, has_ids: bool) -> None:
        """Post batches until stopped. Only batches with event ids are retried."""
        while not stop_event.wait(0.005):
            user = f"writer-{next(self._id_counter)}"
            batch = [
                {"user": user, "item": "x"} | ({"id": f"{user}-{n}"} if has_ids else {})
                for n in range(BATCH_SIZE)
            ]
            while not (receipt := self._try_request("POST", f"{_LIVE}/events", batch)):
                if stop_event.is_set() or not has_ids:
                    break
            if receipt:
                self._acknowledged.add(user)

    def _start_import(self) -> None:
        """Start an import. A third of its rows have no time, and differ only by position."""
        file_number = next(self._id_counter)
        times = ("", 1_700_000_001, 1_700_000_002)
        rows = (f"u{file_number}-{n % 2003},i{n % 7},{times[n % 3]}\n" for n in range(IMPORT_ROWS))
        self._start_job(f"{_IMPORTED}/imports", f"user,item,time\n{''.join(rows)}".encode())

    def _start_build(self) -> None:
        self._start_job(f"{_BUILT}/builds", {})

    def _start_job(self, path: str, body: object) -> None:
        if job := self._try_request("POST", path, body):
            self._jobs.add(job["id"])

    def _count_unfinished_jobs(self) -> int:
        # A connection that stayed open would prevent WAL recovery when the service restarts.
        with closing(SqliteDatabase(self._db.data_directory).connection) as connection:
            sql = "SELECT count(*) FROM jobs WHERE finished IS NULL"
            return int(connection.execute(sql).fetchone()[0])

    def _audit(self) -> None:
        with closing(self._db.connection):
            self._check_invariant(
                self._db.fetch_value("PRAGMA integrity_check") == "ok", "integrity_check failed"
            )
            self._audit_jobs()
            self._audit_events()
            self._audit_models()

    def _audit_jobs(self) -> None:
        jobs = self._db.fetch_all("SELECT id, kind, state, error, attempt, stored FROM jobs")
        self._check_invariant(self._jobs <= {job[0] for job in jobs}, "an acknowledged job is lost")
        for job, kind, state, error, attempt, stored in jobs:
            self._check_invariant(state == "succeeded", f"job {job} is {state}: {error}")
            self._check_invariant(
                kind != "import" or stored == IMPORT_ROWS, f"job {job} stored {stored}"
            )
            self.counts[f"{kind}s"] += 1
            self.counts[f"{kind}s killed and run again"] += attempt > 1

    def _audit_events(self) -> None:
        event_counts = dict(
            self._db.fetch_all(
                "SELECT name, count(*) FROM events JOIN names ON names.key = visitor "
                "WHERE events.site = (SELECT key FROM sites WHERE name = 'live') GROUP BY name"
            )
        )
        self._check_invariant(
            self._acknowledged <= event_counts.keys(), "an acknowledged event is lost"
        )
        self._check_invariant(
            set(event_counts.values()) == {BATCH_SIZE}, "a batch is duplicated or partially stored"
        )
        self.counts["acknowledged events"] = BATCH_SIZE * len(self._acknowledged)
        for name, recorded_count, actual_count in self._db.fetch_all(
            "SELECT name, events, (SELECT count(*) FROM events WHERE site = key) FROM sites"
        ):
            expected_count = (
                IMPORT_ROWS * self.counts["imports"] if name == "imported" else recorded_count
            )
            self._check_invariant(
                actual_count == recorded_count == expected_count,
                f"{name} has {actual_count} events, not {expected_count}",
            )

    def _audit_models(self) -> None:
        directory = self._db.data_directory
        active = self._db.fetch_value("SELECT active_model FROM sites WHERE name = 'built'")
        self._check_invariant(
            active == self.counts["builds"], "a build published twice, or not at all"
        )
        model_paths = {
            directory / "models" / str(site) / f"{number}.model"
            for site, number in self._db.fetch_all("SELECT site, number FROM models")
        }
        for path in model_paths:
            model_file.read_model(path)
        self._service.call("GET", f"{_BUILT}/recommendations", user="nobody")

        def list_orphaned_files() -> set[Path]:
            return {
                *directory.glob("uploads/*"),
                *directory.glob("models/*/*"),
                *directory.glob("tmp*"),
            } - model_paths

        with suppress(TimeoutError):
            wait_until(lambda: not list_orphaned_files(), 30)
        self._check_invariant(not list_orphaned_files(), f"orphaned files: {list_orphaned_files()}")

    def _check_invariant(self, condition: bool, message: str) -> None:
        if not condition:
            self.violations.append(message)
