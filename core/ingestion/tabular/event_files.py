"""Reading events from a table or from JSON Lines."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from coterie.core.ingestion.records import events, ids
from coterie.core.ingestion.records.columns import EncodedColumn, RowValidator, encode_column
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics, quote_sample
from coterie.core.ingestion.records.events import DEFAULT_EVENT_TYPE, STRING_FIELDS, EventBatch
from coterie.core.ingestion.records.lines import LineBlock, read_json_objects
from coterie.core.ingestion.records.times import DateParser
from coterie.core.ingestion.tabular import headers
from coterie.core.ingestion.tabular.headers import ColumnSpec
from coterie.core.ingestion.tabular.tables import TableHeader, read_rows
from coterie.core.runtime.arrays import Integers, Mask

# Not every name that ends in time or date: a dwell time or a birth date is not the event's time.
_TIME_HEADER_PREFIX = (
    "(event|order|invoice|purchase|sale|transaction|visit|view|click|request|log|create)(ed|d)?"
)

EVENT_COLUMNS = ColumnSpec(
    aliases={
        "user": ["userid", "(customer|visitor|client|member)(id|no|number)", "customer|visitor"],
        "session": ["sessionid", "(order|basket|cart|invoice|transaction|visit)(id|no|number)"],
        "item": ["itemid", "(product|article|page)(id|code|no)", "sku", "product|page|url|path"],
        "query": ["search(query|terms?)?"],
        "time": [
            "(event)?(timestamp|datetime|time)|ts",
            "date",
            f"{_TIME_HEADER_PREFIX}(datetime|date|time|at|on)|.*timestamp",
        ],
        "type": ["eventtype", "event|action"],
        "id": ["eventid"],
        "ip": ["(client|remote)?(ip|ipaddr|ipaddress)|remoteaddr"],
        "quantity": ["qty"],
    },
    required=[("item", "query"), ("user", "session", "ip")],
)

_VISITOR_IDS = ("user", "session", "id")
_QUANTITY = re.compile(r"([-\u2212(]?)\s*\+?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)\s*([-)]?)")


@dataclass
class EventReader:
    """Reader for one file. `default_type` applies to events without a type."""

    column_spec: ColumnSpec
    date_parser: DateParser
    diagnostics: ImportDiagnostics
    hash_identifier: Callable[[str], str]
    default_type: str = DEFAULT_EVENT_TYPE
    _id_parsers: dict[str, Callable[[str], str]] = field(default_factory=dict)

    def read_table(self, blocks: Iterator[LineBlock], header: TableHeader) -> Iterator[EventBatch]:
        indexes = self._locate_columns(header.names)
        self._id_parsers = dict.fromkeys(_VISITOR_IDS, ids.parse_visitor_id)
        for rows in read_rows(blocks, header, self.diagnostics):
            cells = {name: rows.get_column(index) for name, index in indexes.items()}
            if "day" in cells:
                pairs = zip(cells.pop("day"), cells["time"], strict=True)
                cells["time"] = list(map(" ".join, pairs))
            if "item" in cells and "item" not in self._id_parsers:
                self._id_parsers["item"] = ids.choose_item_id_parser(cells["item"])
            yield self._build_batch(rows.line_numbers, cells)

    def read_json_lines(self, blocks: Iterator[LineBlock]) -> Iterator[EventBatch]:
        locate_columns = lru_cache(maxsize=256)(self._locate_columns)
        self._id_parsers = dict.fromkeys(STRING_FIELDS, lambda text: text and ids.parse_id(text))
        self._id_parsers |= dict.fromkeys(_VISITOR_IDS, ids.read_visitor_id)
        for block in blocks:
            lines, rows = list[int](), list[dict[str, str]]()
            for line, record in read_json_objects(block, self.diagnostics):
                try:
                    indexes = locate_columns(tuple(record))
                    rows.append(_extract_json_cells(list(record.values()), indexes))
                    lines.append(line)
                except ValueError as error:
                    self.diagnostics.reject_line(line, str(error))
            names = {name for row in rows for name in row}
            cells = {name: [row.get(name, "") for row in rows] for name in names}
            yield self._build_batch(np.array(lines, np.int64), cells)

    def _locate_columns(self, header: Sequence[str]) -> dict[str, int]:
        indexes = self.column_spec.locate_columns(header)
        names = [headers.normalise_header(name) for name in header]
        if "date" in names and "time" in names and indexes["time"] == names.index("time"):
            indexes["day"] = names.index("date")
        headers.warn_unmapped_columns(header, indexes.values(), "not used", self.diagnostics)
        return indexes

    def _build_batch(self, lines: Integers, cells: Mapping[str, Sequence[str]]) -> EventBatch:
        validator = RowValidator(lines, self.diagnostics, redact_values="query" in cells)
        blank = EncodedColumn([""], np.zeros(len(lines), np.int32))
        raw_columns = {name: encode_column(column) for name, column in cells.items()}
        columns = {name: raw_columns[name] for name in STRING_FIELDS if name in raw_columns}
        for name, column in columns.items():
            if not ids.is_all_normalised(column.values):
                parse = self._id_parsers.get(name, ids.parse_cell_id)
                values = validator.parse_column(name, column, parse, "")
                columns[name] = EncodedColumn(values, column.codes)
        types, type_codes = columns.get("type", blank)
        types = [events.normalise_event_type(text) or self.default_type for text in types]
        columns["type"] = EncodedColumn(types, type_codes)

        has_item, has_query, has_user, has_session = (
            columns.get(name, blank).is_nonempty() for name in ("item", "query", "user", "session")
        )
        validator.reject_rows(~has_item & ~has_query, "has no item")
        validator.reject_rows(has_item & has_query, "has both an item and a query; give each a row")
        is_anonymous = ~has_user & ~has_session
        if addresses := raw_columns.get("ip"):
            columns["address"] = self._hash_addresses(addresses, is_anonymous)
            is_anonymous &= ~columns["address"].is_nonempty()
        validator.reject_rows(is_anonymous, "has neither a user nor a session")

        times = self.date_parser.parse_column(raw_columns.get("time", blank), validator)
        if quantities := raw_columns.get("quantity"):
            is_return = validator.parse_column("quantity", quantities, _is_return, False)
            validator.ignore_rows(np.array(is_return, np.bool_)[quantities.codes], "return")
        batch = EventBatch(lines, times, columns).select(validator.is_valid)
        return events.hash_ip_users(batch, self.hash_identifier)

    def _hash_addresses(self, column: EncodedColumn, is_anonymous: Mask) -> EncodedColumn:
        """Hash the addresses of rows that have no other identifier, and drop the others."""
        texts = ["" if ids.is_null_token(text) else text.strip() for text in column.values]
        hashes = [text and self.hash_identifier(ids.normalise_address(text)) for text in texts]
        codes = np.where(is_anonymous, column.codes + 1, 0).astype(np.int32)
        return EncodedColumn(["", *hashes], codes).select(np.ones(len(codes), np.bool_))


def _extract_json_cells(values: Sequence[Any], indexes: Mapping[str, int]) -> dict[str, str]:
    cells = {}
    for name, index in indexes.items():
        value = values[index]
        if isinstance(value, float):
            if value.is_integer() and abs(value) < 2**53:
                value = int(value)
            elif name in ("time", "quantity"):
                value = str(value)
        if isinstance(value, bool) or not isinstance(value, str | int | None):
            raise ValueError(f"{name} must be a string or a whole number")
        cells[name] = "" if value is None else str(value)
    if "day" in cells:
        cells["time"] = f"{cells.pop('day')} {cells['time']}"
    return cells


def _is_return(cell: str) -> bool:
    """Whether the quantity is zero or negative, which does not depend on the decimal mark."""
    if not cell.strip() or ids.is_null_token(cell):
        return False
    if not (match := _QUANTITY.fullmatch(cell.strip())):
        raise ValueError(f"{quote_sample(cell)} is not a number")
    return bool(match[1] or match[3]) or not any(map(int, filter(str.isdecimal, match[2])))
