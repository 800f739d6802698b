"""A thread pool whose capacity is not consumed by threads that wait for a client or a lock."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any


class _ThreadState(threading.local):
    is_pool_thread = False
    is_detached = False


class ElasticThreadPool:
    """Runs tasks on up to `size` threads, which start on demand.

    A thread that enters `detach_thread` is replaced, and exits when its task ends. At most `size`
    detached threads run at once, and a waiting one holds no resources: `release_resources` is
    called on it before each wait and before it exits.
    """

    def __init__(self, size: int, release_resources: Callable[[], None]) -> None:
        self._size = size
        self._release_resources = release_resources
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._detached_slots = threading.Semaphore(size)
        self._state = _ThreadState()
        self._lock = threading.Lock()
        # Both counts exclude detached threads and their tasks.
        self._thread_count = self._task_count = 0

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._task_count += 1
            self._start_thread_if_needed()
        self._tasks.put((future, partial(function, *arguments)))
        return future

    def shutdown(self, wait: bool) -> None:
        """gunicorn calls this just before the process exits, which ends the daemon threads."""

    @contextmanager
    def detach_thread(self) -> Iterator[None]:
        """Wrap a blocking wait in a task, so that it delays no other task."""
        if not self._state.is_pool_thread:
            yield
            return
        self._release_resources()
        if self._state.is_detached:
            self._detached_slots.release()
        else:
            self._state.is_detached = True
            with self._lock:
                self._task_count -= 1
                self._thread_count -= 1
                self._start_thread_if_needed()
        try:
            yield
        finally:
            self._detached_slots.acquire()

    def _start_thread_if_needed(self) -> None:
        if self._thread_count < min(self._size, self._task_count):
            # At the system's thread limit, the task stays queued and the next call retries.
            with suppress(RuntimeError):
                threading.Thread(target=self._run_tasks, daemon=True).start()
                self._thread_count += 1

    def _run_tasks(self) -> None:
        self._state.is_pool_thread = True
        while not self._state.is_detached:
            future, task = self._tasks.get()
            try:
                complete_future = partial(future.set_result, task())
            except Exception as error:
                complete_future = partial(future.set_exception, error)
            if not self._state.is_detached:
                with self._lock:
                    self._task_count -= 1
            complete_future()
        self._detached_slots.release()
        self._release_resources()
