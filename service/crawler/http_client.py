"""One GET request to a validated address, with limits on time and size."""

import socket
import ssl
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from typing import NamedTuple

from urllib3 import HTTPHeaderDict
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError

from coterie import __version__
from coterie.core.ingestion.html.content import TEXT_MEDIA_TYPES, parse_media_type
from coterie.core.ingestion.html.hosts import Endpoint, is_address_allowed
from coterie.core.ingestion.html.targets import FetchTarget, PageSkippedError

USER_AGENT = "CoterieBot"
CONNECT_TIMEOUT_SECONDS = 3
REQUEST_TIMEOUT_SECONDS = 10
MAX_ADDRESSES = 3
MAX_BODY_BYTES = 2 << 20

_HEADERS = {
    "User-Agent": f"{USER_AGENT}/{__version__}",
    "Accept": ", ".join(TEXT_MEDIA_TYPES),
    "Accept-Encoding": "gzip",
    "Connection": "close",
}


class HttpResponse(NamedTuple):
    """`body` is decompressed, and truncated one byte after `MAX_BODY_BYTES`."""

    status: int
    headers: HTTPHeaderDict
    body: bytes


def resolve_allowed_addresses(endpoint: Endpoint, allowlist: Collection[Endpoint]) -> list[str]:
    host, port = endpoint
    try:
        records = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except OSError:
        raise PageSkippedError("unreachable", f"{host} does not resolve.") from None
    addresses = dict.fromkeys(str(address[0]) for *_, address in records)
    if usable := [address for address in addresses if is_address_allowed(address, port, allowlist)]:
        return usable[:MAX_ADDRESSES]
    advice = "To allow that, add the address itself to fetch_hosts, with the same port."
    raise PageSkippedError("private_address", f"{host} has no public address. {advice}")


def fetch_url(
    target: FetchTarget, addresses: Sequence[str], tls: ssl.SSLContext, text_only: bool
) -> HttpResponse:
    """Connect to one of `addresses`. The host name is sent and verified, but not resolved again."""
    try:
        with _open_socket(addresses, target.endpoint.port) as plain, _enforce_timeout(plain):
            if target.scheme == "http":
                return _send_request(plain, target, text_only)
            with tls.wrap_socket(plain, server_hostname=target.endpoint.host.strip("[]")) as secure:
                return _send_request(secure, target, text_only)
    except ssl.SSLCertVerificationError as error:
        raise PageSkippedError("tls", f"{target.authority}: {error.verify_message}") from None
    except (OSError, HTTPException, HTTPError, ValueError) as error:
        message = f"{target.authority} sent no valid response ({type(error).__name__})."
        raise PageSkippedError("unreachable", message) from None


def _open_socket(addresses: Sequence[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), CONNECT_TIMEOUT_SECONDS)
    return socket.create_connection((addresses[-1], port), CONNECT_TIMEOUT_SECONDS)


@contextmanager
def _enforce_timeout(sock: socket.socket) -> Iterator[None]:
    """A socket's timeout restarts with each byte, so a timer shuts the connection down instead."""
    expired = threading.Event()
    sock.settimeout(None)
    # `wrap_socket` detaches the original socket, so keep a duplicate of its descriptor.
    duplicate = sock.dup()

    def shut_down() -> None:
        expired.set()
        with suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(REQUEST_TIMEOUT_SECONDS, shut_down)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        duplicate.close()
        # A truncated body may look complete.
        if expired.is_set():
            raise PageSkippedError("timeout", f"It timed out after {REQUEST_TIMEOUT_SECONDS} s.")


def _send_request(sock: socket.socket, target: FetchTarget, text_only: bool) -> HttpResponse:
    """A bare connection uses no proxies, cookies, credentials, retries or redirects."""
    with closing(HTTPConnection(*target.endpoint, timeout=None)) as connection:
        connection.sock = sock
        headers = _HEADERS | {"Host": target.authority}
        connection.request("GET", target.path, headers=headers, preload_content=False)
        with connection.getresponse() as response:
            is_text = parse_media_type(response.headers.get("Content-Type", "")) in TEXT_MEDIA_TYPES
            needs_body = 200 <= response.status < 300 and (is_text or not text_only)
            body = response.read(MAX_BODY_BYTES + 1) if needs_body else b""
            return HttpResponse(response.status, response.headers, body)
