import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client import get_ids

EVENT = {"user": "ada", "item": "tea", "time": "2026-03-01T10:00:00Z"}


def post_events(site, events):
    response = site.post("/events", events)
    return response["accepted"], response["duplicates"]


def test_a_retry_adds_nothing_but_repeats_in_one_request_count(site):
    assert post_events(site, [EVENT, EVENT]) == (2, 0)
    assert post_events(site, [EVENT, EVENT]) == (0, 2)
    assert post_events(site, [EVENT] * 3) == (1, 2)
    assert post_events(site, []) == (0, 0)
    assert site.get_counts() == {"events": 3, "items": 1, "catalogue": 0, "users": 1}


def test_duplicates_match_a_reference_implementation(site):
    rng, stored_counts, seen_ids, total = random.Random(1), Counter(), set(), 0
    for _ in range(40):
        events = [
            rng.choice([{"user": "a"}, {"session": "a"}, {"user": "a", "session": "a"}])
            | rng.choice([{"item": "x"}, {"query": "x"}])
            | rng.choice([{}, {"type": "buy"}])
            | rng.choice([{}, *({"time": 1_700_000_000 + n} for n in (5, 5, 6))])
            | rng.choice([{}, {}, {"id": rng.randrange(40)}])
            for _ in range(rng.randrange(30))
        ]
        earlier_counts, request_counts, new_count = stored_counts.copy(), Counter(), 0
        for event in events:
            event_key = frozenset(pair for pair in event.items() if pair[0] != "id")
            if "id" in event:
                is_new = frozenset(event.items()) not in seen_ids
                untimed = frozenset(pair for pair in event.items() if pair[0] != "time")
                seen_ids |= {frozenset(event.items()), untimed}
            else:
                request_counts[event_key] += 1
                is_new = (
                    "time" not in event or request_counts[event_key] > earlier_counts[event_key]
                )
            stored_counts[event_key] += is_new
            new_count += is_new
        assert post_events(site, events) == (new_count, len(events) - new_count)
        total += new_count
    assert site.get_counts()["events"] == total


def test_simultaneous_retries_count_once(site):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: post_events(site, [EVENT, EVENT | {"id": 1}]), range(24)))
    assert sum(accepted for accepted, _ in results) == 2


def test_equal_times_in_different_formats_are_duplicates(site):
    site.update_settings(timezone="Europe/Athens")
    site.post("/events", EVENT)
    for time in (
        1772359200,
        1772359200000,
        "1772359200.0",
        "2026-03-01 12:00",
        "2026-03-01T05:00-05:00",
    ):
        assert post_events(site, EVENT | {"time": time}) == (0, 1)


def test_an_invalid_batch_reports_each_index_and_stores_nothing(site):
    invalid_events = [
        {"user": "a"},
        {"item": "b"},
        EVENT | {"time": "01/02/2026"},
        EVENT | {"time": 1e18},
        EVENT | {"item": 1.5},
        EVENT | {"item": True},
        EVENT | {"item": "é" * 513},
        EVENT | {"user": "a\0b"},
        EVENT | {"user": ""},
        EVENT | {"query": "tea"},
        EVENT | {"colour": "red"},
        "tea",
    ]
    response = site.send("POST", "/events", [EVENT, *invalid_events])
    assert response.status == 422
    assert [error["index"] for error in response.body["errors"]] == list(
        range(1, len(invalid_events) + 1)
    )
    assert "[3].time is not a time" in response.body["detail"]
    assert not any(site.get_counts().values())


def test_an_overlong_batch_is_refused(site):
    assert "10,000" in site.expect_error("POST", "/events", [EVENT] * 10_001, status=413)


@pytest.mark.parametrize(
    "pair", [("/a", "a"), ("007", "7"), ("a b", "a+b"), ("é&x=1", "e"), ("A", "a")]
)
def test_ids_are_opaque(site, pair):
    first, second = pair
    site.post("/items", [{"id": first}, {"id": second}])
    site.post("/events", [{"user": name, "item": name} for name in pair])
    assert get_ids(site.get("/recommendations", user=first)["items"]) == [second]
    assert get_ids(site.get("/recommendations", item=second)["items"]) == [first]


def test_an_integer_id_means_its_digits(site):
    site.post("/events", [EVENT | {"user": 17, "item": 5}, EVENT | {"user": "17", "item": "5"}])
    assert site.get_counts() == {"events": 2, "items": 1, "catalogue": 0, "users": 1}
