"""Counts, errors and warnings of an import."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

MAX_ERRORS = 20
MAX_WARNINGS = 20

_IP_ADDRESS = re.compile(
    r"\d{1,3}(?:\.\d{1,3}){3}|[\da-f:]*::[\da-f:]*|(?:[\da-f]+:){7}[\da-f]+", re.I
)


class UnreadableFileError(Exception):
    """A failure of the whole file. The message includes the remedy."""


@dataclass
class ImportDiagnostics:
    ignored: Counter[str] = field(default_factory=Counter)
    rejected_count: int = 0
    errors: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def reject_line(self, line: int, reason: str) -> None:
        """Count a rejected row, and keep the reasons of the `MAX_ERRORS` lowest line numbers."""
        self.rejected_count += 1
        if len(self.errors) < MAX_ERRORS or line < self.errors[-1][0]:
            self.errors = sorted([*self.errors, (line, reason)])[:MAX_ERRORS]

    def add_warning(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(warning)


def format_names(names: Sequence[str]) -> str:
    return ", ".join(map(quote_sample, names[:20])) + (", ..." if len(names) > 20 else "")


def quote_sample(text: str) -> str:
    """Quote a prefix of `text` for a message. Messages are stored, so IP addresses are masked."""
    sample = _IP_ADDRESS.sub("<address>", text[:200])
    return repr(sample if len(sample) <= 60 else sample[:60] + "...")
