"""Filtering the requests of any log format down to page views."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from coterie.core.ingestion.logs import page_filter
from coterie.core.ingestion.logs.bots import is_bot
from coterie.core.ingestion.logs.requests import RequestBatch, join_columns, map_column, memoise
from coterie.core.ingestion.logs.visitors import VisitorReader
from coterie.core.ingestion.records.columns import EncodedColumn
from coterie.core.ingestion.records.events import EventBatch
from coterie.core.ingestion.records.ids import MAX_ID_BYTES, parse_id
from coterie.core.ingestion.records.times import DAY_MS
from coterie.core.ingestion.urls import normalisation
from coterie.core.ingestion.urls.normalisation import UrlRules, normalise_url, split_url
from coterie.core.runtime.arrays import Mask

_NO_URL = "no_url"


@dataclass(frozen=True)
class CleaningRules:
    """A site's log settings. The paths are globs, and `keep_paths` always count as pages."""

    urls: UrlRules = field(default_factory=UrlRules)
    visitor_cookie: str | None = None
    ignore_paths: tuple[str, ...] = ()
    keep_paths: tuple[str, ...] = ()
    bot_agents: tuple[str, ...] = ()
    keep_bots: bool = False


class LogCleaner:
    """Classifies each line independently, so a file may be split at any line.

    `robot_visitors` collects (field, identifier, UTC day) for each request of robots.txt.
    """

    def __init__(self, rules: CleaningRules, is_proxy: bool, hasher: Callable[[str], str]) -> None:
        self.robot_visitors: set[tuple[str, str, int]] = set()
        self._rules, self._is_proxy = rules, is_proxy
        self._visitor_reader = VisitorReader(rules.visitor_cookie, hasher)
        self._classify_path = memoise(page_filter.classify_path)
        self._classify_host = memoise(page_filter.classify_host)
        self._normalise_url = memoise(partial(normalise_url, rules=rules.urls, keep_host=is_proxy))
        self._classify_agent = memoise(lambda text: "bot" if is_bot(text, rules.bot_agents) else "")

    def extract_page_views(self, requests: RequestBatch) -> EventBatch:
        validator, times, columns = requests
        is_valid = validator.is_valid  # The validator updates this mask in place.

        def ignore_by(column: EncodedColumn, classify: Callable[[str], str], rows: Mask) -> None:
            reasons, codes = map_column(column, classify, rows)
            for code, reason in enumerate(reasons[1:], 1):
                validator.ignore_rows(codes == code, reason)

        status = columns["status"]
        status_reasons = validator.parse_column("status", status, page_filter.classify_status, "")
        target_reasons = map_column(columns["target"], self._classify_target, is_valid)
        self._record_robots(requests, _find_rows_equal(target_reasons, page_filter.ROBOTS_REASON))
        ignore_by(columns["method"], page_filter.classify_method, is_valid)
        ignore_by(EncodedColumn(status_reasons, status.codes), str, is_valid)
        has_no_url = _find_rows_equal(target_reasons, _NO_URL)
        validator.reject_rows(has_no_url, "asks for neither a path nor a URL")
        validator.ignore_rows(self._match_globs(requests, self._rules.ignore_paths), "ignored_path")
        is_filterable = ~self._match_globs(requests, self._rules.keep_paths)
        ignore_by(target_reasons, str, is_filterable)
        ignore_by(columns["content_type"], page_filter.classify_content_type, is_filterable)
        if not self._rules.keep_bots:
            ignore_by(columns["agent"], self._classify_agent, is_valid)

        items = map_column(columns["target"], self._normalise_url, is_valid)
        is_too_long = np.fromiter(map(len, items.values), np.int64) > MAX_ID_BYTES
        validator.ignore_rows(is_too_long[items.codes], "long_url")
        visitors = self._read_visitors(requests, is_valid)
        has_visitor = np.any([column.is_nonempty() for column in visitors.values()], axis=0)
        validator.reject_rows(~has_visitor, "has no client address, login name or visitor cookie")
        views = {"item": items} | visitors
        views = {name: column.select(is_valid) for name, column in views.items()}
        time_pairs = np.column_stack([times[is_valid]] * 2)
        return EventBatch(validator.line_numbers[is_valid], time_pairs, views)

    def _read_visitors(self, requests: RequestBatch, rows: Mask) -> dict[str, EncodedColumn]:
        validator, _, columns = requests
        visitors = self._visitor_reader.read_visitors(columns, rows)
        validator.parse_column("login name", visitors["user"], lambda id: id and parse_id(id), "")
        return visitors

    def _classify_target(self, target: str) -> str:
        host, path, query = split_url(target)
        if not host and not path.startswith("/"):
            return _NO_URL
        reason = self._classify_path(path)
        if self._is_proxy and reason != page_filter.ROBOTS_REASON:
            reason = self._classify_host(host) or reason
        return reason or (query and page_filter.classify_query(query))

    def _record_robots(self, requests: RequestBatch, rows: Mask) -> None:
        validator, times, _ = requests
        if rows.any() and not self._rules.keep_bots:
            for name, column in self._read_visitors(requests, rows).items():
                is_robot = column.is_nonempty() & validator.is_valid
                codes, days = column.codes[is_robot].tolist(), (times[is_robot] // DAY_MS).tolist()
                for code, day in zip(codes, days, strict=True):
                    self.robot_visitors.add((name, column.values[code], day))
        validator.ignore_rows(rows, page_filter.ROBOTS_REASON)

    def _match_globs(self, requests: RequestBatch, globs: tuple[str, ...]) -> Mask:
        validator, _, columns = requests
        if not globs:
            return np.zeros_like(validator.is_valid)

        def match_url(host_and_target: str) -> str:
            host, _, target = host_and_target.partition("\n")
            return normalisation.find_matching_glob(globs, host, target, self._rules.urls)

        urls = join_columns(columns["host"], columns["target"])
        return map_column(urls, match_url, validator.is_valid).is_nonempty()


def _find_rows_equal(column: EncodedColumn, value: str) -> Mask:
    return np.array([text == value for text in column.values])[column.codes]
