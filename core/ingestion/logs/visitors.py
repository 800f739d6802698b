"""Identifying the visitor of a request: by login name, else by cookie, else by address."""

import re
from collections.abc import Callable
from ipaddress import ip_address

from coterie.core.ingestion.logs.requests import coalesce_columns, join_columns, map_column, memoise
from coterie.core.ingestion.records.columns import EncodedColumn
from coterie.core.ingestion.records.ids import is_placeholder, normalise_address
from coterie.core.ingestion.urls.normalisation import has_ip_address
from coterie.core.runtime.arrays import Mask

type Columns = dict[str, EncodedColumn]

MAX_HOPS = 20

_PRIVATE_ADDRESS = re.compile(
    r"(?:10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))"
    r"\.[\d.]++$|::1$|f[cd]..:|fe80:|unix:|localhost$|-?$"
)


# Apache and nginx write `\xhh`, and Squid `%hh`. None of them escapes an ASCII letter or digit.
# `\t` and `\n` are not decoded, because IIS writes `CORP\tom` unescaped.
_ESCAPE = re.compile(rb'\\([\\"])|(?:\\x|%)([2-9a-fA-F][0-9a-fA-F])')


class VisitorReader:
    """Extracts visitor columns. Cookies and addresses are returned only as `hasher` digests."""

    def __init__(self, cookie: str | None, hasher: Callable[[str], str]) -> None:
        self._cookie_pattern = cookie and re.compile(
            rf'(?<![^;,"\s]){re.escape(cookie)}=(?:\\?"|\\x22)?+([^;,"\\\s]*+)'
        )
        # `hasher` encodes its argument as UTF-8, so lone surrogates must be escaped first.
        self._hash_identifier = memoise(
            lambda text: text and hasher(text.encode(errors="backslashreplace").decode())
        )
        self._hash_client = memoise(lambda text: self._hash_identifier(_parse_address(text)))
        self._hash_origin = memoise(lambda hops: self._hash_identifier(_find_origin_address(hops)))

    def read_visitors(self, columns: Columns, rows: Mask) -> Columns:
        """Return three columns. At most one is non-empty in each of `rows`, and none elsewhere."""
        users = logins = map_column(columns["login"], _parse_login, rows)
        has_login = logins.is_nonempty()
        if any(logins.values):
            users = map_column(join_columns(columns["client"], logins), _parse_user, has_login)
        login_addresses = map_column(logins, self._hash_client, rows & ~users.is_nonempty())
        cookies = map_column(columns["cookies"], self._hash_cookie, rows & ~has_login)
        client_addresses = self._hash_addresses(columns, rows & ~has_login & ~cookies.is_nonempty())
        addresses = coalesce_columns(login_addresses, client_addresses)
        deduplicated = map_column(addresses, str, addresses.is_nonempty())
        return {"user": users, "cookie": cookies, "address": deduplicated}

    def _hash_cookie(self, cookies: str) -> str:
        match = self._cookie_pattern and self._cookie_pattern.search(cookies)
        return self._hash_identifier(match[1]) if match and not is_placeholder(match[1]) else ""

    def _hash_addresses(self, columns: Columns, rows: Mask) -> EncodedColumn:
        client, forwarded = columns["client"], columns["forwarded"]
        if all(value in ("", "-") for value in forwarded.values):
            return map_column(client, self._hash_client, rows)
        return map_column(join_columns(forwarded, client), self._hash_origin, rows)


def _parse_login(text: str) -> str:
    """Return "" for a placeholder, such as the two quotes that Apache logs for an empty name."""
    return "" if is_placeholder(text) else text


def _parse_user(client_and_login: str) -> str:
    """Return the decoded login name, or "" if it reveals an address or the client's host name."""
    client, _, login = client_and_login.partition("\n")
    is_address = has_ip_address(login) or _parse_address(login) == _parse_address(client)
    return "" if is_address else decode_login(login)


def _parse_address(text: str) -> str:
    return "" if text == "-" else normalise_address(text)


def _find_origin_address(forwarded_and_client: str) -> str:
    """Return the nearest public hop, or the furthest hop if all are private.

    A client can forge X-Forwarded-For, so only entries added by a private proxy are trusted.
    """
    forwarded, _, client = forwarded_and_client.rpartition("\n")
    origin = _parse_address(client)
    for hop in reversed(forwarded.split(",")[-MAX_HOPS:]):
        if not _PRIVATE_ADDRESS.match(origin):
            break
        try:
            origin = str(ip_address(normalise_address(hop)))
        except ValueError:
            break
    return origin


def decode_login(login: str) -> str:
    """Decode escaped bytes as UTF-8, else as Latin-1 letters, else return `login` unchanged."""
    if "\\" not in login and "%" not in login:
        return login

    def decode_escape(escape: re.Match[bytes]) -> bytes:
        byte = escape[1] or bytes([int(escape[2], 16)])
        return escape[0] if byte.isalnum() else byte

    decoded = _ESCAPE.sub(decode_escape, login.encode(errors="surrogatepass"))
    try:
        return decoded.decode()
    except UnicodeDecodeError:
        text = decoded.decode("latin-1")
        is_latin_1 = login.isascii() and all(char.isascii() or char >= "À" for char in text)
        return text if is_latin_1 else login
