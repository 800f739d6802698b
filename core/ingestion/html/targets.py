"""Resolving items and redirects to the URL to fetch."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from urllib3.util import parse_url

from coterie.core.ingestion.html.hosts import DEFAULT_PORTS, Endpoint, canonicalise_host


class PageSkippedError(Exception):
    """`reason` is the machine-readable key under which the skipped page is counted."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class FetchTarget:
    """A URL that is parsed once, so that validation and the request cannot disagree on it."""

    scheme: str
    endpoint: Endpoint
    path: str = "/"

    @property
    def authority(self) -> str:
        host, port = self.endpoint
        return host if port == DEFAULT_PORTS[self.scheme] else f"{host}:{port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    @property
    def robots_target(self) -> FetchTarget:
        return replace(self, path="/robots.txt")


def parse_target(url: str, base: FetchTarget | None = None) -> FetchTarget:
    """Parse `url` relative to `base`. Errors do not quote it, since it may contain a secret."""
    try:
        parts = parse_url(urljoin(base.url, url) if base else url)
        host = canonicalise_host(parts.host or "")
    except ValueError:
        raise PageSkippedError("bad_url", "The URL has no usable host or port.") from None
    if parts.scheme not in DEFAULT_PORTS or parts.auth is not None:
        raise PageSkippedError("bad_url", "The URL is not http or https, or it holds a login.")
    port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
    return FetchTarget(parts.scheme, Endpoint(host, port), parts.request_uri)


def infer_base_target(allowlist: Collection[Endpoint]) -> FetchTarget | None:
    """Return the root URL of the only host in `allowlist`, if its port is unambiguous."""
    hosts, ports = {host for host, _ in allowlist}, {port for _, port in allowlist}
    if len(hosts) != 1:
        return None
    if 443 in ports and ports <= {80, 443}:
        return FetchTarget("https", Endpoint(hosts.pop(), 443))
    return FetchTarget("http", Endpoint(hosts.pop(), ports.pop())) if len(ports) == 1 else None


def resolve_item_target(
    item_id: str, url: str | None, base: FetchTarget | None, allowlist: Collection[Endpoint]
) -> FetchTarget:
    """Return the target for `url`, or else for an `item_id` that is a URL, path or `host/path`."""
    if not url:
        url = item_id if item_id[0] == "/" or "://" in item_id.partition("?")[0] else None
    if not url:
        return _resolve_proxy_item(item_id, base, allowlist)
    if base is None and "://" not in url.partition("?")[0]:
        raise PageSkippedError("no_base_url", "It names no host. Give the fetch a base_url.")
    return parse_target(url, base)


def _resolve_proxy_item(
    item_id: str, base: FetchTarget | None, allowlist: Collection[Endpoint]
) -> FetchTarget:
    authority, slash, _ = item_id.partition("/")
    host = authority.partition(":")[0]
    if not slash or not ("." in host or any(host == endpoint.host for endpoint in allowlist)):
        raise PageSkippedError("no_url", "It has no url, and its id is not one.")
    # The id has no scheme. The default is HTTP, since a proxy cannot log the paths of HTTPS.
    if base and base.authority == authority:
        return parse_target(f"{base.scheme}://{item_id}")
    only_https = {port for name, port in allowlist if name == authority} & {80, 443} == {443}
    return parse_target(f"{'https' if only_https else 'http'}://{item_id}")
