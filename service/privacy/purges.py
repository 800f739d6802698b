"""The purge job, which deletes expired rows and the bytes of erased or deleted data.

Each step depends only on stored state, so an interrupted purge is simply rerun.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coterie.service import clock
from coterie.service.fields import Json
from coterie.service.jobs.runs import JobRun
from coterie.service.privacy import model_redaction, retention
from coterie.storage.maintenance import data_files, expiry, site_deletion, unused_ids
from coterie.storage.repositories import erasures, purge_jobs
from coterie.storage.repositories.sites import Site

# After a purge has blocked writers, the next is delayed by this multiple of the stall.
COOLDOWN_FACTOR = 20

_SAMPLE_FIELDS = ("most_viewed", "item", "detail")
_QUOTED_VALUE_PATTERN = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def run_purge(run: JobRun) -> None:
    site, purge_id = run.site, run.job.id
    result: Json = {"expired_events": 0, "names": 0, "stall_seconds": 0, "warnings": []}
    erasure_id, oldest_time, stall_seconds = None, None, 0.0
    if site.deleted:
        site_deletion.delete_site_data(site, purge_id, partial(run.report_progress, "rows", 0))
    else:
        erasure_id = erasures.find_latest_erasure(site, purge_id)
        if (cutoff := retention.find_expiry_cutoff(site)) is not None:
            report = partial(run.report_progress, "events", 0)
            result["expired_events"], oldest_time = expiry.delete_rows_before(site, cutoff, report)
        report = partial(run.report_progress, "names", 0.3)
        result["names"] = _delete_unused_ids(site, erasure_id is not None, report)
    if erasure_id is not None:
        report = partial(run.report_progress, "models", 0.6)
        result["warnings"] = model_redaction.redact_stored_models(run, report)
        purge_jobs.rewrite_outcomes(site, _redact_samples)
        erasures.clear_erased_ids(site, purge_id, erasure_id)
    if site.deleted or erasure_id is not None:
        run.report_progress("rewriting", 0.8)
        data_files.delete_orphan_files(site.db)
        stall_seconds = site.db.vacuum()
    result["stall_seconds"] = round(stall_seconds, 3)
    with site.transaction():
        if stall_seconds:
            delay_ms = int(COOLDOWN_FACTOR * stall_seconds * 1000)
            purge_jobs.defer_purges(site.db, clock.now() + delay_ms)
        if erasure_id is not None:
            completed_ids = erasures.complete_erasures(site, purge_id, erasure_id)
            purge_jobs.finish_covered_purges(site, completed_ids, result, clock.now())
        if oldest_time is not None:
            expiry.finish_expiry_scan(site, oldest_time)
        run.mark_succeeded((run.job.result or {}) | result)


def _delete_unused_ids(site: Site, has_erasure: bool, check_cancelled: Callable[[], None]) -> int:
    """Without an erasure, an item that a stored model serves keeps its id."""
    served_keys = model_redaction.collect_model_item_keys(site)
    with unused_ids.track_interned_ids(site):
        unused_keys = unused_ids.find_unused_keys(site, check_cancelled)
        if has_erasure:
            model_redaction.suppress_private_items(site, served_keys, check_cancelled)
        else:
            unused_keys = np.setdiff1d(unused_keys, served_keys)
        return unused_ids.delete_unused_ids(site, unused_keys, check_cancelled)


def _redact_samples(value: Any) -> Any:
    """Remove every sample, since its subject is unknown. Keep line numbers and reasons."""
    if isinstance(value, str):
        return _QUOTED_VALUE_PATTERN.sub("(removed)", value)
    if isinstance(value, list):
        return list(map(_redact_samples, value))
    if isinstance(value, dict):
        return {name: _redact_samples(value[name]) for name in value if name not in _SAMPLE_FIELDS}
    return value
