"""File locks, which exclude threads as well as processes, and are released if a process dies."""

import fcntl
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_pooled_locks: dict[Path, ExitStack] = {}
_holder_counts: Counter[Path] = Counter()
_pool_mutex = threading.Lock()


@contextmanager
def lock_file(path: Path, shared: bool = False) -> Iterator[None]:
    with path.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


@contextmanager
def lock_file_pooled(path: Path) -> Iterator[None]:
    """Hold a shared lock, with one file descriptor for all its holders in this process."""
    with _pool_mutex:
        if not _holder_counts[path]:
            _pooled_locks[path] = ExitStack()
            _pooled_locks[path].enter_context(lock_file(path, shared=True))
        _holder_counts[path] += 1
    try:
        yield
    finally:
        with _pool_mutex:
            _holder_counts[path] -= 1
            if not _holder_counts[path]:
                _pooled_locks.pop(path).close()


@contextmanager
def try_lock_file(path: Path, shared: bool = False) -> Iterator[bool]:
    """Acquire the lock without blocking, and yield whether that succeeded."""
    with path.open("ab", buffering=0) as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            is_acquired = True
        except BlockingIOError:
            is_acquired = False
        yield is_acquired


def is_locked(path: Path) -> bool:
    """Whether the lock is held exclusively. Concurrent calls do not affect each other."""
    with try_lock_file(path, shared=True) as is_acquired:
        return not is_acquired
