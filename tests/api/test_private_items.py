"""Which items outside the catalogue are served, under the default settings."""

import json

import pytest

from tests.api.test_public_keys import create_token
from tests.client import get_ids, walk_topics
from tests.web_server import make_page, run_web_server


@pytest.fixture
def site(site):
    site.update_settings(min_item_visitors=None)
    return site


@pytest.fixture
def key(site):
    return site.create_key("public")


@pytest.fixture
def browser(site, key):
    return site.copy_with_key(key["key"])


def post_views(caller, items, visitor_count, prefix="visitor"):
    users = (f"{prefix}-{index}" for index in range(visitor_count))
    caller.post("/events", [{"session": user, "item": item} for user in users for item in items])


def get_popular(caller):
    return set(get_ids(caller.get("/popular", limit=100)["items"]))


def test_unlisted_item_needs_five_visitors_with_or_without_a_model(site, browser):
    post_views(site, ["/five"], 5)
    post_views(site, ["/four"], 4)
    assert get_popular(site) == get_popular(browser) == {"/five"}
    assert site.run_build()["ignored"] == {"other_unlisted_items": 1}
    assert get_popular(site) == get_popular(browser) == {"/five"}


def test_one_person_with_two_addresses_and_a_login_is_not_served(site, browser):
    line = '192.0.2.{} - {} [02/Mar/2026:09:01:00 +0000] "GET {} HTTP/1.1" 200 5\n'
    lines = [line.format(address, "-", "/news") for address in range(1, 6)]
    for address, login in (1, "-"), (2, "-"), (2, "ada"):
        lines.append(line.format(address, login, "/?s=a+private+search"))
    site.import_file("".join(lines))
    site.run_build()
    assert get_popular(site) == get_popular(browser) == {"/news"}


def test_url_with_a_secret_is_not_served_at_any_visitor_count(site):
    post_views(site, ["/news", "/unsubscribe/ada@example.com", "/a?token=abc"], 9)
    assert get_popular(site) == {"/news"}


def test_logged_urls_with_secrets_do_not_merge_into_a_served_page(site):
    line = '192.0.2.{0} - - [02/Mar/2026:09:01:00 +0000] "GET {1} HTTP/1.1" 200 5\n'
    paths = "/news", "/unsubscribe/user{}@example.com"
    site.import_file("".join(line.format(n, path.format(n)) for n in range(1, 9) for path in paths))
    assert get_popular(site) == {"/news"}
    assert "example.com" not in json.dumps(site.get("/user/export", ip="192.0.2.1"))


def test_dry_run_names_only_items_with_five_visitors(site):
    rows = [f"user-{n},{item}\n" for item, count in (("/5", 5), ("/4", 4)) for n in range(count)]
    preview = site.import_file("user,item\n" + "".join(rows), dry_run="true")
    assert preview["most_viewed"] == [{"item": "/5", "views": 5}]


def test_trending_gives_a_public_key_only_catalogue_items(site, browser):
    site.post("/items", [{"id": "listed"}, {"id": "steady"}])
    start, day = 1_700_000_000, 86_400
    events = [{"user": f"u{n}", "item": "steady", "time": start + n * day} for n in range(60)]
    for item in "listed", "unlisted":
        events += [{"user": f"u{n}", "item": item, "time": start + 59 * day} for n in range(20)]
    site.post("/events", events)
    site.run_build()
    assert "unlisted" in get_ids(site.get("/trending")["items"])
    assert set(get_ids(browser.get("/trending")["items"])) == {"listed", "steady"}


def test_raising_the_threshold_restricts_a_public_key_without_a_build(site, browser):
    site.update_settings(min_item_visitors=2)
    post_views(site, ["/five"], 5)
    post_views(site, ["/two"], 2)
    site.run_build()
    assert get_popular(browser) == {"/five", "/two"}
    site.update_settings(min_item_visitors=None)
    assert get_popular(browser) == {"/five"}
    assert get_popular(site) == {"/five", "/two"}


def test_erasure_withdraws_an_item_that_falls_below_the_threshold(site):
    site.post("/events", {"user": "ada", "item": "/five"})
    post_views(site, ["/five"], 4)
    post_views(site, ["/news"], 5)
    site.run_build()
    assert get_popular(site) == {"/five", "/news"}
    assert site.send("DELETE", "/user", user="ada", wait=120).body["state"] == "succeeded"
    assert get_popular(site) == {"/news"}


def test_public_events_do_not_make_an_item_servable(site, browser):
    post_views(site, ["/news"], 5)
    post_views(site, ["/order/8f3k"], 4)
    post_views(browser, ["/order/8f3k", "/news"], 20, prefix="forged")
    browser.post("/events", {"session": "with-id", "item": "/order/8f3k", "id": "1"})
    assert get_popular(site) == {"/news"}
    assert site.run_build()["ignored"] == {"items_outside_public_paths": 1}
    assert get_popular(site) == get_popular(browser) == {"/news"}


