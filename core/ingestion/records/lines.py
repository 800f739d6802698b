"""Streaming text as blocks of numbered lines."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.ids import validate_text

MAX_LINE_LENGTH = 2_000_000


class LineBlock(NamedTuple):
    first_line: int
    lines: list[str]

    def enumerate_lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first_line)

    def find_nonblank_line(self) -> tuple[int, str]:
        """Return the number and text of the first non-blank line."""
        nonblank = (pair for pair in self.enumerate_lines() if pair[1].strip())
        return next(nonblank, (self.first_line, ""))


def split_lines(chunks: Iterable[str], diagnostics: ImportDiagnostics) -> Iterator[LineBlock]:
    """Split `chunks` at newlines. A line over `MAX_LINE_LENGTH` is rejected and replaced by ""."""
    line_number, partial_line = 1, ""
    for chunk in chunks:
        lines = chunk.split("\n")
        lines[0] = partial_line + lines[0]
        partial_line = lines.pop()[: MAX_LINE_LENGTH + 1]
        if lines:
            yield _reject_long_lines(LineBlock(line_number, lines), diagnostics)
            line_number += len(lines)
    if partial_line:
        yield _reject_long_lines(LineBlock(line_number, [partial_line]), diagnostics)


def _reject_long_lines(block: LineBlock, diagnostics: ImportDiagnostics) -> LineBlock:
    if max(map(len, block.lines)) > MAX_LINE_LENGTH:
        for index, line in enumerate(block.lines):
            if len(line) > MAX_LINE_LENGTH:
                reason = f"longer than {MAX_LINE_LENGTH:,} characters"
                diagnostics.reject_line(block.first_line + index, reason)
                block.lines[index] = ""
    return block


def read_json_objects(
    block: LineBlock, diagnostics: ImportDiagnostics
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line number, object) pairs, skipping blank lines and comments."""
    for line_number, line in block.enumerate_lines():
        text = line.strip(" \t\ufeff")
        if not text or text[0] == "#":
            continue
        try:
            value = orjson.loads(validate_text(text))
        except orjson.JSONDecodeError as error:
            reason = f"is not JSON: {error.msg} at column {error.colno}"
            diagnostics.reject_line(line_number, reason)
        except ValueError as error:
            diagnostics.reject_line(line_number, str(error))
        else:
            if isinstance(value, dict):
                yield line_number, value
            else:
                diagnostics.reject_line(line_number, "is not a JSON object; write one {...} a line")
