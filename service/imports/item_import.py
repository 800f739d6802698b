"""Catalogue imports, which merge into the catalogue or replace it."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import orjson

from coterie.service import items
from coterie.service.fields import Json
from coterie.service.imports import catalogue_undo
from coterie.service.imports.file_reader import ImportReader
from coterie.service.items import AliasChanges
from coterie.service.jobs.runs import JobFailedError, JobRun
from coterie.service.topic_prediction import predict_topics
from coterie.storage.repositories import catalogue, catalogue_history, jobs, suppressions

BATCH_BYTES = 8 << 20
READ_BATCH_SIZE = 200
# With a larger fraction of unreadable rows, an item's absence from the file proves nothing.
MAX_UNREADABLE_FRACTION = 0.1
MAX_HIDDEN_FRACTION = 0.5


def import_items(run: JobRun, reader: ImportReader, progress: Callable[[float], None]) -> Json:
    options = run.job.request
    is_replace, is_dry_run = options.get("mode") == "replace", options.get("dry_run")
    row_count, is_hidden_by_id = 0, dict[str, bool]()
    with tempfile.TemporaryFile(dir=run.site.db.data_directory) as staging:
        for item in reader.iterate_items() if is_replace else _read_updates(run, reader):
            row_count += 1
            if is_replace:
                # Later rows with the same id are merged into the first.
                item_id = item["id"]
                item["replace"] = item_id not in is_hidden_by_id
                is_hidden_by_id[item_id] = bool(item.get("hidden", is_hidden_by_id.get(item_id)))
            if not is_dry_run:
                staging.write(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE))
        missing = _find_missing_keys(run, reader, is_hidden_by_id) if is_hidden_by_id else None
        if row_count and not is_dry_run:
            staging.seek(0)
            chunks = iter(partial(staging.readlines, BATCH_BYTES), [])
            _store_items(run, chunks, lambda stored_count: progress(stored_count / row_count))
            if missing is not None:
                _withdraw_items(run, missing, partial(progress, 1))
    result = {"accepted": row_count, "duplicates": 0}
    return result | ({"hidden": len(missing or ())} if is_hidden_by_id else {})


def _read_updates(run: JobRun, reader: ImportReader) -> Iterator[Json]:
    """Yield the file's items, except partial updates of deleted items."""
    relisted_ids: set[str] = set()
    for batch in batched(reader.iterate_items(), READ_BATCH_SIZE, strict=False):
        stored_ids = suppressions.find_deleted_ids(run.site, [item["id"] for item in batch])
        deleted_ids = stored_ids - relisted_ids
        accepted = items.drop_deleted_updates(batch, deleted_ids)
        relisted_ids |= stored_ids - deleted_ids
        if ignored_count := len(batch) - len(accepted):
            reader.diagnostics.ignored["deleted_item"] += ignored_count
        yield from accepted


def _store_items(
    run: JobRun, chunks: Iterator[list[bytes]], progress: Callable[[int], None]
) -> None:
    site, row_count = run.site, 0
    catalogue_history.delete_orphaned_changes(site)
    with run.bulk_transaction():
        catalogue_undo.begin_recording(site, run.job)
    for lines in chunks:
        for batch in site.db.iterate_batches(len(lines)):
            progress(row_count + batch.start)
            changes = [orjson.loads(line) for line in lines[batch]]
            topics = predict_topics(site, changes)
            with site.bulk_transaction():
                # An item may have been deleted since the file was read.
                deleted_ids = suppressions.find_deleted_ids(site, [item["id"] for item in changes])
                accepted = items.drop_deleted_updates(changes, deleted_ids)
                written = items.write_items(site, accepted, topics)
                catalogue_undo.record_changes(site, run.job, *written)
                jobs.increment_stored_rows(site.db, run.job, len(changes))
        row_count += len(lines)


def _withdraw_items(run: JobRun, keys: list[int], check_cancelled: Callable[[], None]) -> None:
    site = run.site
    for batch in site.db.iterate_batches(len(keys)):
        check_cancelled()
        with run.bulk_transaction():
            changes = catalogue.withdraw_items(site, keys[batch], site.catalogue_revision)
            catalogue_undo.record_changes(site, run.job, changes, AliasChanges([], set()))
    with run.bulk_transaction():
        catalogue.set_complete(site, True)


def _find_missing_keys(
    run: JobRun, reader: ImportReader, is_hidden_by_id: dict[str, bool]
) -> list[int] | None:
    """Return the visible items that the file omits, or None if too many rows are unreadable.

    Items written since the job began are excluded. Raise JobFailedError if the import would hide
    more than MAX_HIDDEN_FRACTION of the visible items, unless it has `force`.
    """
    listed_count, rejected_count = len(is_hidden_by_id), reader.diagnostics.rejected_count
    unreadable_count = rejected_count - len(reader.rejected_ids)
    if unreadable_count > MAX_UNREADABLE_FRACTION * (listed_count + rejected_count):
        warning = f"No item was hidden, because {unreadable_count:,} rows have no readable id."
        reader.diagnostics.add_warning(warning)
        return None
    rejected_ids, missing_keys = set(reader.rejected_ids), []
    visible_count = hidden_count = 0
    for key, item in catalogue.iterate_items(run.site, ["hidden", "revision"]):
        if item["hidden"]:
            continue
        visible_count += 1
        if item["id"] in is_hidden_by_id:
            hidden_count += is_hidden_by_id[item["id"]]
        elif item["id"] not in rejected_ids and item["revision"] <= run.site.catalogue_revision:
            missing_keys.append(key)
    hidden_count += len(missing_keys)
    if hidden_count > MAX_HIDDEN_FRACTION * visible_count and not run.job.request.get("force"):
        raise JobFailedError(
            f"`mode=replace` would hide {hidden_count:,} of the {visible_count:,} visible items, "
            f"so nothing was stored. The file lists {listed_count:,} items and may be truncated. "
            "If it is complete, set `force`."
        )
    return missing_keys
