from itertools import pairwise

import pytest

from tests.client import SiteClient, get_ids, walk_topics

TRANSITION_MINING = {"based_on": "transitions"}
STRATEGIES = ["blend", "community"]
# Table 8 of Paliouras et al. as page sequences. Page 0 separates two unconnected transitions.
TABLE_8 = [
    [1, 19, 23, 24, 25],
    [1, 24, 25],
    [1, 22, 31],
    [1, 22, 20],
    [1, 30, 31],
    [22, 20, 31, 27],
    [22, 20, 27],
    [1, 8, 1],
    [1, 9, 2],
    [20, 31, 27, 7],
    [19, 23, 14],
    [23, 14, 0, 27, 7],
    [1, 2, 11],
    [2, 11, 12],
    [1, 23, 24],
]
REGISTRATION = ["1", "19", "23", "24", "25"]


@pytest.fixture(scope="module")
def course(service):
    site = SiteClient(service)
    sequences = [pages for pages in TABLE_8 for _ in range(20)]
    site.add_sessions([[page or f"own{n}" for page in pages] for n, pages in enumerate(sequences)])
    site.run_build(TRANSITION_MINING | {"threshold": 0.2, "min_frequency": 20})
    return site


def find_community(site, *features):
    communities = site.get("/communities", limit=1000)["communities"]
    (community,) = (
        community
        for community in communities
        if set(features) <= set(get_ids(community["features"]))
    )
    return community


def get_paths(site, *features):
    response = site.get(f"/communities/{find_community(site, *features)['id']}/paths")
    return [(path["items"], path["support"]) for path in response["paths"]], response["shortcuts"]


def get_matched_features(site, **visitor):
    communities = site.get("/assignments", **visitor)["communities"]
    return {feature for community in communities for feature in community["matched"]}


def test_table_8_is_reproduced_from_page_sequences(course):
    assert course.get_feature_sets(based_on="transitions") == {
        frozenset(f"{a} -> {b}" for a, b in pairwise(pages) if a and b) for pages in TABLE_8
    }


def test_transitions_form_paths_loops_and_fragments(course):
    paths, (shortcut,) = get_paths(course, "1 -> 19")
    assert paths == [(REGISTRATION, 20)]
    assert (shortcut["from"], shortcut["to"], shortcut["after"]) == ("1", "25", ["1", "19"])
    assert (shortcut["support"], shortcut["clicks_saved"]) == (20, 60)
    assert course.get("/shortcuts")["shortcuts"][0] == shortcut
    assert get_paths(course, "8 -> 1") == ([(["1", "8", "1"], 20)], [])
    fragments = [(["23", "14"], 40), (["27", "7"], 40)]
    assert get_paths(course, "23 -> 14", "27 -> 7") == (fragments, [])


