import time
from datetime import UTC, datetime

import pytest

EVENT = {"session": "s", "item": "a"}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2099-01-01", "future"),
        ("20260325", "before 1990"),
        (202603251430, "before 1990"),
        (0, "1990"),
    ],
)
def test_an_implausible_time_is_refused_with_its_cause(site, value, cause):
    assert cause in site.expect_error("POST", "/events", [EVENT, EVENT | {"time": value}])
    assert not site.get_counts()["events"]


def test_clock_skew_is_allowed_and_a_fast_browser_loses_no_event(site):
    assert site.post("/events", EVENT | {"time": time.time() + 120})["accepted"] == 1
    event = {"session": "fast", "item": "a", "id": "e", "time": time.time() + 7200}
    assert "future" in site.expect_error("POST", "/events", event)
    browser = site.copy_with_key(site.create_key("public")["key"])
    assert [browser.post("/events", event)["accepted"] for _ in range(2)] == [1, 0]
    (stored,) = site.get("/user/export", session="fast")["events"]
    assert datetime.fromisoformat(stored["time"]) <= datetime.now(UTC)


def test_a_file_reads_compact_dates_and_rejects_implausible_times(site):
    result = site.import_file(
        "user,item,time\na,x,20260325\nb,x,1774449000\nc,x,2099-01-01\nd,x,17\n"
    )
    assert (result["accepted"], result["first_time"]) == (2, "2026-03-25T00:00:00.000Z")
    assert result["last_time"] == "2026-03-25T14:30:00.000Z"
    future, small = (error["reason"] for error in result["errors"])
    assert "future" in future
    assert "before 1990" in small
    assert site.import_file("user,item,time\nd,x,17\n", dates="unix")["accepted"] == 1


def test_a_log_line_in_the_future_is_rejected(site):
    line = '192.0.2.7 - - [01/Mar/{}:10:00:00 +0000] "GET /a HTTP/1.1" 200 5\n'
    result = site.import_file(line.format(2026) + line.format(2099))
    assert (result["accepted"], result["rejected"]) == (1, 1)
