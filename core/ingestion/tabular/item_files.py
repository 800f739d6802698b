"""Reading catalogue records from a table or from JSON Lines. Extra columns become attributes."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import orjson

from coterie.core.ingestion.records import ids
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import LineBlock, read_json_objects
from coterie.core.ingestion.tabular.detection import is_product_column
from coterie.core.ingestion.tabular.headers import ColumnSpec, warn_unmapped_columns
from coterie.core.ingestion.tabular.tables import TableHeader, read_rows

type ItemRecord = dict[str, Any]

ITEM_COLUMNS = ColumnSpec(
    aliases={
        "id": ["item(id)?", "(product|article|page)(id|code|no)", "sku"],
        "title": ["(item|product|page)?(name|title)"],
        "url": ["link|permalink"],
        "text": ["description|body|content"],
        "categories": ["category(path)?", "topics?"],
        "attributes": [],
        "hidden": [],
    },
    required=[("id",)],
)

_TOTAL_ROW_IDS = ("Total", "TOTAL", "Grand Total")
# Keyed by decimal mark. A leading zero indicates a code and 1,234 is ambiguous, so both stay text.
_NUMBER_PATTERNS = {
    ".": re.compile(r"-?((0|[1-9]\d{0,14})(\.\d{1,15})?|[1-9]\d{0,2}([,\s']\d{3}){1,4}\.\d{1,15})"),
    ",": re.compile(
        r"-?((0|[1-9]\d{0,14}),(\d\d?|\d{4,15})|[1-9]\d{0,2}([.\s']\d{3}){1,4},\d{1,15})"
    ),
}


def read_table_items(
    blocks: Iterator[LineBlock],
    header: TableHeader,
    column_spec: ColumnSpec,
    diagnostics: ImportDiagnostics,
    is_orders: bool = False,
) -> Iterator[tuple[int, ItemRecord]]:
    """Yield (line number, record) pairs. Blank cells are omitted, and `null` clears a field.

    With `is_orders`, the table is an order export, and only product columns become attributes.
    """
    names = header.names
    if is_orders:
        mapped = column_spec.locate_columns(names).values()
        excluded = {i for i, name in enumerate(names) if not is_product_column(name)} - {*mapped}
        names = ["" if index in excluded else name for index, name in enumerate(names)]
    indexes = _locate_columns(column_spec, diagnostics, names)
    parse_id = None
    for rows in read_rows(blocks, header, diagnostics):
        parse_id = parse_id or ids.choose_item_id_parser(rows.get_column(indexes["id"]))
        for index, line in enumerate(rows.line_numbers.tolist()):
            cells = rows.cells[index * rows.column_count : (index + 1) * rows.column_count]
            try:
                record = _parse_table_row(names, cells, indexes, parse_id)
            except ValueError as error:
                diagnostics.reject_line(line, str(error))
                continue
            if record.get("id") in _TOTAL_ROW_IDS and record.keys() == {"id", "attributes"}:
                diagnostics.ignored["total_row"] += 1
            else:
                yield line, record


def read_json_items(
    blocks: Iterator[LineBlock], column_spec: ColumnSpec, diagnostics: ImportDiagnostics
) -> Iterator[tuple[int, ItemRecord]]:
    locate_columns = lru_cache(maxsize=256)(partial(_locate_columns, column_spec, diagnostics))
    for block in blocks:
        for line, fields in read_json_objects(block, diagnostics):
            names = tuple(fields)
            record = {field: fields.pop(names[i]) for field, i in locate_columns(names).items()}
            if isinstance(record.get("categories"), str):
                record["categories"] = parse_category_paths(record["categories"])
            yield line, _merge_attributes(record, fields)


def parse_category_paths(text: str) -> list[list[str]]:
    """Parse `A > B | C > D` into `[["A", "B"], ["C", "D"]]`."""
    paths = ([name.strip() for name in path.split(">")] for path in re.split(r"[|\n]", text))
    return [list(filter(None, path)) for path in paths if any(path)]


def _locate_columns(
    column_spec: ColumnSpec, diagnostics: ImportDiagnostics, header: Sequence[str]
) -> dict[str, int]:
    indexes = column_spec.locate_columns(header)
    warn_unmapped_columns(header, indexes.values(), "kept as attributes", diagnostics)
    return indexes


def _parse_table_row(
    header: list[str], cells: list[str], indexes: dict[str, int], parse_id: Callable[[str], str]
) -> ItemRecord:
    nonblank = {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}
    record: ItemRecord = {}
    for name, index in indexes.items():
        if (cell := nonblank.pop(index, None)) is not None:
            try:
                record[name] = parse_id(cell) if name == "id" else _parse_field(name, cell)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
    extra_fields = {header[i]: _parse_attribute(cell) for i, cell in nonblank.items() if header[i]}
    return _merge_attributes(record, extra_fields)


def _parse_field(name: str, cell: str) -> Any:
    if cell in ("null", "NULL"):
        return None
    if name == "attributes" or (name == "categories" and re.match(r'\[\s*[]["]', cell)):
        try:
            return orjson.loads(cell)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"is not JSON: {error.msg}") from None
    if name == "hidden":
        return cell.lower()
    return parse_category_paths(cell) if name == "categories" else cell


def _parse_attribute(cell: str) -> Any:
    if cell in ("null", "NULL"):
        return None
    for mark, pattern in _NUMBER_PATTERNS.items():
        if pattern.fullmatch(cell):
            digits = re.sub(rf"[^-\d{mark}]", "", cell)
            return float(digits.replace(",", ".")) if mark in digits else int(digits)
    return cell


def _merge_attributes(record: ItemRecord, extra_fields: ItemRecord) -> ItemRecord:
    attributes = record.get("attributes") or {}
    if extra_fields and isinstance(attributes, dict):
        record["attributes"] = extra_fields | attributes
    return record
