import json
import random

import pytest

from tests.client import get_ids, walk_topics

WORDS = {
    "sky": "telescope planet orbit comet galaxy nebula eclipse asteroid",
    "oven": "flour yeast dough butter crust knead pastry sugar",
    "road": "bicycle pedal saddle gravel helmet tyre chain climb",
}


def make_article(rng, theme, name):
    return {"id": name, "title": name, "text": " ".join(rng.choices(WORDS[theme].split(), k=30))}


@pytest.fixture
def library(site):
    """Articles with text and no categories, each read with others of its theme."""
    rng = random.Random(0)
    site.post(
        "/items", [make_article(rng, theme, f"{theme}-{n}") for theme in WORDS for n in range(12)]
    )
    site.add_sessions(
        [[f"{theme}-{n}" for n in rng.sample(range(12), 4)] for theme in WORDS for _ in range(40)]
    )
    return site


def get_tree(site, **query):
    return site.get("/topics", items_per_topic=1000, **query)["topics"]


def find_leaf(site, item):
    (leaf,) = (
        t for t in walk_topics(get_tree(site)) if not t["children"] and item in get_ids(t["items"])
    )
    return leaf


def find_topic(site, label):
    return next(topic for topic in walk_topics(get_tree(site)) if topic["label"] == label)


@pytest.mark.parametrize("vectors", ["tfidf", "binary"])
def test_a_tree_is_learned_from_text_and_serves_directories(library, vectors):
    model = library.run_build(topics={"vectors": vectors})
    assert model["topics"]["source"] == "text"
    assert [mining["based_on"] for mining in model["communities"]] == ["items", "topics"]
    codes = [topic["code"] for topic in walk_topics(get_tree(library))]
    assert len(set(codes)) == len(codes)
    for topic in walk_topics(get_tree(library)):
        assert all(child["code"].rpartition(".")[0] == topic["code"] for child in topic["children"])
    first = library.get("/directory", item="oven-1")["topics"][0]
    assert {item.partition("-")[0] for item in get_ids(first["items"])} == {"oven"}


def test_without_text_the_paths_give_the_tree(site):
    site.add_sessions(
        [
            [f"/{directory}/page-{n}.html" for n in range(5)]
            for directory in ["tea", "tools", "maps"] * 2
        ]
    )
    assert site.run_build()["topics"]["source"] == "paths"
    assert {topic["label"].lower() for topic in get_tree(site)} == {"tea", "tools", "maps"}
    assert "text" in site.expect_error("POST", "/builds", {"topics": {"source": "text"}}, wait=60)


def test_new_item_is_classified_immediately_by_text(library):
    library.run_build()
    library.post("/items", make_article(random.Random(1), "road", "new"))
    assert {item.partition("-")[0] for item in get_ids(find_leaf(library, "new")["items"])} == {
        "new",
        "road",
    }
    library.post("/events", {"user": "reader", "item": "new"})
    first = library.get("/directory", user="reader")["topics"][0]
    assert get_ids(first["items"])[0].startswith("road")
    library.post("/items", {"id": "new", "hidden": True})
    assert '"new"' not in json.dumps(get_tree(library))


def test_categories_apply_immediately_without_changing_communities(portal):
    portal.run_build({}, {"based_on": "topics"}, {"based_on": "transitions"})
    parameters = {"item": ["black-holes", "mars-rovers"]}
    before = portal.get("/communities", limit=1000), portal.get("/assignments", **parameters)
    portal.post("/items", {"id": "chess", "categories": [["Games", "Board"]]})
    portal.post("/items", {"id": "falafel", "categories": [["Travel", "Cities"]]})
    assert find_leaf(portal, "chess")["path"] == ["Games", "Board"]
    assert find_leaf(portal, "falafel")["path"] == ["Travel", "Cities"]
    assert (
        portal.get("/communities", limit=1000),
        portal.get("/assignments", **parameters),
    ) == before
    assert "chess" in get_ids(portal.get("/recommendations", limit=100, **parameters)["items"])


