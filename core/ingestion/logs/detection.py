"""Detection of the log format from a file's first lines."""

import re
from collections import Counter

from coterie.core.ingestion.logs import line_formats
from coterie.core.ingestion.logs.json_logs import detect_json_format, is_caddy_message
from coterie.core.ingestion.logs.line_formats import SQUID_LINE, parse_fields_directive
from coterie.core.ingestion.logs.requests import is_data_line
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import LineBlock, read_json_objects

LOG_FORMATS = ("common", "combined", "squid", "w3c", "nginx_json", "caddy_json")

SAMPLE_LINES = 200
SAMPLE_LINE_LENGTH = 20_000
# Low, since preamble and malformed lines may be the majority. Tables quote log lines less often.
MIN_MATCH_SHARE = 0.2

_TIME = re.compile(r"\[(?:\d\d?/\w{3}/\d{4}|\d{4}-\d\d-\d\d)[:T ]\d\d:[^\]]{0,30}\]")
_VISITOR = re.compile(r'[^\s"]++ [^\s"]++ (?:[^"\t]++|"" )')
_REQUEST = re.compile(r' "(?:[^"\\]++|\\.)*+" (?:\d{3}|-)(?!\S)(?: \S++( ")?)?')
_W3C_ROW = re.compile(r"\d{4}-\d\d-\d\d\s\d\d:\d\d:\d\d\s.*\s(?:GET|POST|HEAD)\s")


def detect_log_format(block: LineBlock) -> str | None:
    """Return the log format of the file that starts with `block`, or None."""
    lines = [line for line in block.lines if line.strip()][:SAMPLE_LINES]
    if any(line_formats.has_url_field(parse_fields_directive(line) or []) for line in lines):
        return "w3c"
    rows = list(filter(is_data_line, lines))
    records = [record for _, record in read_json_objects(LineBlock(1, rows), ImportDiagnostics())]
    votes = Counter(map(detect_json_format, records))
    votes.update(_detect_text_format(row[:SAMPLE_LINE_LENGTH]) for row in rows)
    del votes[None]
    row_count = len(rows) - sum(map(is_caddy_message, records))
    if not votes or votes.total() < MIN_MATCH_SHARE * row_count:
        return None
    return votes.most_common(1)[0][0]


def diagnose_first_line(block: LineBlock) -> str:
    """Explain why the first line matches no log format, without quoting its personal data."""
    for line_number, line in block.enumerate_lines():
        if is_data_line(line) or parse_fields_directive(line) is not None:
            return f"Line {line_number} {_diagnose_line(line.strip()[:SAMPLE_LINE_LENGTH])}"
    return "Its first lines are all blank or comments"


def _diagnose_line(line: str) -> str:
    if parse_fields_directive(line) is not None:
        return "is a #Fields line that names neither cs-uri-stem nor cs-uri"
    if line.startswith("{"):
        return "is not a JSON object with a request's URL, status and client"
    if _detect_text_format(line):
        return "is a log line, but few of the lines after it are; name the `format`"
    if match := _TIME.search(line):
        if match.start() == 0:
            fields = "the client, identity and login name"
            return f"starts with its [time], where a Common log has {fields}"
        if not _has_visitor(line, match):
            return "does not have just a client, an identity and a login name before its [time]"
        return 'has no quoted "request" and status straight after its [time]'
    if re.match(r"\d{9,10}\.\d+ ", line):
        return "starts with a Unix time as Squid's lines do, but lacks Squid's other fields"
    if _W3C_ROW.match(line):
        return "looks like a W3C extended log's, but no #Fields line names its columns"
    return "has no [time] as in a Common log, no leading Unix time as in Squid's, and is not JSON"


def _detect_text_format(line: str) -> str | None:
    if SQUID_LINE.match(line):
        return "squid"
    match = _TIME.search(line)
    if match and _has_visitor(line, match) and (request := _REQUEST.match(line, match.end())):
        return "combined" if request[1] else "common"
    return None


def _has_visitor(line: str, time_match: re.Match[str]) -> bool:
    return bool(_VISITOR.fullmatch(line[: time_match.start()].lstrip()))
