import gzip
import json

import pytest
from xopen import xopen

CSV = "user,item,time\n" + "ada,tea,2026-03-01T10:00:00Z\n" * 2 + "bo,café,1772359200\n"


def get_row_counts(result):
    return [result[name] for name in ("rows", "accepted", "duplicates", "rejected")]


def test_csv_json_lines_and_requests_store_the_same_events(site):
    assert get_row_counts(site.import_file(gzip.compress(CSV.encode()))) == [3, 3, 0, 0]
    events = [
        {"user": user, "item": item, "time": 1772359200}
        for user, item in [("ada", "tea")] * 2 + [("bo", "café")]
    ]
    assert get_row_counts(site.import_file("\n".join(map(json.dumps, events)))) == [3, 0, 3, 0]
    assert site.post("/events", events)["duplicates"] == 3


def test_a_file_without_times_is_deduplicated_by_content(site):
    text = "user,item\na,x\na,x\nb,y\n"
    assert get_row_counts(site.import_file(text)) == [3, 3, 0, 0]
    assert get_row_counts(site.import_file(gzip.compress(text.encode()))) == [3, 0, 3, 0]
    assert get_row_counts(site.import_file(text + "c,z\n")) == [4, 1, 3, 0]


def test_invalid_rows_are_reported_and_the_rest_are_stored(site):
    result = site.import_file(
        CSV + '\n# a comment\n,x,5\nbo,,5\nbo,x,soon\nbo,"x,5\nbo,x,5,6\nbo,y,2026-03-01\n'
    )
    assert get_row_counts(result) == [9, 4, 0, 5]
    assert [error["line"] for error in result["errors"]] == [7, 8, 9, 10, 11]
    assert "'soon' is not a time" in result["errors"][2]["reason"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"\n\n", "no rows"),
        (b"user,item\n", "no rows"),
        (b"user,item\na,\n", "Line 2: has no item"),
        (b"who,what\na,b\n", "item_column"),
        (b'[{"user": "a", "item": "b"}]', "one object a line"),
        (b"PK\x03\x04\x14\x00", "as CSV"),
        (b"user,item,time\na,b,01/02/2026\n", "day_first or month_first"),
        (gzip.compress(b"user,item\n" + b"a,b\n" * 2_000_000)[:-20], "cannot be read to its end"),
    ],
    ids=range(9),
)
def test_a_failed_import_reports_its_cause_and_stores_nothing(site, content, cause):
    assert cause in site.expect_error("POST", "/imports", content, wait=60)
    assert not any(site.get_counts().values())
    assert site.get("/jobs")["jobs"][0]["state"] == "failed"


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_each_compression_is_recognised_by_content(site, tmp_path, compression):
    with xopen(tmp_path / "file", "wb", format=compression, threads=0) as file:
        file.write(CSV.encode())
    compressed = (tmp_path / "file").read_bytes()
    assert "cannot be read" in site.expect_error("POST", "/imports", compressed[:-9], wait=60)
    assert get_row_counts(site.import_file(compressed)) == [3, 3, 0, 0]


def test_an_archive_that_unpacks_past_the_limit_is_refused(site):
    bomb = gzip.compress(b"user,item\n") + gzip.compress(b"a,b\n" * 5_000_000) * 500
    assert "unpacks past the limit" in site.expect_error("POST", "/imports", bomb, wait=60)
    assert not any(site.get_counts().values())


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace("\n", "\r").encode("utf-8-sig"),
        ("sep=|\nOrders, March\n\n" + CSV.replace(",", " | ") + "||\n\n").encode(),
        CSV.replace("user,item,time", '"Customer ID","SKU","Order Date"').encode(),
        CSV.replace("2026-03-01T10:00:00Z", "1 Mar 2026 10:00 AM").encode(),
    ],
    ids=range(6),
)
def test_a_table_as_spreadsheets_save_it_equals_the_clean_one(site, content):
    site.import_file(CSV)
    assert get_row_counts(site.import_file(content)) == [3, 0, 3, 0]


def test_text_beyond_the_first_megabytes_is_read_as_utf_8(site):
    site.import_file("user,item\n" + f"a,{'x' * 900}\n" * 5000 + "a,café\nb,café\n")
    assert site.get("/recommendations")["items"][0]["id"] == "café"


def test_an_export_with_other_columns_floats_and_returns(site):
    export = "Buyer,Code,Units,Day\n17850.0,007,2,1/2/26\n17850.0,2.0,-1,1/2/26\nNULL,7,1,1/2/26\n"
    options = {"user_column": "buyer", "item_column": "Code", "quantity_column": "Units"}
    options |= {"time_column": "Day", "dates": "day_first", "type": "purchase"}
    result = site.import_file(export, **options)
    assert (get_row_counts(result), result["ignored"]) == ([3, 1, 0, 1], {"return": 1})
    event = {"user": 17850, "item": "007", "time": "2026-02-01", "type": "purchase"}
    assert site.post("/events", event)["duplicates"] == 1
    invalid_options = options | {"time_column": "When"}
    assert "'When'" in site.expect_error(
        "POST", "/imports", export.encode(), wait=60, **invalid_options
    )


def test_a_job_is_accepted_with_its_location(site, service):
    response = site.send("PUT", "/imports", CSV.encode())
    assert response.status == 202
    job = service.call("GET", response.headers["Location"], wait=60)
    assert (job["state"], job["progress"], job["kind"]) == ("succeeded", 1, "import")


def test_a_form_is_refused_with_advice(site, service):
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    response = service.send("POST", f"{site.path}/imports", b"--x--", headers=form)
    assert response.status == 415
    assert "curl -T" in response.body["detail"]


def test_options_must_fit_the_kind(site):
    assert "kind=items" in site.expect_error(
        "POST", "/imports", b"id\na", kind="items", user_column="a"
    )
    assert "encoding" in site.expect_error("POST", "/imports", b"id\na", encoding="rot13")


def test_item_lines_are_checked_like_posted_items(site):
    lines = ['{"id": "a", "title": "A"}', '{"title": "B"}', "{", '{"id": "c", "hidden": 7}']
    result = site.import_file("\n".join(lines), kind="items")
    assert get_row_counts(result) == [4, 1, 0, 3]
    assert result["errors"][0] == {"line": 2, "reason": "id is required"}


def test_an_invalid_byte_rejects_only_its_line(site):
    result = site.import_file("user,item\na,café\nb,café\n".encode() + b"c,caf\xe9\n")
    assert get_row_counts(result) == [3, 2, 0, 1]
    assert site.get("/popular")["items"][0]["id"] == "café"


def test_a_duration_column_is_not_parsed_as_the_time(site):
    assert site.import_file("user,item,dwell_time\na,x,35\n")["first_time"] is None


def test_no_message_quotes_a_query(site):
    site.expect_error("POST", "/imports", b"ada,a private matter\n", wait=60)
    site.import_file("user,query,time\nada,tea, a private matter\nbo,x,2026-01-01\n")
    assert "private" not in json.dumps(site.get("/jobs"))
