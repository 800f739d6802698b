"""Synonyms from WordNet's database files, whose format is in the manual page wndb(5WN)."""

import mmap
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

DEFAULT_DIRECTORY = "/usr/share/wordnet"
# Nouns first, since topics are named by them.
_PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")


def open_wordnet() -> Callable[[str], Sequence[str]] | None:
    """Return a function from a lemma to its synonyms, with the commonest senses first."""
    directory = Path(os.environ.get("WNSEARCHDIR") or DEFAULT_DIRECTORY)
    files = [
        directory / f"{kind}.{part}" for kind in ("index", "data") for part in _PARTS_OF_SPEECH
    ]
    return partial(_find_synonyms, directory) if all(file.is_file() for file in files) else None


@lru_cache(maxsize=8192)
def _find_synonyms(directory: Path, word: str) -> tuple[str, ...]:
    if not (word and word.isascii()):
        return ()
    lemma = word.lower().replace(" ", "_").encode()
    synonyms = dict.fromkeys(
        synonym
        for part in _PARTS_OF_SPEECH
        for offset in _find_sense_offsets(_map_file(directory, f"index.{part}"), lemma)
        for synonym in _read_synset(_map_file(directory, f"data.{part}"), offset)
    )
    return tuple(synonym for synonym in synonyms if synonym.lower() != word.lower())


@cache
def _map_file(directory: Path, name: str) -> mmap.mmap:
    """Threads share it, so it is read by slices and never through its file position."""
    with (directory / name).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _find_sense_offsets(index: mmap.mmap, lemma: bytes) -> list[int]:
    """The index is sorted. A line has the lemma, the part of speech and the number of senses, and
    ends with the senses' offsets in the data file.
    """
    prefix = lemma + b" "
    line = _read_line(index, bisect_left(range(len(index)), prefix, key=partial(_read_line, index)))
    if not line.startswith(prefix):
        return []
    fields = line.split()
    return [int(offset) for offset in fields[-int(fields[2]) :]]


def _read_synset(data: mmap.mmap, offset: int) -> Iterator[str]:
    """The fourth field is the word count, in hexadecimal. Each word is followed by its lex_id."""
    fields = _read_line(data, offset).decode().split()
    for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2]:
        # An adjective may end in a syntactic marker, such as `(p)`.
        yield word.partition("(")[0].replace("_", " ")


def _read_line(file: mmap.mmap, position: int) -> bytes:
    return file[file.rfind(b"\n", 0, position) + 1 : file.find(b"\n", position)]
