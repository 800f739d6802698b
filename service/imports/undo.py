"""Reverting an import: on request, or as the rollback of one that failed or was cancelled."""

from functools import partial

import numpy as np

from coterie.service import clock
from coterie.service.errors import ConflictError
from coterie.service.fields import Json
from coterie.service.imports import catalogue_undo
from coterie.service.jobs.runs import JobFailedError, JobRun
from coterie.service.privacy import model_redaction
from coterie.storage.maintenance import unused_ids
from coterie.storage.repositories import event_imports, events, jobs, sites, suppressions
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site


def start_undo(site: Site, job: Job) -> Job:
    with site.transaction():
        _check_undo(site, job)
        return jobs.add_job(site, "undo", {"job": job.id}, None, clock.now())


def run_undo(run: JobRun) -> None:
    """Run an undo job. It ignores cancellation once started, so no import is left half undone."""
    job = jobs.get_job(run.site.db, run.job.request["job"])
    try:
        if run.job.attempt == 1:
            _check_undo(run.site, job)  # Another job may have run since this one was queued.
        result = _revert_import(run, job)
    except ConflictError as error:
        raise JobFailedError(str(error)) from None
    with run.site.transaction():
        run.mark_succeeded({"job": job.id} | result)


def roll_back_import(run: JobRun) -> None:
    """Delete what the running import has stored, unless its site is being deleted."""
    if not sites.get_site_by_key(run.site.db, run.site.key).deleted:
        _revert_import(run, run.job)


def _revert_import(run: JobRun, job: Job) -> Json:
    """Delete what the import `job` stored. It is idempotent, so a rerun completes it."""
    is_events = job.request["kind"] == "events"
    return (_revert_events if is_events else catalogue_undo.revert_import)(run, job)


def _check_undo(site: Site, job: Job) -> None:
    if job.kind != "import":
        raise ConflictError(f"Job {job.id} has kind {job.kind}. Only an import can be undone.")
    if job.finished is None:
        raise ConflictError(f"Import {job.id} is still {job.state}. Cancel it instead.")
    if job.request.get("dry_run"):
        raise ConflictError(f"Import {job.id} was a dry run, and stored nothing.")
    if job.request["kind"] != "events":
        catalogue_undo.check_undo(site, job)
        return
    record = event_imports.find_import(site, job.id)
    if job.state != "succeeded" and not job.stored and (record is None or record.is_undone):
        raise ConflictError(f"Import {job.id} has state {job.state}, and left nothing stored.")
    if record is None:
        reason = "it stored nothing, or an earlier release ran it"
        raise ConflictError(f"Import {job.id} has no undo record: {reason}.")
    if record.is_undone:
        raise ConflictError(f"Import {job.id} is already undone.")


def _revert_events(run: JobRun, job: Job) -> Json:
    site, heartbeat = run.site, partial(run.record_progress, "undoing", 0)
    record = event_imports.find_import(site, job.id)
    if record is None or record.is_undone:
        return {"removed": 0, "kept": 0}
    masks = event_imports.classify_arrivals(site, record, heartbeat)
    removed_count, kept_count, target_keys = events.delete_arrivals(site, *masks, heartbeat)
    event_imports.remove_robot_days(site, job.id)
    with unused_ids.track_interned_ids(site):
        unused_keys = unused_ids.find_unused_keys(site, heartbeat)
        model_keys = model_redaction.collect_model_item_keys(site)
        served_keys = np.intersect1d(unused_keys, model_keys)
        # Stored models stop serving the items that only this import brought, and keep the others.
        # If an interrupted undo has deleted some events, any unused item may be one of those.
        # No model is built between an import and its rollback.
        event_count = 0 if job is run.job else max(record.event_count, job.stored)
        is_complete = removed_count + kept_count >= event_count
        retained_keys = np.setdiff1d(served_keys, target_keys if is_complete else served_keys)
        if len(suppressed_keys := np.setdiff1d(served_keys, retained_keys)):
            suppressions.suppress_in_stored_models(site, suppressed_keys.tolist())
        if job is not run.job:
            # An item that is still used may now have fewer than `min_item_visitors` visitors.
            affected_keys = np.intersect1d(model_keys, target_keys if is_complete else model_keys)
            model_redaction.suppress_private_items(site, affected_keys, heartbeat)
        unused_ids.delete_unused_ids(site, np.setdiff1d(unused_keys, retained_keys), heartbeat)
    with site.transaction():
        jobs.increment_stored_rows(site.db, run.job, -jobs.get_job(site.db, run.job.id).stored)
        event_imports.mark_undone(site, job.id)
    return {"removed": removed_count, "kept": kept_count}
