"""Recording and reverting imports of items and taxonomies.

Each write of an import stores, in the same transaction, the old and new value of every field that
it changes. Reverting restores a field only if it still has the new value, so later edits survive.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import orjson

from coterie.service import items
from coterie.service.errors import ConflictError
from coterie.service.fields import Json
from coterie.service.items import AliasChanges
from coterie.service.jobs.runs import JobRun
from coterie.service.paging import MAX_CURSOR
from coterie.service.privacy import model_redaction
from coterie.storage.maintenance import unused_ids
from coterie.storage.repositories import (
    aliases,
    catalogue,
    catalogue_history,
    id_mapping,
    models,
    sites,
    suppressions,
    taxonomy,
)
from coterie.storage.repositories.catalogue import ItemChange
from coterie.storage.repositories.catalogue_history import Change, ImportRecord
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

# Per site and kind.
MAX_UNDOABLE_IMPORTS = 5

_ATTRIBUTE_PREFIX = "attributes."
_PLAIN_FIELDS = ("title", "url", "categories", "text")


def begin_recording(site: Site, job: Job) -> None:
    """Requires a transaction, before the import's first write."""
    if (kind := job.request["kind"]) == "taxonomy":
        previous: Json = {"taxonomy": taxonomy.read_topic_paths(site)}
    else:
        previous = {"is_complete": catalogue.read_state(site).is_complete}
    catalogue_history.begin_import(site, job.id, kind, previous)


def expire_imports(site: Site, kind: str) -> None:
    """Requires the transaction that completes an import, so that a failed one expires none."""
    for job_id in catalogue_history.list_imports(site, kind)[MAX_UNDOABLE_IMPORTS:]:
        catalogue_history.delete_import(site, job_id)


def record_changes(
    site: Site, job: Job, changes: Mapping[int, ItemChange], alias_changes: AliasChanges
) -> None:
    """Requires the transaction that makes the changes."""
    records: dict[int, Json] = {}
    for key, change in changes.items():
        new = _flatten_item(change.new)
        if change.old is None:
            records[key] = {"digest": _compute_digest(new)}
        else:
            old = _flatten_item(change.old)
            names = [name for name in old | new if old.get(name) != new.get(name)]
            records[key] = {"fields": {name: (old.get(name), new.get(name)) for name in names}}
    for key, alias in alias_changes.added:
        records[key].setdefault("added_aliases", []).append(alias)
    if alias_changes.undeleted:
        for key, name_key in [*((key, key) for key in changes), *aliases.read_links(site, changes)]:
            if name_key in alias_changes.undeleted:
                records[key].setdefault("undeleted", []).append(name_key)
    catalogue_history.add_changes(site, job.id, records)


def check_undo(site: Site, job: Job) -> None:
    """Raise ConflictError if the import `job` of items or a taxonomy cannot be undone."""
    kind = job.request["kind"]
    job_ids = catalogue_history.list_imports(site, kind)
    if job.id not in job_ids:
        raise ConflictError(
            f"Import {job.id} has no undo record: it stored nothing, is already undone, or is not "
            f"among the last {MAX_UNDOABLE_IMPORTS} imports with kind={kind}."
        )
    if job.id != job_ids[0]:
        raise ConflictError(
            f"Import {job_ids[0]} with kind={kind} is later than import {job.id}, and may depend "
            f"on it. Undo import {job_ids[0]} first."
        )


def revert_import(run: JobRun, job: Job) -> Json:
    """Revert the import `job`. It is idempotent, and ignores cancellation."""
    site = run.site
    record = catalogue_history.find_import(site, job.id)
    if record is None:
        return {}
    check_undo(site, job)  # Another import may have run since the undo was queued.
    if job.request["kind"] == "items":
        return _revert_items(run, job, record)
    paths = list(map(tuple, record.previous["taxonomy"]))
    with run.bulk_transaction():
        taxonomy.replace_taxonomy(site, paths)
        catalogue_history.delete_import(site, job.id)
    return {"topics": len(paths)}


