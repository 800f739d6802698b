import json
import re
import subprocess
import sys
from html import escape

import pytest
from playwright.sync_api import expect

from benchmarks.processes import wait_until
from coterie_client import user_token
from tests.web_server import make_response, run_web_server

BLOCKED_STORAGE = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("Blocked", "SecurityError"); } })"""
PRIVACY_CONTROL = "Object.defineProperty(navigator, 'globalPrivacyControl', { value: true })"


class Host:
    """A site's own pages, on another origin and under a strict CSP."""

    def __init__(self, page, site, server):
        self.page, self.site, self.server = page, site, server
        self.origin, self.key = f"http://{server.host}", site.create_key("public")
        site.update_settings(allowed_origins=[self.origin])
        self.requests = []
        page.on("request", lambda request: "/v1/" in request.url and self.requests.append(request))

    def open(self, path="/", list_name="recommendations", **data):
        url = self.site.service.url
        data = {"site": self.site.name, "key": self.key["key"]} | data
        attributes = " ".join(f'data-{name}="{escape(value)}"' for name, value in data.items())
        self.server.routes[path.partition("#")[0]] = make_response(
            f'<title>A page</title><script src="{url}/coterie.js" {attributes}></script>'
            f'<div data-coterie="{list_name}" data-limit="20">Our own picks</div>',
            Content_Security_Policy=f"default-src 'none'; script-src {url}; connect-src {url}; "
            "require-trusted-types-for 'script'",
            Referrer_Policy="unsafe-url",
        )
        self.page.goto(self.origin + path)

    def create_token(self, user):
        return user_token(self.key["signing_secret"], user)

    def get_session(self):
        return self.page.evaluate("coterie.session()")

    def wait_for_items(self, count, **visitor):
        def export_events():
            return self.site.get("/user/export", **visitor)["events"]

        wait_until(lambda: len(export_events()) >= count)
        return [event["item"] for event in export_events()]

    def capture_request_body(self):
        """Refresh the lists, and return the body of the script's last request."""
        self.page.evaluate("coterie.refresh()")
        return self.requests[-1].post_data_json


@pytest.fixture
def host(page, site):
    with run_web_server() as server:
        yield Host(page, site, server)


def test_views_are_recorded_and_lists_follow_them(host, page, portal):
    host.open(item="black-holes", title="<b>Black holes</b>")
    expect(page.locator(".coterie-reason").first).to_have_text("Because of <b>Black holes</b>")
    host.open(item="exoplanets", list_name="directory")
    expect(page.locator(".coterie-label").first).to_have_text("Science")
    titles = page.locator(".coterie-title").all_inner_texts()
    assert len(titles) == len(set(titles)) > 0
    assert host.wait_for_items(2, session=host.get_session()) == ["black-holes", "exoplanets"]
    assert host.capture_request_body()["items"] == ["black-holes", "exoplanets"]
    related = page.evaluate("coterie.get('related', {limit: 2, topic: ['Food', 'Arts']})")
    assert related == portal.get("/related", item="exoplanets", limit=2, topic=["Food", "Arts"])


def test_by_default_a_page_is_the_item_with_its_url(host, page, portal):
    host.open("/baking/croissants?utm_source=mail")
    expect(page.locator(".coterie-reason").first).to_have_text("Related to your visits")
    assert len(host.wait_for_items(1, session=host.get_session())) == 1
    recommended = portal.get("/recommendations", session=host.get_session())["items"]
    assert recommended[0]["because"] == ["croissants"]


def test_only_safe_urls_become_links_and_markup_stays_text(host, page, site):
    listed = {"Script": "javascript:alert(1)", "<img src=x onerror=alert(1)>": "/a"}
    listed |= {"Data": " data:text/html,x", "Away": "https://shop.test/b"}
    site.post(
        "/items", [{"id": title, "title": title, "url": url} for title, url in listed.items()]
    )
    bare_ids = ["//evil.test", "/\\evil.test", "/\t/evil.test", "javascript:alert(1)"]
    bare_ids += ["https://evil.test/", "/out?to=evil.test", "/.//evil.test"]
    site.post("/items", [{"id": item} for item in bare_ids])
    site.post("/events", [{"user": u, "item": item} for u in "ab" for item in [*listed, *bare_ids]])
    host.open(item="", list_name="popular")
    expect(page.locator(".coterie-item")).to_have_count(6)
    assert len(page.evaluate("coterie.get('popular', {limit: 20})")["items"]) == 11
    assert set(page.locator("a").evaluate_all("links => links.map(link => link.href)")) == {
        "https://shop.test/b",
        *(host.origin + path for path in ("/a", "/out", "//evil.test")),
    }
    assert set(page.locator(".coterie-title").all_inner_texts()) >= listed.keys()


