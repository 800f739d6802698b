"""The state shared by all requests of one web worker."""

import threading
from dataclasses import dataclass

from flask import current_app

from coterie.api.rate_limits import RateLimiter
from coterie.service import sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.readiness import ReadinessProbe
from coterie.storage.backends.database import Database
from coterie.storage.repositories.sites import Site


@dataclass(frozen=True)
class AppContext:
    db: Database
    admin_key: str
    metrics_key: str
    rate_limiter: RateLimiter
    wait_slots: threading.Semaphore
    kernels_loaded: threading.Event
    shutdown_event: threading.Event
    model_cache: ModelCache
    readiness_probe: ReadinessProbe


def get_context() -> AppContext:
    context: AppContext = current_app.extensions["coterie"]
    return context


def get_site(name: str) -> Site:
    return sites.get_site(get_context().db, name)