def test_imported_taxonomy_classifies_items_by_text(site):
    site.import_file("Garden > Spades\nGarden > Seeds\nKitchen > Teapots\n", kind="taxonomy")
    assert len(list(walk_topics(get_tree(site)))) == 5
    site.post("/items", [{"id": "a", "title": "Blue teapot"}, {"id": "b", "title": "Steel spade"}])
    site.add_sessions([["a", "b"]] * 2)
    assert site.run_build()["topics"] == {"source": "taxonomy", "filed_by_text": 2, "unfiled": 0}
    assert find_leaf(site, "a")["path"] == ["Kitchen", "Teapots"]


def test_hidden_topic_is_in_no_response_until_unhidden(portal):
    def dump_responses():
        routes = "/topics", "/communities", "/directory", "/assignments"
        return json.dumps(
            [portal.get(r, **({"item": "relativity"} if r in routes[2:] else {})) for r in routes]
        )

    before, science = dump_responses(), find_topic(portal, "Science")["id"]
    portal.send("PATCH", f"/topics/{science}", {"hidden": True})
    for _ in range(2):
        assert "Science" not in dump_responses()
        assert "Physics" not in dump_responses()
        portal.expect_error("GET", "/directory", status=404, topic=science)
        portal.run_build()
    (edit,) = portal.get("/topic-edits")["edits"]
    assert (edit["id"], edit["original_label"]) == (science, "Science")
    portal.send("PATCH", f"/topics/{science}", {"hidden": None})
    portal.post("/models/1/activate")
    assert dump_responses() == before
    assert portal.get("/topic-edits")["total"] == 0


def test_label_edit_follows_a_learned_topic_across_builds(library):
    library.run_build()
    old = next(top for top in get_tree(library) if "sky-0" in get_ids(top["items"]))
    library.send("PATCH", f"/topics/{old['id']}", {"label": "The night"})
    assert get_ids(find_topic(library, "The night")["items"]) == get_ids(old["items"])
    assert library.get("/popular", topic="The night")["items"][0]["id"] in get_ids(old["items"])
    reversed_items = [
        item | {"text": item["text"][::-1]}
        for item in library.get("/items")["items"]
        if "sky" in item["id"]
    ]
    library.post("/items", reversed_items)
    library.run_build()
    new = find_topic(library, "The night")
    assert new["id"] != old["id"]
    assert "sky-0" in get_ids(new["items"])
    library.send("PATCH", f"/topics/{new['id']}", {"label": "Stars"})
    assert [edit["label"] for edit in library.get("/topic-edits")["edits"]] == ["Stars"]


def test_topic_parameter_restricts_the_tree_to_a_subtree(portal):
    food = find_topic(portal, "Food")["id"]
    for route, visitor in (
        ("/topics", {}),
        ("/directory", {"item": "croissants"}),
        ("/directory", {}),
    ):
        (top,) = portal.get(route, topic=food, **visitor)["topics"]
        assert (top["id"], len(top["children"])) == (food, 3)
    (top,) = portal.get("/directory", topic=food, item="falafel", max_topics=2)["topics"]
    assert [child["label"] for child in top["children"]] == ["Vegetarian"]
    (leaf,) = portal.get("/directory", topic=top["children"][0]["id"], max_topics=1)["topics"]
    assert leaf["path"] == ["Food", "Vegetarian"]


def test_chains_of_only_children_collapse(site):
    paths = [["A", "B", "C", "D"], ["A", "B", "C", "E", "F"]]
    site.post("/items", [{"id": path[-1], "categories": [path]} for path in paths])
    for route in "/topics", "/directory":
        nodes = walk_topics(site.get(route, collapse="true")["topics"])
        assert [(t["via"], t["label"]) for t in nodes] == [
            (["A", "B"], "C"),
            ([], "D"),
            (["E"], "F"),
        ]
