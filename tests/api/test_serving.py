import json

import pytest

from tests.client import get_ids, walk_topics

ASTRONOMY = ["black-holes", "mars-rovers"]
PERSONAL_ROUTES = ["/assignments", "/recommendations", "/directory"]


@pytest.fixture(params=["cliques", "cobweb"])
def portal(request, portal):
    """Run each test with both community methods."""
    if request.param == "cobweb":
        portal.run_build({"method": "cobweb"}, {"method": "cobweb", "based_on": "topics"})
    return portal


@pytest.mark.parametrize("route", PERSONAL_ROUTES)
def test_events_apply_immediately_for_every_visitor_identifier(portal, route):
    expected = portal.post(route, {"items": ASTRONOMY})
    assert expected != portal.get(route, user="new")
    portal.post(
        "/events", [{"user": "new", "session": "visit", "item": item} for item in ASTRONOMY]
    )
    portal.post("/events", {"session": "guest", "item": ASTRONOMY[0]})
    assert portal.get(route, item=ASTRONOMY) == expected
    assert portal.get(route, user="new") == expected
    assert portal.get(route, session="visit") == expected
    assert portal.post(route, {"user": "new", "session": "visit"}) == expected
    assert portal.get(route, session="guest", item=ASTRONOMY[1]) == expected


@pytest.mark.parametrize("strategy", ["blend", "community"])
def test_recommendations_are_relevant_and_reasons_are_correct(portal, strategy):
    response = portal.get("/recommendations", item=ASTRONOMY, strategy=strategy, limit=5)
    matched = get_ids(portal.get("/assignments", item=ASTRONOMY, limit=1000)["communities"])
    assert not response["fallback"]
    assert len(response["items"]) == 5
    for item in response["items"]:
        assert item["url"].split("/")[1] in {"astronomy", "physics", "photography"}
        assert item["id"] not in ASTRONOMY
        assert item["community"] in matched
        assert set() < set(item["because"]) <= set(ASTRONOMY)


def test_history_is_excluded_by_default(portal):
    portal.post("/events", {"user": "new", "item": "exoplanets", "time": 1_000_000_000})
    portal.post("/events", [{"user": "new", "item": "black-holes"}] * 5000)
    parameters = {"user": "new", "item": "mars-rovers", "limit": 1000}
    returned = get_ids(portal.get("/recommendations", **parameters)["items"])
    assert len(returned) == len(set(returned)) == 55
    with_seen = get_ids(portal.get("/recommendations", exclude_seen="false", **parameters)["items"])
    assert set(with_seen) - set(returned) == {"exoplanets", "black-holes"}


@pytest.mark.parametrize("strategy", ["blend", "community"])
@pytest.mark.parametrize("max_topics", [2, 5, 12])
def test_directory_is_a_tree_within_max_topics(portal, strategy, max_topics):
    parameters = {
        "item": ["croissants", "rye-loaves"],
        "max_topics": max_topics,
        "items_per_topic": 2,
    }
    topics = portal.get("/directory", strategy=strategy, **parameters)["topics"]
    assert topics[0]["path"] == ["Food"]
    assert max_topics - 1 <= len(list(walk_topics(topics))) <= max_topics
    for topic in walk_topics(topics):
        assert len(topic["items"]) == 2
        assert all(child["path"][:-1] == topic["path"] for child in topic["children"])


def test_a_community_has_a_directory_of_its_own_topics(portal):
    (match,) = portal.get("/assignments", item=["croissants", "cold-brew"], limit=1)["communities"]
    assert portal.get(f"/communities/{match['id']}")["label"] == match["label"]
    topics = portal.get(f"/communities/{match['id']}/directory")["topics"]
    assert {topic["label"] for topic in walk_topics(topics)} == {"Food", "Baking", "Drinks"}


def test_the_topic_tree_counts_every_item(portal):
    topics = portal.get("/topics", items_per_topic=1000)["topics"]
    assert sum(topic["item_count"] for topic in topics) == 58
    assert all(len(topic["items"]) == topic["item_count"] for topic in walk_topics(topics))


def dump_all_responses(site):
    responses = [site.get("/communities"), site.get("/topics", items_per_topic=1000)]
    for community in get_ids(responses[0]["communities"]):
        responses.append(site.get(f"/communities/{community}/directory", items_per_topic=1000))
    for history in [], ASTRONOMY, ["exoplanets"]:
        responses.append(site.get("/assignments", item=history))
        for strategy in "blend", "community":
            responses.append(
                site.get("/recommendations", item=history, strategy=strategy, limit=99)
            )
            responses.append(site.get("/directory", item=history, strategy=strategy))
    responses += [site.get("/related", item=item) for item in ASTRONOMY]
    return json.dumps(responses).lower().replace(" ", "-")


def test_hidden_item_leaves_every_response_immediately(portal):
    before = dump_all_responses(portal)
    assert "mars-rovers" in before
    portal.post("/items", {"id": "mars-rovers", "hidden": True})
    assert "mars-rovers" not in dump_all_responses(portal)
    assert len(portal.get("/related", item="black-holes")["items"]) == 10
    portal.post("/items", {"id": "mars-rovers", "hidden": False})
    assert dump_all_responses(portal) == before


def test_title_change_applies_immediately(portal):
    dump_all_responses(portal)
    portal.post("/items", {"id": "black-holes", "title": "Singularities"})
    assert "Black holes" not in json.dumps(portal.get("/communities"))
    assert "Singularities" in json.dumps(portal.get("/topics"))


@pytest.mark.parametrize("built", [False, True])
def test_unlisted_item_with_one_visitor_is_never_served(site, built):
    events = [("a", "public"), ("b", "public"), ("a", "secret"), ("a", "secret"), ("a", "listed")]
    site.post("/items", [{"id": "listed"}, {"id": "gone", "hidden": True}])
    site.post("/events", [{"user": user, "item": item} for user, item in events])
    if built:
        site.run_build({"min_support": 1})
    assert get_ids(site.get("/recommendations")["items"]) == ["public", "listed"]
    assert "secret" not in dump_all_responses(site)


def test_an_unknown_visitor_gets_a_labelled_fallback(portal):
    response = portal.get("/recommendations", user="nobody")
    assert response["fallback"]
    assert response["note"]
    assert [(item["source"], item["community"]) for item in response["items"]] == [
        ("fallback", None)
    ] * 10
    assert portal.get("/related", item="nothing")["items"] == response["items"]
    directory = portal.get("/directory", user="nobody")
    assert directory["fallback"]
    assert directory["topics"]


def test_empty_site_explains_its_empty_responses(site):
    for route in [*PERSONAL_ROUTES, "/communities", "/topics"]:
        response = site.get(route)
        assert response["model"] is None
        assert response["note"]


def test_ten_events_give_recommendations_before_and_after_a_build(site):
    baskets = {
        "a": "tea milk",
        "b": "tea milk",
        "c": "saw nails",
        "d": "saw nails",
        "e": "saw",
        "f": "tea",
    }
    site.post(
        "/events", [{"user": u, "item": i} for u, items in baskets.items() for i in items.split()]
    )
    before = site.get("/recommendations", user="e")
    assert (before["model"], before["fallback"], before["items"][0]["id"]) == (None, True, "tea")
    site.run_build()
    assert site.get_feature_sets() == {frozenset({"tea", "milk"}), frozenset({"saw", "nails"})}
    best = site.get("/recommendations", user="e")["items"][0]
    assert (best["id"], best["because"]) == ("nails", ["saw"])
    assert site.get("/related", item="tea")["items"][0]["id"] == "milk"
