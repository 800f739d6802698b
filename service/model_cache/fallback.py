"""The popularity model that serves a site without a loadable model."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from coterie.core.training.pipeline import build_model
from coterie.service.model_cache.snapshot import ServingSnapshot, create_snapshot, refresh_snapshot
from coterie.service.settings import get_settings
from coterie.service.usage import loading
from coterie.storage.errors import StorageError
from coterie.storage.repositories import events
from coterie.storage.repositories.models import get_site_state
from coterie.storage.repositories.sites import Site

RECENT_EVENT_COUNT = 20_000
# A model that takes longer than this to build is kept for TTL_FACTOR times as long, even if stale.
MIN_CACHED_BUILD_SECONDS = 0.05
TTL_FACTOR = 20
BACKGROUND_BUILD_SECONDS = 0.5


def start_background_task(site: Site, task: Callable[[Site], None]) -> None:
    """Run `task` on a new thread. If it fails, a later request repeats it and reports the error."""

    def run_task() -> None:
        with suppress(StorageError):
            task(site)
        site.db.release_thread_connection()

    with suppress(RuntimeError):  # The process is at its thread limit.
        threading.Thread(target=run_task, daemon=True).start()


class FallbackModelCache:
    """Not thread-safe. A slow model is rebuilt in the background, except after an erasure."""

    def __init__(self) -> None:
        self._current: ServingSnapshot | None = None
        self._rebuilt: list[ServingSnapshot] = []
        self._build_seconds = self._expires_at = 0.0

    def get_snapshot(self, site: Site) -> ServingSnapshot:
        snapshot = self._rebuilt.pop() if self._rebuilt else self._current
        if snapshot is None or snapshot.loaded.site.erasure_revision < site.erasure_revision:
            snapshot = self._build_snapshot(site)
        elif self._is_stale(snapshot, site):
            if self._build_seconds < BACKGROUND_BUILD_SECONDS:
                snapshot = self._build_snapshot(site)
            else:
                self._expires_at = time.monotonic() + TTL_FACTOR * self._build_seconds
                start_background_task(site, self._rebuild_snapshot)
        self._current = refresh_snapshot(snapshot, site)
        return self._current

    def _is_stale(self, snapshot: ServingSnapshot, site: Site) -> bool:
        is_expired = time.monotonic() >= self._expires_at
        return is_expired and get_site_state(snapshot.loaded.site) != get_site_state(site)

    def _rebuild_snapshot(self, site: Site) -> None:
        self._rebuilt[:] = [self._build_snapshot(site)]

    def _build_snapshot(self, site: Site) -> ServingSnapshot:
        start = time.monotonic()
        after_visitor = events.find_recent_visitor_bound(site, RECENT_EVENT_COUNT)
        event_log, items, *_ = loading.load_build_data(site, after_visitor=after_visitor)
        gap_ms = get_settings(site).session_gap_ms
        model = build_model(event_log, items, [], gap_ms, lambda *_: None)
        model = model._replace(catalogue_revision=site.catalogue_revision)
        snapshot = create_snapshot(site, model, None)
        seconds = self._build_seconds = time.monotonic() - start
        self._expires_at = start + TTL_FACTOR * seconds if seconds > MIN_CACHED_BUILD_SECONDS else 0
        return snapshot
