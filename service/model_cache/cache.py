"""The snapshots that one process keeps open."""

import threading
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from coterie.service import sites
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.fallback import FallbackModelCache, start_background_task
from coterie.service.model_cache.snapshot import (
    ServingSnapshot,
    create_snapshot,
    get_public_snapshot,
    refresh_snapshot,
)
from coterie.service.models import registry
from coterie.storage.errors import StorageError
from coterie.storage.files.model_file import DamagedModelError, NewerModelError
from coterie.storage.files.replication import fetch_file
from coterie.storage.repositories.models import (
    FileVersion,
    get_file_version,
    get_model_path,
    list_activated_before,
)
from coterie.storage.repositories.sites import Site, list_deleted_site_keys

MAX_OPEN_SITES = 256
SNAPSHOTS_PER_SITE = 3
MAX_CACHED_ERRORS, ERROR_TTL_SECONDS = 100, 300


class _CacheEntry(NamedTuple):
    file_version: FileVersion
    snapshot: ServingSnapshot


class _SiteCache:
    """`entries`, by model number, may be read without `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.entries: dict[int, _CacheEntry] = {}
        self.errors: TTLCache[tuple[int, FileVersion], StorageError]
        self.errors = TTLCache(MAX_CACHED_ERRORS, ERROR_TTL_SECONDS)
        self.fallback = FallbackModelCache()
        self.prefetched_revision = 0
        self.erasure_revisions: dict[int, int] = {}  # at the last replica check, by model number

    def load_snapshot(self, site: Site, number: int, version: FileVersion) -> ServingSnapshot:
        """Refresh or open the model's snapshot. Requires `lock`."""
        if (entry := self.entries.get(number)) and entry.file_version == version:
            snapshot = refresh_snapshot(entry.snapshot, site)
        else:
            self.entries.pop(number, None)
            if error := self.errors.get((number, version)):
                raise error.with_traceback(None)
            try:
                snapshot = create_snapshot(site, registry.load_model(site, number), number)
            except (DamagedModelError, NewerModelError) as load_error:
                self.errors[number, get_file_version(site, number)] = load_error
                raise
            if number == site.active_model:
                self.fallback = FallbackModelCache()
        self.entries[number] = _CacheEntry(version, snapshot)
        if len(self.entries) > SNAPSHOTS_PER_SITE:
            del self.entries[next(n for n in self.entries if n not in (number, site.active_model))]
        return snapshot


class ModelCache:
    """An evicted snapshot stays valid for the requests that hold it, and is reopened on demand."""

    def __init__(self) -> None:
        self._sites: LRUCache[int, _SiteCache] = LRUCache(MAX_OPEN_SITES)
        self._lock = threading.Lock()

    def get_snapshot(self, site: Site, number: int | None = None) -> ServingSnapshot:
        """Return model `number`, by default the active one, with every acknowledged write."""
        if number is not None:
            if number != site.active_model:
                registry.describe_model(site, number)  # Raises if the model has been pruned.
            return self._get_model_snapshot(site, number)
        if site.active_model is None:
            return self._get_fallback_snapshot(site)
        try:
            return self._get_model_snapshot(site, site.active_model)
        except DamagedModelError:
            for earlier_number in list_activated_before(site, site.active_model):
                with suppress(DamagedModelError, NewerModelError, NotFoundError):
                    return self._get_model_snapshot(site, earlier_number)
            return self._get_fallback_snapshot(site)
        except NotFoundError:
            # A build may have replaced and pruned the model since `site` was read.
            current_site = sites.get_site(site.db, site.name)
            if current_site.key != site.key or current_site.active_model == site.active_model:
                raise
            return self.get_snapshot(current_site)

    def prefetch_snapshot(self, site: Site) -> None:
        """Refresh the active model's snapshots, if open, while readers use the previous ones."""
        cache, number = self._get_site_cache(site), site.active_model or 0
        with cache.lock, suppress(StorageError):  # A later read retries, and reports the error.
            entry = cache.entries.get(number)
            if entry and entry.file_version == get_file_version(site, number):
                snapshot = refresh_snapshot(entry.snapshot, site)
                if snapshot.public_slot.latest:
                    get_public_snapshot(site, snapshot)
                cache.entries[number] = entry._replace(snapshot=snapshot)

    def _get_site_cache(self, site: Site) -> _SiteCache:
        with self._lock:
            return self._sites.get(site.key) or self._sites.setdefault(site.key, _SiteCache())

    def _get_fallback_snapshot(self, site: Site) -> ServingSnapshot:
        cache = self._get_site_cache(site)
        self._evict_deleted_sites(site)
        with cache.lock:
            return cache.fallback.get_snapshot(site)

    def _get_model_snapshot(self, site: Site, number: int) -> ServingSnapshot:
        """A snapshot maps its model file, so it is unsafe once that file has changed."""
        cache = self._get_site_cache(site)
        if cache.erasure_revisions.get(number, 0) < site.erasure_revision:
            # A purge on another node may have redacted the model.
            fetch_file(site.db, get_model_path(site, number))
            cache.erasure_revisions[number] = site.erasure_revision
        version = get_file_version(site, number)
        if (entry := cache.entries.get(number)) and version and version == entry.file_version:
            revision = entry.snapshot.overlay.revision
            if revision >= site.catalogue_revision:
                return entry.snapshot
            if revision + 1 == site.catalogue_revision == site.unacknowledged_revision:
                if cache.prefetched_revision <= revision:
                    cache.prefetched_revision = site.catalogue_revision
                    start_background_task(site, self.prefetch_snapshot)
                if number == site.active_model:
                    return entry.snapshot
        self._evict_deleted_sites(site)
        with cache.lock:
            return cache.load_snapshot(site, number, version)

    def _evict_deleted_sites(self, site: Site) -> None:
        for key in list_deleted_site_keys(site.db):
            with self._lock:
                self._sites.pop(key, None)
