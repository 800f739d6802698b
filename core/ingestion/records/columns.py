"""Dictionary-encoded columns, so that each distinct value is validated once."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.runtime.arrays import Indexes, Integers, Mask

_QUOTED_PREFIX = re.compile(r"""^(["']).*\1 """)


class EncodedColumn(NamedTuple):
    """Row `i` contains `values[codes[i]]`. The empty string is a missing value."""

    values: list[str]
    codes: Indexes

    def is_nonempty(self) -> Mask:
        return np.fromiter(map(bool, self.values), np.bool_, len(self.values))[self.codes]

    def select(self, rows: Mask) -> EncodedColumn:
        """Return the rows in the mask `rows`, without unused values."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return EncodedColumn([self.values[code] for code in used.tolist()], codes.astype(np.int32))


def encode_column(cells: Sequence[str]) -> EncodedColumn:
    code_by_value: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_by_value.__getitem__, cells), np.int32, len(cells))
    return EncodedColumn(list(code_by_value), codes)


def create_constant_column(value: str, row_count: int) -> EncodedColumn:
    return EncodedColumn([value], np.zeros(row_count, np.int32))


class RowValidator:
    """Tracks which rows of a block are valid, and counts each dropped row once.

    With `redact_values`, rejection reasons quote no cell, since it may contain part of a query.
    """

    def __init__(
        self, line_numbers: Integers, diagnostics: ImportDiagnostics, redact_values: bool = False
    ) -> None:
        self.line_numbers, self._diagnostics = line_numbers, diagnostics
        self._redact_values = redact_values
        self.is_valid = np.ones(len(line_numbers), np.bool_)

    def reject_rows(self, rows: Mask, reason: str) -> None:
        for line in self.line_numbers[rows & self.is_valid].tolist():
            self._diagnostics.reject_line(line, reason)
        self.is_valid &= ~rows

    def ignore_rows(self, rows: Mask, reason: str) -> None:
        if row_count := int(np.count_nonzero(rows & self.is_valid)):
            self._diagnostics.ignored[reason] += row_count
        self.is_valid &= ~rows

    def parse_column[Value](
        self, name: str, column: EncodedColumn, parse: Callable[[str], Value], default: Value
    ) -> list[Value]:
        """Parse each distinct value, and reject the rows of those that raise ValueError."""
        parsed, reasons = list[Value](), dict[int, str]()
        for value in column.values:
            try:
                parsed.append(parse(value))
            except ValueError as error:
                reason = _QUOTED_PREFIX.sub("", str(error)) if self._redact_values else error
                reasons[len(parsed)] = f"{name} {reason}"
                parsed.append(default)
        if reasons:
            rows = np.isin(column.codes, list(reasons)) & self.is_valid
            lines, codes = self.line_numbers[rows].tolist(), column.codes[rows].tolist()
            for line, code in zip(lines, codes, strict=True):
                self._diagnostics.reject_line(line, reasons[code])
            self.is_valid &= ~rows
        return parsed
