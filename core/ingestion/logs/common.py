"""The Common and Combined formats, scanned as bytes.

    [host] client ident login [time] "request" status size ["referrer" "agent" ["forwarded"] ...]

Every search moves in one direction and stops at the end of the line, so a scan takes linear time.
The searches use unsigned indexes, so that numba omits its negative-index check at every byte.
"""

import numpy as np

from coterie.core.ingestion.logs.requests import RequestBatch, is_data_line
from coterie.core.ingestion.logs.spans import NEWLINE, ByteArray, extract_column
from coterie.core.ingestion.records.columns import RowValidator, create_constant_column
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import LineBlock
from coterie.core.ingestion.records.times import LogTimeParser
from coterie.core.runtime.arrays import Integers
from coterie.core.runtime.jit import jit_without_refcounts, kernel

_FIELDS = (
    *("host", "client", "login", "day", "clock", "offset"),
    *("method", "target", "status", "agent", "forwarded", "cookies"),
)
HOST, CLIENT, LOGIN, DAY, CLOCK, OFFSET = range(6)
METHOD, TARGET, STATUS, AGENT, FORWARDED, COOKIES = range(6, 12)

PARSED, NO_TIME, NO_CLIENT, NO_REQUEST, UNCLOSED_QUOTE = range(5)
_ERROR_MESSAGES = {
    NO_TIME: 'has no [time] followed by a "request"',
    NO_CLIENT: "has no client, identity and login name before its [time]",
    NO_REQUEST: 'has no whole "request" followed by a status',
    UNCLOSED_QUOTE: "has a quote that is never closed",
}

SPACE, QUOTE, BACKSLASH, LEFT_BRACKET, RIGHT_BRACKET = b' "\\[]'
DASH, PLUS, COLON, HASH, SLASH, ZERO, NINE, LETTER_H, LETTER_Z = b"-+:#/09HZ"


def parse_common_log(
    block: LineBlock, time_parser: LogTimeParser, diagnostics: ImportDiagnostics, with_cookies: bool
) -> RequestBatch:
    """Parse `block`. The trailing fields seldom repeat, so they are encoded only `with_cookies`."""
    text = np.frombuffer("\n".join([*block.lines, ""]).encode(errors="surrogatepass"), np.uint8)
    spans = np.zeros((len(_FIELDS), len(block.lines), 2), np.int64)
    outcomes = _scan_lines(text, spans)
    for index in np.flatnonzero(outcomes != PARSED).tolist():
        if is_data_line(block.lines[index]):
            diagnostics.reject_line(block.first_line + index, _ERROR_MESSAGES[outcomes[index]])

    validator = RowValidator(np.arange(len(block.lines)) + block.first_line, diagnostics)
    validator.is_valid = outcomes == PARSED
    blank = create_constant_column("", len(block.lines))
    columns = {"cookies": blank, "content_type": blank}
    for field, name in enumerate(_FIELDS):
        if with_cookies or field != COOKIES:
            columns[name] = extract_column(text, spans[field])
    day, clock, offset = map(columns.pop, ("day", "clock", "offset"))
    times = time_parser.parse_columns(day, clock, offset, validator)
    return RequestBatch(validator, times, columns)


@kernel
def _scan_lines(text: ByteArray, spans: Integers) -> Integers:
    """Fill `spans[field, line]` with a start and an end index, and return each line's outcome."""
    outcomes = np.empty(spans.shape[1], np.int64)
    start = 0
    for line in range(len(outcomes)):
        end = _find_byte(text, NEWLINE, start, len(text))
        outcomes[line] = _scan_line(text, start, end, spans[:, line])
        start = end + 1
    return outcomes


@jit_without_refcounts
def _scan_line(text: ByteArray, start: int, end: int, spans: Integers) -> int:
    while start < end and text[start] <= SPACE:
        start += 1
    while end > start and text[end - 1] <= SPACE:
        end -= 1
    if text[start] == HASH:
        return NO_CLIENT
    closing = _find_byte(text, RIGHT_BRACKET, start, end)
    while closing + 2 < end and (text[closing + 1] != SPACE or text[closing + 2] != QUOTE):
        closing = _find_byte(text, RIGHT_BRACKET, closing + 1, end)
    opening = _find_last_byte(text, LEFT_BRACKET, start, closing)
    if closing + 2 >= end or opening < start:
        return NO_TIME
    if not _scan_visitor(text, start, opening - 1, spans):
        return NO_CLIENT
    _scan_time(text, opening + 1, closing, spans)
    after_status = _scan_request(text, closing + 3, end, spans)
    return NO_REQUEST if after_status < 0 else _scan_headers(text, after_status, end, spans)


