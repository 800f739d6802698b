"""The parsed form of all log formats, and operations on its columns."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from coterie.core.ingestion.records.columns import EncodedColumn, RowValidator, encode_column
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.runtime.arrays import Integers, Mask

MAX_CACHE_ENTRIES = 80_000
MAX_CACHE_KEY_LENGTH = 400


class LogRequest(NamedTuple):
    """The fields of one line, as logged. Both "" and "-" mean that a field is absent."""

    method: str
    target: str
    status: str
    client: str
    login: str = ""
    agent: str = ""
    host: str = ""
    forwarded: str = ""
    cookies: str = ""
    content_type: str = ""


class RequestBatch(NamedTuple):
    """The requests of a block, with a column for each field of `LogRequest`."""

    validator: RowValidator
    times: Integers
    columns: dict[str, EncodedColumn]


type TimedRequest = tuple[int, LogRequest]


def parse_requests[Row](
    rows: Iterable[tuple[int, Row]],
    parse: Callable[[Row], TimedRequest | None],
    diagnostics: ImportDiagnostics,
) -> RequestBatch:
    """Parse (line number, row) pairs. `parse` returns None to skip a row, or raises ValueError."""
    line_numbers, times, requests = list[int](), list[int](), list[LogRequest]()
    for line_number, row in rows:
        try:
            if timed_request := parse(row):
                line_numbers.append(line_number)
                times.append(timed_request[0])
                requests.append(timed_request[1])
        except ValueError as error:
            diagnostics.reject_line(line_number, str(error))
    cells = list(zip(*requests, strict=True)) or [()] * len(LogRequest._fields)
    columns = dict(zip(LogRequest._fields, map(encode_column, cells), strict=True))
    validator = RowValidator(np.array(line_numbers, np.int64), diagnostics)
    return RequestBatch(validator, np.array(times, np.int64), columns)


def is_data_line(line: str) -> bool:
    """Whether the line is neither blank nor a comment."""
    return line.lstrip()[:1] not in ("", "#")


def map_column(column: EncodedColumn, convert: Callable[[str], str], rows: Mask) -> EncodedColumn:
    """Apply `convert` once to each distinct value in `rows`. The other rows become ""."""
    used = np.flatnonzero(np.bincount(column.codes[rows]))
    results = encode_column(["", *map(convert, map(column.values.__getitem__, used.tolist()))])
    new_codes = np.zeros(len(column.values), np.int32)
    new_codes[used] = results.codes[1:]
    return EncodedColumn(results.values, new_codes[column.codes] * rows)


def join_columns(first: EncodedColumn, second: EncodedColumn) -> EncodedColumn:
    """Join the two values of each row with a newline."""
    width = max(len(second.values), 1)
    keys, codes = np.unique(first.codes * np.int64(width) + second.codes, return_inverse=True)
    values = [f"{first.values[k // width]}\n{second.values[k % width]}" for k in keys.tolist()]
    return EncodedColumn(values, codes.astype(np.int32))


def coalesce_columns(first: EncodedColumn, second: EncodedColumn) -> EncodedColumn:
    """Take `first` where it is non-empty, and `second` elsewhere."""
    codes = np.where(first.is_nonempty(), first.codes, second.codes + len(first.values))
    return EncodedColumn(first.values + second.values, codes)


def memoise[Value](function: Callable[[str], Value]) -> Callable[[str], Value]:
    """Cache the results for short arguments only, since a log field can be megabytes long."""
    cached = lru_cache(MAX_CACHE_ENTRIES)(function)
    return lambda text: cached(text) if len(text) <= MAX_CACHE_KEY_LENGTH else function(text)
