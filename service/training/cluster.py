"""Partitioned datasets on a Dask cluster. No other module imports Dask.

Every value is the result of a task, so the scheduler can recompute what a lost worker held.
"""

import hashlib
import pickle
import resource
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any

import dask.config
from dask.utils import funcname, parse_timedelta
from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

import coterie
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import NO_PROGRESS, Progress
from coterie.service.jobs.runs import JobFailedError
from coterie.service.training.cluster_usage import PARTITIONS_VARIABLE, SCHEDULER_VARIABLE
from coterie.storage.files.spill import SpilledValue

Task = Future[SpilledValue]
# A small value is pickled into each task that needs it.
type TaskArgument = Task | bytes

POLL_SECONDS = 0.005
WORKER_CHECK_SECONDS = 1
MAX_INLINE_BYTES = 16_384
GATHER_BATCH_SIZE = 8

_UNREACHABLE_MESSAGE = (
    f"The Dask scheduler cannot be reached. Start it, or correct {SCHEDULER_VARIABLE}, or unset "
    "that to build on this machine."
)
_NO_WORKERS_MESSAGE = (
    "The Dask cluster has no workers. Start some with `dask worker`, or unset "
    f"{SCHEDULER_VARIABLE} to build on this machine."
)
_KILLED_WORKER_MESSAGE = (
    "A part of the build killed each Dask worker that tried it, perhaps for lack of memory. Give "
    f"the workers more, or raise {PARTITIONS_VARIABLE}."
)


class _SpilledError(SpilledValue):
    """An error as a result. A task that raised would stay on its worker, arguments and all."""

    def load_value(self) -> Any:
        raise super().load_value()


class ClusterSession:
    """One build's connection. While waiting it calls `on_poll`, which may raise to cancel."""

    def __init__(self, address: str, on_poll: Callable[[], None], exit_stack: ExitStack) -> None:
        self._on_poll, self._broadcast_tasks = on_poll, dict[bytes, Task]()
        connect_timeout = dask.config.get("distributed.comm.timeouts.connect")
        self._timeout_seconds = parse_timedelta(connect_timeout)
        self._executor = futures.ThreadPoolExecutor(2)
        exit_stack.callback(self._executor.shutdown, wait=False)
        connecting = self._executor.submit(_create_client, address)
        # Closing the client frees all of its values on the cluster.
        exit_stack.callback(connecting.add_done_callback, _close_client)
        self._client = self._wait_for_result(connecting)
        self._last_check_time = self._last_worker_time = time.monotonic()
        while not self.count_workers():
            self._poll_workers()
        self._call_in_thread(_check_versions, self._client)

    def count_workers(self) -> int:
        return len(self._call_in_thread(self._client.nthreads))

    def create_dataset[Result](self, values: Sequence[Result]) -> DaskDataset[Result]:
        """Create a dataset with one small value as each partition."""
        return DaskDataset(self, list(map(pickle.dumps, values)))

    def broadcast_values(self, values: Sequence[Any]) -> list[TaskArgument]:
        """Send each large value once for all partitions, unless the previous step sent it.

        It is sent as a task, since scattered data cannot be recomputed when its worker is lost.
        """
        tasks_by_digest, arguments = dict[bytes, Task](), list[TaskArgument]()
        for value in values:
            pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            if len(pickled) <= MAX_INLINE_BYTES:
                arguments.append(pickled)
                continue
            digest = hashlib.sha256(pickled).digest()
            task = tasks_by_digest.get(digest) or self._broadcast_tasks.get(digest)
            tasks_by_digest[digest] = task or self._submit_task("shared", SpilledValue, pickled)
            arguments.append(tasks_by_digest[digest])
        self._broadcast_tasks = tasks_by_digest
        return arguments

    def start_task(
        self, function: Callable[..., Any], *arguments: TaskArgument, priority: int = 0
    ) -> Task:
        call = pickle.dumps(function), *arguments
        return self._submit_task(
            funcname(function), _run_task, coterie.__version__, *call, priority=priority
        )

    def wait_for_tasks(self, tasks: Sequence[Task]) -> None:
        """Block until all tasks have finished, and raise the error of one that failed."""
        self._on_poll()
        while True:
            states = [task.status for task in tasks]
            for task, state in zip(tasks, states, strict=True):
                if state in ("error", "cancelled") or task.type is _SpilledError:
                    self.gather_results([task])
            if states.count("finished") == len(tasks):
                return
            self._poll_workers()

    def gather_results(self, tasks: Sequence[Task]) -> list[Any]:
        """Return the results, waiting for those of a lost worker to be recomputed."""
        values = []
        for start in range(0, len(tasks), GATHER_BATCH_SIZE):
            batch = tasks[start : start + GATHER_BATCH_SIZE]
            gathering = self._executor.submit(self._client.gather, batch)
            while futures.wait([gathering], POLL_SECONDS).not_done:
                self._poll_workers(0)
            values += [spilled.load_value() for spilled in self._wait_for_result(gathering)]
        return values

    def _submit_task(
        self, name: str, function: Callable[..., SpilledValue], *args: object, priority: int = 0
    ) -> Task:
        if self._client.status != "running":
            raise JobFailedError(_UNREACHABLE_MESSAGE)
        key = f"{name}-{uuid.uuid4().hex}"
        return self._client.submit(function, *args, key=key, priority=priority)

    def _poll_workers(self, seconds: float = POLL_SECONDS) -> None:
        self._on_poll()
        time.sleep(seconds)
        if time.monotonic() > self._last_check_time + WORKER_CHECK_SECONDS:
            self._last_check_time = time.monotonic()
            if self.count_workers():
                self._last_worker_time = self._last_check_time
            elif self._last_check_time > self._last_worker_time + self._timeout_seconds:
                raise JobFailedError(_NO_WORKERS_MESSAGE)

    def _call_in_thread[Result](self, function: Callable[..., Result], *args: object) -> Result:
        return self._wait_for_result(self._executor.submit(function, *args))

    def _wait_for_result[Result](self, call: futures.Future[Result]) -> Result:
        """Poll a call in another thread, since Dask blocks while the scheduler is unreachable."""
        while futures.wait([call], POLL_SECONDS).not_done:
            self._on_poll()
        try:
            return call.result()
        except OSError as error:
            raise JobFailedError(_UNREACHABLE_MESSAGE) from error


