from tests.client import get_ids

DAY = 86_400
START = 20_000 * DAY


def build_events(item, users, day=0, **fields):
    return [
        {"user": f"u{user}", "item": item, "time": START + day * DAY} | fields for user in users
    ]


def test_popular_ranks_by_visitors_and_trending_by_growth(site):
    for day in range(0, 36, 5):
        site.post("/events", build_events("steady", range(day * 10, day * 10 + 20), day))
    site.post("/events", build_events("rising", range(15), 35) + build_events("rising", [99], 10))
    site.post("/events", build_events("one-fan", [1] * 300, 35) + build_events("one-fan", [2], 10))
    site.run_build()
    assert get_ids(site.get("/popular")["items"]) == ["steady", "rising", "one-fan"]
    trending = [(item["id"], item["source"]) for item in site.get("/trending")["items"]]
    assert trending == [("rising", "trending"), ("steady", "fallback"), ("one-fan", "fallback")]


def test_trending_explains_missing_timestamps(site):
    site.add_sessions([["a", "b"]] * 5)
    site.run_build()
    assert "no times" in site.get("/trending")["note"]


def test_popular_items_can_be_restricted_to_a_community(portal):
    (match,) = portal.get("/assignments", item="croissants", limit=1)["communities"]
    items = portal.get("/popular", community=match["id"], limit=5)["items"]
    assert {item["url"].split("/")[1] for item in items} <= {"baking", "drinks"}
    assert {item["community"] for item in items} == {match["id"]}


def test_similar_uses_text_and_together_uses_usage(site):
    titles = {"red": "Red enamel teapot", "blue": "Blue enamel teapot", "leaf": "Assam leaves"}
    site.post(
        "/items",
        [{"id": i, "title": t, "categories": [[t.split()[-1]]]} for i, t in titles.items()],
    )
    site.add_sessions([["red", "leaf"]] * 5)
    site.run_build()
    assert get_ids(site.get("/related", item="red")["items"]) == ["leaf", "blue"]
    similar = site.get("/related", item="red", kind="similar")["items"]
    assert [(item["id"], item["source"]) for item in similar] == [
        ("blue", "text"),
        ("leaf", "fallback"),
    ]
    site.post("/items", {"id": "new", "categories": [["leaves"]]})
    assert site.get("/related", item="new", kind="similar")["items"][0]["id"] == "leaf"


def test_purchase_outweighs_view_unless_event_weights_override(site):
    site.add_sessions([["tea", "cup"], ["saw", "nails"]] * 5)
    site.run_build()
    for user, bought in ("a", "tea"), ("b", "saw"):
        site.post(
            "/events",
            [
                {"user": user, "item": i, "type": "purchase" if i == bought else "view"}
                for i in ("tea", "saw")
            ],
        )

    def get_top_items():
        return [site.get("/recommendations", user=user)["items"][0]["id"] for user in "ab"]

    assert get_top_items() == ["cup", "nails"]
    site.update_settings(event_weights={"Purchase": 0.2})
    assert get_top_items() == ["nails", "cup"]


def test_returned_item_is_disliked_until_bought_again(site):
    for day, kind in enumerate(["purchase", "return", "view"]):
        site.post("/events", build_events("kettle", range(3), day, type=kind))
    site.post("/events", build_events("tea", range(3)) + build_events("kettle", [7, 8]))
    model = site.run_build({"unit": "user"})
    assert (model["ignored"]["events_against_or_weightless"], site.get_feature_sets()) == (9, set())
    parameters = {"user": "u0", "exclude_seen": "false"}
    assert get_ids(site.get("/recommendations", **parameters)["items"]) == ["tea"]
    site.post("/events", build_events("kettle", [0], 5, type="purchase"))
    assert "kettle" in get_ids(site.get("/recommendations", **parameters)["items"])


def test_merge_preserves_guest_history(portal):
    guest = [
        {"session": "visit", "item": "croissants", "time": START + 5},
        {"user": "guest", "item": "falafel", "time": START + 6},
    ]
    portal.post("/events", guest)
    users = portal.get_counts()["users"]
    merge = {"user": "ada", "from_session": "visit", "from_user": "guest"}
    assert [portal.post("/merges", merge)["merged"] for _ in range(2)] == [2, 0]
    assert portal.post("/events", guest)["duplicates"] == 2
    portal.post("/events", {"session": "visit", "item": "green-tea"})
    portal.post("/merges", {"user": "ada-2", "from_user": "ada"})
    expected = portal.get("/assignments", item=["croissants", "falafel", "green-tea"])
    assert portal.get("/assignments", user="ada-2") == expected
    assert portal.post("/merges", {"user": "ada", "from_user": "ada-2"})["merged"] == 0
    portal.expect_error("POST", "/merges", {"user": "bo", "from_session": "visit"}, status=409)
    assert portal.get_counts()["users"] == users
    assert portal.run_build()["counted"]["visitors"] == 601


def test_merging_another_users_session_is_a_conflict(site):
    site.post("/events", {"user": "guest-7", "session": "s", "item": "x"})
    merge = {"user": "ada", "from_session": "s"}
    assert "from_user" in site.expect_error("POST", "/merges", merge, status=409)
    assert site.post("/merges", merge | {"from_user": "guest-7"})["merged"] == 2


def test_visitor_counts_once_across_sign_in(site):
    table = "user,session,item,query\n,s,/own,\nada,s,,hello\nada,t,/own,\nbo,,x,\ncy,,x,\n"
    site.import_file(table)
    site.run_build()
    assert get_ids(site.get("/popular")["items"]) == ["x"]
    assert (
        site.import_file("user,session,item\n,s,/own\nada,s,/own\n", dry_run="true")["most_viewed"]
        == []
    )
