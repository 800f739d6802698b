"""One job's crawler: the host allowlist, robots.txt, rate limiting and redirects."""

import math
import ssl
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from protego import Protego
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from coterie.core.ingestion.html.content import PageContent, extract_content
from coterie.core.ingestion.html.hosts import Endpoint
from coterie.core.ingestion.html.targets import FetchTarget, PageSkippedError, parse_target
from coterie.service.crawler import http_client
from coterie.service.crawler.http_client import MAX_BODY_BYTES, USER_AGENT, HttpResponse

MAX_REDIRECTS = 5
MAX_BUSY_RESPONSES = 3
MAX_ROBOTS_BYTES = 512 << 10

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_BUSY_STATUSES = (429, 503)
_GONE_STATUSES = (401, 403, 404, 410)
_CANCEL_CHECK_SECONDS = 0.1


class FetchDeferredError(Exception):
    """The page is left for a later job."""


@dataclass
class _HostThrottle:
    delay_seconds: float
    last_response_time: float = -math.inf
    retry_after_seconds: float = 0
    busy_count: int = 0


@dataclass
class Crawler:
    """Sends one request at a time. It calls `check_cancelled` while it waits."""

    allowlist: Collection[Endpoint]
    is_hidden: Callable[[FetchTarget], bool]
    delay_seconds: float
    timeout_seconds: float
    check_cancelled: Callable[[], None]

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + self.timeout_seconds
        self._tls_context = ssl.create_default_context()
        self._throttles = defaultdict[str, _HostThrottle](lambda: _HostThrottle(self.delay_seconds))
        self._addresses: dict[Endpoint, list[str]] = {}
        self._robots_rules: dict[FetchTarget, Protego | PageSkippedError] = {}

    def check_host_allowed(self, target: FetchTarget) -> None:
        if target.endpoint not in self.allowlist:
            raise PageSkippedError("unlisted_host", f"{target.authority} is not in fetch_hosts.")

    def check_allowed(self, target: FetchTarget) -> None:
        """Raise PageSkippedError unless `target` may be requested. It may fetch robots.txt."""
        self.check_host_allowed(target)
        if self.is_hidden(target):
            raise PageSkippedError("hidden", "It leads to the page of a hidden item.")
        if (robots := target.robots_target) not in self._robots_rules:
            self._robots_rules[robots] = self._fetch_robots_rules(robots)
        if isinstance(rules := self._robots_rules[robots], PageSkippedError):
            raise PageSkippedError(rules.reason, str(rules))
        if not rules.can_fetch(target.url, USER_AGENT):
            raise PageSkippedError("robots", f"The robots.txt of {target.authority} disallows it.")

    def fetch_page(self, target: FetchTarget) -> PageContent:
        response = self._follow_redirects(target, is_page=True)
        if response.status != 200:
            reason = "gone" if response.status in _GONE_STATUSES else "http_error"
            raise PageSkippedError(reason, f"The server returned status {response.status}.")
        if len(response.body) > MAX_BODY_BYTES:
            raise PageSkippedError("too_large", f"The body is over {MAX_BODY_BYTES:,} bytes.")
        return extract_content(response.body, response.headers.get("Content-Type", ""))

    def _fetch_robots_rules(self, robots: FetchTarget) -> Protego | PageSkippedError:
        """By RFC 9309, a 4xx allows everything, and an unreachable file allows nothing."""
        try:
            response = self._follow_redirects(robots, is_page=False)
            if response.status // 100 not in (2, 4):
                raise PageSkippedError("no_robots", f"It returned status {response.status}.")
        except PageSkippedError as error:
            reason = error.reason if error.reason in ("private_address", "tls") else "no_robots"
            return PageSkippedError(reason, f"Nothing is fetched without {robots.url}. {error}")
        rules = Protego.parse(response.body[:MAX_ROBOTS_BYTES].decode("utf-8-sig", "replace"))
        throttle = self._throttles[robots.endpoint.host]
        throttle.delay_seconds = max(throttle.delay_seconds, rules.crawl_delay(USER_AGENT) or 0)
        return rules

    def _follow_redirects(self, target: FetchTarget, is_page: bool) -> HttpResponse:
        for _ in range(MAX_REDIRECTS + 1):
            (self.check_allowed if is_page else self.check_host_allowed)(target)
            response = self._send_request(target, text_only=is_page)
            if response.status not in _REDIRECT_STATUSES or "Location" not in response.headers:
                return response
            target = parse_target(response.headers["Location"], target)
        raise PageSkippedError("redirects", f"It redirects more than {MAX_REDIRECTS} times.")

    def _send_request(self, target: FetchTarget, text_only: bool) -> HttpResponse:
        endpoint, throttle = target.endpoint, self._throttles[target.endpoint.host]
        self._wait_for_throttle(endpoint.host, throttle)
        addresses = self._addresses.get(endpoint)
        addresses = addresses or http_client.resolve_allowed_addresses(endpoint, self.allowlist)
        self._addresses[endpoint] = addresses
        try:
            response = http_client.fetch_url(target, addresses, self._tls_context, text_only)
        finally:
            throttle.last_response_time = time.monotonic()
        throttle.retry_after_seconds = 0
        if response.status in _BUSY_STATUSES:
            throttle.busy_count += 1
            with suppress(InvalidHeader, ValueError, OverflowError):
                header = response.headers.get("Retry-After", "0")
                throttle.retry_after_seconds = Retry().parse_retry_after(header)
            raise PageSkippedError("busy", f"The server returned status {response.status}.")
        return response

    def _wait_for_throttle(self, host: str, throttle: _HostThrottle) -> None:
        if throttle.busy_count >= MAX_BUSY_RESPONSES:
            raise FetchDeferredError(f"{host} was busy (429 or 503) {MAX_BUSY_RESPONSES} times.")
        if time.monotonic() >= self._deadline:
            raise FetchDeferredError("The job reached its time limit, max_seconds.")
        delay = max(throttle.delay_seconds * 2**throttle.busy_count, throttle.retry_after_seconds)
        if (request_time := throttle.last_response_time + delay) >= self._deadline:
            raise FetchDeferredError(f"A pause of {delay:g} seconds at {host} would time out.")
        while (remaining_seconds := request_time - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, _CANCEL_CHECK_SECONDS))
            self.check_cancelled()
