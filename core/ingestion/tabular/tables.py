"""Reading CSV and TSV. A malformed row is rejected without affecting the other rows."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import MAX_LINE_LENGTH, LineBlock
from coterie.core.ingestion.tabular.headers import ColumnSpec
from coterie.core.runtime.arrays import Integers

SEPARATORS = ",;\t|"
MAX_PREAMBLE_LINES = 50
MAX_COLUMNS = 1000
MAX_LINES_IN_ROW = 1000

csv.field_size_limit(MAX_LINE_LENGTH)


class TableHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]


class TableRows(NamedTuple):
    """Rows of equal width, with `cells` in row-major order."""

    line_numbers: Integers
    cells: list[str]
    column_count: int

    def get_column(self, index: int) -> list[str]:
        return self.cells[index :: self.column_count]


def find_header(block: LineBlock, column_spec: ColumnSpec) -> TableHeader | None:
    """Return the first line that has the required columns, skipping any preamble."""
    for line_number, line in enumerate(block.lines[:MAX_PREAMBLE_LINES], block.first_line):
        candidates = [char for char in SEPARATORS if 0 < line.count(char) < MAX_COLUMNS]
        for separator in sorted(candidates, key=line.count, reverse=True) or [","]:
            with suppress(csv.Error):
                names: list[str] = next(_create_csv_reader([line], separator), [])
                if len(names) <= MAX_COLUMNS and column_spec.has_required_columns(names):
                    column_spec.validate_overrides(names)
                    return TableHeader(line_number, separator, [name.strip() for name in names])
    return None


def read_rows(
    blocks: Iterator[LineBlock], header: TableHeader, diagnostics: ImportDiagnostics
) -> Iterator[TableRows]:
    """Yield the rows below `header`, skipping blank rows, comments and repeated headers."""
    line_number, pending = header.line + 1, list[str]()
    for block in chain(blocks, [None]):
        if block is not None:
            pending += block.lines[max(0, line_number - block.first_line) :]
        unparsed, has_more = LineBlock(line_number, pending), block is not None
        result = _parse_rows_fast(unparsed, header)
        rows, line_count = result or _parse_rows_tolerant(unparsed, header, diagnostics, has_more)
        line_number, pending = line_number + line_count, pending[line_count:]
        if rows.cells:
            yield rows


def _create_csv_reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)


def _parse_rows_fast(block: LineBlock, header: TableHeader) -> tuple[TableRows, int] | None:
    """Parse all `lines` at once. Return None unless each line is exactly one full data row."""
    (line_number, lines), width, cells = block, len(header.names), list[str]()
    try:
        for row in _create_csv_reader(lines, header.separator):
            if len(row) != width:
                return None
            cells += row
    except csv.Error:
        return None
    rows = TableRows(np.arange(line_number, line_number + len(lines)), cells, width)
    if len(cells) != width * len(lines) or _has_non_data_row(rows, header):
        return None
    return rows, len(lines)


def _has_non_data_row(rows: TableRows, header: TableHeader) -> bool:
    """Check only the rows whose last cell is blank or equals the last column name."""
    width, suspects = rows.column_count, ("", header.names[-1])
    last_cells = list(map(str.strip, rows.get_column(width - 1)))
    if not any(suspect in last_cells for suspect in suspects):
        return False
    starts = (index * width for index, cell in enumerate(last_cells) if cell in suspects)
    return any(_is_non_data_row(rows.cells[start : start + width], header) for start in starts)


def _parse_rows_tolerant(
    block: LineBlock, header: TableHeader, diagnostics: ImportDiagnostics, has_more: bool
) -> tuple[TableRows, int]:
    """Return the rows and the consumed line count. A quoted cell may continue in the next block."""
    (first_line, lines), width = block, len(header.names)
    line_numbers, cells, index = list[int](), list[str](), 0
    while index < len(lines):
        row, length = _read_row(lines, index, header.separator)
        if row is None and has_more and index + length == len(lines) and length < MAX_LINES_IN_ROW:
            break
        if row is None or (length > 1 and len(row) != width):
            reason = 'has a stray "; quote a whole cell, and double a " inside it'
            diagnostics.reject_line(first_line + index, reason)
            length = 1
        elif _is_non_data_row(row, header):
            pass
        elif "".join(row[width:]).strip():
            reason = f"has {len(row)} cells for {width} columns; quote a cell that holds"
            diagnostics.reject_line(first_line + index, f"{reason} {header.separator!r}")
        else:
            line_numbers.append(first_line + index)
            cells += islice(chain(row, [""] * width), width)
        index += length
    return TableRows(np.array(line_numbers, dtype=np.int64), cells, width), index


def _read_row(lines: list[str], index: int, separator: str) -> tuple[list[str] | None, int]:
    """Return the row starting at `lines[index]`, or None if malformed, and its line count."""
    end = min(len(lines), index + MAX_LINES_IN_ROW)
    following = (lines[i] + "\n" for i in range(index, end))
    reader = _create_csv_reader(following, separator)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, reader.line_num


def _is_non_data_row(row: list[str], header: TableHeader) -> bool:
    if not "".join(row).strip():
        return True
    # Order numbers may look like `#1001`, so only a row with a single cell can be a comment.
    if row[0].startswith("#") and len(header.names) > 1 and not any(row[1:]):
        return True
    names = header.names
    return row[0].strip("\ufeff ") == names[0] and list(map(str.strip, row[1:])) == names[1:]
