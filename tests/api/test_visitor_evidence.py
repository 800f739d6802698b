"""Single-visitor evidence, merged guests and long histories, over HTTP."""

from coterie.storage.repositories import histories
from tests.client import get_ids


def get_personalised_ids(response):
    return {item["id"] for item in response["items"] if item["source"] != "fallback"}


def declare_interests(site, **profiles):
    site.post(
        "/profiles",
        [{"user": user, "interests": interests} for user, interests in profiles.items()],
    )


def get_suggested_ids(site):
    return set(get_ids(site.get("/profile/suggestions", user="stranger")["interests"]))


def test_one_customers_basket_is_not_served(site):
    site.post("/items", [{"id": item} for item in "abxyz"])
    site.add_sessions([["a", "b"]] * 3)
    site.post(
        "/events",
        [
            {"user": "ada", "session": order, "item": item}
            for order in ("o1", "o2")
            for item in "xyz"
        ],
    )
    site.run_build()
    assert get_personalised_ids(site.get("/related", item="x")) == set()
    assert get_personalised_ids(site.post("/recommendations", {"items": ["x"]})) == set()
    assert get_personalised_ids(site.get("/related", item="a")) == {"b"}


def test_a_merged_guest_does_not_make_free_text_public(site):
    declare_interests(site, guest=["private", "tea"], ada=["private", "tea"], bo=["tea"])
    site.post("/merges", {"user": "ada", "from_user": "guest"})
    assert site.run_build()["counted"]["profiles"] == 2
    assert get_suggested_ids(site) == {"tea"}


def test_a_purge_counts_a_merged_guest_once(site):
    declare_interests(site, guest=["private"], ada=["private", "tea"], bo=["private"], cy=["tea"])
    site.post("/merges", {"user": "ada", "from_user": "guest"})
    site.run_build()
    assert get_suggested_ids(site) == {"private", "tea"}
    assert site.send("DELETE", "/user", user="bo", wait=120).status == 200
    assert get_suggested_ids(site) == {"tea"}


def test_queries_before_and_after_a_login_are_one_visitors(site):
    site.post("/items", [{"id": name, "categories": [[name]]} for name in ("Tea", "Mugs")])
    search = {"session": "s", "query": "tea mugs"}
    site.post("/events", [search, search | {"user": "ada"}])
    assert site.run_build({"unit": "query"})["communities"][0]["count"] == 0
    site.post("/events", [search | {"session": "t"}])
    assert site.run_build({"unit": "query"})["communities"][0]["count"] == 1


def test_a_guest_merged_after_the_build_is_not_a_member_or_peer(site):
    users = ["ada", "bo", "guest"]
    site.post("/items", [{"id": item} for item in "ab"])
    site.post("/events", [{"user": user, "item": item} for user in users for item in "ab"])
    site.post("/users", [{"user": user, "discoverable": True} for user in users])
    site.run_build()
    route = f"/communities/{site.get('/communities')['communities'][0]['id']}"
    assert site.send("PUT", f"{route}/choice", {"choice": "join"}, user="guest").status == 200
    assert site.get(f"{route}/members")["total"] == 3
    site.post("/merges", {"user": "ada", "from_user": "guest"})
    assert {member["user"] for member in site.get(f"{route}/members")["members"]} == {"ada", "bo"}
    assert [peer["user"] for peer in site.get("/peers", user="ada")["peers"]] == ["bo"]


def test_dislikes_and_seen_items_outlast_the_history_limit(site):
    items = ["disliked", "liked_again", "viewed", "frequent", "new"]
    site.post("/items", [{"id": item} for item in items])
    site.add_sessions([items] * 2)
    site.run_build()
    site.run_build({"based_on": "transitions"})
    history = ["disliked,dislike", "liked_again,dislike", "liked_again,like", "viewed,view"]
    history += ["frequent,view"] * histories.MAX_EVENTS + ["disliked,view"]
    rows = (f"u,{event},{1_700_000_000 + index}\n" for index, event in enumerate(history))
    site.import_file("user,item,type,time\n" + "".join(rows))

    def recommend_ids(model, **query):
        return set(get_ids(site.get("/recommendations", user="u", model=model, **query)["items"]))

    for model in 1, 2:
        assert recommend_ids(model) == {"new"}
        assert recommend_ids(model, exclude_seen="false") == set(items) - {"disliked"}
        assert recommend_ids(model, seen_types="like") == {"viewed", "frequent", "new"}


def test_the_latest_dislike_lowers_its_neighbours(site):
    old = [f"z{number}" for number in range(10)]
    site.post("/items", [{"id": item} for item in ["a", "near", "other", "seed", *old]])
    site.add_sessions([["seed", "near"]] * 5 + [["seed", "other"]] * 3 + [["a", "near"]] * 2)
    site.run_build()
    site.post("/events", [{"user": "u", "item": "seed"}])
    site.post("/events", [{"user": "u", "item": item, "type": "dislike"} for item in old])
    assert get_ids(site.get("/recommendations", user="u")["items"])[:2] == ["near", "other"]
    site.post("/events", [{"user": "u", "item": "a", "type": "dislike"}])
    assert get_ids(site.get("/recommendations", user="u")["items"]) == ["other", "near"]
