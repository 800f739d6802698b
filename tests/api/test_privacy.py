import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from coterie.storage.maintenance.data_files import find_orphan_model_files
from tests.client import SiteClient, get_ids, wait_until

EMPTY_EXPORT = {
    "users": [],
    "names": [],
    "events": [],
    "robot_days": [],
    "models": [],
    "warnings": [],
}
ADA = "ada-7f3e"


@pytest.fixture(scope="module")
def service(service_factory):
    """A separate service with two workers, because these tests search its data directory."""
    with service_factory() as running:
        yield running


def find_files_containing(service, text):
    """Return the names of the files, and of any PostgreSQL tables, that contain `text`."""
    files = (path for path in service.data_directory.rglob("*") if path.is_file())
    locations = [path.name for path in files if text.encode() in path.read_bytes()]
    with closing(service.open_database()) as db:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        for (table,) in db.fetch_all(tables) if db.is_shared else ():
            locations += [table] * (text in repr(db.fetch_all(f"SELECT * FROM {table}")))
    return locations


def erase_subject(site, **identifiers):
    response = site.send("DELETE", "/user", wait=60, **identifiers)
    assert (response.status, response.body["kind"]) == (200, "purge"), response.body
    for node in getattr(site.service, "api_nodes", ()):
        with closing(node.open_database()) as db:
            wait_until(lambda: not find_orphan_model_files(db))
    return response.body


def get_event_targets(site, **identifiers):
    return [
        event.get("item") or event["query"]
        for event in site.get("/user/export", **identifiers)["events"]
    ]


def get_served_ids(site, **query):
    return set(get_ids(site.get("/recommendations", limit=100, **query)["items"]))


def add_communities(site):
    """Two communities of twelve users each."""
    site.post(
        "/events",
        [
            {"user": f"{group}-fan-{fan}", "item": f"{group}-{item}"}
            for group in ("tea", "jam")
            for fan in range(12)
            for item in range(3)
        ],
    )


def add_ada(site):
    site.post(
        "/events",
        [
            {"session": "visit-7f3e", "item": "tea-0", "time": 1_700_000_000},
            {"user": ADA, "session": "visit-7f3e", "item": "tea-1", "id": "event-7f3e"},
            {"user": ADA, "item": "tea-2", "type": "type-7f3e"},
            {"user": ADA, "item": "/invoices/7f3e"},
            {"user": ADA, "query": "rash 7f3e"},
            {"user": "guest-7f3e", "item": "jam-0"},
            {"session": "earlier-7f3e", "item": "jam-1"},
        ],
    )
    site.post("/merges", {"user": ADA, "from_user": "guest-7f3e", "from_session": "earlier-7f3e"})
    site.post("/users", {"user": ADA, "attributes": {"town": "town-7f3e"}, "discoverable": True})
    site.post("/profiles", {"user": ADA, "interests": ["hobby-7f3e"]})


def get_members(site, model):
    ids = get_ids(site.get("/communities", model=model, limit=100)["communities"])
    pages = {key: site.get(f"/communities/{key}/members", model=model) for key in ids}
    assert all(page["total"] == len(page["members"]) for page in pages.values())
    return {key: {member["user"] for member in page["members"]} for key, page in pages.items()}


