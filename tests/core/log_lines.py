"""Helpers to format a request in each log format, and to parse log lines."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from coterie.core.ingestion.logs.cleaning import CleaningRules
from coterie.core.ingestion.logs.reader import LogReader
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.lines import LineBlock

NOON_TIMESTAMP = int(datetime(2026, 3, 31, 12, tzinfo=UTC).timestamp())
BROWSER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
W3C_FIELDS = "#Fields: date time c-ip cs-username cs-method cs-uri sc-status cs(User-Agent)"


def format_log_line(
    format="combined",
    target="/a",
    client="192.0.2.7",
    login="-",
    method="GET",
    status=200,
    agent=BROWSER_AGENT,
    time=NOON_TIMESTAMP,
):
    timestamp = datetime.fromtimestamp(time, UTC)
    time_text, request = f"{timestamp:%d/%b/%Y:%H:%M:%S %z}", f"{method} {target} HTTP/1.1"
    common = f'{client} - {login} [{time_text}] "{request}" {status} 512'
    nginx = {
        "time_local": time_text,
        "remote_addr": client,
        "remote_user": login,
        "request": request,
    }
    caddy = {"remote_ip": client, "method": method, "uri": target}
    caddy["headers"] = {"User-Agent": [agent]}
    return {
        "common": common,
        "combined": f'{common} "-" "{agent}"',
        "squid": f"{time}.000   9 {client} TCP_HIT/{status} 512 {method} {target} {login} NONE/-",
        "w3c": f"{timestamp:%F %T} {client} {login} {method} {target} {status} "
        + agent.replace(" ", "+"),
        "nginx_json": json.dumps({**nginx, "status": str(status), "http_user_agent": agent}),
        "caddy_json": json.dumps(
            {"ts": time + 0.0, "request": caddy, "user_id": login, "status": status}
        ),
    }[format]


def get_header_lines(format):
    return [W3C_FIELDS] if format == "w3c" else []


def encode_identifier(text):
    return text.encode().hex()


class PageView(NamedTuple):
    line_number: int
    seconds: float
    item: str
    field: str
    name: str


class ParsedLog(NamedTuple):
    views: list[PageView]
    diagnostics: ImportDiagnostics
    robot_days: set

    @property
    def items(self):
        return [view.item for view in self.views]

    @property
    def visitors(self):
        """(field, identifier) pairs, with `encode_identifier` reversed."""
        return [
            (field, name if field == "user" else bytes.fromhex(name).decode())
            for *_, field, name in self.views
        ]

    @property
    def counts(self):
        return Counter(
            self.diagnostics.ignored, kept=len(self.views), rejected=self.diagnostics.rejected_count
        )


def parse_log(lines, format="combined", block_lines=1000, zone=UTC, **rules):
    diagnostics, views = ImportDiagnostics(), []
    reader = LogReader(format, CleaningRules(**rules), zone, diagnostics, encode_identifier)
    starts = range(0, len(lines), block_lines)
    for batch in reader.read_batches(
        LineBlock(start + 1, lines[start : start + block_lines]) for start in starts
    ):
        assert list(batch.columns) == ["item", "user", "cookie", "address"]
        for values, codes in batch.columns.values():
            assert len(set(values)) == len(values) == len(set(codes.tolist()))
        for row, (number, (time, month_first_time)) in enumerate(
            zip(batch.positions, batch.times, strict=True)
        ):
            cells = {field: values[codes[row]] for field, (values, codes) in batch.columns.items()}
            item = cells.pop("item")
            [(field, name)] = [pair for pair in cells.items() if pair[1]]
            assert item and time == month_first_time
            views.append(PageView(int(number), time / 1000, item, field, name))
    return ParsedLog(views, diagnostics, reader.robot_visitors)
