"""Event imports and their dry runs."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import orjson

from coterie.core.ingestion.records.events import EventBatch
from coterie.core.ingestion.records.summary import EventSummary
from coterie.core.ingestion.records.times import NO_TIME
from coterie.core.runtime.arrays import Integers
from coterie.service import clock
from coterie.service.fields import Json
from coterie.service.imports.file_matching import FileMatcher
from coterie.service.imports.file_reader import ImportReader
from coterie.service.jobs.runs import JobRun
from coterie.service.settings import get_settings
from coterie.service.tombstone_filter import TombstoneMatcher
from coterie.storage.repositories import (
    aliases,
    catalogue,
    erasures,
    event_imports,
    events,
    id_mapping,
    jobs,
)
from coterie.storage.repositories.event_imports import EventImport
from coterie.storage.repositories.event_rows import ARRIVAL, encode_event_rows
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site
from coterie.storage.repositories.staging import EventStaging

MOST_VIEWED_COUNT = 20

# Greater than every real key and arrival number.
_FIRST_DRY_RUN_KEY = 2**61


def import_events(run: JobRun, reader: ImportReader, progress: Callable[[float], None]) -> Json:
    site, is_dry_run = run.site, bool(run.job.request.get("dry_run"))
    summary = EventSummary(get_settings(site).min_item_visitors)
    records = event_imports.list_imports(site)
    reader.file.prefix_lengths = {record.text_length for record in records}
    check_cancelled, has_untimed_rows = partial(progress, 0), False
    with closing(EventStaging(site.db.data_directory)) as staging:
        for batch in _drop_erased_events(run, reader):
            summary.add_batch(batch)
            if is_dry_run:
                summary.add_visitors(batch)
            has_untimed_rows |= bool((batch.times == NO_TIME).any())
            staging.add_batch(batch)
        time_column = reader.date_parser.resolve_date_order()
        if not staging.row_count and not reader.robot_days:
            return _summarise_import(run, reader, summary, 0)
        current = _register_import(run, reader, has_untimed_rows)
        get_keys = partial(_find_keys if is_dry_run else id_mapping.intern_ids_in_batches, site)
        first_arrival = current.first_arrival

        def encode_rows(batch: EventBatch) -> Integers:
            return encode_event_rows(batch, get_keys, first_arrival, current.received, time_column)

        matcher = FileMatcher(site, current, reader.diagnostics, check_cancelled)
        digests = reader.file.prefix_digests | {current.digest}
        matcher.match_lines([record for record in records if record.digest in digests], is_dry_run)
        matcher.match_untimed_rows(records, map(encode_rows, staging.read_batches()))

        def iterate_unmatched_rows() -> Iterator[Integers]:
            row_count = 0
            for rows in staging.iterate_sorted_rows(encode_rows, check_cancelled):
                for batch in site.db.iterate_batches(len(rows)):
                    progress((row_count + batch.start) / staging.row_count)
                    yield rows[batch][~matcher.is_duplicate[rows[batch, ARRIVAL] - first_arrival]]
                row_count += len(rows)

        pages = iterate_unmatched_rows()
        if is_dry_run:
            accepted_count = sum(events.count_new_rows(site, rows) for rows in pages)
        else:
            event_imports.add_robot_days(site, run.job.id, reader.robot_days)
            if erased_count := _store_rows(run, reader, current, pages, matcher.references):
                reader.diagnostics.ignored["erased"] += erased_count
                summary.event_count -= erased_count
            accepted_count = jobs.get_job(site.db, run.job.id).stored
    return _summarise_import(run, reader, summary, accepted_count)


def _drop_erased_events(run: JobRun, reader: ImportReader) -> Iterator[EventBatch]:
    """Yield the file's events, except those that match a tombstone (`ignored.erased`).

    The batches are buffered on disk, because the date format and the sessions of erased users are
    known only at the end of the file.
    """
    site, is_dry_run = run.site, run.job.request.get("dry_run")
    if not erasures.has_tombstones(site):
        yield from reader.iterate_events()
        return
    with closing(EventStaging(site.db.data_directory)) as buffer:
        for batch in reader.iterate_events():
            buffer.add_batch(batch)
        # `erasures.drop_erased_rows` applies the erasures made after the import was queued.
        import_id = erasures.ALL_IMPORTS if is_dry_run else run.job.id
        matcher = TombstoneMatcher(site, True, reader.date_parser.resolve_date_order(), import_id)
        for batch in buffer.read_batches():
            run.report_progress("reading", 0)
            matcher.collect_sessions(batch)
        if matcher.sessions and not is_dry_run:
            with site.transaction():
                erasures.add_tombstones(site, matcher.sessions)
        reader.robot_days -= matcher.match_robot_days(reader.robot_days)
        for batch in buffer.read_batches():
            run.report_progress("reading", 0)
            if (is_erased := matcher.match_events(batch)).any():
                reader.diagnostics.ignored["erased"] += int(is_erased.sum())
            if not is_erased.all():
                yield batch.select(~is_erased)


def _register_import(run: JobRun, reader: ImportReader, has_untimed_rows: bool) -> EventImport:
    """Return the import's record. A rerun reuses the first attempt's, and a dry run stores none."""
    site, options = run.site, dict(run.job.request)
    is_dry_run = options.pop("dry_run", False)

    def create_record(first_arrival: int) -> EventImport:
        return EventImport(
            first_arrival=first_arrival,
            end_arrival=first_arrival + reader.line_count + 1,
            job=run.job.id,
            digest=reader.file.digest.hexdigest(),
            received=clock.now(),
            has_untimed_rows=has_untimed_rows,
            text_length=reader.file.length,
            options=orjson.dumps(options, option=orjson.OPT_SORT_KEYS).decode(),
            settings_digest=hashlib.sha256(site.settings_json.encode()).hexdigest()[:16],
        )

    if is_dry_run:
        return create_record(_FIRST_DRY_RUN_KEY)
    with site.transaction():
        if (record := event_imports.find_import(site, run.job.id)) is None:
            record = create_record(events.reserve_arrivals(site, reader.line_count + 1))
            event_imports.add_import(site, record)
    return record


def _find_keys(site: Site, kind: IdKind, ids: Sequence[str]) -> Integers:
    """A read-only `intern_ids`: an unknown id gets a key derived from its hash."""
    keys = id_mapping.find_keys(site, kind, ids)
    for index in np.flatnonzero(keys == 0).tolist():
        if ids[index]:
            keys[index] = _FIRST_DRY_RUN_KEY + hash((kind, ids[index])) % _FIRST_DRY_RUN_KEY
    return keys


def _store_rows(
    run: JobRun,
    reader: ImportReader,
    record: EventImport,
    pages: Iterator[Integers],
    matched_arrivals: Integers,
) -> int:
    """Store each page in one transaction, and return the number of rows dropped as erased.

    `matched_arrivals` identifies the stored events that the file is already known to duplicate.
    """
    site, references, erased_count = run.site, [matched_arrivals], 0
    for rows in pages:
        with site.bulk_transaction():
            remaining_rows = erasures.drop_erased_rows(site, run.job.id, rows)
            added_count, duplicated_arrivals = events.insert_event_rows(site, remaining_rows)
            jobs.increment_stored_rows(site.db, run.job, added_count)
        references.append(duplicated_arrivals)
        erased_count += len(rows) - len(remaining_rows)
    arrivals = np.unique(np.concatenate(references))
    arrivals = arrivals[~record.owns(arrivals)]
    for batch in site.db.iterate_batches(len(arrivals)):
        with site.bulk_transaction():
            event_imports.add_references(site, run.job.id, arrivals[batch])
    # A file with future rows stays incomplete, so that a corrected `timezone` can still add them.
    if not reader.has_future_rows:
        with site.bulk_transaction():
            event_count = jobs.get_job(site.db, run.job.id).stored + len(arrivals)
            event_imports.set_event_count(site, run.job.id, event_count)
    return erased_count


def _summarise_import(
    run: JobRun, reader: ImportReader, summary: EventSummary, accepted_count: int
) -> Json:
    first_time, last_time = summary.get_time_range(reader.date_parser.resolve_date_order())
    catalogue_share = None
    if item_ids := list(summary.view_counts):
        catalogue_share = round(aliases.count_listed(run.site, item_ids) / len(item_ids), 4)
        if not catalogue_share and catalogue.count_items(run.site):
            warning = "The catalogue knows none of the file's items, by `id` or by `url`."
            reader.diagnostics.add_warning(warning)
    result: Json = {
        "accepted": accepted_count,
        "duplicates": max(0, summary.event_count - accepted_count),
        "first_time": clock.format_iso(first_time),
        "last_time": clock.format_iso(last_time),
        "catalogue_share": catalogue_share,
    }
    if run.job.request.get("dry_run"):
        most_viewed = summary.get_most_viewed(MOST_VIEWED_COUNT)
        result["most_viewed"] = [{"item": item, "views": count} for item, count in most_viewed]
    return result
