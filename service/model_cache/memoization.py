"""Bounded caches for values derived from a snapshot, which are dropped together with it."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, Protocol

from cachetools import LRUCache

_MISSING: Any = object()


class CacheScope:
    """One thread-safe LRU cache per memoized function."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.caches: dict[object, LRUCache[Hashable, Any]] = {}


class _Decorator(Protocol):
    def __call__[Snapshot, **Parameters, Result](
        self, function: Callable[Concatenate[Snapshot, Parameters], Result], /
    ) -> Callable[Concatenate[Snapshot, Parameters], Result]: ...


def memoize(
    get_scope: Callable[[Any], CacheScope], maxsize: int, key: Callable[..., Hashable] | None = None
) -> _Decorator:
    """Cache a function's last `maxsize` results in the scope of its first argument.

    `key` maps the other arguments to the cache key, which by default is their tuple. The function
    runs outside the lock, so concurrent misses may compute the same value.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def get_cached(snapshot: Any, *arguments: Any) -> Any:
            scope, cache_key = get_scope(snapshot), key(*arguments) if key else arguments
            with scope.lock:
                if (cache := scope.caches.get(function)) is None:
                    cache = scope.caches[function] = LRUCache(maxsize)
                value = cache.get(cache_key, _MISSING)
            if value is _MISSING:
                value = function(snapshot, *arguments)
                with scope.lock:
                    cache[cache_key] = value
            return value

        return get_cached

    return decorate


def cache_per_snapshot(maxsize: int = 1, key: Callable[..., Hashable] | None = None) -> _Decorator:
    """`memoize` until a feature's number, label or visibility changes, later items excepted."""
    return memoize(lambda snapshot: snapshot.cache_scope, maxsize, key)


def cache_per_model(maxsize: int = 1, key: Callable[..., Hashable] | None = None) -> _Decorator:
    """`memoize` for as long as the snapshot's model is open, across catalogue revisions."""
    return memoize(lambda snapshot: snapshot.loaded.cache_scope, maxsize, key)
