"""Mapping the column names of a file to record fields."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from coterie.core.ingestion.records.diagnostics import (
    ImportDiagnostics,
    UnreadableFileError,
    format_names,
    quote_sample,
)


@dataclass(frozen=True)
class ColumnSpec:
    """The fields of a record type.

    `aliases` maps each field to regular expressions over normalised column names, in order of
    precedence. A header needs one field of each group in `required`. `overrides` maps fields to the
    columns named in the import options, and takes precedence.
    """

    aliases: Mapping[str, Sequence[str]]
    required: Sequence[Sequence[str]]
    overrides: Mapping[str, str] = field(default_factory=dict)

    def override_columns(self, overrides: Mapping[str, str]) -> ColumnSpec:
        return replace(self, overrides=overrides)

    def has_required_columns(self, header: Sequence[str]) -> bool:
        matches = self._match_columns(header)
        return all(any(name in matches for name in group) for group in self.required)

    def is_known_column(self, column: str) -> bool:
        return bool(self._match_columns([column]))

    def locate_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Return the column index of each field in `header`."""
        matches = self._match_columns(header)
        for name, indexes in matches.items():
            if len(indexes) > 1:
                candidates = " or ".join(quote_sample(header[index]) for index in indexes[:5])
                raise UnreadableFileError(
                    f"The {name} could be in the column {candidates}. "
                    f"Name the right one with the option `{name}_column`."
                )
        return {name: indexes[0] for name, indexes in matches.items()}

    def validate_overrides(self, header: Sequence[str]) -> None:
        matches = self._match_columns(header)
        for name, column in self.overrides.items():
            if name not in matches:
                raise UnreadableFileError(
                    f"The option `{name}_column` names {quote_sample(column)}, "
                    f"but the columns are {format_names(header)}."
                )

    def describe_required(self) -> str:
        """Describe the required columns and their options, for an error message."""
        groups = " and ".join(" or ".join(group) for group in self.required)
        options = " and ".join(f"`{group[0]}_column`" for group in self.required)
        return f"a header that names the columns {groups}; name other columns with {options}"

    def _match_columns(self, header: Sequence[str]) -> dict[str, list[int]]:
        unmatched = dict(enumerate(map(normalise_header, header)))
        overrides = self.overrides.items()
        patterns = [(name, re.escape(normalise_header(column))) for name, column in overrides]
        defaults = [name for name in self.aliases if name not in self.overrides]
        patterns += [(name, name) for name in defaults]
        patterns += [(name, pattern) for name in defaults for pattern in self.aliases[name]]
        matches: dict[str, list[int]] = {}
        for name, pattern in patterns:
            if name in matches:
                continue
            if indexes := [i for i, cell in unmatched.items() if re.fullmatch(pattern, cell)]:
                matches[name] = indexes
                unmatched = {i: cell for i, cell in unmatched.items() if i not in indexes}
        return matches


def normalise_header(name: str) -> str:
    """Fold case and punctuation, so that `Customer ID` equals `customer_id` and `customerId`."""
    return re.sub(r"[\W_]+", "", name[:200].casefold())


def warn_unmapped_columns(
    header: Sequence[str], mapped: Collection[int], outcome: str, diagnostics: ImportDiagnostics
) -> None:
    if names := [name for index, name in enumerate(header) if name and index not in mapped]:
        diagnostics.add_warning(f"These columns were {outcome}: {format_names(names)}.")
