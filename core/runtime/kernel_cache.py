"""The on-disk cache of compiled kernels.

numba invalidates a kernel only when its own file changes, although the machine code includes
functions and constants from other files. Here the cache directory is named by a digest of all of
`core/`, the library versions and the compiler settings, so stale code cannot be loaded.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator

RETAINED_DIRECTORY_COUNT = 4
_CORE_DIRECTORY = Path(__file__).parents[1]
_LIBRARIES = "llvmlite", "numba", "numpy", "scipy"
_COMPILER_VARIABLES = "NUMBA_BOUNDSCHECK", "NUMBA_OPT"


def enable_caching(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Cache a jitted function. Without a usable directory, each process compiles it in memory."""
    if find_cache_directory():
        # `njit(cache=True)` accepts no cache class, and raises an error on a read-only install.
        dispatcher._cache = _KernelCache(function)  # type: ignore[no-untyped-call]


def compute_cache_key() -> str:
    settings = [sys.version, *map(version, _LIBRARIES), *map(os.environ.get, _COMPILER_VARIABLES)]
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(_CORE_DIRECTORY.rglob("*.py")):
        digest.update(repr((str(path.relative_to(_CORE_DIRECTORY)), path.read_bytes())).encode())
    return digest.hexdigest()[:20]


@cache
def find_cache_directory() -> Path | None:
    """Return the first writable of NUMBA_CACHE_DIR, the package's directory and the user's cache.

    Kernels that were precompiled into NUMBA_CACHE_DIR are used even if it is read-only.
    """
    name = f"coterie-kernels-{compute_cache_key()}"
    configured = [Path(value)] if (value := os.environ.get("NUMBA_CACHE_DIR")) else []
    if configured and os.access(configured[0] / name, os.R_OK | os.X_OK):
        return configured[0] / name
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    for parent in *configured, _CORE_DIRECTORY / "__pycache__", user_cache.absolute():
        with suppress(OSError):
            (parent / name).mkdir(parents=True, exist_ok=True)
            os.utime(parent / name)  # Fails without write access, and marks it as recently used.
            _delete_old_directories(parent)
            return parent / name
    return None


def _delete_old_directories(parent: Path) -> None:
    with suppress(FileNotFoundError):  # Another process is deleting the same directories.
        directories = sorted(parent.glob("coterie-kernels-*"), key=os.path.getmtime)
        for directory in directories[:-RETAINED_DIRECTORY_COUNT]:
            shutil.rmtree(directory, ignore_errors=True)


class _CacheLocator(InTreeCacheLocator):
    def get_cache_path(self) -> str:
        return str(find_cache_directory())

    def get_source_stamp(self) -> str:
        return self.get_cache_path().rpartition("-")[2]

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> _CacheLocator:
        return cls(py_func, py_file)


class _CacheImplementation(CompileResultCacheImpl):
    _locator_classes = [_CacheLocator]  # noqa: RUF012


class _KernelCache(FunctionCache):
    _impl_class = _CacheImplementation

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # On a read-only or full disk, the kernel runs from memory.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