def test_a_user_is_exported_and_then_erased_from_every_response_and_file(site, service):
    add_communities(site)
    counts = site.get_counts()
    add_ada(site)
    site.post("/users", {"user": "tea-fan-0", "discoverable": True})
    site.import_file(f"user,item,time\ntea-fan-0,tea-0,2020-01-01\nbob,tea-0,{ADA}\n")
    site.import_file(f"user,item\n{ADA},/receipts/7f3e\n", dry_run=True)
    site.run_build(), site.run_build()
    before = {model: get_members(site, model) for model in (1, 2) for _ in range(4)}
    community_ids = sorted(key for key, users in before[2].items() if ADA in users)
    site.service.call(
        "PUT", f"{site.path}/communities/{community_ids[0]}/choice", {"choice": "join"}, user=ADA
    )
    assert [peer["user"] for peer in site.get("/peers", user="tea-fan-0")["peers"]] == [ADA]

    exported = site.get("/user/export", user=ADA)
    assert get_event_targets(site, user=ADA) == [
        *("tea-0", "tea-1", "tea-2", "/invoices/7f3e", "rash 7f3e", "jam-0", "jam-1")
    ]
    assert exported["events"][0]["time"] == "2023-11-14T22:13:20.000Z"
    assert exported["events"][1]["id"] == "event-7f3e"
    assert {(entry["kind"], entry["name"], entry["merged"]) for entry in exported["names"]} == {
        ("user", ADA, False),
        ("user", "guest-7f3e", True),
        ("session", "visit-7f3e", False),
        ("session", "earlier-7f3e", True),
    }
    [user_record] = [entry for entry in exported["users"] if entry["user"] == ADA]
    assert (user_record["attributes"], user_record["interests"]) == (
        {"town": "town-7f3e"},
        ["hobby-7f3e"],
    )
    assert [(entry["community"], entry["choice"]) for entry in user_record["choices"]] == [
        (community_ids[0], "join")
    ]
    assert [(entry["model"], sorted(entry["communities"])) for entry in exported["models"]] == [
        (2, community_ids),
        (1, sorted(key for key, users in before[1].items() if ADA in users)),
    ]
    assert find_files_containing(service, "7f3e")

    def check_responses():
        for model in (1, 2) * 4:
            assert get_members(site, model) == {
                key: users - {ADA} for key, users in before[model].items()
            }
        assert site.get("/peers", user="tea-fan-0")["peers"] == []
        for identifiers in {"user": ADA}, {"user": "guest-7f3e"}:
            assert site.get("/user/export", **identifiers) == EMPTY_EXPORT
        assert get_event_targets(site, session="visit-7f3e") == []

    job = site.send("DELETE", "/user", user=ADA).body
    check_responses()
    assert site.get(f"/jobs/{job['id']}", wait=60)["state"] == "succeeded"
    check_responses()
    assert site.get_counts() == counts | {"events": counts["events"] + 1}
    for kind in ADA, *(f"{word}7f3e" for word in ("/", " ", "-")):
        assert find_files_containing(service, kind) == []
    assert site.get("/jobs")["jobs"][-1]["result"]["errors"][0]["line"] == 3
    site.run_build()


def test_another_users_events_in_a_shared_session_are_neither_shown_nor_erased(site):
    rows = [("eve", "hers"), ("bob", "his"), (None, "anonymous")]
    site.post("/events", [{"user": user, "session": "kiosk", "item": item} for user, item in rows])
    assert get_event_targets(site, user="eve") == ["hers", "anonymous"]
    assert "several users" in site.expect_error("DELETE", "/user", status=409, session="kiosk")
    erase_subject(site, user="eve", session="kiosk")
    [event] = site.get("/user/export", user="bob")["events"]
    assert (event["item"], event["session"]) == ("his", "kiosk")


def test_a_session_alone_is_erased_without_its_users_other_visits(site, service):
    rows = [(None, "visit-b41c", "a"), ("bob", "visit-b41c", "b"), ("bob", "other", "c")]
    site.post("/events", [dict(zip(("user", "session", "item"), row, strict=True)) for row in rows])
    assert get_event_targets(site, session="visit-b41c") == ["a", "b"]
    erase_subject(site, session="visit-b41c")
    assert get_event_targets(site, user="bob") == ["c"]
    assert find_files_containing(service, "visit-b41c") == []


def test_a_logs_visitor_is_found_by_address(site, service):
    line = '{} - - [01/Jul/2026:00:00:01 +0000] "GET {} HTTP/1.0" 200 5\n'.format
    site.import_file(
        line("192.0.2.1", "/a") + line("192.0.2.1", "/robots.txt") + line("192.0.2.2", "/b")
    )
    assert site.get("/user/export", ip="192.0.2.1")["robot_days"] == ["2026-07-01"]
    exported = site.get("/user/export", ip="192.0.2.2")
    assert [event["item"] for event in exported["events"]] == ["/b"]
    erase_subject(site, ip="192.0.2.1"), erase_subject(site, user="192.0.2.2")
    assert site.get("/user/export", ip="192.0.2.1") == EMPTY_EXPORT
    assert find_files_containing(service, exported["names"][0]["name"]) == []


