"""Reading a log into page views, with warnings about likely misconfiguration."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import tzinfo

import numpy as np

from coterie.core.ingestion.logs.cleaning import CleaningRules, LogCleaner
from coterie.core.ingestion.logs.common import parse_common_log
from coterie.core.ingestion.logs.json_logs import JsonLogParser
from coterie.core.ingestion.logs.line_formats import W3cParser, parse_squid_line
from coterie.core.ingestion.logs.requests import RequestBatch, parse_requests
from coterie.core.ingestion.records.columns import EncodedColumn
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.events import EventBatch
from coterie.core.ingestion.records.lines import LineBlock, read_json_objects
from coterie.core.ingestion.records.times import LogTimeParser
from coterie.core.ingestion.urls.normalisation import normalise_host

MIN_VIEWS = 50
MIN_PROXY_SHARE = 0.9
_TRACKED_ADDRESSES = 10


class LogReader:
    """Reader for one log. `zone` applies to times without an offset.

    `robot_visitors` and the warnings in `diagnostics` are complete when `read_batches` ends.
    """

    def __init__(
        self,
        format: str,
        rules: CleaningRules,
        zone: tzinfo,
        diagnostics: ImportDiagnostics,
        hash_identifier: Callable[[str], str],
    ) -> None:
        self._parse_block = _create_parser(format, rules.visitor_cookie, zone, diagnostics)
        self._cleaner = LogCleaner(rules, format == "squid", hash_identifier)
        self._log_diagnostics = LogDiagnostics(rules.visitor_cookie)
        self._diagnostics = diagnostics
        self.robot_visitors = self._cleaner.robot_visitors

    def read_batches(self, blocks: Iterator[LineBlock]) -> Iterator[EventBatch]:
        """Yield page views. Each has an `item`, and one of `user`, `cookie` and `address`."""
        for requests in map(self._parse_block, blocks):
            views = self._cleaner.extract_page_views(requests)
            if len(views.positions):
                hosts = requests.columns["host"].select(requests.validator.is_valid)
                self._log_diagnostics.record_views(views, hosts)
                yield views
        for warning in self._log_diagnostics.list_warnings():
            self._diagnostics.add_warning(warning)


def _create_parser(
    format: str, cookie: str | None, zone: tzinfo, diagnostics: ImportDiagnostics
) -> Callable[[LineBlock], RequestBatch]:
    if format in ("common", "combined"):
        time_parser = LogTimeParser(zone)
        return lambda block: parse_common_log(block, time_parser, diagnostics, bool(cookie))
    if format in ("nginx_json", "caddy_json"):
        parser = JsonLogParser(format == "caddy_json", zone, cookie, diagnostics)
        return lambda block: parse_requests(
            read_json_objects(block, diagnostics), parser.parse_record, diagnostics
        )
    parse = parse_squid_line if format == "squid" else W3cParser(diagnostics).parse_line
    return lambda block: parse_requests(block.enumerate_lines(), parse, diagnostics)


class LogDiagnostics:
    """Bounded statistics of page views, for warnings about a log whose lines are all valid."""

    def __init__(self, cookie: str | None) -> None:
        self._cookie = cookie
        self._view_count = 0
        self._has_cookie = False
        self._top_addresses: Counter[str] = Counter()
        self._hosts: set[str] = set()

    def record_views(self, views: EventBatch, hosts: EncodedColumn) -> None:
        self._view_count += len(views.positions)
        self._has_cookie |= any(views.columns["cookie"].values) or any(views.columns["user"].values)
        addresses = views.columns["address"]
        counts = np.bincount(addresses.codes)
        for code in np.argsort(-counts)[:_TRACKED_ADDRESSES].tolist():
            self._top_addresses[addresses.values[code]] += int(counts[code])
        del self._top_addresses[""]
        self._top_addresses = Counter(dict(self._top_addresses.most_common(_TRACKED_ADDRESSES)))
        if len(self._hosts) < 2:
            names = {normalise_host(host).partition(":")[0] for host in hosts.values}
            self._hosts |= {name.removeprefix("www.") for name in names} - {"", "-"}

    def list_warnings(self) -> Iterator[str]:
        max_view_count = max(self._top_addresses.values(), default=0)
        if self._view_count >= MIN_VIEWS and max_view_count >= MIN_PROXY_SHARE * self._view_count:
            yield (
                "Nearly all page views come from one address, so they count as one visitor. If "
                "that is a proxy, log the client's own address, or set `visitor_cookie`."
            )
        if self._cookie and self._view_count and not self._has_cookie:
            yield "No page view has the `visitor_cookie`, so visitors are told apart by address."
        if len(self._hosts) > 1:
            yield (
                "The log mixes hosts, and pages with the same path count as one. To leave a host "
                "out, add `its.name/*` to `ignore_paths`."
            )
