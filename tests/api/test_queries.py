import json

import pytest

from tests.client import SiteClient, ValidatingService, walk_topics

TAXONOMY = """Hardware > Integrated Circuits
Hardware > Memory
Software > Compilers
Software > Operating Systems
Theory > Automata
Mathematics > Graphs
"""
QUERIES = [
    "compiler for integrated circuits",
    "zyxwv memory of operating systems",
    "graph automata",
]


def load_queries(site):
    site.import_file(TAXONOMY, kind="taxonomy")
    site.post(
        "/events", [{"user": user, "query": query} for user in "abc" for query in [*QUERIES, "qqq"]]
    )
    return site


def get_label_sets(site):
    communities = site.get("/communities", unit="query")["communities"]
    return {
        frozenset(feature["label"] for feature in community["features"])
        for community in communities
    }


def test_a_query_log_and_a_taxonomy_give_communities_at_any_level(site):
    model = load_queries(site).run_build()
    assert (model["counted"]["queries"], model["ignored"]["unmapped_queries"]) == (12, 3)
    assert get_label_sets(site) == {
        frozenset({"Hardware", "Software"}),
        frozenset({"Theory", "Mathematics"}),
    }
    site.run_build({"unit": "query", "topic_level": 2})
    assert frozenset({"Compilers", "Integrated Circuits"}) in get_label_sets(site)
    site.run_build({"unit": "query", "topic_level": None})
    assert frozenset({"Graphs", "Mathematics", "Automata", "Theory"}) in get_label_sets(site)
    assert "topics" in site.expect_error(
        "POST", "/builds", {"communities": [{"unit": "query", "based_on": "items"}]}
    )


def test_a_query_personalises_whether_it_is_passed_or_stored(site):
    load_queries(site).run_build()
    site.post("/events", {"session": "new", "query": "automata"})
    for visitor in {"query": "automata"}, {"session": "new"}:
        (match,) = site.get("/assignments", **visitor)["communities"]
        assert "Mathematics" in match["label"]
        labels = {
            topic["label"] for topic in walk_topics(site.get("/directory", **visitor)["topics"])
        }
        assert labels == {"Theory", "Automata", "Mathematics"}


def test_a_query_leads_to_the_items_of_its_topic(portal):
    items = portal.get("/recommendations", query="baking", limit=3)["items"]
    assert {item["url"].split("/")[1] for item in items} == {"baking"}


def test_query_mapping_is_explained_and_uses_site_synonyms(site):
    load_queries(site)
    assert site.get("/query-topics", query="Circuits and zzram")["unmatched"] == ["zzram"]
    site.update_settings(synonyms={"zzram": ["memory"]})
    mapping = site.get("/query-topics", query="Circuits and zzram")
    assert mapping["synonyms"] == {"zzram": "memory"}
    ratios = [(t["label"], t["query_coverage"], t["category_coverage"]) for t in mapping["topics"]]
    assert ratios[0] == ("Memory", 0.5, 1.0)
    assert ratios[1][::2] == ("Integrated Circuits", 0.5)


def test_no_response_or_model_contains_a_raw_query(site):
    load_queries(site).run_build()
    routes = "/communities", "/models", "/jobs", "/topics", "/items"
    responses = [site.get(route) for route in routes]
    responses += [
        site.get(route, user="a") for route in ("/assignments", "/recommendations", "/directory")
    ]
    assert "zyxwv" not in json.dumps(responses)
    assert all(
        b"zyxwv" not in path.read_bytes() for path in site.service.data_directory.glob("models/*/*")
    )


@pytest.fixture
def without_wordnet(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with ValidatingService(tmp_path / "data", workers=1) as service:
        yield SiteClient(service)


def test_build_warns_when_wordnet_is_missing(without_wordnet):
    model = load_queries(without_wordnet).run_build()
    assert "WordNet was not found" in model["warnings"][-1]
    assert model["communities"][0]["count"] == 2