def test_site_with_only_the_script_is_told_to_list_public_paths(site, browser):
    post_views(browser, ["/blog/a", "/blog/b", "/order/1", "/blog/../order/2"], 5)
    post_views(browser, ["/blog/draft"], 4)
    for route in "/popular", "/recommendations", "/directory":
        assert "public_paths" in browser.get(route)["note"]
    assert any("public_paths" in warning for warning in site.run_build()["warnings"])
    assert "public_paths" in browser.get("/popular")["note"]

    site.update_settings(public_paths=["/blog/*"])
    assert not any("public_paths" in warning for warning in site.run_build()["warnings"])
    assert get_popular(browser) == {"/blog/a", "/blog/b"}


def test_fetch_skips_pages_that_are_not_servable(site, browser):
    post_views(site, ["/four"], 4)
    post_views(site, ["/five"], 5)
    post_views(browser, ["/forged"], 9, prefix="forged")
    post_views(site, ["/hidden?variant=2"], 5)
    site.post("/items", {"id": "/hidden", "hidden": True})
    with run_web_server() as server:
        server.routes["/five"] = make_page("Five")
        site.update_settings(fetch_hosts=[server.host])
        result = site.post("/fetches", {"pause_seconds": 0.02}, wait=120)["result"]
    assert (result["fetched"], result["skipped"]) == (1, {"too_few_visitors": 2, "hidden": 2})
    assert server.paths == ["/robots.txt", "/five"]


def test_public_key_gets_only_catalogue_items_on_every_route(site, key):
    listed, unlisted = ["/tea/a", "/tea/b", "/cups/c", "/cups/d"], ["/tea/secret", "/secret/1"]
    unlisted.append("/secret/2")
    site.post("/items", [{"id": item} for item in listed])
    post_views(site, [*listed[:2], *unlisted], 12)
    post_views(site, listed[2:], 12, prefix="other")
    site.post("/events", [{"user": "ada", "item": item} for item in (listed[0], *unlisted[:2])])
    interests = [listed[0], listed[1], *unlisted]
    site.post("/profiles", [{"user": f"user-{n}", "interests": interests} for n in range(9)])
    site.post("/profiles", {"user": "ada", "interests": [listed[0]]})
    site.run_build()
    ada = site.copy_with_key(key["key"], create_token(key, "ada"))
    community = site.get("/assignments", item=listed[0])["communities"][0]["id"]
    choice = ada.send("PUT", f"/communities/{community}/choice", {"choice": "join"}, user="ada")
    assert choice.status == 200
    assert "secret" not in json.dumps(choice.body).lower()
    requests = [
        ("/popular", {}),
        ("/popular", {"community": community}),
        ("/related", {"item": listed[0]}),
        ("/related", {"item": unlisted[0]}),
        ("/related", {"item": listed[0], "kind": "similar"}),
        ("/recommendations", {"user": "ada"}),
        ("/recommendations", {"user": "ada", "strategy": "community"}),
        ("/recommendations", {"candidates": [*listed, *unlisted, "/secret/unknown"]}),
        ("/assignments", {"user": "ada"}),
        ("/directory", {"user": "ada"}),
        ("/directory", {}),
        ("/profile/suggestions", {"user": "ada"}),
        ("/user/choices", {"user": "ada"}),
    ]
    for route, query in requests:
        assert "secret" in json.dumps(site.get(route, **query)).lower(), (route, query)
        assert "secret" not in json.dumps(ada.get(route, **query)).lower(), (route, query)
    assert get_popular(ada) == set(listed)
    counts = {
        topic["label"]: topic["item_count"]
        for topic in walk_topics(ada.get("/directory")["topics"])
    }
    assert counts == {"Tea": 2, "Cups": 2}


def test_public_view_follows_catalogue_edits(site, browser):
    post_views(site, ["/a", "/b", "/c"], 5)
    site.run_build()
    site.post("/items", {"id": "/c", "hidden": True})
    assert get_popular(browser) == {"/a", "/b"}
    site.post("/items", {"id": "product", "url": "/a", "attributes": {"price": 1}})
    assert get_popular(browser) == {"/a"}
    site.update_settings(public_attributes=["price"])
    assert browser.get("/popular", filter='{"price": 1}')["items"]
    site.post("/items", {"id": "product", "attributes": {"price": 2}})
    assert not browser.get("/popular", filter='{"price": 1}')["items"]
    site.post("/items", {"id": "product", "title": "Tea", "hidden": True})
    assert "catalogue items only" in browser.get("/popular")["note"]
