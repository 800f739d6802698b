import json
import random

import pytest

from tests.client import SiteClient, find_stored_addresses, get_ids

BROWSER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def format_line(client, target, minute=0, day=1, status=200, login="-", agent=BROWSER_AGENT):
    timestamp = f"{day:02}/Mar/2026:{minute // 60:02}:{minute % 60:02}:00 +0000"
    request = f'"GET {target} HTTP/1.1" {status} 512 "-" "{agent}"'
    return f"203.0.113.{client} - {login} [{timestamp}] {request}\n"


def format_visits(*targets, clients=(1, 2)):
    return "".join(format_line(client, target) for client in clients for target in targets)


def get_recommended_ids(site, **visitor):
    return get_ids(site.get("/recommendations", **visitor)["items"])


def test_a_log_becomes_communities_and_its_visitors_are_found_by_address(site):
    log = format_visits("/tea?utm_source=x", "/milk", "/logo.png") + format_visits(
        "/saw", "/nails", clients=(3, 4)
    )
    log += (
        format_line(5, "/saw")
        + format_line(6, "/tea", login="ada")
        + format_line(7, "/gone", status=404)
    )
    result = site.import_file(log.encode() + b"203.0.113.8 \xff broken\n")
    assert (result["rows"], result["accepted"], result["rejected"]) == (14, 10, 1)
    site.run_build()
    assert site.get_feature_sets() == {frozenset({"/tea", "/milk"}), frozenset({"/saw", "/nails"})}
    assert get_recommended_ids(site, ip="203.0.113.5")[0] == "/nails"
    assert get_recommended_ids(site, ip="::ffff:203.0.113.5")[0] == "/nails"
    assert get_recommended_ids(site, user="ada")[0] == "/milk"
    assert get_recommended_ids(site, item="https://example.org/tea?utm_medium=y#top")[0] == "/milk"
    assert not any(value.startswith(b"203.0.113.") for value in find_stored_addresses(site.service))


def test_addresses_in_tables_and_rejected_files_are_not_stored(site):
    site.import_file("ip,user,item\n198.51.100.1,,x\n198.51.100.2,ada,x\n198.51.100.3,,\n")
    assert get_recommended_ids(site, ip="198.51.100.1") == []
    assert get_recommended_ids(site, ip="198.51.100.2") == ["x"]
    detail = site.expect_error("POST", "/imports", b"at noon 198.51.100.4 fetched /x\n", wait=60)
    assert "combined" in detail
    assert not any(
        value.startswith(b"198.51.100.") for value in find_stored_addresses(site.service)
    )


def test_a_named_cookie_is_the_visitor_and_is_not_stored(site):
    site.update_settings(visitor_cookie="who")
    header = "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(Cookie)\n"
    views = [
        ("first-token", "/a"),
        ("second-token", "/a"),
        ("second-token", "/b"),
        ("third-token", "/b"),
    ]
    rows = (
        f"2026-03-01 10:00:00 203.0.113.9 GET {page} 200 x=1;+who={token}\n"
        for token, page in views
    )
    site.import_file(header + "".join(rows))
    assert get_recommended_ids(site, user="first-token") == ["/b"]
    assert all(
        b"first-token" not in path.read_bytes()
        for path in site.service.data_directory.glob("*.db*")
    )


