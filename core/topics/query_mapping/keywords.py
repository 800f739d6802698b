"""Extraction of keywords (lemmas without stop words) from queries and topic labels."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

# English, and those of other Western languages that are not also English words.
_STOP_WORD_TEXT = """
    a an the this that these those some any each every no not etc
    about across after against among at before between by during for from in into of on onto
    per than through to toward towards upon versus via vs with within without
    and as because but if nor or so whether while
    i me my we our you your he him his she her its they them their
    how what when where which who whom whose why
    am is are was were be been being do does did has have had could should would
    au aux avec dans de des du en et la le les ou sur un une
    da das del della der di e ein eine el het il las los mit oder para por und von y
"""
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
_ACCENTS = re.compile("[\u0300-\u036f]")
_POSSESSIVE = re.compile("['\u2019]s\\b")
# Thai, kana and Han, which put no spaces between words.
_UNSPACED_SCRIPT = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+)")


@lru_cache(maxsize=4096)
def extract_keywords(text: str) -> tuple[str, ...]:
    """Return the keywords of `text` in order, with case and accents folded."""
    return tuple(_lemmatise(token) for token in _tokenise(text) if token not in _STOP_WORDS)


def _tokenise(text: str) -> Iterator[str]:
    # `\w` would split the words of Indic scripts at each vowel sign, which is a combining mark.
    folded = _POSSESSIVE.sub("", _fold_text(text))
    spaced = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    for run in _UNSPACED_SCRIPT.sub(r" \1 ", spaced).split():
        if _UNSPACED_SCRIPT.match(run):
            yield from (run[start : start + 2] for start in range(max(1, len(run) - 1)))
        else:
            yield run


def _fold_text(text: str) -> str:
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", unaccented)


@lru_cache(maxsize=16384)
def _lemmatise(token: str) -> str:
    # Two letters are an abbreviation, which the dictionary misreads: `ai` as a form of `be`.
    if len(token) <= 2 or not token.isascii():
        return token
    from simplemma import lemmatize  # Only sites with queries load the dictionary.

    # Twice, so that `paintings` and `painting` both reach `paint`.
    return _fold_text(lemmatize(lemmatize(token, "en"), "en"))


# Maps a keyword, or several joined by spaces, to its synonyms in order of preference.
type SynonymLookup = Callable[[str], Sequence[str]]


def create_synonym_lookup(
    site_synonyms: Mapping[str, Sequence[str]], thesaurus: SynonymLookup | None
) -> SynonymLookup:
    """Look up `site_synonyms` first and then, for a single word, `thesaurus`."""
    synonyms_by_phrase: dict[str, list[str]] = {}
    for phrase, synonyms in site_synonyms.items():
        synonyms_by_phrase.setdefault(" ".join(extract_keywords(phrase)), []).extend(synonyms)

    def find_synonyms(phrase: str) -> Sequence[str]:
        general = thesaurus(phrase) if thesaurus and " " not in phrase else ()
        return [*synonyms_by_phrase.get(phrase, ()), *general]

    return find_synonyms
