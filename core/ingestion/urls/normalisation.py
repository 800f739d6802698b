"""The normal form of a URL, by which log lines and catalogue items are matched."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import quote, quote_plus, unquote

from coterie.core.ingestion.urls import credentials
from coterie.core.ingestion.urls.credentials import contains_secret, is_credential_name, mask_path

MASKED_ADDRESS = "x.x.x.x"

_ORIGIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*+://([^/]*+)")
_SERVER_ESCAPE = re.compile(r'\\(?:x([0-9a-fA-F]{2})|(["\\]))')
_PARAMETER_SEPARATOR = re.compile(r"&(?:amp;)*")
_PORT = re.compile(r":(\d*+)\Z")
_INDEX_PAGES = ("index.html", "index.htm")
_PATH_SESSION = re.compile(r";(?:jsessionid|phpsessid|sessionid|sid)=.*", re.I | re.S)
_INVALID_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")

# Fast path for text that is already normalised. An IP address needs a colon or three dots.
_NORMALISED_PATH = re.compile(r"(?:/[\w~-]++(?:\.[\w~-]++){0,2}+)*+/?", re.A)
_NORMALISED_PARAMETER = re.compile(r"[\w-]*+(?:=[\w+-]*+(?:\.[\w+-]*+){0,2}+)?", re.A)

_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_IPV4 = re.compile(rf"(?:(?<!\d)|(?<=%..)){_OCTET}(?:\.{_OCTET}){{3}}(?!\d)", re.A)
_IPV6_GROUPS = r"[\da-f]{1,4}(?::[\da-f]{1,4})"
_IPV6 = re.compile(
    rf"(?<![\da-z])(?=[a-f:]{{0,9}}\d)"
    rf"(?:{_IPV6_GROUPS}{{7}}|(?:{_IPV6_GROUPS}{{0,6}})?::{_IPV6_GROUPS}{{0,6}}|{_IPV6_GROUPS}{{1,6}}::)(?![\da-z])",
    re.I | re.A,
)

_TRACKING_PARAMETERS = (
    r"(?:utm|mtm|pk|hsa|_hs|mc|_ga|gad|matomo|piwik)_.*|_hs(?:enc|mi)|__hs.*|__cf_.*|__utm.|_g[al]|_"
    r"|(?:g|d|fb|ms|tt|tw|y|ys)clid|msclkid|gclsrc|[gw]braid|igshid|srsltid|mkt_tok|li_fat_id|_kx"
)
_SESSION_PARAMETERS = (
    r"(?:j|php|asp)?sess(?:ion)?(?:[_-]?(?:id|key))?|aspsessionid.*|sid|oscsid|zenid|cfid|cftoken"
)
_DROPPED_PARAMETERS = re.compile(f"{_TRACKING_PARAMETERS}|{_SESSION_PARAMETERS}", re.S)


@dataclass(frozen=True)
class UrlRules:
    """If `keep_parameters` is None, only tracking, session and credential ones are dropped."""

    keep_parameters: tuple[str, ...] | None = None
    drop_parameters: tuple[str, ...] = ()
    fold_case: bool = False

    def is_parameter_kept(self, parameter: str) -> bool:
        name = parameter.lower()
        if name in map(str.lower, self.drop_parameters):
            return False
        if self.keep_parameters is None:
            return not (_DROPPED_PARAMETERS.fullmatch(name) or is_credential_name(name))
        return name in map(str.lower, self.keep_parameters)


def normalise_url(url: str, rules: UrlRules, keep_host: bool) -> str:
    """Return `/path?a=1&b=2` or `host/path?a=1&b=2` in ASCII. The function is idempotent.

    With `keep_host`, a URL that has no scheme and no leading slash starts with its host.
    """
    host, path, query = split_url(url)
    if keep_host and not host:
        host, _, rest = path.partition("/")
        path = f"/{rest}"
    page = mask_path(normalise_path(path, rules.fold_case))
    query = query and _normalise_query(page, query, rules)
    if keep_host:
        page = normalise_host(host) + page
    return f"{page}?{query}" if query else page


def list_url_forms(text: str, rules: UrlRules) -> list[str]:
    """Return the normal forms of `text` with and without its host, or [] if it is not a URL."""
    if "://" in text:
        return [normalise_url(text, rules, keep_host) for keep_host in (True, False)]
    return [normalise_url(text, rules, False)] if text.startswith("/") else []


def is_private_url(item_id: str, rules: UrlRules) -> bool:
    """Whether `item_id` is a URL with a credential or an e-mail address, masked or not.

    Ids that were posted or imported from a table are not in the normal form.
    """
    if "/" not in item_id and "=" not in item_id.partition("?")[2]:
        return False
    fragment = item_id.partition("#")[2]
    if fragment and (contains_secret(f"#{fragment}") or mask_path(fragment) != fragment):
        return True
    host, path, query = split_url(item_id)
    if "@" in host or credentials.MASKED_SEGMENT in mask_path(path) or _PATH_SESSION.search(path):
        return True
    parameters = _PARAMETER_SEPARATOR.split(query) if query else []
    for parameter in parameters:
        name = unquote(parameter.partition("=")[0]).lower()
        is_credential = is_credential_name(name) or re.fullmatch(_SESSION_PARAMETERS, name)
        if (is_credential and not rules.is_parameter_kept(name)) or contains_secret(parameter):
            return True
    return rules.keep_parameters is None and any(credentials.find_credentials(path, parameters))


def split_url(url: str) -> tuple[str, str, str]:
    """Return the host, path and query, with backslash escapes converted to percent-encoding."""
    if "\\" in url:
        url = _SERVER_ESCAPE.sub(lambda match: f"%{match[1] or match[2].encode().hex()}", url)
    path, _, query = url.strip().partition("#")[0].partition("?")
    if "://" in path and (match := _ORIGIN.match(path)):
        return match[1], path[match.end() :], query
    return "", path, query


def normalise_host(authority: str) -> str:
    name, port = authority.rpartition("@")[2], ""
    if match := _PORT.search(name):
        name, port = name[: match.start()], match[1].lstrip("0")
    name = _mask_addresses(_percent_decode(name, fold_case=True).strip("[]."))
    name = quote(_to_bytes(name), safe="")
    return f"{name}:{port}" if name and port.isascii() and port not in ("", "80", "443") else name


def normalise_path(path: str, fold_case: bool) -> str:
    if not _NORMALISED_PATH.fullmatch(path):
        path = _rewrite_path(path, fold_case)
    elif fold_case:
        path = path.lower()
    directory, _, name = path.rpartition("/")
    return f"{directory}/" if name in _INDEX_PAGES else path or "/"


def has_ip_address(text: str) -> bool:
    return _mask_addresses(text) != text


def _rewrite_path(path: str, fold_case: bool) -> str:
    segments, segment = list[str](), ""
    for raw_segment in path.split("/"):
        segment = _PATH_SESSION.sub("", _percent_decode(raw_segment, fold_case))
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(quote(_to_bytes(_mask_addresses(segment)), safe="!$&'()*+,;=:@"))
    if segment in ("", ".", ".."):
        segments.append("")
    return "/" + "/".join(segments)


def _normalise_query(path: str, query: str, rules: UrlRules) -> str:
    normalised = (_normalise_parameter(text, rules) for text in _PARAMETER_SEPARATOR.split(query))
    parameters, is_default = sorted(filter(None, normalised)), rules.keep_parameters is None
    dropped = set(credentials.find_credentials(path, parameters)) if is_default else ()
    return "&".join(parameter for parameter in parameters if parameter not in dropped)


def _normalise_parameter(raw_text: str, rules: UrlRules) -> str:
    """Return the normalised `name=value` pair, or "" if it is dropped."""
    name, equals, value = raw_text.partition("=")
    if _NORMALISED_PARAMETER.fullmatch(raw_text):
        if not rules.is_parameter_kept(name) or ("." in value and contains_secret(value)):
            return ""
        return raw_text.lower() if rules.fold_case else raw_text
    name = _percent_decode(name.replace("+", " "), rules.fold_case)
    if not rules.is_parameter_kept(name):
        return ""
    value = _percent_decode(value.replace("+", " "), rules.fold_case)
    # The value may be a nested URL, which is percent-encoded twice.
    if has_ip_address(f"{name}={value} {unquote(value)}") or contains_secret(f"{name}={value}"):
        return ""
    name = quote_plus(_to_bytes(name), safe="!$'()*,/:@")
    return name + equals + quote_plus(_to_bytes(value), safe="!$'()*,/:@;=")


def _percent_decode(text: str, fold_case: bool) -> str:
    """Decode `text`. Invalid UTF-8 becomes lone surrogates, which `_to_bytes` restores."""
    if not text.isascii():
        text = quote(_to_bytes(_INVALID_SURROGATE.sub("\ufffd", text)), safe="%")
    text = unquote(text, errors="surrogateescape")
    return text.lower() if fold_case else text


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _mask_addresses(text: str) -> str:
    if text.count(".") >= 3:
        text = _IPV4.sub(MASKED_ADDRESS, text)
    return _IPV6.sub(MASKED_ADDRESS, text) if text.count(":") >= 2 else text


def find_matching_glob(globs: tuple[str, ...], host: str, target: str, rules: UrlRules) -> str:
    """Return the first glob that matches the normal form, with or without host and query, or "".

    Both are percent-decoded, so that `/café/*` matches `/caf%C3%A9/`.
    """
    host = normalise_host(split_url(target)[0] or host)
    url = normalise_url(target, rules, keep_host=False)
    forms = {start + end for start in ("", host) for end in (url, url.partition("?")[0])}
    return next((glob for glob in globs if any(_match_decoded(glob, forms, rules))), "")


def matches_id(globs: tuple[str, ...], item_id: str, rules: UrlRules) -> bool:
    """Whether one glob matches all of `item_id`, and of its normal form if it is a path.

    So `/blog/*` does not match `/blog/../order/1`.
    """
    texts = [item_id, normalise_url(item_id, rules, False)] if item_id[:1] == "/" else [item_id]
    return any(all(_match_decoded(glob, texts, rules)) for glob in globs)


def _match_decoded(glob: str, texts: Iterable[str], rules: UrlRules) -> Iterator[bool]:
    fold = str.lower if rules.fold_case else str
    return (is_glob_match(fold(unquote(glob)), fold(unquote(text))) for text in texts)


def is_glob_match(glob: str, text: str) -> bool:
    """Match with `*` as the only wildcard. `fnmatch` does not backtrack exponentially."""
    return fnmatchcase(text, glob.replace("[", "[[]").replace("?", "[?]"))
