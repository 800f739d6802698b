"""Validation and normalisation of ids, including those that spreadsheets have altered."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv6Address

from coterie.core.ingestion.records.diagnostics import quote_sample

MAX_ID_BYTES = 1024
# Serialisations of a missing value. Case-sensitive, since `Nan` and `Null` are personal names.
PLACEHOLDERS = frozenset(
    {
        *("undefined", "UNDEFINED", "null", "NULL", "(null)", "<null>", "\\N", "nil", "<nil>"),
        *("None", "none", "NaN", "nan", "NaT", "NA", "<NA>", "N/A", "n/a", "#N/A"),
        *("false", "False", "[object Object]", "-", '""', "(none)", "(not set)"),
        "00000000-0000-0000-0000-000000000000",
    }
)

_WHOLE_FLOAT = re.compile(r"(0|[1-9]\d*)\.0+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d+E\+\d\d")
_PADDED_IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}", re.A)
_HOST_AND_PORT = re.compile(r"\[([^\]]*+)\](?::\d++)?|([^:]*+):\d++")
_NULL_TOKENS = frozenset(map(str.lower, PLACEHOLDERS))


def parse_id(value: object) -> str:
    """Convert a JSON value to an id, or raise ValueError."""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise ValueError("must be a string or a whole number")
    if not value:
        raise ValueError("must not be empty")
    validate_text(value)
    if len(value) > MAX_ID_BYTES // 4 and len(value.encode()) > MAX_ID_BYTES:
        raise ValueError(f"must be at most {MAX_ID_BYTES:,} bytes long")
    return value


def validate_text(text: str) -> str:
    """Raise ValueError if `text` has a NUL or a lone surrogate (an undecodable byte of a file)."""
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    if not text.isascii() and _SURROGATE.search(text):
        raise ValueError("has bytes that are not text; name the file's `encoding`")
    return text


def parse_cell_id(cell: str) -> str:
    """Parse the id in a table cell. Return "" for a blank cell."""
    text = cell.strip()
    if "+" in text and _SCIENTIFIC_NOTATION.fullmatch(text):
        sample = quote_sample(text)
        raise ValueError(f"{sample} was rounded by a spreadsheet; save the column as text")
    return text and parse_id(text)


def parse_numeric_id(cell: str) -> str:
    """Like `parse_cell_id`, for a column exported as floats: 17850.0 becomes 17850."""
    text = parse_cell_id(cell)
    return text.partition(".")[0] if "." in text and _WHOLE_FLOAT.fullmatch(text) else text


def parse_visitor_id(cell: str) -> str:
    """Like `parse_numeric_id`, but "" for a placeholder, which would merge all guests."""
    return "" if is_placeholder(cell) else parse_numeric_id(cell)


def read_visitor_id(text: str) -> str:
    """Parse a user, session or event id from JSON. Return "" for a placeholder."""
    return "" if is_placeholder(text) else parse_id(text)


def is_placeholder(text: str) -> bool:
    """Whether a user, session or event id is blank or one of `PLACEHOLDERS`."""
    stripped = text.strip()
    return not stripped or stripped in PLACEHOLDERS


def choose_item_id_parser(cells: Sequence[str]) -> Callable[[str], str]:
    """Strip `.0` only if all `cells` are whole floats, since `2.0` is also a valid item id."""
    is_all_floats = all(_WHOLE_FLOAT.fullmatch(cell.strip()) for cell in cells if cell)
    return parse_numeric_id if is_all_floats else parse_cell_id


def is_all_normalised(cells: list[str]) -> bool:
    """Whether every id parser would return each cell unchanged, so that parsing can be skipped."""
    text = "\n".join([*cells, ""])
    return (
        text.isascii()
        and not any(substring in text for substring in ("\0", ".0\n", ".00", "E+"))
        and max(map(len, cells), default=0) <= MAX_ID_BYTES
        and list(map(str.strip, cells)) == cells
        and PLACEHOLDERS.isdisjoint(cells)
    )


def is_null_token(cell: str) -> bool:
    """Case-insensitive placeholder test, for times, quantities and IP addresses."""
    return cell.strip().lower() in _NULL_TOKENS


def normalise_address(text: str) -> str:
    """Return the canonical form of a client's IP address or host name."""
    # A log that was truncated while it was open starts with NULs.
    name = text.strip(" \t\0").lower()
    if (":" in name or "[" in name) and (match := _HOST_AND_PORT.fullmatch(name)):
        name = match[1] or match[2] or ""
    if ":" in name:
        with suppress(ValueError):
            address = IPv6Address(name.partition("%")[0])
            return str(address.ipv4_mapped or address)
    if ".0" in f".{name}" and _PADDED_IPV4.fullmatch(name):
        return ".".join(octet.lstrip("0") or "0" for octet in name.split("."))
    return name.rstrip(".")
