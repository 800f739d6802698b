"""The options of an import, shared by the HTTP API and the command line."""

import io
from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from coterie.core.ingestion.logs.detection import LOG_FORMATS
from coterie.core.ingestion.records.times import DATE_STYLES
from coterie.core.ingestion.tabular.detection import TABLE_FORMATS
from coterie.core.ingestion.tabular.event_files import EVENT_COLUMNS
from coterie.core.ingestion.tabular.item_files import ITEM_COLUMNS
from coterie.service.fields import Id, Json, Schema, Text, doc, max_length, one_of

LAYOUTS = {"events": EVENT_COLUMNS, "items": ITEM_COLUMNS}

_COLUMN_OPTIONS = {
    f"{field}_column": Text(validate=max_length(200), metadata=doc(f"The column of the {field}."))
    for layout in LAYOUTS.values()
    for field in layout.aliases
}
_OPTIONS_BY_KIND = {
    "events": {"format", "type", "dates"},
    "items": {"format", "mode"},
    "taxonomy": {"language"},
}


def _validate_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValidationError("is not an encoding; try utf-8, utf-16 or windows-1252") from None


class ImportOptions(Schema):
    class Meta:
        include = _COLUMN_OPTIONS

    kind = Text(
        load_default="events",
        validate=one_of(list(_OPTIONS_BY_KIND)),
        metadata=doc("What the file holds."),
    )
    format = Text(
        validate=one_of([*TABLE_FORMATS, *LOG_FORMATS]),
        metadata=doc("By default it is recognised by content."),
    )
    dry_run = fields.Boolean(metadata=doc("Show how the file would be read, and store nothing."))
    mode = Text(
        validate=one_of(["merge", "replace"]),
        metadata=doc("With replace, the file is the whole catalogue: all else is hidden."),
    )
    force = fields.Boolean(
        metadata=doc("Import a file that looks like another kind, or that hides most items.")
    )
    type = Id(metadata=doc("The type of the events that state none.", "purchase"))
    dates = Text(
        validate=one_of(DATE_STYLES),
        metadata=doc("How to read 01/02/2026 or 46054, where the file does not settle it."),
    )
    language = Text(
        validate=max_length(35),
        metadata=doc("The language of the labels to take from a SKOS taxonomy.", "de"),
    )
    encoding = Text(
        validate=_validate_encoding,
        metadata=doc("Needed only if it is not UTF-8, UTF-16 or Windows-1252.", "windows-1251"),
    )

    @validates_schema
    def _validate_for_kind(self, options: Json, **_: Any) -> None:
        kind = options["kind"]
        columns = LAYOUTS[kind].aliases if kind in LAYOUTS else {}
        allowed = {f"{field}_column" for field in columns} | _OPTIONS_BY_KIND[kind]
        if invalid := [name for name in options if name in _KIND_SPECIFIC_OPTIONS - allowed]:
            raise ValidationError({name: [f"does not apply to kind={kind}"] for name in invalid})
        is_log = options.get("format") in LOG_FORMATS
        if is_log and (kind != "events" or get_column_overrides(options)):
            raise ValidationError("is a log's, which holds events and has no columns", "format")


_KIND_SPECIFIC_OPTIONS = set(_COLUMN_OPTIONS).union(*_OPTIONS_BY_KIND.values())


def get_column_overrides(options: Json) -> dict[str, str]:
    names = [name for name in _COLUMN_OPTIONS if name in options]
    return {name.removesuffix("_column"): options[name] for name in names}