def test_only_the_path_and_listed_parameters_are_sent(host):
    host.open("/a;jsessionid=SECRET?id=4&token=SECRET&utm_source=SECRET#SECRET", parameters="id")
    assert host.wait_for_items(1, session=host.get_session()) == ["/a?id=4"]
    host.capture_request_body()
    sent = [[request.url, request.post_data, request.all_headers()] for request in host.requests]
    assert "SECRET" not in json.dumps(sent)


def test_each_user_has_their_own_session_and_items(host, page):
    sessions = []
    for item, user, recent_items in [
        ("guest's", None, ["guest's"]),
        ("one", "adä", ["guest's", "one"]),
        ("two", "bob", ["two"]),
        ("three", None, ["three"]),
    ]:
        host.open(item=item, token=host.create_token(user) if user else "")
        sessions.append(host.get_session())
        assert host.wait_for_items(1, session=sessions[-1]) == [item]
        assert host.capture_request_body() == {"user": user, "items": recent_items, "limit": 20}
    assert len(set(sessions)) == 4
    assert host.wait_for_items(1, user="adä") == ["one"]
    page.evaluate("token => coterie.setToken(token)", host.create_token("bob"))
    page.evaluate("coterie.setToken(null)")
    assert host.capture_request_body() == {"user": None, "items": [], "limit": 20}


def test_a_rejected_token_or_merged_session_starts_a_guest_session(host, page, site):
    host.open(item="", token=user_token("another secret", "ada"))
    page.evaluate("coterie.view('one')")
    first = host.get_session()
    assert host.wait_for_items(1, session=first) == ["one"]
    site.post("/merges", {"user": "bob", "from_session": first})
    page.evaluate("coterie.view('two')")
    assert host.wait_for_items(1, session=host.get_session()) == ["two"]
    assert host.wait_for_items(1, user="bob") == ["one"]


def test_nothing_is_stored_without_consent(host, page, site):
    host.open(item="one", consent="wait", token=host.create_token("ada"))
    assert host.capture_request_body() == {"user": None, "items": ["one"], "limit": 20}
    assert (page.evaluate("localStorage.length"), site.get_counts()["events"]) == (0, 0)
    page.evaluate("coterie.consent(true)")
    page.evaluate("coterie.consent(true)")
    page.evaluate("coterie.consent(false)")
    page.evaluate("coterie.view('two')")
    assert host.wait_for_items(1, user="ada") == ["one"]
    assert page.evaluate("localStorage.length") == 0


def test_global_privacy_control_is_obeyed(host, page, site):
    page.add_init_script(PRIVACY_CONTROL)
    host.open(item="one", token=host.create_token("ada"))
    page.evaluate("coterie.consent(true)")
    assert host.capture_request_body()["user"] is None
    assert (page.evaluate("localStorage.length"), site.get_counts()["events"]) == (0, 0)
    assert not any("coterie-user-token" in request.headers for request in host.requests)


def test_blocked_storage_leaves_one_session_a_page(host, page):
    page.add_init_script(BLOCKED_STORAGE)
    host.open(item="")
    page.evaluate("coterie.view('one').then(() => coterie.view('two'))")
    assert host.wait_for_items(2, session=host.get_session()) == ["one", "two"]


def test_the_page_keeps_its_content_when_the_service_is_down(host, page):
    page.route("**/v1/**", lambda route: route.abort())
    host.open(item="one")
    assert page.evaluate("coterie.refresh()") == [None]
    expect(page.locator("div")).to_have_text("Our own picks")


def test_requests_pause_when_rate_limited(host, page, site):
    site.update_settings(public_rate=1)
    host.open(item="")
    page.clock.set_fixed_time(1_800_000_000)
    wait_until(lambda: page.evaluate("coterie.get('popular')") is None)
    before = len(host.requests)
    page.evaluate("coterie.view('one')")
    assert len(host.requests) == before


def test_the_demos_portal_follows_a_reader(page, service):
    assert service.send("GET", "/portal").status == 404
    command = [sys.executable, "-m", "coterie.cli", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            while (line := demo.stdout.readline()) and "listening" not in line:
                output += line
            page.goto(re.search(r"\S+/portal", output)[0], timeout=240_000)
            for title, section in ("Black holes", "Science"), ("Croissants", "Food"):
                expect(page.locator("#match")).to_contain_text("popular")
                page.locator(".index").get_by_role("link", name=title).click()
                expect(page.locator(".coterie-reason").first).to_have_text(f"Because of {title}")
                expect(page.locator(".coterie-label").first).to_have_text(section)
                page.get_by_role("button", name="Start over").click()
                page.wait_for_url("**/portal")
            page.goto(re.search(r"\S+/console", output)[0])
            page.get_by_label("Key").fill(re.search(r"Its key +(\S+)", output)[1])
            page.keyboard.press("Enter")
            expect(page.get_by_role("link", name="demo").first).to_be_visible()
        finally:
            demo.terminate()