def test_an_item_that_only_an_erased_visitor_made_public_stops_being_served(site, service):
    add_communities(site)
    site.post("/events", [{"user": user, "item": "/shared/c0de5"} for user in ("eve", "bob")])
    site.run_build()
    assert all("/shared/c0de5" in get_served_ids(site) for _ in range(4))
    erase_subject(site, user="eve")
    assert all(len(get_served_ids(site)) == 6 for _ in range(4))
    assert get_event_targets(site, user="bob") == ["/shared/c0de5"]
    erase_subject(site, user="bob")
    assert find_files_containing(service, "/shared/c0de5") == []
    assert all(len(get_served_ids(site)) == 6 for _ in range(4))


def test_an_interest_that_only_an_erased_user_made_public_leaves_stored_models(site, service):
    all_interests = ["knitting", "chess", "secret-e5a1"]
    profiles = {"eve": all_interests, "bob": all_interests} | {
        f"user-{n}": all_interests[:2] for n in range(12)
    }
    site.post(
        "/profiles",
        [{"user": user, "interests": interests} for user, interests in profiles.items()],
    )
    site.run_build()
    assert "secret-e5a1" in str(site.get("/profile/suggestions", user="user-0"))
    erase_subject(site, user="eve")
    for _ in range(4):
        assert get_ids(site.get("/profile/suggestions", user="user-0")["interests"]) == []
    erase_subject(site, user="bob")
    assert find_files_containing(service, "secret-e5a1") == []


def test_a_model_still_serves_after_every_user_is_erased(site):
    rows = [(user, item) for user in ("eve", "bob") for item in "ab"]
    site.post("/events", [{"user": user, "item": item} for user, item in rows])
    site.run_build()
    erase_subject(site, user="eve"), erase_subject(site, user="bob")
    assert get_served_ids(site) == set()
    assert set(site.get_counts().values()) == {0}


def test_erasure_requires_an_identifier_and_accepts_an_unknown_one(site):
    assert "user" in site.expect_error("DELETE", "/user")
    assert "user" in site.expect_error("GET", "/user/export")
    site.expect_error("DELETE", "/user", user="")
    erase_subject(site, user="nobody"), erase_subject(site, user="nobody")


def test_no_live_write_fails_or_loses_its_ids_during_purges(site):
    def write_and_erase(number):
        site.post("/events", {"user": "leaver", "item": f"item-{number}"})
        site.send("DELETE", "/user", user="leaver")
        site.post("/events", {"user": "stayer", "item": f"item-{number}"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_erase, range(60)))
    erase_subject(site, user="leaver")
    assert sorted(get_event_targets(site, user="stayer")) == sorted(f"item-{n}" for n in range(60))
    assert site.get_counts() == {"events": 60, "items": 60, "catalogue": 0, "users": 1}


def test_a_deleted_item_is_not_served_until_it_is_posted_again(site):
    add_communities(site)
    site.post("/items", {"id": "tea-0", "url": "/tea/zero"})
    site.post("/events", [{"user": user, "item": "/tea/zero"} for user in ("eve", "bob")])
    all_ids = get_served_ids(site)
    site.run_build()
    assert get_served_ids(site) == all_ids >= {"tea-0", "jam-0"}
    response = site.send("DELETE", "/items", id=["tea-0", "jam-0", "unknown"])
    assert response.body == {"deleted": 2}
    assert site.send("DELETE", "/items", id="tea-0").body == {"deleted": 0}
    assert (site.get("/items")["items"], site.get_counts()["items"]) == ([], 4)
    erase_subject(site, user="nobody")
    assert site.run_build()["ignored"] == {"events_of_deleted_items": 26}
    for model in (1, 2) * 3:
        assert get_served_ids(site, model=model) == all_ids - {"tea-0", "jam-0"}
        assert not {"tea-0", "jam-0"} & set().union(*site.get_feature_sets(model=model))
    site.post("/items", [{"id": "tea-0"}, {"id": "jam-0"}])
    assert all(get_served_ids(site, model=model) == all_ids for model in (1, 2) * 3)
    assert site.run_build()["ignored"] == {}
    assert "id" in site.expect_error("DELETE", "/items")


