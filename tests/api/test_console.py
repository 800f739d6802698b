"""Console authorisation. Page content is tested in tests/browser."""

import re
from urllib.parse import urlencode

import pytest
from flask import Flask

from coterie.api.app import register_console
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.repositories import models, sites
from tests.client import SiteClient

RESTRICTED_PATHS = ("/keys", "/settings", "/import", "/build")


def list_pages():
    app = Flask("pages", static_folder=None)
    register_console(app)
    return [
        (method, rule.rule)
        for rule in app.url_map.iter_rules()
        if rule.endpoint not in ("console.static", "console.sign_in")
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
    ]


PAGES = list_pages()


def test_the_pages_are_registered():
    assert ("GET", "/console/sites/<site>/map") in PAGES


class Operator:
    """An HTTP client that keeps the console's session cookie."""

    def __init__(self, service, key=None):
        self.service, self.cookie = service, ""
        self.sign_in_response = key and self.submit("/console/sign-in", key=key)

    def send(self, method, path, body=None):
        headers = {"Authorization": "", "Cookie": self.cookie}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        response = self.service.send_unvalidated(method, path, body, headers=headers)
        self.cookie = response.headers.get("Set-Cookie", self.cookie).partition(";")[0]
        return response

    def submit(self, path, **form):
        page = self.send("GET", "/console/sign-in").body.decode()
        token = re.search('name="csrf" value="(.*?)"', page)[1]
        return self.send("POST", path, urlencode({"csrf": token} | form).encode())


@pytest.fixture(scope="module")
def site_operators(service):
    site, other = SiteClient(service), SiteClient(service)
    keys = {
        "admin": service.key,
        "reader": site.create_key("read")["key"],
        "other_site": other.create_key("read", "write", "build")["key"],
    }
    return site, {name: Operator(service, key) for name, key in keys.items()}


@pytest.mark.parametrize(("method", "rule"), PAGES)
def test_every_page_needs_a_sign_in_a_scope_and_a_token(service, site_operators, method, rule):
    site, operators = site_operators
    path = re.sub("<.*?>", "1", rule.replace("<site>", site.name))
    anonymous = Operator(service).send(method, path)
    assert (anonymous.status, anonymous.headers["Location"]) == (303, "/console/sign-in")
    response = operators["admin"].send(method, path, b"csrf=guess" if method == "POST" else None)
    assert response.status == 403 if method == "POST" else response.status in (200, 404)
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"

    def get_status(name):
        return (
            operators[name].submit(path) if method == "POST" else operators[name].send(method, path)
        ).status

    if "/sites" in rule:
        assert get_status("other_site") == 403
        is_forbidden = method == "POST" or any(part in rule for part in RESTRICTED_PATHS)
        assert (get_status("reader") == 403) == is_forbidden


def test_sign_in_requires_the_read_scope_and_ends_on_revocation(site, service):
    for key in "wrong", "\xe9", site.create_key("public")["key"], site.create_key("write")["key"]:
        assert Operator(service, key).sign_in_response.status == 403
    created = site.create_key("read")
    reader = Operator(service, created["key"])
    cookie = reader.sign_in_response.headers["Set-Cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=Lax", "Path=/console"))
    assert reader.send("GET", f"/console/sites/{site.name}").status == 200
    assert reader.send("GET", site.path).status == 401
    site.send("DELETE", f"/keys/{created['id']}")
    assert reader.send("GET", f"/console/sites/{site.name}").status == 303


@pytest.mark.parametrize("page", ["", "/communities", "/topics", "/cobweb", "/playground"])
@pytest.mark.embedded
def test_a_page_reports_that_a_fallback_model_is_serving(site, service, page):
    site.add_sessions([["teapot", "kettle"]] * 8)
    site.run_build()
    site.run_build()
    admin, path = Operator(service, service.key), f"/console/sites/{site.name}{page}"
    assert b"cannot be read" not in admin.send("GET", path).body
    models.get_model_path(
        sites.find_site(SqliteDatabase(service.data_directory), site.name), 2
    ).unlink()
    assert b"This page shows model 1, which serves in its place" in admin.send("GET", path).body