@jit_without_refcounts
def _scan_visitor(text: ByteArray, start: int, end: int, spans: Integers) -> bool:
    """Scan backwards for the identity, nearly always a dash, since a login may contain spaces."""
    if end <= start or text[end] != SPACE:
        return False
    last_space = space = _find_last_byte(text, SPACE, start, end)
    while space - 2 > start and (text[space - 1] != DASH or text[space - 2] != SPACE):
        space = _find_last_byte(text, SPACE, start, space)
    if space - 2 <= start:
        space = last_space
    client_end = _find_last_byte(text, SPACE, start, space)
    if client_end <= start:
        return False
    client = _find_last_byte(text, SPACE, start, client_end) + 1
    _set_span(spans, LOGIN, space + 1, end)
    _set_span(spans, CLIENT, client, client_end)
    if _find_byte(text, SPACE, start, end) == client - 1:
        _set_span(spans, HOST, start, client - 1)
    return True


@jit_without_refcounts
def _scan_time(text: ByteArray, start: int, end: int, spans: Integers) -> None:
    """Scan `31/Mar/2026:09:30:00 +0100` or `2026-03-31T09:30:00+01:00`."""
    day_end = _find_byte(text, COLON, start, end)
    if day_end - start == len("2026-03-31T09") and text[start + 4] == DASH:
        day_end -= len("T09")
    if day_end == end or text[day_end] > LETTER_Z:
        return
    clock_end = day_end + 1
    while clock_end < end and text[clock_end] not in (SPACE, PLUS, DASH, LETTER_Z):
        clock_end += 1
    _set_span(spans, DAY, start, day_end)
    _set_span(spans, CLOCK, day_end + 1, clock_end)
    _set_span(spans, OFFSET, clock_end + 1 if text[clock_end] == SPACE else clock_end, end)


@jit_without_refcounts
def _scan_request(text: ByteArray, start: int, end: int, spans: Integers) -> int:
    """Return the end index of the status, or -1. Old servers do not escape a request's quotes."""
    closing = _find_quote(text, start, end)
    while closing + 2 < end and not _is_status_start(text, closing + 1):
        if text[closing - 1] == SPACE and text[closing - 2] == RIGHT_BRACKET:
            return -1  # A truncated line: the request contains the next line's client.
        closing = _find_quote(text, closing + 1, end)
    if closing + 2 >= end:
        return -1
    method_end = _find_byte(text, SPACE, start, closing)
    space = _find_last_byte(text, SPACE, method_end + 1, closing)
    has_protocol = method_end < space < closing - 5 and text[space + 1] == LETTER_H
    has_protocol = has_protocol and text[space + 5] == SLASH
    status_end = _find_byte(text, SPACE, closing + 2, end)
    _set_span(spans, METHOD, start, method_end)
    _set_span(spans, TARGET, min(method_end + 1, closing), space if has_protocol else closing)
    _set_span(spans, STATUS, closing + 2, status_end)
    return status_end


@jit_without_refcounts
def _scan_headers(text: ByteArray, start: int, end: int, spans: Integers) -> int:
    """Scan the first three quoted fields: the referrer, the user agent and X-Forwarded-For."""
    _set_span(spans, COOKIES, start, end)
    for position in range(3):
        opening = _find_byte(text, QUOTE, start, end)
        if opening == end:
            break
        closing = _find_quote(text, opening + 1, end)
        while closing + 1 < end and text[closing + 1] > SPACE:
            closing = _find_quote(text, closing + 1, end)
        if closing == end:
            return UNCLOSED_QUOTE if position < 2 else PARSED
        start = closing + 1
        if position == 1:
            _set_span(spans, AGENT, opening + 1, closing)
            _set_span(spans, COOKIES, start, end)
        elif position == 2:
            _set_span(spans, FORWARDED, opening + 1, closing)
    return PARSED


@jit_without_refcounts
def _is_status_start(text: ByteArray, index: int) -> bool:
    first = text[index + 1]
    return bool(text[index] == SPACE and (ZERO <= first <= NINE or first == DASH))


@jit_without_refcounts
def _set_span(spans: Integers, field: int, start: int, end: int) -> None:
    spans[field, 0], spans[field, 1] = start, end


@jit_without_refcounts
def _find_byte(text: ByteArray, byte: int, start: int, end: int) -> int:
    """Return the first index of `byte`, or `end`."""
    while start < end and text[np.uint64(start)] != byte:
        start += 1
    return start


@jit_without_refcounts
def _find_last_byte(text: ByteArray, byte: int, start: int, end: int) -> int:
    """Return the last index of `byte`, or `start - 1`."""
    while end > start and text[np.uint64(end - 1)] != byte:
        end -= 1
    return end - 1


@jit_without_refcounts
def _find_quote(text: ByteArray, start: int, end: int) -> int:
    """Return the index of the first unescaped quote, or `end`."""
    while start < end and text[np.uint64(start)] != QUOTE:
        if text[np.uint64(start)] == BACKSLASH:
            start += 1
        start += 1
    return min(start, end)
