"""Reading a taxonomy file of any supported format into topic paths."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from coterie.core.ingestion.records.diagnostics import (
    ImportDiagnostics,
    UnreadableFileError,
    quote_sample,
)
from coterie.core.ingestion.records.ids import validate_text
from coterie.core.ingestion.records.lines import split_lines
from coterie.core.ingestion.tabular.detection import reject_workbook
from coterie.core.ingestion.taxonomy.paths import parse_topic_lines
from coterie.core.ingestion.taxonomy.skos import build_concept_paths, read_concepts
from coterie.core.model.schema import TopicPath

MAX_FILE_LENGTH = 50_000_000
MAX_LINES = 2_000_000
MAX_TOPICS = 100_000
MAX_DEPTH = 20
MAX_NAME_LENGTH = 200

_XML = re.compile(r"\s*<([?!]|[\w:.-]+\s+[\w:]+\s*=|[\w:.-]+>\s*<(?!\w+://))")
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_TURTLE = re.compile(
    r"^[ \t]*(@prefix\s|@base\s|PREFIX\s+\w*:|(?i:prefix\s+[\w.-]*:|base)\s*<\w+:"
    r"|(<\w+:[^>\s]+>|_:\w+)\s+(<|a\s))",
    re.M,
)


class ParsedTaxonomy(NamedTuple):
    """`paths` contains each topic once, after its parent, including implied ancestors."""

    format: str
    paths: list[TopicPath]
    accepted_count: int
    duplicate_count: int


def read_taxonomy(
    chunks: Iterable[str], diagnostics: ImportDiagnostics, language: str | None = None
) -> ParsedTaxonomy:
    text = _read_bounded_text(chunks)
    reject_workbook(text)
    if syntax := _detect_rdf_syntax(text):
        concepts = read_concepts(text, syntax, MAX_FILE_LENGTH, language, diagnostics)
        rows = build_concept_paths(concepts, MAX_DEPTH, diagnostics)
        return _build_taxonomy("skos", rows, diagnostics)
    lines = [line for block in split_lines([text], diagnostics) for line in block.lines]
    return _build_taxonomy("lines", parse_topic_lines(lines, diagnostics), diagnostics)


def _detect_rdf_syntax(text: str) -> str | None:
    if _XML.match(text):
        return "XML"
    if _JSON.match(text) or re.search(r'"@(context|graph|id)"\s*:', text[:10_000]):
        return "JSON-LD"
    return "Turtle" if _TURTLE.search(text[:10_000]) else None


def _read_bounded_text(chunks: Iterable[str]) -> str:
    parts, length, line_count = list[str](), 0, 0
    for chunk in chunks:
        parts.append(chunk)
        length, line_count = length + len(chunk), line_count + chunk.count("\n")
        if length > MAX_FILE_LENGTH or line_count > MAX_LINES:
            limits = f"{MAX_FILE_LENGTH:,} characters and {MAX_LINES:,} lines"
            raise UnreadableFileError(f"A taxonomy may have {limits}.")
    return "".join(parts)


def _build_taxonomy(
    format: str, rows: Iterator[tuple[int, TopicPath]], diagnostics: ImportDiagnostics
) -> ParsedTaxonomy:
    topics, listed_paths, row_count = dict[TopicPath, None](), set[TopicPath](), 0
    for line, path in rows:
        try:
            _validate_path(path)
        except ValueError as error:
            diagnostics.reject_line(line, str(error))
            continue
        row_count += 1
        listed_paths.add(path)
        topics.update((path[:depth], None) for depth in range(1, len(path) + 1))
        if len(topics) > MAX_TOPICS:
            raise UnreadableFileError(f"A taxonomy may have {MAX_TOPICS:,} topics.")
    if topics and all(len(path) == 1 for path in topics):
        diagnostics.add_warning(
            "No topic is below another. Write levels as in `Science > Biology`."
        )
    return ParsedTaxonomy(format, list(topics), len(listed_paths), row_count - len(listed_paths))


def _validate_path(path: TopicPath) -> None:
    if len(path) > MAX_DEPTH:
        raise ValueError(f"is more than {MAX_DEPTH} levels deep")
    for name in path:
        if len(name) > MAX_NAME_LENGTH:
            sample = quote_sample(name)
            raise ValueError(f"the name {sample} is over {MAX_NAME_LENGTH} characters long")
        if not validate_text(name):
            raise ValueError("has a blank name")
