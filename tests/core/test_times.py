from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.ingestion.records.columns import RowValidator, encode_column
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics, UnreadableFileError
from coterie.core.ingestion.records.times import DateParser, parse_time, parse_uniform_times


def parse_cells(*cells, style=None, zone=UTC):
    parser = DateParser(zone, style)
    validator = RowValidator(np.arange(len(cells)), ImportDiagnostics())
    pairs = parser.parse_column(encode_column(cells), validator)
    times = pairs[validator.is_valid, parser.resolve_date_order()]
    return [datetime.fromtimestamp(time / 1000, UTC).strftime("%Y-%m-%d %H:%M") for time in times]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-25T14:30:00Z",
        "2026-03-25 14:30",
        "2026-03-25 14:30:00 UTC",
        "2026-03-25 16:30:00 +0200",
        "2026/3/25 2:30 PM",
        "25/03/2026 14:30",
        "3/25/26 2:30:00 pm",
        "25.03.2026, 14:30",
        "25-Mar-26 14:30",
        "25/Mar/2026:09:30:00 -0500",
        "March 25, 2026 at 2:30 PM",
        "Wed, 25 Mar 2026 14:30:00 GMT",
        "Wed Mar 25 14:30:00 2026",
        "20260325143000",
        "1774449000",
        "1774449000000.0",
        "1774449000000000",
    ],
)
def test_supported_time_formats(cell):
    assert parse_cells(cell) == ["2026-03-25 14:30"]


@pytest.mark.parametrize(
    "cell", ["14:30", "March 2026", "31/02/2026", "25 Mar 2026 14:30 EST", "-5", "1e99"]
)
def test_partial_and_invalid_times_are_rejected(cell):
    assert parse_cells(cell, "2026-01-01") == ["2026-01-01 00:00"]


def test_any_row_can_determine_the_date_order():
    assert parse_cells("01/02/2026", "13/02/2026")[0] == "2026-02-01 00:00"
    assert parse_cells("01/02/2026", "02/13/2026")[0] == "2026-01-02 00:00"
    assert parse_cells("01/02/2026", "02/13/2026", style="day_first") == ["2026-02-01 00:00"]
    assert parse_cells("02/02/2026") == ["2026-02-02 00:00"]


@pytest.mark.parametrize(
    "cells", [["01/02/2026"], ["1.2.26"], ["13/02/2026", "02/13/2026"], ["46106.6"]]
)
def test_ambiguous_dates_error_names_the_option(cells):
    with pytest.raises(UnreadableFileError, match="`dates`"):
        parse_cells(*cells)


def test_serial_dates_use_the_site_time_zone():
    assert parse_cells("46106,5", style="spreadsheet", zone=ZoneInfo("Asia/Tokyo")) == [
        "2026-03-25 03:00"
    ]


datetimes = st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1))
columns = st.one_of(
    st.lists(datetimes.map(str), min_size=1),
    st.lists(datetimes.map(lambda value: f"{value}+05:30"), min_size=1),
    st.lists(
        (st.integers(10**9, 7 * 10**9) | st.integers(10**12, 10**12 * 7)).map(str), min_size=1
    ),
)


@given(columns)
def test_vectorised_parsing_matches_scalar_parsing(texts):
    zone = ZoneInfo("Europe/Athens")
    assert parse_uniform_times(texts, zone).tolist() == [parse_time(text, zone) for text in texts]
