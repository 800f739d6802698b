import json
import os
import re
import subprocess
import sys

import pytest

from tests.client import ROUTES, SiteClient

# The expected scopes, written independently of the route definitions.
ADMIN_ROUTES = r"\w+ (/v1/sites|/metrics|/keys.*|)"
SITE_ROUTE = "GET "
BUILD_ROUTES = r"POST (/builds|/fetches|/models/.*/activate)"
PERSONAL_ROUTES = r"\w+ /(assignments|recommendations|directory)"
PUBLIC_ROUTES = (
    rf"{PERSONAL_ROUTES}|POST /events|GET /(related|popular|trending|user/choices)"
    r"|\w+ (/profile|/profile/suggestions|/communities/.*/choice)"
)


def get_expected_scopes(method, path):
    route = f"{method} {path.removeprefix('/v1/sites/{site}')}"
    if route != SITE_ROUTE and re.fullmatch(ADMIN_ROUTES, route):
        return set()
    if route.endswith("/undo"):
        return {"write"}
    if "/jobs" in route:
        return {"write", "build"} | ({"read"} if method == "GET" else set())
    if re.fullmatch(BUILD_ROUTES, route):
        return {"build"}
    default_scope = "read" if method == "GET" or re.fullmatch(PERSONAL_ROUTES, route) else "write"
    return {default_scope} | ({"public"} if re.fullmatch(PUBLIC_ROUTES, route) else set())


@pytest.fixture(scope="module")
def keyring(service):
    site, other = SiteClient(service), SiteClient(service)
    keys = {scope: site.create_key(scope)["key"] for scope in ("read", "write", "build", "public")}
    revoked = site.create_key("read", "write", "build")
    site.send("DELETE", f"/keys/{revoked['id']}")
    foreign = [other.create_key("read", "write", "build")["key"], other.create_key("public")["key"]]
    return site, keys, revoked["key"], foreign


@pytest.mark.parametrize(("method", "path"), [r for r in ROUTES if not r[1].endswith("z")])
def test_every_route_against_every_kind_of_key(service, keyring, method, path):
    site, keys, revoked, foreign = keyring
    target = re.sub(r"{\w+}", "1", path.replace("{site}", site.name))

    def get_status(key):
        # An unknown parameter is rejected after authorisation, and before the handler runs.
        headers = {"Authorization": f"Bearer {key}"}
        return service.send(method, target, query={"colour": "red"}, headers=headers).status

    assert get_status(service.key) == 422
    allowed = get_expected_scopes(method, path)
    assert {scope: get_status(key) for scope, key in keys.items()} == {
        scope: 422 if scope in allowed else 403 for scope in keys
    }
    assert [get_status(key) for key in foreign] == [403, 403]
    assert get_status(revoked) == get_status(keys["read"][:-1]) == 401


def test_a_key_cannot_tell_which_other_sites_exist(site, service):
    headers = {"Authorization": f"Bearer {site.create_key('read')['key']}"}
    responses = [
        service.send("GET", f"/v1/sites/{name}", headers=headers) for name in ("default", "none")
    ]
    assert responses[0].body == responses[1].body


@pytest.mark.embedded
def test_a_key_is_returned_once_and_stored_hashed(site):
    created = site.create_key("public")
    assert site.get("/keys")["keys"] == [
        {name: created[name] for name in ("id", "name", "scopes", "hint", "created")}
    ]
    files = [site.service.log_path, *site.service.data_directory.glob("*.*")]
    stored = b"".join(path.read_bytes() for path in files)
    assert created["hint"].encode() in stored
    assert created["key"].encode() not in stored
    assert created["signing_secret"].encode() not in stored


def test_revoking_reaches_every_worker_at_once(site, service):
    created = site.create_key("read")
    caller = site.copy_with_key(created["key"])
    assert {caller.send("GET").status for _ in range(20)} == {200}
    SiteClient(service).expect_error("DELETE", f"/keys/{created['id']}", status=404)
    site.send("DELETE", f"/keys/{created['id']}")
    assert {caller.send("GET").status for _ in range(20)} == {401}


@pytest.mark.parametrize("scopes", [[], ["admin"], ["public", "read"], "read"])
def test_invalid_scopes_are_rejected(site, scopes):
    assert "scopes" in site.expect_error("POST", "/keys", {"scopes": scopes})


def test_keys_on_the_command_line(site):
    def run_keys_command(*arguments):
        site_options = ["--data", str(site.service.data_directory), "--site", site.name]
        command = [sys.executable, "-m", "coterie.cli", "keys", *arguments, *site_options]
        return subprocess.check_output(
            command, env=os.environ | site.service.environment, text=True
        ).strip()

    caller = site.copy_with_key(
        run_keys_command("create", "--scope", "Write, read", "--name", "till")
    )
    assert caller.post("/events", {"user": "a", "item": "b"})["accepted"] == 1
    (listed,) = json.loads(run_keys_command("list", "--json"))["keys"]
    assert (listed["name"], listed["scopes"]) == ("till", ["read", "write"])
    assert "till" in run_keys_command("list")
    run_keys_command("revoke", str(listed["id"]))
    caller.expect_error("GET", status=401)
