"""Format detection and parsing of an uploaded file of events or items."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coterie.core.ingestion.logs.detection import LOG_FORMATS, detect_log_format
from coterie.core.ingestion.logs.reader import LogReader
from coterie.core.ingestion.records.columns import create_constant_column
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.events import (
    DEFAULT_EVENT_TYPE,
    EventBatch,
    normalise_event_type,
)
from coterie.core.ingestion.records.lines import LineBlock, split_lines
from coterie.core.ingestion.records.times import FUTURE_REASON, MAX_CLOCK_SKEW_MS, DateParser
from coterie.core.ingestion.tabular import detection
from coterie.core.ingestion.tabular.event_files import EventReader
from coterie.core.ingestion.tabular.item_files import read_json_items, read_table_items
from coterie.core.ingestion.tabular.tables import TableHeader, find_header
from coterie.service import clock
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Json, validate_input
from coterie.service.identifier_hashing import create_identifier_hasher
from coterie.service.imports.options import LAYOUTS, get_column_overrides
from coterie.service.items import ItemSchema
from coterie.service.jobs.runs import JobRun
from coterie.service.settings import get_settings
from coterie.storage.files.text_files import WINDOWS_1252, TextFile

ENCODING_WARNING = f"The file was read as {WINDOWS_1252}. If not so, name its `encoding`."
# The fraction of an import's progress that is assigned to parsing.
READING_FRACTION = 0.4


class ImportReader:
    """A single pass over a file. The public attributes are complete only after the pass."""

    def __init__(self, run: JobRun, path: Path) -> None:
        options = run.job.request
        self._run, self._options, self._settings = run, options, get_settings(run.site)
        self._layout = LAYOUTS[options["kind"]].override_columns(get_column_overrides(options))
        self.file = TextFile(path, options.get("encoding"))
        self.diagnostics = ImportDiagnostics()
        self.date_parser = DateParser(self._settings.zone, options.get("dates"))
        self.line_count = 0
        self.has_future_rows = False
        self.robot_days: set[tuple[str, str, int]] = set()
        self.rejected_ids: list[str] = []
        self._is_orders = False
        self.format, self._header = self._detect_format()
        if self.file.encoding == WINDOWS_1252 and "encoding" not in options:
            if self._header:
                self.diagnostics.add_warning(ENCODING_WARNING)
            else:  # Logs and JSON are UTF-8, so the detector saw a corrupt byte.
                self.file.encoding = "utf-8"

    def iterate_events(self) -> Iterator[EventBatch]:
        """Yield the events whose time is not in the future.

        Where that depends on the order of day and month, the row is deferred to the end.
        """
        max_time, deferred = clock.now() + MAX_CLOCK_SKEW_MS, list[EventBatch]()

        def reject_future_rows(batch: EventBatch, time_column: int) -> EventBatch:
            is_future = batch.times[:, time_column] > max_time
            for line in batch.positions[is_future].tolist():
                self.diagnostics.reject_line(line, f"time {FUTURE_REASON}")
                self.has_future_rows = True
            return batch.select(~is_future)

        for batch in self._parse_events():
            is_ambiguous = np.not_equal(*(batch.times > max_time).T)
            if is_ambiguous.any():
                deferred.append(batch.select(is_ambiguous))
            yield reject_future_rows(batch.select(~is_ambiguous), 0)
        for batch in deferred:
            yield reject_future_rows(batch, self.date_parser.resolve_date_order())

    def iterate_items(self) -> Iterator[Json]:
        blocks, layout, diagnostics = self._iterate_blocks(), self._layout, self.diagnostics
        if self._header:
            records = read_table_items(blocks, self._header, layout, diagnostics, self._is_orders)
        else:
            records = read_json_items(blocks, layout, diagnostics)
        schema = ItemSchema()
        for line, record in records:
            try:
                yield validate_input(schema, record)
            except InvalidInputError as error:
                diagnostics.reject_line(line, str(error))
                if all(field != "id" for field, _ in error.field_errors):
                    self.rejected_ids.append(str(record["id"]))

    def describe_format(self) -> Json:
        summary: Json = {"format": self.format, "encoding": self.file.encoding.lower()}
        if header := self._header:
            indexes = self._layout.locate_columns(header.names)
            summary["separator"] = header.separator
            summary["columns"] = {field: header.names[index] for field, index in indexes.items()}
        return summary

    def _parse_events(self) -> Iterator[EventBatch]:
        event_type = normalise_event_type(self._options.get("type", "")) or DEFAULT_EVENT_TYPE
        blocks, hasher = self._iterate_blocks(), create_identifier_hasher(self._run.site)
        if self.format in LOG_FORMATS:
            rules, zone = self._settings.cleaning_rules, self._settings.zone
            log_reader = LogReader(self.format, rules, zone, self.diagnostics, hasher)
            for batch in log_reader.read_batches(blocks):
                types = create_constant_column(event_type, len(batch.positions))
                yield batch._replace(columns=batch.columns | {"type": types})
            self.robot_days = log_reader.robot_visitors
            return
        reader = EventReader(self._layout, self.date_parser, self.diagnostics, hasher, event_type)
        header = self._header
        yield from reader.read_table(blocks, header) if header else reader.read_json_lines(blocks)

    def _detect_format(self) -> tuple[str, TableHeader | None]:
        blocks = split_lines(self.file.iterate_chunks(), ImportDiagnostics())
        first_block, overrides = detection.read_first_block(blocks), self._layout.overrides
        accepts_logs, file_format = self._options["kind"] == "events", self._options.get("format")
        if file_format is None and accepts_logs and not overrides:
            file_format = detect_log_format(first_block)
        file_format = file_format or ("jsonl" if detection.is_json_lines(first_block) else "csv")
        header = find_header(first_block, self._layout) if file_format == "csv" else None
        is_events = accepts_logs and (header or file_format in LOG_FORMATS or overrides)
        if not is_events and not self._options.get("force"):
            detected_kind = detection.detect_kind(first_block)
            # With `id_column` and `title_column`, an order export is a source of item titles.
            has_item_columns = header is not None and {"id", "title"} <= overrides.keys()
            self._is_orders = detected_kind == "events" and has_item_columns
            if not self._is_orders:
                detection.require_kind(detected_kind, self._options["kind"])
        if file_format == "csv" and header is None:
            raise detection.create_format_error(first_block, self._layout, accepts_logs)
        return file_format, header

    def _iterate_blocks(self) -> Iterator[LineBlock]:
        for block in split_lines(self.file.iterate_chunks(), self.diagnostics):
            self.line_count += len(block.lines)
            self._run.report_progress("reading", self.file.fraction_read * READING_FRACTION)
            yield block
