"""Detection of URLs that differ in their normal form but address the same page."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import filterfalse
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from coterie.core.ingestion.urls.normalisation import UrlRules, normalise_url

_HOST_PREFIX = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/")
_INDEX_PAGE = re.compile(r"/(index|default)\.(html?|php|aspx?|jsp)$")
_SCRIPT_PATH = re.compile(r"^$|\.(php\d?|aspx?|jsp|cgi|pl|cfm|do|action)$")
_PRESENTATION_PARAMETER = re.compile(
    r"varia(nt|tion)(_?id)?|attribute_.*|colou?r|size|ref|referrer|source|lang|locale|currency"
    r"|sort|order(by)?|print|amp|preview"
)
_IDENTIFYING_PARAMETER = re.compile(r".*id|[pqsv]|sku|slug|name|title|item|product|article|query")
_DEFAULT_RULES = UrlRules()


class PageUrl(NamedTuple):
    """`host` is empty if unknown. `path` is case-folded, with no trailing slash or index page."""

    host: str
    path: str
    parameters: frozenset[tuple[str, str]]


def parse_page_url(name: str) -> PageUrl | None:
    """Parse the item id or alias `name`. Return None if it is not a URL."""
    has_host = not name.startswith("/")
    if has_host and "://" not in name and not _HOST_PREFIX.match(name):
        return None
    location, _, query = normalise_url(name, _DEFAULT_RULES, has_host).partition("?")
    host, slash, path = location.partition("/")
    path = _INDEX_PAGE.sub("", unquote(slash + path).casefold().rstrip("/"))
    parameters = frozenset((key.lower(), value) for key, value in parse_qsl(query, True))
    return PageUrl(host.removeprefix("www."), path, parameters)


def is_variant(candidate: PageUrl, page: PageUrl) -> bool:
    """Whether `candidate` addresses `page`, possibly with additional query parameters."""
    if candidate.path != page.path or not page.parameters <= candidate.parameters:
        return False
    if candidate.host and page.host and candidate.host != page.host:
        return False
    names = (name for name, _ in candidate.parameters - page.parameters)
    additional = list(filterfalse(_PRESENTATION_PARAMETER.fullmatch, names))
    has_identifier = any(_IDENTIFYING_PARAMETER.fullmatch(name) for name, _ in page.parameters)
    if _SCRIPT_PATH.search(page.path) and not has_identifier:
        # The root and scripts select the page by parameters of any name.
        return not additional
    if not page.parameters and re.search(r"\d", page.path.rpartition("/")[2]):
        return True
    return not any(map(_IDENTIFYING_PARAMETER.fullmatch, additional))


class VariantIndex:
    """An index from URL path to the indexes of the item ids with that path."""

    def __init__(self, item_ids: Iterable[str]) -> None:
        self._by_path = defaultdict[str, list[tuple[int, PageUrl]]](list)
        for index, item_id in enumerate(item_ids):
            if url := parse_page_url(item_id):
                self._by_path[url.path].append((index, url))

    def find_variants(self, names_by_item: Mapping[int, list[str]]) -> list[int]:
        """Return the indexes of all variants of the items, each given by its id and aliases."""
        indexes: list[int] = []
        for names in names_by_item.values() if self._by_path else ():
            pages = set(filter(None, map(parse_page_url, names)))
            # An alias without a host is derived from the URL, and must not match other hosts.
            pages -= {page._replace(host="") for page in pages if page.host}
            for page in pages:
                candidates = self._by_path.get(page.path, ())
                indexes += [index for index, url in candidates if is_variant(url, page)]
        return indexes
