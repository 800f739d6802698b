"""Public keys, user tokens, CORS and rate limits."""

import base64
import time

import jwt
import pytest

from tests.client import get_ids, wait_until

ORIGIN = "https://www.example.org"

UNSIGNED_HEADER = base64.urlsafe_b64encode(b'{"alg": "none"}').decode()


@pytest.fixture
def shop(site):
    attributes = {"price": 4, "margin": 0.4}
    site.post("/items", [{"id": name, "attributes": attributes, "text": "paid"} for name in "abcd"])
    site.add_sessions([["a", "b"], ["c", "d"]] * 3)
    site.post("/events", {"user": "ada", "session": "hers", "item": "c"})
    site.run_build()
    return site


@pytest.fixture
def key(site):
    return site.create_key("public")


def create_token(key, user, seconds=600, **claims):
    return jwt.encode(
        {"sub": user, "exp": int(time.time()) + seconds} | claims,
        jwt.Key.load(key["signing_secret"], "HS256"),
    )


def test_a_public_key_records_events_and_reads_recommendations(shop, key):
    browser = shop.copy_with_key(key["key"])
    assert browser.post("/events", {"session": "visit", "item": "a"})["accepted"] == 1
    assert get_ids(browser.get("/recommendations", item="a")["items"])[0] == "b"
    assert browser.post("/assignments", {"items": ["a"]})["communities"]


@pytest.mark.parametrize(
    "options",
    [
        {"user": "ada"},
        {"session": "hers"},
        {"ip": "203.0.113.9"},
        {"model": 1},
        {"limit": 101},
        {"fields": ["text"]},
        {"filter": '{"margin": 0.4}'},
        {"boost": ['{"by": 2, "filter": {"margin": 0.4}}']},
    ],
)
def test_a_public_key_cannot_read_private_data(shop, key, options):
    browser = shop.copy_with_key(key["key"])
    assert shop.send("GET", "/recommendations", **options).status == 200
    browser.expect_error("GET", "/recommendations", status=403, **options)
    browser.expect_error("POST", "/recommendations", options, status=403)
    browser.expect_error("POST", "/recommendations", {"items": ["a"]}, status=403, **options)


def test_only_the_listed_attributes_are_public(shop, key):
    def get_attributes(caller, **query):
        return caller.get("/popular", fields="attributes", **query)["items"][0]["attributes"]

    browser = shop.copy_with_key(key["key"])
    assert get_attributes(browser) == {}
    shop.update_settings(public_attributes=["price"])
    assert get_attributes(browser, filter='{"price": 4}') == {"price": 4}
    assert get_attributes(shop) == {"price": 4, "margin": 0.4}


def test_a_token_authorises_only_its_own_user(shop, key):
    ada = shop.copy_with_key(key["key"], create_token(key, "ada"))
    assert ada.get("/recommendations", user="ada")["items"][0]["because"] == ["c"]
    assert ada.post("/events", {"user": "ada", "session": "hers", "item": "d"})["accepted"] == 1
    assert ada.send("PUT", "/profile", {"interests": ["tea"]}, user="ada").status == 200
    ada.expect_error("GET", "/recommendations", status=403, user="bob")
    ada.expect_error("GET", "/recommendations", status=403, user="ada", session="hers")
    ada.expect_error("PUT", "/profile", {"interests": []}, status=403, user="bob")
    events = [{"user": "ada", "item": "a"}, {"user": "bob", "item": "a"}]
    ada.expect_error("POST", "/events", events, status=403)
    shop.copy_with_key(key["key"]).expect_error("GET", "/profile", status=403, user="ada")


def test_a_token_must_be_signed_for_this_key_and_short_lived(site, key):
    expiry = int(time.time()) + 600
    for invalid_token in (
        create_token(key, "ada", seconds=-120),
        create_token(key, "ada", seconds=86_400),
        create_token(key, "ada", exp=expiry * 1000),
        create_token(site.create_key("public"), "ada"),
        create_token({"signing_secret": key["key"]}, "ada"),
        jwt.encode({"sub": "ada"}, jwt.Key.load(key["signing_secret"], "HS256")),
        f"{UNSIGNED_HEADER}.{create_token(key, 'ada').split('.')[1]}.",
        "a.b.\xe9",
    ):
        assert "token" in site.copy_with_key(key["key"], invalid_token).expect_error(
            "GET", "/popular", status=401
        )


