"""Detection of a file's format and kind of data from its content."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from coterie.core.ingestion.logs import detection as logs
from coterie.core.ingestion.records.diagnostics import (
    ImportDiagnostics,
    UnreadableFileError,
    quote_sample,
)
from coterie.core.ingestion.records.lines import LineBlock, read_json_objects
from coterie.core.ingestion.tabular.headers import ColumnSpec, normalise_header
from coterie.core.ingestion.tabular.tables import MAX_COLUMNS, MAX_PREAMBLE_LINES, SEPARATORS

TABLE_FORMATS = ("csv", "jsonl")


def read_first_block(blocks: Iterator[LineBlock]) -> LineBlock:
    """Return the first block that has a non-blank line."""
    for block in blocks:
        _, line = block.find_nonblank_line()
        reject_workbook(line)
        if re.fullmatch(r"\s*(\[\s*(\{.*)?|\{\s*)", line):
            raise UnreadableFileError(
                "This is one JSON document. Write one object a line, as `jq -c '.[]'` does."
            )
        if line:
            return block
    raise UnreadableFileError("The file has no rows.")


def reject_workbook(start: str) -> None:
    if start.startswith(("PK\x03\x04", "\u00d0\u00cf\x11", "\udcd0\udccf\x11")):
        raise UnreadableFileError("This is a workbook or a zip archive. Save the sheet as CSV.")


def is_json_lines(block: LineBlock) -> bool:
    """Decide by a majority of the first 50 lines, since the first one may be malformed."""
    lines = [line.strip() for line in block.lines[:50] if line.strip() and line[0] != "#"]
    return 2 * sum(line[0] == "{" for line in lines) >= len(lines) > 0


def create_format_error(
    block: LineBlock, column_spec: ColumnSpec, accepts_logs: bool
) -> UnreadableFileError:
    """Build the error for an unknown format. It quotes only headers: rows may be personal data."""
    line_number, line = block.find_nonblank_line()
    if accepts_logs and re.search(r"\d{3}|\w[.:]\w", line):
        problem = logs.diagnose_first_line(block).rstrip(".")
    elif any(map(column_spec.is_known_column, re.split(f"[{SEPARATORS}]", line[:2000]))):
        problem = f"Line {line_number} is {quote_sample(line)}"
    else:
        problem = f"Line {line_number} names no known column"
    formats = ", ".join([*TABLE_FORMATS, *(logs.LOG_FORMATS if accepts_logs else ())])
    return UnreadableFileError(
        f"The file is in no known format. {problem}. The formats are: {formats}. "
        f"A csv table needs {column_spec.describe_required()}."
    )


type FileKind = Literal["log", "events", "items", "taxonomy"]

MAX_SAMPLE_LINE_LENGTH = 20_000

_KIND_DESCRIPTIONS = {
    "log": "an access log",
    "events": "orders or other events",
    "items": "a catalogue of items",
    "taxonomy": "a taxonomy",
}
# Patterns over normalised column names, by the role of the column.
_COLUMN_ROLES = {
    "visitor": r"(user|visitor|client|member|anonymous|session|visit)(pseudo)?"
    r"(id|no|number)|user|visitor|session|(client|remote)ip(address)?|ipaddress|remoteaddr",
    "ip": r"ip",  # In a catalogue, an ingress protection rating.
    "customer": r"(customer|buyer|purchaser|shopper)"
    r"(id|no|number|(first|last)?name|email(address)?|phone)?",
    "order": r"(order|invoice|transaction|basket|cart)(id|no|number|date|total)|financialstatus"
    r"|billing(.*name|address.*|street|city|zip|postcode|country|phone|email)",
    "contact": r"email(address)?",
    "purchase": r"quantity|qty|(grand|sub|line)?total(price|amount)?|amount",
    "item_id": r"(line|lineitem|variant)?(sku|(item|product|article|page|movie)(id|code|no))"
    r"|stockcode|handle|item",
    "target": r"product|page|url|path|query|lineitemname",
    "activity": r".*(timestamp|date|time|quantity|qty)|ts|createdat|event(type|name)?|action"
    r"|rating",
    "id": r"id|code",
    "title": r"(item|product|page)?title|(item|product|page)name",
    "name": r"name|label",
    "content": r"description|body(html)?|content|text|url|link|permalink",
    "offer": r".*price|stock|instock|brand|vendor|availability|attributes",
    "category": r"(product)?(category|categories)",
    "level": r"(sub)*category(id|path|name)?|(category)?(level|tier|l)\d+|path|breadcrumb|topic",
    "parent": r"parent(category|topic)?(id|code|name)?",
    "method": r"(client|http|cs)?(request)?method",
    "status": r".*status(code)?",
}
_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")
_REQUEST = re.compile(r"\b(GET|POST|HEAD)[\s,]+(https? \S+ \"?|- https? \S+ \"?|https?://\S*)?/")
_NUMERIC_ROW = re.compile(rf"[\d.]+([{SEPARATORS}:]+[\d.]+)+")


def detect_kind(block: LineBlock) -> FileKind | None:
    """Return the kind of the file that starts with `block`, or None if it is ambiguous."""
    if logs.detect_log_format(block):
        return "log"
    lines = [line[:MAX_SAMPLE_LINE_LENGTH] for line in block.lines if line.strip()]
    lines = [line for line in lines[:MAX_PREAMBLE_LINES] if not line.startswith("#")]
    has_skos = any("skos/core" in line for line in lines)
    if lines and lines[0].lstrip().startswith(("<", "@prefix", "@base")):
        return "taxonomy" if has_skos else None
    if has_skos and any('"@context"' in line for line in lines):
        return None  # JSON-LD, whose top-level keys may resemble those of an item
    for columns in _iterate_header_candidates(lines):
        roles = [_get_roles(column) for column in columns]
        if sum(map(bool, roles)) > 1:
            return _classify_header(roles)
        if any(role & {"id", "item_id"} for role in roles):
            return None
    majority = len(lines) / 2
    if sum(bool(_REQUEST.search(line)) for line in lines) > majority:
        return "log"
    if sum(bool(_NUMERIC_ROW.fullmatch(line.strip())) for line in lines) > majority:
        return "events"
    return "taxonomy" if sum(" > " in line for line in lines) > majority else None


def require_kind(detected: FileKind | None, expected: str) -> None:
    """Raise UnreadableFileError unless the import option `kind=expected` suits `detected`."""
    option = "events" if detected == "log" else detected
    if detected and option != expected:
        raise UnreadableFileError(
            f"The file looks like {_KIND_DESCRIPTIONS[detected]}, but the import has "
            f"`kind={expected}`. Import it with `kind={option}`, or set `force` if "
            f"`kind={expected}` is correct."
        )


def is_product_column(column: str) -> bool:
    """Whether a column of an order export, such as a unit price, holds no data of the customer."""
    is_order_level = re.search("total|shipping|attrib", normalise_header(column))
    return "offer" in _get_roles(column) and not is_order_level


def _iterate_header_candidates(lines: list[str]) -> Iterator[list[str]]:
    block = LineBlock(1, lines)
    if is_json_lines(block):
        keys: dict[str, object] = {}
        for _, record in read_json_objects(block, ImportDiagnostics()):
            properties = record.get("properties")
            keys |= record | (properties if isinstance(properties, dict) else {})
        yield list(keys)[:MAX_COLUMNS]
        return
    for line in lines:
        if ">" in line:
            return
        yield line.split(max(SEPARATORS, key=line.count))[:MAX_COLUMNS]


def _get_roles(column: str) -> set[str]:
    name = normalise_header(_TYPE_SUFFIX.sub("", column.strip()))
    return {role for role, pattern in _COLUMN_ROLES.items() if re.fullmatch(pattern, name)}


def _classify_header(column_roles: Sequence[set[str]]) -> FileKind | None:
    roles = set[str]().union(*column_roles)
    has_title = bool(roles & {"title", "name"})
    if roles >= {"method", "status"} and not has_title:
        return "log"
    is_product = has_title and "offer" in roles
    if "customer" in roles or ("ip" in roles and not is_product):
        roles.add("visitor")
    if "order" in roles and roles & {"visitor", "contact"}:
        return "events"
    # A dated case study may name a customer, but it has a title and no price.
    if roles >= {"customer", "activity"} and (is_product or not has_title):
        return "events"
    # A listing may have a seller and a quantity too, but it has a title and a single id.
    is_listing = has_title and not roles >= {"id", "item_id"}
    if roles & {"visitor", "contact"} and "purchase" in roles and not is_listing:
        return "events"
    if roles & {"visitor", "order"}:
        # A catalogue may name a seller or an owner, and a row of it then has a title and an id.
        has_target = "item_id" in roles or ("target" in roles and not has_title)
        return "events" if has_target and ("activity" in roles or not has_title) else None
    if "item_id" in roles and roles & {"title", "name", "content", "offer", "category"}:
        return "items"
    if "id" in roles and "offer" in roles:
        return "items"
    is_tree_only = all(role & {"id", "name", "level", "parent"} for role in column_roles)
    level_count = sum("level" in role for role in column_roles)
    if is_tree_only and ("parent" in roles or (level_count > 1 and not has_title)):
        return "taxonomy"
    is_item = (has_title and "category" in roles) or ("title" in roles and not level_count)
    return "items" if is_item and "id" in roles and "parent" not in roles else None