def _revert_items(run: JobRun, job: Job, record: ImportRecord) -> Json:
    site, heartbeat = run.site, partial(run.record_progress, "undoing", 0)
    outcomes: dict[int, str] = {}
    for batch in site.db.iterate_batches(catalogue_history.count_changes(site, job.id)):
        heartbeat()
        with run.bulk_transaction():
            changes = catalogue_history.pop_changes(site, job.id, batch.stop - batch.start)
            outcomes |= _revert_changes(site, changes)
    _discard_new_items(site, record, heartbeat)
    with run.bulk_transaction():
        catalogue.set_complete(site, record.previous["is_complete"])
        catalogue.invalidate_snapshots(site)
        sites.bump_erasure_revision(site)
        catalogue_history.delete_import(site, job.id)
    values = list(outcomes.values())
    return {outcome: values.count(outcome) for outcome in ("removed", "restored", "kept")}


def _revert_changes(site: Site, changes: Sequence[Change]) -> dict[int, str]:
    """Return each item's outcome. It is `kept` if a later edit takes precedence."""
    stored_items = catalogue.read_stored_items(site, [change.key for change in changes])
    outcomes, stale_aliases, undeleted = {}, list[tuple[int, int]](), list[int]()
    for _, key, change in changes:
        if key not in stored_items:
            continue
        values = _flatten_item(stored_items[key])
        must_stay_hidden = change.get("hidden_by_request") and stored_items[key]["hidden"]
        if "digest" in change:
            is_url_reverted = not must_stay_hidden and _compute_digest(values) == change["digest"]
            outcomes[key] = "removed" if is_url_reverted else "kept"
        else:
            fields = change["fields"]
            old = {name: pair[0] for name, pair in fields.items() if values.get(name) == pair[1]}
            if must_stay_hidden:
                old.pop("visibility", None)
            stored_items[key] = _unflatten_item(stored_items[key]["id"], values | old)
            is_url_reverted = "url" in old
            outcomes[key] = "restored" if len(old) == len(fields) else "kept"
        if is_url_reverted:
            stale_aliases += [(key, alias) for alias in change.get("added_aliases", ())]
            undeleted += change.get("undeleted", ())
    removed_keys = [key for key, outcome in outcomes.items() if outcome == "removed"]
    restored_items = {key: stored_items[key] for key in outcomes if outcomes[key] != "removed"}
    catalogue.remove_items(site, removed_keys)
    aliases.remove_links(site, stale_aliases)
    catalogue.store_items(site, restored_items)
    items.write_aliases(site, restored_items)
    suppressions.mark_deleted(site, undeleted)
    return outcomes


def _discard_new_items(site: Site, record: ImportRecord, heartbeat: Callable[[], None]) -> None:
    """Suppress the items that only the import made servable, and delete its unused item ids."""
    served_keys = np.empty(0, np.int64)
    if any(model.number > record.last_model for model in models.list_models(site, MAX_CURSOR, 1)):
        served_keys = model_redaction.collect_model_item_keys(site)
        model_redaction.suppress_private_items(site, served_keys, heartbeat)
    item_keys = id_mapping.list_keys(site, IdKind.ITEM)
    # A stored model needs the ids of the items that it serves.
    new_keys = np.setdiff1d(item_keys[item_keys > record.last_name_key], served_keys)
    if len(new_keys):
        with unused_ids.track_interned_ids(site):
            unused_keys = np.intersect1d(unused_ids.find_unused_keys(site, heartbeat), new_keys)
            unused_ids.delete_unused_ids(site, unused_keys, heartbeat)


def _flatten_item(item: Json) -> Json:
    """Return one entry for each value that can be edited independently."""
    attributes = item["attributes"] or {}
    values = {name: item[name] for name in _PLAIN_FIELDS}
    values["visibility"] = [bool(item["hidden"]), bool(item["withdrawn"])]
    return values | {_ATTRIBUTE_PREFIX + name: value for name, value in attributes.items()}


def _unflatten_item(item_id: str, values: Json) -> Json:
    attributes = {
        name.removeprefix(_ATTRIBUTE_PREFIX): value
        for name, value in values.items()
        if name.startswith(_ATTRIBUTE_PREFIX) and value is not None
    }
    hidden, withdrawn = values["visibility"]
    item = {"id": item_id, "attributes": attributes or None}
    item |= {name: values[name] for name in _PLAIN_FIELDS}
    return item | {"hidden": hidden, "withdrawn": withdrawn}


def _compute_digest(values: Json) -> str:
    serialised = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(serialised, digest_size=12).hexdigest()
