"""Serialisation of request bodies and query strings."""

import json
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from urllib.parse import urlencode
from uuid import UUID

# Values that the service treats as a missing user, session or event id.
PLACEHOLDERS = frozenset(
    {
        *("undefined", "UNDEFINED", "null", "NULL", "(null)", "<null>", "\\N", "nil", "<nil>"),
        *("None", "none", "NaN", "nan", "NaT", "NA", "<NA>", "N/A", "n/a", "#N/A"),
        *("false", "False", "[object Object]", "-", '""', "(none)", "(not set)"),
        "00000000-0000-0000-0000-000000000000",
    }
)


def is_missing_id(value: object) -> bool:
    text = str(value).strip()
    return not text or text in PLACEHOLDERS


def encode_json(value: object) -> bytes:
    return json.dumps(
        value,
        ensure_ascii=False,
        allow_nan=False,
        separators=(",", ":"),
        default=_convert_to_json_type,
    ).encode()


def encode_query(query: Mapping[str, object]) -> str:
    """Repeat the parameter for each element of a list, and omit None."""
    pairs = [
        (name, encode_json(element) if isinstance(element, bool | Mapping) else element)
        for name, value in query.items()
        for element in (value if isinstance(value, list | tuple | set) else [value])
        if element is not None
    ]
    return f"?{urlencode(pairs)}" if pairs else ""


def _convert_to_json_type(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
