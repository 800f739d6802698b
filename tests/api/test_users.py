import math

import pytest

from tests.client import get_ids

TEA, TOOLS, BOATS = ("tea", "milk", "pot"), ("saw", "nails", "glue"), ("oar", "sail")
CLIQUES = {"threshold": 0.1, "min_support": 2}


def make_ids(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def post_sessions(site, users, items, visit=0):
    """Post one session with `items` for each user."""
    events = [
        {"user": user, "session": f"{user}/{visit}", "item": item}
        for user in users
        for item in items
    ]
    site.post("/events", events)


def find_community_id(site, features):
    [result] = [
        entry["id"]
        for entry in site.get("/communities")["communities"]
        if set(get_ids(entry["features"])) == set(features)
    ]
    return result


def put_choice(site, user, community, choice):
    response = site.send("PUT", f"/communities/{community}/choice", {"choice": choice}, user=user)
    assert response.status == 200, response.body
    return response.body["choices"]


def undo_choice(site, user, community):
    return site.send("DELETE", f"/communities/{community}/choice", user=user).body["choices"]


def get_members(site, community):
    result = site.get(f"/communities/{community}/members", limit=1000)
    assert result["total"] == len(result["members"])
    return {member["user"]: member["joined"] for member in result["members"]}


def get_assigned_ids(site, user):
    return get_ids(site.get("/assignments", user=user)["communities"])


def get_peers(site, user):
    result = site.get("/peers", user=user)["peers"]
    return [(peer["user"], get_ids(peer["communities"])) for peer in result]


@pytest.fixture
def site_with_communities(site):
    post_sessions(site, make_ids("t", 20), TEA)
    post_sessions(site, make_ids("w", 80), TOOLS)
    site.run_build(CLIQUES)
    return site, find_community_id(site, TEA), find_community_id(site, TOOLS)


def test_members_are_users_and_never_addresses_or_sessions(site):
    post_sessions(site, ["ada", "a/b ?"], TEA)
    site.add_sessions([TEA] * 3 + [TOOLS] * 3)
    site.import_file("ip,item\n" + "".join(f"198.51.100.1,{item}\n" for item in TEA))
    site.run_build(CLIQUES)
    assert get_members(site, find_community_id(site, TEA)) == {"ada": False, "a/b ?": False}
    empty_page = site.get(f"/communities/{find_community_id(site, TOOLS)}/members")
    assert (empty_page["members"], "user id" in empty_page["note"]) == ([], True)


def test_pages_survive_choices_and_a_rebuild(site_with_communities):
    site, tea, _ = site_with_communities
    first = site.get(f"/communities/{tea}/members", limit=8)
    seen = [member["user"] for member in first["members"]]
    put_choice(site, seen[0], tea, "leave")
    put_choice(site, "newcomer", tea, "join")
    post_sessions(site, make_ids("t", 20), (*TEA, "cup"), visit=1)
    site.run_build(CLIQUES)
    cursor = first["next"]
    while cursor:
        result = site.get(f"/communities/{tea}/members", limit=8, cursor=cursor)
        seen += [member["user"] for member in result["members"]]
        cursor = result["next"]
    assert sorted(seen) == sorted([*make_ids("t", 20), "newcomer"])


def test_choice_applies_immediately_and_can_be_undone(site_with_communities):
    site, tea, tools = site_with_communities
    before = get_members(site, tea)
    put_choice(site, "t0", tea, "join")
    put_choice(site, "w0", tea, "join")
    put_choice(site, "t1", tea, "join")
    [choice] = put_choice(site, "t1", tea, "leave")
    assert (choice["choice"], get_ids(choice["applies_to"])) == ("leave", [tea])
    expected = before | {"t0": True, "w0": True}
    del expected["t1"]
    assert get_members(site, tea) == expected
    assert (get_assigned_ids(site, "t1"), set(get_assigned_ids(site, "w0"))) == ([], {tea, tools})
    assert [undo_choice(site, user, tea) for user in ("t0", "t1", "w0")] == [[], [], []]
    assert get_members(site, tea) == before
    assert (get_assigned_ids(site, "t1"), get_assigned_ids(site, "w0")) == ([tea], [tools])
    site.expect_error("PUT", "/communities/x/choice", {"choice": "join"}, 404, user="t0")
    assert "leave" in site.expect_error(
        "PUT", f"/communities/{tea}/choice", {"choice": "x"}, user="t0"
    )


def test_recommendations_and_directories_honour_choices(site):
    categories = {"Drinks": TEA, "Tools": TOOLS}
    site.post("/items", [{"id": i, "categories": [[t]]} for t in categories for i in categories[t]])
    post_sessions(site, make_ids("t", 5), TEA)
    post_sessions(site, make_ids("w", 20), TOOLS)
    post_sessions(site, ["ada"], ["tea"])
    site.run_build(CLIQUES)
    tea = find_community_id(site, TEA)

    def get_tea_recommendations(user):
        result = site.get("/recommendations", user=user, strategy="community")["items"]
        return {item["id"] for item in result if item["community"] == tea}

    assert (get_tea_recommendations("ada"), get_tea_recommendations("bo")) == (
        {"milk", "pot"},
        set(),
    )
    put_choice(site, "ada", tea, "leave")
    put_choice(site, "bo", tea, "join")
    assert (get_tea_recommendations("ada"), get_tea_recommendations("bo")) == (set(), set(TEA))
    assert site.get("/directory", user="ada")["communities"] == []
    directory = site.get("/directory", user="bo")
    assert (directory["topics"][0]["label"], directory["fallback"]) == ("Drinks", False)


def test_a_choice_follows_its_community_through_rebuilds(site_with_communities):
    site, tea, _ = site_with_communities
    put_choice(site, "t0", tea, "leave")
    put_choice(site, "w0", tea, "join")
    post_sessions(site, make_ids("t", 20), (*TEA, "cup"), visit=1)
    site.run_build(CLIQUES)
    successor = find_community_id(site, (*TEA, "cup"))
    assert successor != tea
    assert get_members(site, successor) == dict.fromkeys(make_ids("t", 20)[1:], False) | {
        "w0": True
    }
    assert get_assigned_ids(site, "t0") == []
    [choice] = site.get("/user/choices", user="t0")["choices"]
    assert (choice["community"], get_ids(choice["applies_to"])) == (tea, [successor])
    put_choice(site, "w0", successor, "leave")
    assert "w0" not in get_members(site, successor)
    assert undo_choice(site, "w0", successor) == []

    post_sessions(site, make_ids("t", 20), (*TEA, "cup", *"abcd"), visit=2)
    site.run_build(CLIQUES)
    assert "t0" in get_members(site, find_community_id(site, (*TEA, "cup", *"abcd")))
    assert site.get("/user/choices", user="t0")["choices"][0]["applies_to"] == []
    assert undo_choice(site, "t0", tea) == []


def test_leaving_a_node_leaves_its_descendants_until_one_is_joined(site):
    teas = make_ids("tea", 10)
    post_sessions(site, make_ids("g", 20), (*teas, "green"))
    post_sessions(site, make_ids("b", 20), (*teas, "black"))
    post_sessions(site, make_ids("w", 40), make_ids("tool", 10))
    site.run_build({"method": "cobweb", "level": 2, "alpha": 0.05})
    nodes = site.get("/communities")["communities"]
    [child] = [node for node in nodes if node["parent"] and "green" in get_ids(node["features"])]
    assert "g0" in get_members(site, child["id"])
    put_choice(site, "g0", child["parent"], "leave")
    assert "g0" not in get_members(site, child["id"])
    assert not {child["id"], child["parent"]} & set(get_assigned_ids(site, "g0"))
    put_choice(site, "g0", child["id"], "join")
    assert get_members(site, child["id"])["g0"]
    assert child["id"] in get_assigned_ids(site, "g0")
    assert "g0" not in get_members(site, child["parent"])


def test_a_miscellaneous_node_cannot_be_joined(site):
    post_sessions(site, make_ids("t", 30), TEA)
    post_sessions(site, make_ids("w", 10), TOOLS)
    site.run_build({"method": "cobweb", "level": 1, "alpha": 0.6})
    route = f"/communities/{find_community_id(site, ())}/choice"
    assert "miscellaneous" in site.expect_error("PUT", route, {"choice": "join"}, 409, user="ada")


def test_a_users_fields_are_kept_merged_and_cleared(site):
    def update_user(**change):
        site.post("/users", {"user": "ada", **change})
        result = site.get("/user", user="ada")
        return result["attributes"], result["discoverable"]

    assert site.get("/user", user="ada") == {"user": "ada", "attributes": {}, "discoverable": False}
    assert update_user(attributes={"age": 36, 'é"': [1], "no": None}) == (
        {"age": 36, 'é"': [1]},
        False,
    )
    assert update_user(discoverable=True) == ({"age": 36, 'é"': [1]}, True)
    assert update_user(attributes={"age": None, 'é"': [2]}) == ({'é"': [2]}, True)
    assert update_user(attributes=None) == ({}, True)
    assert update_user(attributes={"a": True}, discoverable=None) == ({"a": True}, False)
    batch = [{"user": "ada", "discoverable": True}, {"user": "bo", "attributes": {"a": {}}}]
    assert "[1].attributes" in site.expect_error("POST", "/users", batch)
    assert update_user() == ({"a": True}, False)


def test_peers_have_opted_in_and_rarer_communities_count_more(site):
    post_sessions(site, ["ada", "both", "common", "shy", *make_ids("w", 10)], TOOLS)
    post_sessions(site, ["ada", "both", "rare", "shy"], TEA, visit=1)
    post_sessions(site, ["stranger", "sailor"], BOATS)
    site.run_build(CLIQUES)
    tea, tools, boats = (find_community_id(site, items) for items in (TEA, TOOLS, BOATS))
    discoverable = ["ada", "both", "common", "rare", "stranger"]
    site.post("/users", [{"user": user, "discoverable": True} for user in discoverable])
    assert "discoverable" in site.expect_error("GET", "/peers", status=409, user="shy")
    assert get_peers(site, "ada") == [("both", [tea, tools]), ("rare", [tea]), ("common", [tools])]
    [best] = site.get("/peers", user="ada", limit=1)["peers"]
    assert set(best) == {"user", "score", "communities"}
    assert best["score"] == pytest.approx(math.log1p(17 / 4) + math.log1p(17 / 14))
    site.post("/users", {"user": "both", "discoverable": False})
    put_choice(site, "rare", tea, "leave")
    put_choice(site, "ada", boats, "join")
    assert get_peers(site, "ada") == [("stranger", [boats]), ("common", [tools])]
    assert get_peers(site, "rare") == []


def test_a_stereotype_has_the_planted_values(site_with_communities):
    site, tea, _ = site_with_communities
    route = f"/communities/{tea}/stereotype"
    assert "POST /users" in site.get(route)["note"]
    user_ids = [*make_ids("t", 20), *make_ids("w", 80)]
    attributes = [
        {"age": 18 + index, "speaks": ["en", "el", "el"] if index < 20 else ["en"]}
        | ({"pet": "cat" if index < 10 else "dog"} if index < 10 or index >= 70 else {})
        | {"club": index < 9}
        for index in range(100)
    ]
    users = zip(user_ids, attributes, strict=True)
    site.post("/users", [{"user": user, "attributes": values} for user, values in users])
    result = site.get(route)
    figures = ("attribute", "value", "range", "holders", "share", "overall_share", "fi")
    assert [tuple(map(trait.get, figures)) for trait in result["traits"]] == [
        ("age", None, {"from": None, "below": 38}, 20, 1, 0.2, 0.96),
        ("speaks", "el", None, 20, 1, 0.2, 0.96),
        ("pet", "cat", None, 10, 1, 0.25, 0.9375),
    ]
    assert not result["sampled"]
    assert len(site.get(route, alpha=0.95)["traits"]) == 2
    put_choice(site, "t0", tea, "leave")
    assert [trait["attribute"] for trait in site.get(route)["traits"]] == ["age", "speaks"]


def test_stereotype_of_many_attributes_is_sampled(site):
    post_sessions(site, make_ids("t", 300), TEA)
    post_sessions(site, make_ids("w", 700), TOOLS)
    site.run_build(CLIQUES)
    padding = make_ids("p", 120)
    user_ids = [*make_ids("t", 300), *make_ids("w", 700)]
    site.post("/users", [{"user": u, "attributes": {"kind": u[0], "p": padding}} for u in user_ids])
    result = site.get(f"/communities/{find_community_id(site, TEA)}/stereotype")
    [trait] = result["traits"]
    assert (result["sampled"], trait["value"], trait["holders"]) == (True, "t", 300)
    assert trait["overall_share"] == pytest.approx(0.3, abs=0.05)
