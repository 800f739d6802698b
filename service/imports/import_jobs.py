"""The import job: parse the whole file, then store its valid rows in short transactions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import split_lines
from coterie.core.ingestion.tabular.detection import detect_kind, require_kind
from coterie.core.ingestion.taxonomy.reader import read_taxonomy
from coterie.service import clock
from coterie.service.fields import Json
from coterie.service.imports import catalogue_undo
from coterie.service.imports.event_import import import_events
from coterie.service.imports.file_reader import ENCODING_WARNING, READING_FRACTION, ImportReader
from coterie.service.imports.item_import import import_items
from coterie.service.jobs.runs import JobFailedError, JobRun
from coterie.storage.files.text_files import WINDOWS_1252, TextFile
from coterie.storage.repositories import jobs, taxonomy, uploads
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

_NO_ROWS_MESSAGE = (
    "The file has a header and no rows. If curl sent it, use -T or --data-binary: "
    "-d drops the line ends."
)


def enqueue_import(site: Site, options: Json, content: Iterable[bytes]) -> Job:
    with uploads.receive_upload(site, content) as upload:
        return jobs.add_job(site, "import", options, upload, clock.now())


def run_import(run: JobRun) -> None:
    path = uploads.fetch_upload(run.site.db, str(run.job.upload))
    (_import_taxonomy if run.job.request["kind"] == "taxonomy" else _import_records)(run, path)


def _import_records(run: JobRun, path: Path) -> None:
    def report_progress(fraction: float) -> None:
        run.report_progress("storing", READING_FRACTION + fraction * (1 - READING_FRACTION))

    reader, is_items = ImportReader(run, path), run.job.request["kind"] == "items"
    summary = (import_items if is_items else import_events)(run, reader, report_progress)
    summary |= reader.describe_format()
    result = _build_result(run, summary, reader.diagnostics, _NO_ROWS_MESSAGE)
    with run.site.transaction():
        if is_items:
            catalogue_undo.expire_imports(run.site, "items")
        run.mark_succeeded(result)


def _import_taxonomy(run: JobRun, path: Path) -> None:
    options, diagnostics = run.job.request, ImportDiagnostics()
    file = TextFile(path, options.get("encoding"))

    def iterate_chunks() -> Iterator[str]:
        for chunk in file.iterate_chunks():
            run.report_progress("reading", file.fraction_read * READING_FRACTION)
            yield chunk

    first_block = next(split_lines(file.iterate_chunks(), ImportDiagnostics()), None)
    if first_block and not options.get("force"):
        require_kind(detect_kind(first_block), "taxonomy")
    if file.encoding == WINDOWS_1252 and "encoding" not in options:
        diagnostics.add_warning(ENCODING_WARNING)
    parsed = read_taxonomy(iterate_chunks(), diagnostics, options.get("language"))
    summary = {
        "accepted": parsed.accepted_count,
        "duplicates": parsed.duplicate_count,
        "topics": len(parsed.paths),
        "depth": max(map(len, parsed.paths), default=0),
        "top_topics": [labels[0] for labels in parsed.paths if len(labels) == 1][:20],
        "format": parsed.format,
        "encoding": file.encoding.lower(),
    }
    result = _build_result(run, summary, diagnostics, "The file has no rows.")
    run.report_progress("storing", READING_FRACTION)
    with run.site.transaction():
        if not result["dry_run"]:
            catalogue_undo.begin_recording(run.site, run.job)
            taxonomy.replace_taxonomy(run.site, parsed.paths)
            catalogue_undo.expire_imports(run.site, "taxonomy")
        run.mark_succeeded(result)


def _build_result(
    run: JobRun, summary: Json, diagnostics: ImportDiagnostics, no_rows_message: str
) -> Json:
    """Return the job's result. Raise JobFailedError if the file has no row that is not rejected."""
    valid_count = summary["accepted"] + summary["duplicates"]
    if diagnostics.ignored and not valid_count:
        diagnostics.add_warning("No row was kept: see `ignored` for the reasons.")
    result = {
        "rows": valid_count + diagnostics.ignored.total() + diagnostics.rejected_count,
        **summary,
        "ignored": dict(diagnostics.ignored.most_common()),
        "rejected": diagnostics.rejected_count,
        "errors": [{"line": line, "reason": reason} for line, reason in diagnostics.errors],
        "warnings": diagnostics.warnings,
        "dry_run": run.job.request.get("dry_run", False),
    }
    if not result["rows"]:
        raise JobFailedError(no_rows_message, result)
    if result["rejected"] == result["rows"]:
        line, reason = diagnostics.errors[0]
        raise JobFailedError(f"Every row was rejected. Line {line}: {reason}.", result)
    return result
