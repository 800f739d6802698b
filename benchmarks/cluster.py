"""A Dask cluster on loopback, started by its CLI, for benchmarks and tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

from distributed import Client

from benchmarks.processes import wait_until

_LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
# Normally set by Dask's nanny, which is disabled so that a killed worker is not restarted.
_WORKER_VARIABLES = {"MALLOC_TRIM_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}


class DaskCluster:
    """Single-threaded workers. The log and the workers' temporary files are in `directory`."""

    def __init__(self, directory: Path, workers: int = 2) -> None:
        self.directory, self._worker_count = directory, workers
        self.workers: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> DaskCluster:
        self.directory.mkdir(parents=True, exist_ok=True)
        scheduler_file = self.directory / "scheduler.json"
        self.scheduler = self._start_process(
            "scheduler", "--port", "0", "--scheduler-file", str(scheduler_file)
        )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)
        self.start_missing_workers()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        for process in *self.workers, self.scheduler:
            process.kill()
            process.wait()

    def start_missing_workers(self) -> None:
        options = "--no-nanny", "--nthreads", "1", "--memory-limit", "0"
        while len(self.workers) < self._worker_count:
            self.workers.append(self._start_process("worker", self.address, *options))
        wait_until(lambda: len(self.client.nthreads()) == self._worker_count)

    def kill_worker(self, pid: int) -> None:
        [worker] = [process for process in self.workers if process.pid == pid]
        self.workers.remove(worker)
        worker.kill()
        worker.wait()

    def _start_process(self, *arguments: str) -> subprocess.Popen[bytes]:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("COTERIE_")}
        with (self.directory / "log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK_OPTIONS],
                env=environment | _WORKER_VARIABLES | {"TMPDIR": str(self.directory)},
                stdout=log,
                stderr=log,
            )