class DaskDataset[Part](PartitionedDataset[Part]):
    """Between steps, each partition is spilled to its worker's disk."""

    def __init__(self, cluster: ClusterSession, partitions: Sequence[TaskArgument]) -> None:
        self._cluster, self._partitions = cluster, partitions

    def __len__(self) -> int:
        return len(self._partitions)

    def map[Result](self, function: Callable[..., Result], *shared: Any) -> DaskDataset[Result]:
        tasks = self._start_tasks(function, shared)
        self._cluster.wait_for_tasks(tasks)
        return DaskDataset(self._cluster, tasks)

    def map_collect[Result](self, function: Callable[..., Result], *shared: Any) -> list[Result]:
        tasks = self._start_tasks(function, shared)
        self._cluster.wait_for_tasks(tasks)
        return self._cluster.gather_results(tasks)

    def map_reduce[Result](
        self, function: Callable[..., Result], add: Callable[[Result, Result], Result], *shared: Any
    ) -> Result:
        sums = self._start_tasks(function, shared)
        while len(sums) > 1:  # Dask frees each unreferenced result as soon as it has been added.
            pairs, unpaired = zip(sums[::2], sums[1::2], strict=False), sums[len(sums) // 2 * 2 :]
            sums = [self._cluster.start_task(add, *pair, priority=1) for pair in pairs] + unpaired
        self._cluster.wait_for_tasks(sums)
        total: Result = self._cluster.gather_results(sums)[0]
        return total

    def _start_tasks(self, function: Callable[..., Any], shared: Sequence[Any]) -> list[Task]:
        values = [value for value in shared if not isinstance(value, DaskDataset)]
        values = [NO_PROGRESS if isinstance(value, Progress) else value for value in values]
        arguments = iter(self._cluster.broadcast_values(values))
        columns = [
            value._partitions if isinstance(value, DaskDataset) else [next(arguments)] * len(self)
            for value in (self, *shared)
        ]
        return [self._cluster.start_task(function, *row) for row in zip(*columns, strict=True)]


@contextmanager
def connect_cluster(address: str, on_poll: Callable[[], None]) -> Iterator[ClusterSession]:
    try:
        with ExitStack() as exit_stack:
            yield ClusterSession(address, on_poll, exit_stack)
    except KilledWorker as error:
        raise JobFailedError(_KILLED_WORKER_MESSAGE) from error
    except FutureCancelledError as error:
        raise JobFailedError(_UNREACHABLE_MESSAGE) from error


def _create_client(address: str) -> Client:
    try:
        return Client(address, set_as_default=False, name="coterie")  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, RuntimeError) as error:
        raise JobFailedError(
            f"{SCHEDULER_VARIABLE} must be an address such as tcp://scheduler:8786. One that "
            "starts with tls:// also needs Dask's settings for TLS."
        ) from error


def _close_client(connecting: futures.Future[Client]) -> None:
    if not connecting.exception():
        connecting.result().close()  # type: ignore[no-untyped-call]


def _check_versions(client: Client) -> None:
    """Use a standard-library function, since Coterie may not be installed on the cluster."""
    name = "coterie:__version__"
    try:
        versions = [client.run_on_scheduler(resolve_name, name)]  # type: ignore[no-untyped-call]
        versions += client.run(resolve_name, name, on_error="return").values()
    except ImportError as error:
        versions = [error]
    for version in versions:
        # A worker that has just been lost gives an OSError.
        if not isinstance(version, OSError):
            actual = version if isinstance(version, str) else "no version"
            _require_version(coterie.__version__, actual)


def _require_version(expected: str, actual: str) -> None:
    if actual != expected:
        raise JobFailedError(
            f"This is Coterie {expected}, but a process of the Dask cluster has {actual}. Install "
            "the same version for its scheduler and every worker, and restart them."
        )


def _run_task(version: str, *call: SpilledValue | bytes) -> SpilledValue:
    """Runs on a worker, which may have joined after the versions were checked."""
    # Each spilled value holds a file descriptor.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    try:
        _require_version(version, coterie.__version__)
        function, *arguments = (
            pickle.loads(v) if isinstance(v, bytes) else v.load_value() for v in call
        )
        return SpilledValue.from_value(function(*arguments))
    except Exception as error:
        error.add_note(traceback.format_exc())
        return _SpilledError.from_value(error)
