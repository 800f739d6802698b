import re
import socket
from pathlib import Path

import pytest
import yaml

from coterie.api.app import build_openapi_document
from tests.client import ROUTES, SiteClient, wait_until

ANONYMOUS_PATHS = {"/healthz", "/readyz"}


def fill_path_variables(path):
    return re.sub(r"{\w+}", "1", path.replace("{site}", "default"))


def test_the_committed_document_is_current(service):
    committed = yaml.safe_load((Path(__file__).parents[2] / "openapi.yaml").read_text())
    assert committed == build_openapi_document(), "run `make openapi`"
    assert service.send("GET", "/openapi.json", headers={"Authorization": ""}).body == committed


def test_visitor_ids_are_documented_as_strings_or_integers():
    schemas = build_openapi_document()["components"]["schemas"]
    assert schemas["Event"]["properties"]["session"]["type"] == ["string", "integer", "null"]
    assert schemas["Merge"]["properties"]["user"]["type"] == ["string", "integer"]


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_but_the_health_checks_needs_the_key(service, method, path):
    for header in "", "Bearer wrong", "Bearer \xe9", f"Basic {service.key}":
        response = service.send(
            method, fill_path_variables(path), headers={"Authorization": header}
        )
        assert (response.status == 401) == (path not in ANONYMOUS_PATHS)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_rejects_an_unknown_parameter(service, method, path):
    response = service.send(method, fill_path_variables(path), query={"colour": "red"})
    assert response.status == 422
    assert "colour" in response.body["detail"]


def test_a_misspelt_name_gets_a_suggestion(site):
    assert "did you mean limit?" in site.expect_error("GET", "/recommendations", limt=3)


def test_a_405_lists_the_allowed_methods(site):
    response = site.send("GET", "/events")
    assert response.status == 405
    assert "POST" in response.headers["Allow"]


def test_unknown_resources_return_404(site, service):
    assert "PUT" in service.send("GET", "/v1/sites/nowhere/topics").body["detail"]
    for route in "/", "/jobs/999999", "/jobs/" + "9" * 30, "/models/1", "/communities/x":
        site.expect_error("GET", route, status=404)
    site.expect_error("GET", "/recommendations", status=404, model=4)


@pytest.mark.parametrize("limit", [0, 1001, 1.9, True, "ten", None, 1e300])
def test_a_limit_is_never_rounded_or_clipped(site, limit):
    assert "limit" in site.expect_error("POST", "/recommendations", {"limit": limit})


@pytest.mark.parametrize("body", [b"{", b"\xff", b"[" * 100_000, b'{"user": "\\ud800"}', b"NaN"])
def test_an_invalid_json_body_is_rejected(site, body):
    assert "not JSON" in site.expect_error("POST", "/events", body, status=400)


def test_json_needs_no_content_type(site, service):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = service.send("POST", f"{site.path}/events", {"user": "a", "item": "b"}, headers=form)
    assert response.body["accepted"] == 1


def send_raw_post(site, route, header, chunks):
    head = (
        f"POST {site.path}{route} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.service.key}"
    )
    with socket.create_connection(("127.0.0.1", site.service.port)) as connection:
        connection.sendall(f"{head}\r\n{header}\r\n\r\n".encode())
        for chunk in chunks:
            connection.sendall(chunk)
        connection.shutdown(socket.SHUT_WR)
        return int(connection.recv(100).split()[1])


@pytest.mark.parametrize(
    ("header", "chunk"),
    [
        ("Content-Length: 500", b"user,item\na,b\n"),
        ("Transfer-Encoding: chunked", b"e\r\nuser,item\na,b\n\r\n"),
    ],
)
def test_a_truncated_upload_stores_nothing(site, header, chunk):
    assert send_raw_post(site, "/imports", header, [chunk]) == 400
    assert site.get("/jobs")["total"] == 0
    wait_until(lambda: not list(site.service.data_directory.glob("uploads/*")))


def test_an_oversized_body_is_rejected(site):
    assert send_raw_post(site, "/events", f"Content-Length: {17 << 20}", []) == 413
    assert send_raw_post(site, "/imports", f"Content-Length: {21 << 30}", []) == 413
    megabyte = b"100000\r\n" + b" " * (1 << 20) + b"\r\n"
    chunks = [megabyte] * 16 + [b"2\r\n{}\r\n0\r\n\r\n"]
    assert send_raw_post(site, "/builds", "Transfer-Encoding: chunked", chunks) == 413


def test_put_creates_a_site_once_and_merges_settings(service):
    assert (
        service.send("PUT", "/v1/sites/made-once", {"settings": {"keep_models": 2}}).status == 201
    )
    updated = service.send("PUT", "/v1/sites/made-once", {"settings": {"timezone": "Asia/Tokyo"}})
    assert updated.status == 200
    assert updated.body["settings"]["keep_models"] == 2
    site = SiteClient(service, "made-once")
    assert site.update_settings(keep_models=None)["settings"]["keep_models"] == 10
    assert "timezone" in site.expect_error("PUT", "", {"settings": {"timezone": "../etc"}})
    assert service.send("PUT", "/v1/sites/..a").status == 422


def test_sites_are_isolated(site, service):
    other = SiteClient(service)
    event = {"user": "a", "item": "b", "id": "1"}
    assert site.post("/events", event) == other.post("/events", event)
    job = site.post("/builds", wait=300)
    other.expect_error("GET", f"/jobs/{job['id']}", status=404)
    assert other.get("/models")["total"] == 0


@pytest.mark.parametrize("collection", ["communities", "items", "jobs", "models"])
def test_pages_neither_repeat_nor_skip_even_across_a_build(portal, collection):
    portal.run_build(), portal.run_build()
    full_list = portal.get(f"/{collection}", limit=1000)
    page = portal.get(f"/{collection}", limit=2)
    entries = page[collection]
    portal.run_build({"threshold": 0.3})
    while page["next"]:
        page = portal.get(f"/{collection}", limit=2, cursor=page["next"])
        entries += page[collection]
    assert entries == full_list[collection]
    assert len(entries) == full_list["total"] > 2