def test_a_public_key_cannot_write_to_another_users_session(shop, key):
    shop.post("/merges", {"user": "ada", "from_session": "earlier"})
    for session in "hers", "earlier":
        for caller in (
            shop.copy_with_key(key["key"]),
            shop.copy_with_key(key["key"], create_token(key, "bob")),
        ):
            caller.expect_error("POST", "/events", {"session": session, "item": "a"}, status=403)


def test_public_event_ids_do_not_collide_with_server_event_ids(site, key):
    event = {"session": "s", "item": "a", "id": "order-1"}
    browser = site.copy_with_key(key["key"])
    assert [browser.post("/events", event)["accepted"] for _ in range(2)] == [1, 0]
    assert site.post("/events", event)["accepted"] == 1


def test_public_events_are_limited_in_count_size_and_time(site, key):
    browser, event = site.copy_with_key(key["key"]), {"session": "s", "item": "a"}
    assert browser.post("/events", event | {"time": time.time() - 60})["accepted"] == 1
    browser.expect_error("POST", "/events", event | {"time": "2099-01-01"}, status=403)
    browser.expect_error("POST", "/events", [event] * 101, status=413)
    browser.expect_error("POST", "/events", b" " * 300_000, status=413)


def test_only_listed_origins_may_read_and_only_with_a_public_key(site, service, key):
    def send_cors_request(method, origin, bearer):
        headers = {"Origin": origin, "Authorization": f"Bearer {bearer}"}
        response = service.send(method, f"{site.path}/popular", headers=headers)
        return response.status, response.headers["Access-Control-Allow-Origin"]

    assert send_cors_request("OPTIONS", ORIGIN, "") == (403, None)
    site.update_settings(allowed_origins=["HTTPS://www.Example.org:443/"])
    assert (
        send_cors_request("OPTIONS", ORIGIN, "")
        == send_cors_request("GET", ORIGIN, key["key"])
        == (200, ORIGIN)
    )
    assert send_cors_request("GET", ORIGIN, key["key"] + "x") == (401, ORIGIN)
    assert send_cors_request("GET", ORIGIN + ".test", key["key"]) == (200, None)
    assert send_cors_request("GET", ORIGIN, service.key) == (200, None)


@pytest.mark.parametrize("origin", ["*", "example.org", "https://*.example.org", f"{ORIGIN}/shop"])
def test_an_origin_is_a_scheme_and_one_host(site, origin):
    assert "one host" in site.expect_error("PUT", "", {"settings": {"allowed_origins": [origin]}})


@pytest.mark.embedded
def test_rates_are_limited_by_client_and_by_site_across_workers(site, service, key):
    def send_forwarded(forwarded):
        headers = {"Authorization": f"Bearer {key['key']}", "X-Forwarded-For": forwarded}
        return service.send("GET", f"{site.path}/popular", headers=headers)

    site.update_settings(public_rate_per_client=5, public_rate=8)
    wait_until(lambda: time.time() % 60 < 55)
    # Entries before the proxy's own are client-supplied, and ignored.
    first = [send_forwarded(f"1.1.1.{octet}, 1.2.3.4, 10.0.0.1") for octet in range(12)]
    assert [response.status for response in first] == [200] * 5 + [429] * 7
    assert 1 <= int(first[-1].headers["Retry-After"]) <= 60
    # Some proxies add the client's port, which changes with each connection.
    for variant in "1.2.3.4:50001", "[::ffff:1.2.3.4]:50002", "1.2.3.4, 10.0.0.1:443":
        assert send_forwarded(variant).status == 429
    second = [send_forwarded("1.2.3.5") for _ in range(4)]
    assert [response.status for response in second] == [200] * 3 + [429]
    assert "public_rate." in second[-1].body["detail"]
    assert site.copy_with_key(site.create_key("read")["key"]).send("GET", "/popular").status == 200


def test_a_merged_guest_can_continue_their_session(site, key):
    site.post("/merges", {"user": "ada", "from_user": "guest"})
    guest = site.copy_with_key(key["key"], create_token(key, "guest"))
    event = {"user": "guest", "session": "s", "item": "a"}
    assert [guest.post("/events", event)["accepted"] for _ in range(2)] == [1, 1]
