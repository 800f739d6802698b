import csv
import io
import random
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.ingestion.records import ids, lines
from coterie.core.ingestion.records.diagnostics import (
    ImportDiagnostics,
    UnreadableFileError,
    quote_sample,
)
from coterie.core.ingestion.records.lines import split_lines
from coterie.core.ingestion.records.times import DateParser
from coterie.core.ingestion.tabular.event_files import EVENT_COLUMNS, EventReader
from coterie.core.ingestion.tabular.tables import TableHeader, read_rows

HEADER = TableHeader(1, ",", ["user", "item", "note"])


def parse_rows(text, chunk_length=1 << 20):
    diagnostics = ImportDiagnostics()
    chunks = (text[start : start + chunk_length] for start in range(0, len(text), chunk_length))
    parsed_rows = []
    for rows in read_rows(split_lines(chunks, diagnostics), HEADER, diagnostics):
        parsed_rows += zip(rows.line_numbers.tolist(), *map(rows.get_column, range(3)), strict=True)
    return parsed_rows, diagnostics


@given(
    st.lists(st.tuples(*[st.text('ab,"\n;é', min_size=1).filter(str.strip)] * 3)),
    st.integers(1, 60),
)
def test_csv_round_trips_for_any_chunk_length(rows, chunk_length):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([HEADER.names, *rows])
    parsed_rows, diagnostics = parse_rows(text.getvalue(), chunk_length)
    assert ([row[1:] for row in parsed_rows], diagnostics.rejected_count) == (rows, 0)


@given(st.text('ab,"\n #\0'), st.integers(1, 20))
def test_result_is_independent_of_chunk_length(text, chunk_length):
    assert parse_rows(f"user,item,note\n{text}", chunk_length) == parse_rows(
        f"user,item,note\n{text}"
    )


def test_unclosed_quote_rejects_only_its_line():
    parsed_rows, diagnostics = parse_rows(
        'user,item,note\na,"b,c\n' + 'd,e,"f"\n' * 3000 + 'g,"h\n'
    )
    assert [row[0] for row in parsed_rows] == list(range(3, 3003))
    assert [line for line, _ in diagnostics.errors] == [2, 3003]


def test_blank_rows_comments_and_repeated_headers_are_skipped():
    parsed_rows, diagnostics = parse_rows(
        "user,item,note\n,,\n \n# made by hand\nuser,item,note\n#1001,x\n"
    )
    assert (parsed_rows, diagnostics.rejected_count) == ([(6, "#1001", "x", "")], 0)


def test_only_the_overlong_line_is_rejected(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_LENGTH", 50)
    parsed_rows, diagnostics = parse_rows(f"user,item,note\n{'x' * 500}\na,b,c", 30)
    assert (parsed_rows, diagnostics.rejected_count) == ([(3, "a", "b", "c")], 1)


def test_columns_match_aliases_and_ambiguity_is_an_error():
    header = ["Order No", "SKU", "Customer ID", "Order Date", "Price"]
    assert EVENT_COLUMNS.locate_columns(header) == {"session": 0, "item": 1, "user": 2, "time": 3}
    with pytest.raises(UnreadableFileError, match="time_column"):
        EVENT_COLUMNS.locate_columns([*header, "Sale Date"])
    assert (
        EVENT_COLUMNS.override_columns({"time": "sale_date"}).locate_columns(
            [*header, "Sale Date"]
        )["time"]
        == 5
    )


def test_id_fast_path_matches_the_parser():
    rng = random.Random(0)
    parts = ["1", "0", ".0", ".", "E+12", " ", "a", "NULL", "é", "\0", "-", "\t"]
    cells = ["".join(rng.choices(parts, k=rng.randint(0, 4))) for _ in range(20_000)]
    normalised = [cell for cell in cells if ids.is_all_normalised([cell])]
    assert len(normalised) > 1000
    assert [ids.parse_visitor_id(cell) for cell in normalised] == normalised


def test_quote_sample_masks_ip_addresses():
    assert (
        quote_sample("198.51.100.7 or 2001:db8::1 at 10:05:03")
        == "'<address> or <address> at 10:05:03'"
    )


def test_only_zero_and_negative_quantities_are_returns():
    diagnostics, header = ImportDiagnostics(), TableHeader(1, ",", ["user", "item", "quantity"])
    text = "user,item,quantity\na,x,0.0\na,x,-1\na,x,\uff11\na,x,0.5\n"
    reader = EventReader(EVENT_COLUMNS, DateParser(UTC), diagnostics, str)
    (batch,) = reader.read_table(split_lines([text], diagnostics), header)
    assert (batch.positions.tolist(), diagnostics.ignored) == ([4, 5], {"return": 2})
