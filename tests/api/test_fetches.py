import pytest

from coterie.storage.repositories import pages, sites
from tests.client import wait_until
from tests.web_server import make_page, make_redirect, make_response, run_web_server


@pytest.fixture
def web_server(site):
    with run_web_server() as server:
        server.routes |= {f"/{name}": make_page(name.upper()) for name in "abcde"}
        site.update_settings(fetch_hosts=[server.host])
        yield server


def run_fetch(site, **options):
    return site.post("/fetches", {"pause_seconds": 0.02} | options, wait=60)["result"]


def add_visitors(site, visitor_counts):
    events = [
        {"user": f"u{n}", "item": item}
        for item in visitor_counts
        for n in range(visitor_counts[item])
    ]
    site.post("/events", events)


def read_page_texts(site):
    stored_site = sites.find_site(site.service.open_database(), site.name)
    rows = list(pages.iterate_pages(stored_site))
    assert pages.read_titles(stored_site) == {key: title for key, title, _ in rows}
    return {title: text for _, title, text in rows}


def test_fetching_is_disabled_until_a_host_is_listed(site):
    assert "fetch_hosts" in site.expect_error("POST", "/fetches", status=409)
    assert "no scheme" in site.expect_error("PUT", "", {"settings": {"fetch_hosts": ["http://a/"]}})


def test_the_base_must_be_a_listed_url(site, web_server):
    with run_web_server() as other:
        for base in f"http://{other.host}", web_server.host:
            assert "base_url" in site.expect_error("POST", "/fetches", {"base_url": base})
        site.update_settings(fetch_hosts=[web_server.host, other.host])
        assert run_fetch(site) == {"fetched": 0, "skipped": {}, "remaining": 0, "errors": []}
        add_visitors(site, {"/a": 2})
        assert run_fetch(site)["skipped"] == {"no_base_url": 1}
        assert run_fetch(site, base_url=f"http://{web_server.host}")["fetched"] == 1


def test_catalogue_and_log_pages_are_fetched_and_stay_out_of_the_catalogue(site, web_server):
    items = [{"id": "1", "url": "/a"}, {"id": f"http://{web_server.host}/b"}, {"id": "2"}]
    site.post("/items", [*items, {"id": "/e", "text": "Given"}])
    add_visitors(site, {"/a": 2, "/c": 2, f"{web_server.host}/d": 2, "/missing": 2})
    before = site.get("/items")
    result = run_fetch(site)
    assert read_page_texts(site) == {name: f"About {name}" for name in "ABCD"}
    assert (result["fetched"], result["skipped"]) == (4, {"has_text": 1, "no_url": 1, "gone": 1})
    assert result["errors"][0] == {
        "item": "/missing",
        "reason": "gone",
        "detail": "The server returned status 404.",
    }
    assert site.get("/items") == before


def test_hidden_and_private_pages_are_never_requested(site, web_server):
    web_server.routes["/moved"] = make_redirect("/a")
    site.post("/items", [{"id": "1", "url": "/a", "hidden": True}, {"id": "2", "url": "/a"}])
    add_visitors(site, {"/a": 3, f"{web_server.host}/a": 3, "/moved": 2, "/b": 1})
    login = [{"session": "s", "item": "/c"}, {"session": "s", "user": "ann", "item": "/c"}]
    site.post("/events", login)
    result = run_fetch(site)
    assert web_server.paths == ["/robots.txt", "/moved"]
    assert (result["skipped"], result["errors"]) == ({"hidden": 4, "too_few_visitors": 2}, [])


def test_reruns_continue_by_visitor_count_and_failures_do_not_block_them(site, web_server):
    add_visitors(site, {"/missing": 5, "/c": 4, "/a": 3, "/b": 2})
    results = [run_fetch(site, max_pages=2) for _ in range(3)]
    requested_paths = [path for path in web_server.paths if path != "/robots.txt"]
    assert requested_paths == ["/missing", "/c", "/a", "/b", "/missing"]
    assert [result["remaining"] for result in results] == [2, 0, 0]
    assert "max_pages" in results[0]["note"]
    assert results[1]["skipped"] == {"already_fetched": 1, "failed_before": 1}


def test_a_refresh_replaces_text_and_drops_it_only_when_the_page_is_gone(site, web_server):
    add_visitors(site, {"/a": 2, "/b": 2, "/c": 2})
    run_fetch(site)
    web_server.routes |= {
        "/a": make_page("New"),
        "/b": make_response(status=500),
        "/c": make_response(status=410),
    }
    assert run_fetch(site, refresh=True)["fetched"] == 1
    assert set(read_page_texts(site)) == {"New", "B"}


def test_a_job_that_times_out_reports_the_remaining_pages(site, web_server):
    add_visitors(site, {"/a": 2, "/b": 2})
    result = run_fetch(site, max_seconds=1, pause_seconds=5)
    assert (result["fetched"], result["remaining"]) == (0, 2)
    assert "time" in result["note"]


def test_a_fetch_can_be_cancelled_in_a_pause(site, web_server):
    add_visitors(site, {"/a": 2})
    route = f"/jobs/{site.post('/fetches', {'pause_seconds': 60})['id']}"
    wait_until(lambda: web_server.paths)
    site.post(f"{route}/cancel")
    wait_until(lambda: site.get(route)["state"] == "cancelled")
    assert web_server.paths == ["/robots.txt"]
