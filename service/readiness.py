"""The checks that decide whether a web worker is ready for traffic."""

import logging
import os
import time
from collections import Counter
from contextlib import ExitStack
from enum import Enum

from coterie.service.analysis.smoke_test import run_smoke_test
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.cache import ModelCache
from coterie.storage.backends.database import Database
from coterie.storage.errors import StorageError
from coterie.storage.files.model_file import NewerModelError
from coterie.storage.repositories import models, sites
from coterie.storage.repositories.sites import Site
from coterie.storage.system import disk

# Models that one probe has no time to test are tested by the following probes.
PROBE_BUDGET_SECONDS = 1.0
# A write opens a SQLite connection, lock files and possibly an upload.
MIN_FREE_DESCRIPTORS = 8

log = logging.getLogger(__name__)


class _Failure(Enum):
    NEWER = "their files were written by a newer Coterie. Upgrade this node"
    DAMAGED = "their files are damaged, and no earlier model can replace them"
    CRASHED = "a test request failed. The log has the error"


def _find_descriptor_faults() -> list[str]:
    try:
        with ExitStack() as stack:
            for _ in range(MIN_FREE_DESCRIPTORS):
                stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return [f"Fewer than {MIN_FREE_DESCRIPTORS} file descriptors are free. Raise `ulimit -n`."]
    return []


class ReadinessProbe:
    """Each active model file is tested once, and again on every probe for as long as it fails."""

    def __init__(self, db: Database, model_cache: ModelCache) -> None:
        self._db, self._model_cache = db, model_cache
        self._tested_versions: dict[int, tuple[int | None, models.FileVersion]] = {}
        self._failures: dict[int, _Failure | None] = {}

    def find_faults(self, kernels_loaded: bool) -> list[str]:
        faults = _find_descriptor_faults()
        if not kernels_loaded:
            faults.append("The kernels are still loading. After installing, they compile once.")
        try:
            all_sites = sites.list_sites(self._db)
            if kernels_loaded:
                faults += self._find_model_faults([site for site in all_sites if site.active_model])
        except StorageError as error:
            faults.append(str(error))
        try:
            disk.check_writable(self._db.data_directory)
        except StorageError as error:
            faults.append(str(error))
        return faults

    def _find_model_faults(self, active_sites: list[Site]) -> list[str]:
        deadline = time.monotonic() + PROBE_BUDGET_SECONDS
        for site in active_sites:
            if time.monotonic() < deadline:
                self._test_site(site)
        counts = Counter(self._failures.get(site.key) for site in active_sites)
        # One site's damaged file is being rebuilt, and must not take the other sites offline.
        if counts[_Failure.DAMAGED] < len(active_sites):
            del counts[_Failure.DAMAGED]
        return [
            f"{count} of {len(active_sites)} active models cannot be served: {failure.value}."
            for failure, count in counts.items()
            if failure
        ]

    def _test_site(self, site: Site) -> None:
        version = site.active_model, models.get_file_version(site, site.active_model or 0)
        is_repeat = self._tested_versions.get(site.key) == version
        if is_repeat and not self._failures.get(site.key):
            return
        try:
            snapshot = self._model_cache.get_snapshot(site)
            run_smoke_test(site, snapshot)
            failure = _Failure.DAMAGED if snapshot.number is None else None
        except NewerModelError:
            failure = _Failure.NEWER
        except NotFoundError:
            return  # The site was deleted during the probe.
        except StorageError:
            raise
        except Exception:
            failure = _Failure.CRASHED
            if not is_repeat:
                fields = {"site": site.name, "model": site.active_model}
                log.exception("model cannot be served", extra={"fields": fields})
        self._failures[site.key] = failure
        self._tested_versions[site.key] = version
