"""Extraction of the title and the visible main text from fetched pages and item HTML."""

from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from coterie.core.ingestion.html.targets import PageSkippedError

TEXT_MEDIA_TYPES = ("text/html", "application/xhtml+xml", "text/plain")
MAX_TITLE_CHARACTERS = 2_000
MAX_TEXT_CHARACTERS = 100_000
# Parsing time is quadratic in the nesting depth, and parsing cannot be interrupted.
MAX_TAGS = 20_000

_BOILERPLATE_SELECTOR = (
    "script, style, noscript, template, svg, iframe, nav, aside, footer, dialog, button, select, "
    "[hidden], [role=navigation], [role=banner], [role=contentinfo], [role=complementary], "
    "[role=search]"
)
_INLINE_TAGS = ["b", "i", "u", "em", "strong", "mark", "sub", "sup", "wbr"]


class PageContent(NamedTuple):
    title: str
    text: str


def parse_media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def extract_content(body: bytes, content_type: str) -> PageContent:
    if (media_type := parse_media_type(content_type)) not in TEXT_MEDIA_TYPES:
        raise PageSkippedError("not_text", "It is neither HTML nor plain text.")
    title, text = "", html_to_unicode(content_type, body)[1]
    if media_type != "text/plain":
        tree = parse_html(text)
        heading = tree.css_first("head > title") or tree.css_first("h1")
        title = _normalise_text(heading.text(), MAX_TITLE_CHARACTERS) if heading else ""
        text = extract_main_text(tree, whole_page=True)
    return PageContent(title, _normalise_text(text, MAX_TEXT_CHARACTERS))


def _normalise_text(text: str, max_length: int) -> str:
    return " ".join(text.replace("\0", " ").split())[:max_length]


def parse_html(html: str) -> LexborHTMLParser:
    return LexborHTMLParser("<".join(html.split("<", MAX_TAGS)[:MAX_TAGS]))


def extract_main_text(tree: LexborHTMLParser, whole_page: bool) -> str:
    """Return the visible text. With `whole_page`, keep only a sole article, or drop the header."""
    if (body := tree.body) is None:
        return ""
    _remove_nodes(body, _BOILERPLATE_SELECTOR)
    main = _find_unique_node(body, "main, [role=main]")
    if whole_page and main is None and (main := _find_unique_node(body, "article")) is None:
        _remove_nodes(body, "header:not(article header)")
    main = main or body
    main.unwrap_tags(_INLINE_TAGS, delete_empty=True)
    main.merge_text_nodes()
    return main.text(separator=" ")


def _find_unique_node(body: LexborNode, selector: str) -> LexborNode | None:
    nodes = set(body.css(selector))
    return nodes.pop() if len(nodes) == 1 else None


def _remove_nodes(body: LexborNode, selector: str) -> None:
    # A page may hide its whole body until a script has run.
    for node in body.css(f"body :is({selector})"):
        node.decompose(recursive=False)
