import random
import re
from datetime import UTC, datetime, timedelta

import pytest


def import_counts(site, text, **options):
    """Also checks that a dry run stores nothing and predicts the result."""
    counts = site.get_counts()
    predicted = site.import_file(text, dry_run=True, **options)
    assert site.get_counts() == counts
    result = site.import_file(text, **options)
    for name in "rows", "accepted", "duplicates", "ignored", "rejected":
        assert predicted[name] == result[name]
    assert site.get_counts()["events"] == counts["events"] + result["accepted"]
    return result["accepted"], result["duplicates"]


def create_untimed_file(rows):
    return "user,item\n" + "".join(f"{user},{item}\n" for user, item in rows.split())


def test_exports_that_each_number_their_rows_are_both_stored(site):
    first = "id,user,item,time\n1,a,x,2026-03-01\n2,b,y,2026-03-01\n"
    second = "id,user,item,time\n1,a,x,2026-03-02\n2,c,y,2026-03-01\n"
    assert import_counts(site, first) == import_counts(site, second) == (2, 0)
    assert import_counts(site, second + first.partition("\n")[2]) == (0, 4)


def test_the_lines_of_an_order_may_share_its_id(site):
    assert import_counts(site, "id,user,item\n7,a,x\n7,a,y\n7,a,x\n") == (2, 1)
    events = [{"id": 7, "user": "a", "item": item} for item in "xyz"]
    assert site.post("/events", events) == {"accepted": 1, "duplicates": 2}


def test_a_retry_without_a_time_is_a_duplicate(site):
    event = {"id": "e", "user": "a", "item": "x"}
    site.post("/events", event | {"time": "2026-03-01"})
    assert site.post("/events", event)["duplicates"] == 1
    assert site.post("/events", event | {"type": "purchase"})["accepted"] == 1


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["ax ax by", "ax ax by ax"], (1, 3)),
        (["ax by", "ax by cz", "ax by cz dw"], (1, 3)),
        (["ax by cz", "dw cz ax by"], (1, 3)),
        (["ax by cz dw ev", "by cz"], (0, 2)),
        (["ax by cz dw", "cz dw ev ax"], (2, 2)),
        (["cz dw ev fu", "ax by cz dw"], (2, 2)),
        (["ax by cz", "by cz dw", "cz dw ev"], (1, 2)),
        (["ax by", "ax cz"], (2, 0)),
        (["ax by cz", "by"], (1, 0)),
        (["ax by", "ax by cz", "cz dw"], (2, 0)),
        (["ax by", "ax cz", "dw ax cz"], (1, 2)),
    ],
)
def test_files_without_times_are_duplicates_only_where_they_overlap(site, files, expected):
    for rows in files[:-1]:
        site.import_file(create_untimed_file(rows))
    assert import_counts(site, create_untimed_file(files[-1])) == expected


def sample_rows(seed, row_count):
    """Return rows of 20 users and 8 items, so that any two samples have most rows in common."""
    generator = random.Random(seed)
    return [
        generator.choice("abcdefghijklmnopqrst") + generator.choice("12345678")
        for _ in range(row_count)
    ]


@pytest.mark.parametrize("row_counts", [(8000, 8000), (100, 3000), (4000, 2000)])
@pytest.mark.parametrize("order_rows", [list, sorted])
def test_independent_exports_that_share_most_rows_are_both_stored(site, row_counts, order_rows):
    for seed, row_count in enumerate(row_counts):
        text = create_untimed_file(" ".join(order_rows(sample_rows(seed, row_count))))
        assert import_counts(site, text) == (row_count, 0)


def test_a_reordered_export_with_repeated_rows_adds_only_its_new_rows(site):
    rows = sample_rows(0, 3000)
    site.import_file(create_untimed_file(" ".join(rows[:2000])))
    assert import_counts(site, create_untimed_file(" ".join(sorted(rows)))) == (1000, 2000)


def test_the_same_file_with_another_type_is_new(site):
    text = create_untimed_file("ax by")
    assert import_counts(site, text) == import_counts(site, text, type="purchase") == (2, 0)


def test_a_file_adds_nothing_after_the_timezone_changed(site):
    site.post("/events", {"user": "a", "item": "x", "time": "2026-03-01 10:00"})
    text = "user,item,time\na,x,2026-03-01 10:00\nb,y,2026-03-01 11:00\n"
    assert import_counts(site, text) == (1, 1)
    site.update_settings(timezone="Asia/Tokyo")
    assert import_counts(site, text) == import_counts(site, text) == (0, 2)
    assert import_counts(site, text + "c,z,2026-03-02 09:00\n") == (1, 2)


def test_a_log_adds_nothing_after_drop_parameters_changed(site):
    line = '192.0.2.7 - - [01/Mar/2026:10:00:00 +0000] "GET /a?colour=red HTTP/1.1" 200 5\n'
    assert import_counts(site, line) == (1, 0)
    site.update_settings(drop_parameters=["colour"])
    assert import_counts(site, line) == (0, 1)


def test_following_the_warning_imports_a_file_under_the_new_settings(site):
    text = "user,item,time\na,x,2026-03-01 10:00\n"
    site.import_file(text)
    site.update_settings(timezone="Asia/Tokyo")
    [warning] = site.import_file(text)["warnings"]
    job_ids = re.findall(r"\d+", warning.partition("undo")[2])
    assert len(job_ids) == 2
    for job_id in job_ids:
        site.post(f"/jobs/{job_id}/undo", wait=60)
    assert import_counts(site, text) == (1, 0)
    [event] = site.get("/user/export", user="a")["events"]
    assert event["time"].startswith("2026-03-01T01:00")


def test_rows_rejected_as_future_are_added_once_the_timezone_is_corrected(site):
    local_time = datetime.now(UTC) + timedelta(hours=8)
    text = f"user,item,time\na,x,2026-03-01 10:00\nb,y,{local_time:%Y-%m-%d %H:%M}\n"
    assert import_counts(site, text) == (1, 0)
    site.update_settings(timezone="Asia/Tokyo")
    assert import_counts(site, text) == (1, 1)