@pytest.mark.parametrize("seed", range(3))
def test_splitting_and_overlapping_a_log_changes_no_session(service, seed):
    rng = random.Random(seed)
    pages = [f"/page-{number}" for number in range(12)] * 5 + ["/robots.txt"]
    minutes = sorted(rng.sample(range(1440), 500))
    lines = [format_line(rng.randrange(20), rng.choice(pages), minute) for minute in minutes]
    first, second = sorted(rng.sample(range(1, 499), 2))
    outcomes = []
    for parts in [lines], [lines[second:], lines[:first], lines[first // 2 : second + 1]]:
        site = SiteClient(service)
        for part in parts:
            site.import_file("".join(part))
        model = site.run_build()
        outcomes.append(
            (site.get_counts(), model["counted"], model["ignored"], site.get("/communities"))
        )
    assert outcomes[0] == outcomes[1]


def test_a_visitor_that_fetches_robots_txt_is_skipped_for_that_day(site):
    site.import_file(format_visits("/a", "/b", clients=(1, 2, 3)) + format_line(3, "/a", day=2))
    site.import_file(format_line(3, "/robots.txt", minute=600))
    model = site.run_build()
    assert (model["ignored"]["events_of_robots"], model["counted"]["events"]) == (2, 5)


CATALOGUE = [
    {"id": "tea", "title": "Tea", "url": "https://shop.example/th%C3%A9?utm_source=feed"},
    {"id": "/milk", "title": "Milk"},
]


@pytest.mark.parametrize("catalogue_first", [True, False])
def test_a_log_joins_the_catalogue_by_id_or_url_in_either_order(site, catalogue_first):
    if catalogue_first:
        site.post("/items", CATALOGUE)
    result = site.import_file(
        format_visits("/th%c3%a9", "/milk", "/about") + format_line(3, "/th%C3%A9")
    )
    assert result["catalogue_share"] == pytest.approx(2 / 3 if catalogue_first else 0, abs=1e-3)
    site.post("/items", CATALOGUE)
    site.run_build({"threshold": 0.5})
    assert site.get_counts()["items"] == 3
    assert site.get_feature_sets() == {frozenset({"tea", "/milk", "/about"})}
    assert "tea" not in get_recommended_ids(site, ip="203.0.113.3")
    assert site.get("/related", item="/thé")["items"][0]["because"] == ["tea"]


def test_an_item_listed_after_the_build_can_hide_its_page_at_once(site):
    site.import_file(format_visits("/a", "/b"))
    site.run_build()
    assert get_recommended_ids(site) == ["/a", "/b"]
    site.post("/items", {"id": "alpha", "url": "https://shop.example/a", "hidden": True})
    assert get_recommended_ids(site) == ["/b"]


def test_settings_control_filtering_and_url_matching(site):
    site.post("/items", {"id": "tea", "url": "/Show?ID=1&colour=red"})
    site.update_settings(
        fold_case=True, keep_parameters=["id"], ignore_paths=["/admin/*"], keep_paths=["*.mp3"]
    )
    site.update_settings(bot_agents=["our-probe"])
    log = format_visits("/SHOW?id=1&page=2", "/admin/users", "/song.mp3") + format_line(
        3, "/x", agent="Our-Probe"
    )
    assert site.import_file(log)["accepted"] == 4
    assert set(get_recommended_ids(site)) == {"tea", "/song.mp3"}


def test_dry_run_returns_a_preview_and_stores_nothing(site):
    log = format_visits("/a", "/b", "/a") + format_line(1, "/private-link") * 9
    preview = site.import_file(log, dry_run="true")
    assert (preview["format"], preview["accepted"]) == ("combined", 15)
    assert preview["most_viewed"] == [{"item": "/a", "views": 4}, {"item": "/b", "views": 2}]
    assert "private-link" not in json.dumps(site.get("/jobs"))
    table = site.import_file("Customer ID;SKU\na;b\n", dry_run="true")
    assert (table["separator"], table["columns"]) == (";", {"user": "Customer ID", "item": "SKU"})
    assert not any(site.get_counts().values())


def test_explicit_format_overrides_detection(site):
    detail = site.expect_error(
        "POST", "/imports", format_visits("/a").encode(), format="squid", wait=60
    )
    assert "Every row was rejected" in detail


def test_a_hidden_item_stays_hidden_under_each_url_that_it_has_had(site):
    site.post("/items", {"id": "A", "url": "https://shop.example/a", "hidden": True})
    site.import_file(format_visits("/a", "/b"))
    site.import_file("user,url\nada,https://shop.example/a\nbo,https://shop.example/a\n")
    for url in "/moved", None:
        site.post("/items", {"id": "A", "url": url})
        site.run_build()
        assert get_recommended_ids(site) == ["/b"]
    site.post("/items", {"id": "B", "url": "/a"})
    site.run_build()
    assert site.get("/related", item="/b")["items"][0]["id"] == "B"


def test_a_page_listed_after_the_build_gets_its_topic_and_attributes_at_once(site):
    site.import_file(format_visits("/a", "/b"))
    site.run_build()
    item = {
        "id": "A",
        "url": "https://shop.example/a",
        "categories": [["Top"]],
        "attributes": {"p": 1},
    }
    site.post("/items", item)
    (value,) = site.get("/popular", topic="Top", filter='{"p": 1}', fields="attributes")["items"]
    assert (value["id"], value["attributes"]) == ("/a", {"p": 1})
    site.post("/items", {"id": "A", "categories": None})
    assert site.get("/topics")["topics"] == []


def test_user_id_that_is_an_ip_address_is_hashed(site):
    site.import_file("user,item,time\n192.0.2.7,x,2026-03-01\nada,x,2026-03-01\n")
    assert (
        site.post("/events", {"user": "192.0.2.7", "item": "x", "time": "2026-03-01"})["duplicates"]
        == 1
    )
    assert get_recommended_ids(site) == ["x"]
    assert (
        get_recommended_ids(site, user="192.0.2.7")
        == get_recommended_ids(site, ip="192.0.2.7")
        == []
    )
    assert b"192.0.2.7" not in find_stored_addresses(site.service)