def test_shortcuts_are_paginated(course):
    unpaged, paged, cursor = course.get("/shortcuts"), [], {}
    while cursor is not None:
        page = course.get("/shortcuts", limit=5, **cursor)
        paged += page["shortcuts"]
        cursor = page["next"] and {"cursor": page["next"]}
    assert paged == unpaged["shortcuts"]
    assert len(paged) == unpaged["total"] == len(TABLE_8) - 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_step_suggests_the_rest_of_its_path(course, strategy):
    items = course.get("/recommendations", item=["1", "19"], strategy=strategy, limit=4)["items"]
    assert items[0]["id"] == "23"
    end = items[get_ids(items).index("25")]
    assert (end["community"], end["because"]) == (
        find_community(course, "1 -> 19")["id"],
        ["19", "1"],
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_page_suggests_its_next_steps_without_claiming_a_community(course, strategy):
    items = course.get("/recommendations", item="20", strategy=strategy, limit=2)["items"]
    assert [(item["id"], item["source"], item["community"], item["because"]) for item in items] == [
        ("31", "transition", None, ["20"]),
        ("27", "transition", None, ["20"]),
    ]
    assert get_matched_features(course, item="20") == set()


def test_only_direct_steps_in_their_direction_match(course):
    assert get_matched_features(course, item=["1", "1", "19", "23"]) == {"1 -> 19", "19 -> 23"}
    assert get_matched_features(course, item=["19", "1"]) == set()
    assert get_matched_features(course, item=["1", "unknown", "19"]) == set()


def test_stored_steps_stay_within_their_sessions(course):
    def post_events(user, *events):
        course.post("/events", [{"user": user, "time": 1_700_000_000} | event for event in events])

    post_events("tabs", *({"item": i, "session": s} for i, s in zip("1289", "abab", strict=True)))
    assert get_matched_features(course, user="tabs") == {"1 -> 8"}
    post_events("pause", {"item": "1"}, {"item": "19", "time": 1_700_009_000})
    assert (
        get_matched_features(course, user="pause")
        == get_matched_features(course, user="pause", item="23")
        == set()
    )
    post_events("search", {"item": "1"}, {"query": "fees"}, {"item": "19"})
    assert get_matched_features(course, user="search") == {"1 -> 19"}
    course.post("/events", {"user": "now", "item": "1"})
    assert get_matched_features(course, user="now", item="30") == {"1 -> 30"}
    assert get_matched_features(course, session="b", item="2") == {"9 -> 2"}


def test_titles_are_live_and_hiding_a_page_hides_its_transitions(site):
    site.add_sessions(["abcd"] * 3)
    site.run_build(TRANSITION_MINING)
    site.post("/items", [{"id": "a", "title": "Home"}, {"id": "d", "hidden": True}])
    community = find_community(site, "a -> b")
    assert {entry["label"] for entry in community["features"]} == {"Home -> b", "b -> c"}
    assert [entry["label"] for entry in site.get("/shortcuts")["shortcuts"]] == ["Home -> b -> c"]
    assert get_matched_features(site, item=[*"bcd"]) == {"b -> c"}
    assert "d" not in get_ids(site.get("/recommendations", item="c")["items"])
    site.post("/items", {"id": "b", "hidden": True})
    assert site.get("/communities")["communities"] == site.get("/shortcuts")["shortcuts"] == []
    site.expect_error("GET", f"/communities/{community['id']}/paths", status=404)


def test_item_ids_that_contain_an_arrow_do_not_collide(site):
    sequences = [["s", "a -> b", "c"], ["s -> a", "b", "c"], ["s -> a", "b", "a -> b", "c"]]
    site.add_sessions(sequences * 2)
    site.run_build(TRANSITION_MINING | {"threshold": 0.5})
    communities = site.get("/communities")["communities"]
    assert len({community["id"].partition("-")[0] for community in communities}) == 3
    assert sorted(
        community["items"] for community in site.get("/shortcuts")["shortcuts"]
    ) == sorted(sequences)
    assert len(site.get("/assignments", item=["s", "a -> b"])["communities"]) == 1


def test_single_visitor_transitions_need_min_support_1_and_form_no_path(site):
    site.post("/items", [{"id": page} for page in "abc"])
    site.post("/events", [{"user": "ada", "session": s, "item": i} for s in "123" for i in "abc"])
    assert "two visitors" in site.run_build(TRANSITION_MINING)["warnings"][0]
    assert site.get("/recommendations", item="a", strategy="community")["fallback"]
    site.run_build(TRANSITION_MINING | {"min_support": 1})
    assert get_paths(site, "a -> b", "b -> c") == ([], [])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_directories_follow_transitions(site, strategy):
    site.post("/items", [{"id": page, "categories": [[page.upper()]]} for page in "abcxyz"])
    site.add_sessions(["abc"] * 3 + ["xyz"] * 9)
    site.run_build(TRANSITION_MINING)
    for history, next_topic in ("a", "B"), ("ab", "C"):
        response = site.get("/directory", item=[*history], strategy=strategy, max_topics=1)
        assert (response["topics"][0]["label"], response["fallback"]) == (next_topic, False)
    topics = site.get(f"/communities/{find_community(site, 'a -> b')['id']}/directory")["topics"]
    assert {topic["label"] for topic in walk_topics(topics)} == {"A", "B", "C"}


def test_the_cutoff_is_resolved_and_belongs_to_transitions(site):
    site.add_sessions(["abc"] * 3)
    site.run_build()
    assert "did not mine transitions" in site.get("/shortcuts")["note"]
    recipe = site.run_build(TRANSITION_MINING | {"min_frequency": "auto"})["recipe"]
    assert recipe["communities"][0]["min_frequency"] == 2
    assert site.run_build(**recipe)["recipe"] == recipe
    assert (
        "min_frequency" in site.run_build(TRANSITION_MINING | {"min_frequency": 4})["warnings"][0]
    )
    invalid_recipe = {"communities": [{"min_frequency": 4}]}
    assert "applies only" in site.expect_error("POST", "/builds", invalid_recipe)
