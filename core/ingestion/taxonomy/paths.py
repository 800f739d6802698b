"""Parsing a taxonomy with one topic per line, as a path or as table cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import mode
from typing import NamedTuple

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics, UnreadableFileError
from coterie.core.ingestion.tabular.headers import normalise_header, warn_unmapped_columns
from coterie.core.ingestion.tabular.tables import MAX_COLUMNS, MAX_PREAMBLE_LINES, SEPARATORS
from coterie.core.model.schema import TopicPath

_SAMPLE_LINES = 1000
_NON_DATA_LINE = re.compile(rf'[\s"{SEPARATORS}]*$|\s*"?#|"?sep=."?$')
_ID_PREFIX = re.compile(r"(\d+) - ")
_ID_HEADER = re.compile(r"(google|product|category|topic|taxonomy|node){0,3}(id|code)")
_PARENT_HEADER = re.compile(r"parent(category|topic)?(id|code|name)?")
_TOPIC_HEADER = re.compile(
    r"(google|product|full|main|top|sub){0,3}"
    r"(category|categories|topic|taxonomy|department|path|breadcrumb|level|tier|l(?=\d))"
    r"(path|name|level)?\d*"
)


class _TableFormat(NamedTuple):
    """The layout of a file. `columns` selects the cells that contain topic names."""

    header_lines: int = 0
    separator: str | None = None
    columns: list[int] | slice = slice(None)
    max_cells: int = MAX_COLUMNS


def parse_topic_lines(
    texts: Sequence[str], diagnostics: ImportDiagnostics
) -> Iterator[tuple[int, TopicPath]]:
    lines = [pair for pair in enumerate(texts, 1) if not _NON_DATA_LINE.match(pair[1])]
    sample = [text for _, text in lines[:_SAMPLE_LINES]]
    layout = _detect_header_format(sample, diagnostics) or _detect_headerless_format(sample)
    header = sample[layout.header_lines - 1] if layout.header_lines else None
    has_id_prefix = _has_ids([(_ID_PREFIX.match(text.lstrip('" ')), text) for text in sample])
    previous_path: TopicPath = ()
    for line_number, text in lines[layout.header_lines :]:
        if text == header:
            continue
        try:
            cells = _split_cells(text, layout.separator)
        except csv.Error:
            reason = 'has a " that is not closed; double a " inside a quoted cell'
            diagnostics.reject_line(line_number, reason)
            continue
        if any(cells[layout.max_cells :]):
            reason = f"has too many cells; quote a cell that holds {layout.separator!r}"
            diagnostics.reject_line(line_number, reason)
            continue
        if has_id_prefix and (match := _ID_PREFIX.match(cells[0])):
            cells[0] = cells[0][match.end() :]
        if isinstance(layout.columns, slice):
            cells = cells[layout.columns]
        else:
            cells = [cells[column] if column < len(cells) else "" for column in layout.columns]
        previous_path = _parse_path(cells, previous_path)
        yield line_number, previous_path


def _parse_path(cells: list[str], previous_path: TopicPath) -> TopicPath:
    """Join `cells` into a path. Leading blank cells repeat `previous_path`, as in an outline."""
    nonblank = [index for index, cell in enumerate(cells) if cell]
    if not nonblank or nonblank[0] > len(previous_path):
        return ("",)
    names = ">".join(cells[nonblank[0] : nonblank[-1] + 1]).split(">")
    return (*previous_path[: nonblank[0]], *(" ".join(name.split()) for name in names))


def _split_cells(text: str, separator: str | None) -> list[str]:
    if separator is None:
        quoted = re.fullmatch(r'\s*"((?:[^"]|"")*)"[\s,;]*', text)
        return [quoted[1].replace('""', '"') if quoted else text.strip().rstrip(",;")]
    reader = csv.reader([text.rstrip(" ")], delimiter=separator, strict=True, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _parse_valid_rows(texts: Sequence[str], separator: str | None) -> Iterator[list[str]]:
    for text in texts:
        with suppress(csv.Error):
            yield _split_cells(text, separator)


def _detect_header_format(sample: list[str], diagnostics: ImportDiagnostics) -> _TableFormat | None:
    """Find a header. After line 1 it needs two known names, since `Department` may be a topic."""
    for index, text in enumerate(sample[:MAX_PREAMBLE_LINES]):
        if ">" in text:
            break
        separator = max(SEPARATORS, key=text.count)
        cells = next(_parse_valid_rows([text], separator), [])
        names = [normalise_header(cell) for cell in cells[:MAX_COLUMNS]]
        topic_columns = [i for i, name in enumerate(names) if _TOPIC_HEADER.fullmatch(name)]
        id_columns = [i for i, name in enumerate(names) if _ID_HEADER.fullmatch(name)]
        if (id_columns or topic_columns) and any(map(_PARENT_HEADER.fullmatch, names)):
            raise UnreadableFileError(
                "This table names each topic's parent. Write whole paths, as in "
                "`Science > Biology`, or one level a column."
            )
        if topic_columns and (index == 0 or len(topic_columns + id_columns) > 1):
            if len(cells) == 1:
                return _TableFormat(index + 1)
            rows = list(_parse_valid_rows(sample[index + 1 :], separator))
            topic_columns.sort(key=lambda column: _get_level_sort_key(names[column]))
            name_columns = _find_path_column(rows) or topic_columns
            warn_unmapped_columns(cells, name_columns + id_columns, "not used", diagnostics)
            return _TableFormat(index + 1, separator, name_columns, len(names))
    return None


def _detect_headerless_format(sample: Sequence[str]) -> _TableFormat:
    """Find the separator. A comma before a space is part of a name, unless it follows an id."""
    for separator in SEPARATORS:
        escaped = re.escape(separator)
        boundary = re.compile(rf"{escaped}(?! )|^\d+ *{escaped}" if separator in ",;" else escaped)
        rows = list(_parse_valid_rows(sample, separator))
        separated_count = sum(bool(boundary.search(text)) for text in sample)
        if 2 * separated_count >= len(sample) and any(any(row[1:]) for row in rows):
            if column := _find_path_column(rows):
                return _TableFormat(0, separator, column, max(column[0] + 1, mode(map(len, rows))))
            has_ids = _has_ids([(re.fullmatch(r"(\d+)", row[0]), str(row)) for row in rows])
            return _TableFormat(0, separator, slice(1 if has_ids else 0, None))
    return _TableFormat()


def _get_level_sort_key(name: str) -> tuple[int, int]:
    """Order `category` before `subcategory`, and `level1` before `level2`."""
    return name.count("sub"), int(re.sub(r"\D", "", name) or 0)


def _find_path_column(rows: Sequence[Sequence[str]]) -> list[int] | None:
    """Return the index of the column of whole paths, as a list, or None."""
    path_counts = Counter(column for row in rows for column, cell in enumerate(row) if ">" in cell)
    return [index for index, count in path_counts.most_common(1) if 4 * count >= len(rows)] or None


def _has_ids(matches: Sequence[tuple[re.Match[str] | None, str]]) -> bool:
    """Whether most lines start with a unique number. Numbers in names, such as years, repeat."""
    ids = {match[1] for match, _ in matches if match}
    return 3 * len(ids) > 2 * len({line for _, line in matches})
