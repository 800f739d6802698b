import json
import time

import jwt
import pytest

from tests.client import get_ids

EXAMPLES = ["undefined", "null", "None", "NaN", "[object Object]", "-", "<nil>", " "]


@pytest.mark.parametrize("placeholder", EXAMPLES)
def test_a_placeholder_is_a_missing_id_in_requests(site, placeholder):
    events = [{"user": placeholder, "session": name, "item": name} for name in "ab"]
    assert site.post("/events", events)["accepted"] == 2
    assert site.get_counts()["users"] == 0
    event = {"user": "ada", "session": placeholder, "item": "a", "id": placeholder}
    assert [site.post("/events", event)["accepted"] for _ in range(2)] == [1, 1]
    exported = site.get("/user/export", user="ada")["events"]
    assert {(event["session"], event["id"]) for event in exported} == {(None, None)}
    response = site.post("/recommendations", {"user": placeholder, "session": placeholder})
    assert get_ids(response["items"]) == get_ids(site.get("/recommendations")["items"])
    for route, body in [
        ("/events", {"user": placeholder, "item": "a"}),
        ("/profiles", {"user": placeholder, "interests": ["tea"]}),
        ("/users", {"user": placeholder, "discoverable": True}),
        ("/merges", {"user": placeholder, "from_session": "a"}),
        ("/merges", {"user": "ada", "from_user": placeholder}),
    ]:
        assert "placeholder" in site.expect_error("POST", route, body)


def test_a_placeholder_is_a_missing_id_in_files_and_logs(site):
    events = [{"user": name, "session": "s", "item": "a"} for name in EXAMPLES]
    site.import_file("\n".join(map(json.dumps, events)))
    site.import_file("user,session,item\n" + "".join(f"{name},t,b\n" for name in EXAMPLES))
    assert site.get_counts() == {
        "events": 2 * len(EXAMPLES),
        "items": 2,
        "catalogue": 0,
        "users": 0,
    }
    line = '192.0.2.{} - undefined [01/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5\n'
    site.import_file(line.format(1) + line.format(2))
    assert site.get_counts()["users"] == 2


def test_names_that_resemble_placeholders_are_users(site):
    assert site.import_file("user,item\nNan,a\nNull,a\nNil,a\nna,a\n0,a\n")["accepted"] == 5
    site.post("/events", {"user": "Null", "item": "b"})
    assert site.get_counts()["users"] == 5


def test_a_token_for_a_placeholder_is_a_guests(site):
    key = site.create_key("public")
    secret = jwt.Key.from_secret(key["signing_secret"], "HS256")
    token = jwt.encode({"sub": "undefined", "exp": int(time.time()) + 60}, secret, "HS256")
    event = {"user": "undefined", "session": "s", "item": "a"}
    assert site.copy_with_key(key["key"], token).post("/events", event)["accepted"] == 1
    assert site.get_counts()["users"] == 0
