"""Logs that are parsed line by line: Squid's native format, and W3C (IIS and CloudFront)."""

import re
from collections.abc import Callable
from operator import itemgetter
from urllib.parse import unquote, unquote_plus

from coterie.core.ingestion.logs.requests import LogRequest, TimedRequest, is_data_line, memoise
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.times import LogTimeParser, unix_to_ms

# CloudFront's cs(Host) is the distribution's name, so x-host-header comes first.
_FIELD_ALIASES = {
    "date": ("date",),
    "time": ("time",),
    "method": ("cs-method",),
    "stem": ("cs-uri-stem", "cs-uri-path", "cs-uri"),
    "query": ("cs-uri-query",),
    "status": ("sc-status",),
    "client": ("c-ip", "c-dns"),
    "login": ("cs-username", "c-auth-id"),
    "agent": ("cs(user-agent)",),
    "host": ("x-host-header", "cs-host", "cs(host)"),
    "forwarded": ("x-forwarded-for", "cs(x-forwarded-for)"),
    "cookies": ("cs(cookie)",),
    "content_type": ("sc-content-type", "sc(content-type)", "rs(content-type)"),
}
_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?!\S)|(\S++)')
_DOUBLE_ENCODED = re.compile(r"%25(?=[0-9A-Fa-f]{2})")
_COOKIE_SEPARATOR = re.compile(r";(?:\+|%20|%2520)")
SQUID_LINE = re.compile(
    r"\s*+(\d{9,10}(?:\.\d++)?) ++-?\d++ ++(\S++) ++\w++/(\d++) ++-?\d++ ++(\S++) ++(\S++)"
    r" ++(\S++) ++\w++/\S*+(?: ++(\S++))?"
)


def parse_fields_directive(line: str) -> list[str] | None:
    """Return the field names of a `#Fields` line, or None for any other line."""
    directive, _, names = line.strip().lower().partition(":")
    return names.split() if directive == "#fields" else None


def has_url_field(fields: list[str]) -> bool:
    return any(name in fields for name in _FIELD_ALIASES["stem"])


class W3cParser:
    """Stateful parser for one file's lines. A directive applies until another replaces it."""

    def __init__(self, diagnostics: ImportDiagnostics) -> None:
        self._diagnostics = diagnostics
        self._time_parser = LogTimeParser()
        self._decode_agent = memoise(lambda agent: unquote(unquote_plus(agent)))
        self._fields: list[str] = []
        self._select_cells: Callable[[list[str]], tuple[str, ...]] | None = None
        self._date, self._offset = "", "Z"
        self._is_cloudfront, self._in_header = False, True

    def parse_line(self, line: str) -> TimedRequest | None:
        if not is_data_line(line):
            self._apply_directive(line)
            return None
        self._in_header = False
        if self._select_cells is None:
            raise ValueError("comes after no #Fields line that names cs-uri-stem or cs-uri")
        cells = self._select_cells([*self._split_cells(line), ""])
        day, clock, method, target, query, status, client, login, agent, host, *headers = cells
        forwarded, cookies, content_type = headers
        if query not in ("", "-") and "?" not in target:
            target = f"{target}?{query.removeprefix('?')}"
        if self._is_cloudfront:
            target = _DOUBLE_ENCODED.sub("%", target)
        method, target, status = method or "GET", target.replace("#", "%23"), status or "200"
        agent, forwarded = self._decode_agent(agent), unquote_plus(forwarded)
        cookies = _COOKIE_SEPARATOR.sub("; ", cookies)
        return self._time_parser.parse_parts(day or self._date, clock, self._offset), LogRequest(
            method, target, status, client, login, agent, host, forwarded, cookies, content_type
        )

    def _split_cells(self, line: str) -> list[str]:
        cells = line.strip("\r").split("\t")
        if len(cells) == len(self._fields):
            cells = [cell.strip('"') for cell in cells] if '"' in line else cells
        elif '"' in line:
            cells = [plain or quoted.replace('""', '"') for quoted, plain in _CELL.findall(line)]
        else:
            cells = line.split()
        if len(cells) != len(self._fields):
            raise ValueError(f"has {len(cells)} fields where #Fields names {len(self._fields)}")
        return cells

    def _apply_directive(self, line: str) -> None:
        directive, _, value = line.strip().lower().partition(":")
        if (fields := parse_fields_directive(line)) is not None:
            self._set_fields(fields)
        elif directive in ("#version", "#software") and not self._in_header:
            # A concatenated file starts here, so the previous offset no longer applies.
            self._offset, self._in_header = "Z", True
        elif directive == "#date":
            self._date = value.strip().partition(" ")[0]
        elif directive == "#gmt-offset":
            self._offset, self._in_header = value.strip().upper(), True

    def _set_fields(self, fields: list[str]) -> None:
        """Map each missing field to the empty cell that `parse_line` appends to the row."""
        indexes = {
            field: next((fields.index(name) for name in names if name in fields), len(fields))
            for field, names in _FIELD_ALIASES.items()
        }
        self._fields = fields
        self._select_cells = itemgetter(*indexes.values()) if has_url_field(fields) else None
        self._is_cloudfront = "x-edge-location" in fields
        if len(fields) in (indexes["method"], indexes["status"]):
            self._diagnostics.add_warning(
                "#Fields lacks cs-method or sc-status, so requests count as successful GETs."
            )


def parse_squid_line(line: str) -> TimedRequest | None:
    if not (match := SQUID_LINE.match(line)):
        if not is_data_line(line):
            return None
        fields = "time, elapsed, client, result/status, size, method, URL, login, route/peer"
        raise ValueError(f"does not have Squid's fields: {fields}")
    seconds, client, status, method, target, login, content_type = match.groups("")
    try:
        time_ms = unix_to_ms(float(seconds))
    except ValueError:
        raise ValueError("time is not between 1970 and 2200") from None
    return time_ms, LogRequest(method, target, status, client, login, content_type=content_type)
