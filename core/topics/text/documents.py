"""Conversion of an item's title and text to terms, in any script."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from coterie.core.ingestion.html import content

TITLE_REPEATS = 3
SHORT_TEXT_LENGTH = 200
MIN_DOCUMENTS = 6  # for learning a topic tree

# Thai, Lao, Burmese, Khmer, kana and Han put no spaces between words.
_UNSPACED_RANGES = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff"
# Accents and vowel signs are part of a word, but `\w` does not match them.
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_LETTER = rf"[^\W\d_{_UNSPACED_RANGES}]"

UNSPACED_SCRIPT = re.compile(f"[{_UNSPACED_RANGES}]+")
WORD_PATTERN = re.compile(
    rf"(?<![^\W_{_UNSPACED_RANGES}]){_LETTER}(?:{_LETTER}+|[{_COMBINING_MARKS}]+)+"
)
_ASCII_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{2,}")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w+;")
_PLURAL_SUFFIX = re.compile(r"(?:(?<=ss)|(?<=[cs]h)|(?<=.x))es$|(?<=..[^su])s$")


class Document(NamedTuple):
    """`text` is plain or HTML. `url` is the item's URL, or else its id."""

    title: str = ""
    text: str = ""
    url: str = ""

    def has_text(self) -> bool:
        return bool(self.title.strip() or self.text.strip())


def get_document_text(document: Document, text_length: int | None = None) -> str:
    """Return the visible text, with the title repeated to increase its weight."""
    title, text = _to_plain_text(document.title), _to_plain_text(document.text)[:text_length]
    return "\n".join([title] * TITLE_REPEATS + [text]) if text else title


def tokenise(text: str) -> list[str]:
    """Split `text` into words, preserving case. Scripts without spaces yield character bigrams."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    runs = UNSPACED_SCRIPT.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return WORD_PATTERN.findall(text) + pairs


@lru_cache(maxsize=20_000)
def normalise_term(word: str) -> str:
    """Fold case and strip an English plural suffix."""
    word = word.casefold()
    if not word.endswith("s"):
        return word
    is_y_plural = len(word) > 5 and word.endswith("ies")
    return word[:-3] + "y" if is_y_plural else _PLURAL_SUFFIX.sub("", word)


def capitalise_words(name: str) -> str:
    """Capitalise the lower-case words, leaving words such as "iPod" and "DNA" unchanged."""
    return " ".join(word.capitalize() if word.islower() else word for word in name.split())


def _to_plain_text(text: str) -> str:
    if _MARKUP.search(text):
        text = content.extract_main_text(content.parse_html(text), whole_page=False)
    text = unicodedata.normalize("NFKC", text).strip()
    # Mostly upper-case text, such as "PAD 45x45cm", is no evidence of a word's usual case.
    is_short = len(text) <= SHORT_TEXT_LENGTH
    is_mostly_upper = is_short and sum(map(str.isupper, text)) > 2 * sum(map(str.islower, text))
    return text.lower() if is_mostly_upper or text.isupper() else text
