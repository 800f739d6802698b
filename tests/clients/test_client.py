import gzip
import io
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from coterie.cli.demo import synthetic
from coterie_client import ApiError, Client, JobError, NoAnswerError, batches, user_token
from tests.client import get_ids


def export_item_ids(client, user):
    return [event["item"] for event in client.export_user(user)["events"]]


def test_a_portal_from_import_to_erasure(client, site, tmp_path):
    assert client.save_items(synthetic.generate_items()) == site.get_counts()["catalogue"]
    rows = [
        f"{e['user']},{e['item']},{e['time']}\n" for e in synthetic.generate_events(1_768_550_400)
    ]
    usage = tmp_path / "usage.csv.gz"
    usage.write_bytes(gzip.compress("".join(["user,item,time\n", *rows]).encode()))
    assert client.wait(client.start_import(usage))["result"]["accepted"] == len(rows)
    assert client.wait(client.start_build())["result"]["model"] == client.site()["active_model"]

    for name in "recommendations", "directory", "assignments":
        assert getattr(client, name)(items=["falafel"]) == site.get(f"/{name}", item="falafel")
    assert client.trending(limit=3) == site.get("/trending", limit=3)
    similar = client.related("falafel", "similar", limit=3)
    assert similar == site.get("/related", item="falafel", kind="similar", limit=3)
    client.save_items([{"id": "green-tea", "attributes": {"in_stock": True}}])
    assert get_ids(client.popular(filter={"in_stock": True}, catalogue_only=True)["items"]) == [
        "green-tea"
    ]
    communities = site.get("/communities", limit=1000)["communities"]
    assert list(client.each("/communities", "communities", limit=7)) == communities
    assert len(list(client.each("/popular", "items", limit=25))) == site.get_counts()["items"]

    user = "a/b?c&d é"
    client.send_events([{"session": "s", "item": "falafel", "time": datetime.now(UTC)}])
    client.merge(user, from_session="s")
    client.save_profiles([{"user": user, "interests": ["Food"]}])
    assert client.profile(user)["interests"] == ["Food"]
    assert export_item_ids(client, user) == ["falafel"]
    event_count = len(export_item_ids(client, user))
    assert client.wait(client.erase_user(user))["result"]["erased"]["events"] == event_count > 0
    assert set(client.erase_user("unknown")["result"]["erased"].values()) == {0}
    assert export_item_ids(client, user) == []
    client.delete_item("green-tea")
    assert "green-tea" not in get_ids(client.each("/items", "items"))


def test_large_inputs_are_split_into_batches(client, site):
    events = ({"user": n % 50, "item": n % 7, "time": 1_768_550_400 + n} for n in range(10_001))
    assert client.send_events(events) == {"accepted": 10_001, "duplicates": 0}
    assert client.save_items({"id": n, "text": "é" * 500_000} for n in range(18)) == 18


def test_identical_events_count_across_batches_but_not_across_calls(client, monkeypatch):
    monkeypatch.setattr(batches, "MAX_ENTRIES", 2)
    events = [{"user": "ada", "item": item, "time": 1_768_550_400} for item in (1, "1", 1, 1, "1")]
    assert client.send_events(events) == {"accepted": 5, "duplicates": 0}
    assert client.send_events(events) == {"accepted": 0, "duplicates": 5}


def test_retries_after_lost_responses_are_idempotent_and_ordered(proxied, proxy, monkeypatch):
    monkeypatch.setattr(batches, "MAX_ENTRIES", 4)
    proxy.faults += ["drop", None, 503, None, "drop"]
    events = [{"user": "ada", "item": item} for item in "zzazzyxbaa"]
    assert proxied.send_events(events) == {"accepted": 4, "duplicates": 6}
    assert export_item_ids(proxied, "ada") == list("zzazzyxbaa")
    assert events[0] == {"user": "ada", "item": "z"}


@pytest.mark.parametrize(
    ("fault", "error", "jobs"), [("drop", NoAnswerError, 1), (503, ApiError, 0)]
)
def test_a_build_is_never_sent_twice(proxied, proxy, site, fault, error, jobs):
    proxied.send_events([{"user": "ada", "item": "x"}])
    proxy.faults.append(fault)
    with pytest.raises(error):
        proxied.start_build()
    assert site.get("/jobs")["total"] == jobs


def test_retry_after_is_obeyed(proxied, proxy, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    proxy.faults, proxy.retry_after = [429], 7
    assert proxied.site()["active_model"] is None
    assert delays == [7]


def test_errors_say_what_is_wrong_and_how_much_was_stored(client, site, monkeypatch):
    monkeypatch.setattr(batches, "MAX_ENTRIES", 2)
    with pytest.raises(ApiError, match=r"422.*item") as raised:
        client.send_events([{"user": "ada", "item": "x"}] * 3 + [{"user": "ada"}])
    assert raised.value.stored == site.get_counts()["events"] == 2
    assert raised.value.errors[0]["index"] == 1
    assert raised.value.request_id
    with pytest.raises(JobError, match="no rows"):
        client.wait(client.start_import(io.BytesIO(b"user,item\n")))
    with pytest.raises(TimeoutError):
        client.wait({"id": 1, "state": "queued"}, timeout=0)


def test_a_refused_upload_gives_the_reason(service, site):
    with pytest.raises(ApiError, match="401"):
        Client(service.url, "wrong", site.name).start_import(io.BytesIO(b"a,b\n" * 2_000_000))


def test_connections_are_reused_and_thread_safe(proxied, proxy):
    proxied.save_profiles({"user": n, "interests": [f"x{n}"]} for n in range(40))
    with ThreadPoolExecutor(4) as threads:
        interests = [profile["interests"] for profile in threads.map(proxied.profile, range(40))]
    assert interests == [[f"x{n}"] for n in range(40)]
    assert len({port for port, *_ in proxy.requests}) <= 4


def test_the_service_accepts_a_signed_token(site):
    key = site.create_key("public")
    page = site.copy_with_key(key["key"], user_token(key["signing_secret"], "adä"))
    assert page.send("GET", "/recommendations", user="adä").status == 200
    assert page.send("GET", "/recommendations", user="bob").status == 403
    with pytest.raises(ValueError, match="needs a user"):
        user_token(key["signing_secret"], None)