@pytest.mark.embedded
def test_a_deleted_site_leaves_no_row_or_byte_and_its_name_is_free_at_once(service):
    site, neighbour = SiteClient(service, "shop-9d2a"), SiteClient(service)
    for client in site, neighbour:
        add_communities(client)
    site.post("/items", {"id": "item-9d2a", "url": "/9d2a/", "categories": [["topic-9d2a"]]})
    site.post("/users", {"user": "user-9d2a", "attributes": {"a": "value-9d2a"}})
    site.post("/profiles", {"user": "user-9d2a", "interests": ["hobby-9d2a"]})
    site.post("/keys", {"name": "key-9d2a", "scopes": ["read"]})
    site.run_build()
    with closing(sqlite3.connect(service.data_directory / "coterie.db")) as db:
        [(key,)] = db.execute("SELECT key FROM sites WHERE name = ?", (site.name,))
        site.post("/builds")
        site.post("/imports", b"user,item\nqueued-9d2a,tea-0\n")
        assert site.send("DELETE", wait=60).status == 200
        tables = db.execute(
            "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.name = 'site'"
        ).fetchall()
        sql = "SELECT count(*) FROM {} WHERE site = ?"
        row_counts = {
            name: db.execute(sql.format(name), (key,)).fetchone()[0] for (name,) in tables
        }
    assert {name: count for name, count in row_counts.items() if count} == {"jobs": 1}
    assert not (service.data_directory / "models" / str(key)).exists()
    assert find_files_containing(service, "-9d2a") == []
    site.expect_error("GET", status=404)
    assert neighbour.get_counts()["events"] == 72

    neighbour.send("DELETE")
    new_site = SiteClient(service, neighbour.name)
    assert set(new_site.get_counts().values()) == {0}
    assert new_site.get("/jobs")["jobs"] == []


def test_deleting_the_default_site_leaves_an_empty_one(service):
    site = SiteClient(service, "default")
    add_communities(site)
    site.update_settings(keep_models=3)
    site.send("DELETE")
    assert (site.get_counts()["events"], site.get()["settings"]["keep_models"]) == (0, 10)
    page = service.call("GET", "/v1/sites", limit=1000)
    assert page["total"] == len(page["sites"])
    assert not [entry for entry in page["sites"] if entry["name"].startswith("/")]


def test_a_merged_session_that_another_user_shares_is_not_one_person(site):
    site.post("/merges", {"user": "ada", "from_session": "s"})
    site.post(
        "/events", [{"session": "s", "item": "a"}, {"session": "s", "user": "bo", "item": "b"}]
    )
    site.expect_error("GET", "/user/export", status=409, session="s")
    site.expect_error("DELETE", "/user", status=409, session="s")


def test_a_guest_known_by_a_cookie_or_an_address_is_merged_too(site, service):
    site.update_settings(visitor_cookie="uid")
    line = '192.0.2.1 - - [01/Jul/2026:00:00:01 +0000] "GET /a HTTP/1.1" 200 9'
    site.import_file(f'{line} "-" "Mozilla/5.0 Firefox/140.0" "uid=guest77"\n')
    site.post("/events", {"user": "203.0.113.77", "item": "/b"})
    for guest in "guest77", "203.0.113.77":
        assert site.post("/merges", {"user": "ada", "from_user": guest}) == {"merged": 1}
    assert get_event_targets(site, user="ada") == ["/a", "/b"]
    assert site.get_counts()["users"] == 1
    assert find_files_containing(service, "203.0.113.77") == []


def test_erasing_a_guest_leaves_the_users_merged_session(site):
    site.post("/events", {"user": "guest", "session": "s", "item": "before"})
    site.post("/merges", {"user": "ada", "from_user": "guest", "from_session": "s"})
    site.post("/events", {"session": "s", "item": "after"})
    erase_subject(site, user="guest")
    assert get_event_targets(site, user="ada") == ["after"]


def test_neither_a_choice_nor_a_failed_build_keeps_what_only_the_erased_sent(site, service):
    events = [{"item": "/private-91c2", "type": "type-91c2"}, {"item": "a"}]
    site.post("/events", [event | {"user": user} for user in "xy" for event in events])
    site.expect_error("POST", "/builds", {"types": ["none"]}, wait=60)
    site.run_build()
    (community,) = get_ids(site.get("/communities", based_on="items")["communities"])
    site.send("PUT", f"/communities/{community}/choice", {"choice": "join"}, user="z")
    erase_subject(site, user="x"), erase_subject(site, user="y")
    assert find_files_containing(service, "-91c2") == []
