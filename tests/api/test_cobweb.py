import json

import pytest

from coterie.core.communities.quality import QualityPoint, compute_curve_area
from tests.client import get_ids

COBWEB = {"method": "cobweb"}


def get_nodes(site):
    communities = site.get("/communities", limit=1000)["communities"]
    return {node["id"]: node for node in communities}


@pytest.mark.parametrize("unit", ["session", "user"])
@pytest.mark.parametrize("based_on", ["items", "topics", "transitions"])
def test_the_hierarchy_partitions_the_units(portal, based_on, unit):
    mining = COBWEB | {"based_on": based_on, "unit": unit, "level": 2}
    (report,) = portal.run_build(mining)["communities"]
    tree = get_nodes(portal)
    roots = [node for node in tree.values() if node["parent"] is None]
    assert 0 < sum(node["size"] for node in roots) <= report["units"]
    assert any(node["children"] for node in roots)
    for node in tree.values():
        children = [tree[child] for child in node["children"]]
        assert all(child["parent"] == node["id"] for child in children)
        assert not children or sum(child["size"] for child in children) == node["size"]
        assert all(feature["weight"] > report["alpha"] for feature in node["features"])
        assert node["miscellaneous"] == (not node["features"])


@pytest.mark.parametrize("unit", ["profile", "query"])
def test_profiles_and_queries_are_units_too(site, unit):
    pairs = [("Tea", "Milk"), ("Saws", "Nails")] * 10
    site.import_file("Tea\nMilk\nSaws\nNails\nOther > Things\n", kind="taxonomy")
    site.post("/profiles", [{"user": n, "interests": pair} for n, pair in enumerate(pairs)])
    site.post("/events", [{"user": n, "query": " ".join(pair)} for n, pair in enumerate(pairs)])
    site.run_build(COBWEB | {"unit": unit})
    (match,) = site.get("/assignments", query="tea")["communities"]
    assert set(match["label"].split(" · ")) == {"Tea", "Milk"}


def test_a_visitor_descends_to_one_node_and_changes_nothing(portal):
    portal.run_build(COBWEB)
    before = get_nodes(portal)
    (match,) = portal.get("/assignments", item=["croissants", "green-tea"])["communities"]
    assert not before[match["id"]]["children"]
    assert "sourdough-bread" in get_ids(before[match["id"]]["features"])
    assert get_nodes(portal) == before


def test_a_miscellaneous_node_is_never_assigned(site):
    site.post("/items", [{"id": f"rare-{n}"} for n in range(40)])
    site.add_sessions([["a", "b"]] * 30 + [["c", "d"]] * 30 + [[f"rare-{n}"] for n in range(40)])
    site.run_build(COBWEB | {"level": 1, "alpha": 0.3})
    miscellaneous = [node for node in get_nodes(site).values() if node["miscellaneous"]]
    assert sum(node["size"] for node in miscellaneous) == 40
    assert site.get("/assignments", item="rare-3")["communities"] == []
    assert site.get(f"/communities/{miscellaneous[0]['id']}/directory")["topics"] == []


def test_a_single_visitor_node_does_not_disclose_their_history(site):
    site.post("/items", [{"id": "x-odd"}, {"id": "y-odd"}])
    site.add_sessions([["a", "b"]] * 3)
    site.post(
        "/events",
        [{"user": "u", "session": n, "item": i} for n in range(9) for i in ("x-odd", "y-odd")],
    )
    site.run_build(COBWEB | {"level": 1})
    assert site.get_feature_sets() == {frozenset("ab"), frozenset()}
    assert "-odd" not in json.dumps(site.get("/communities"))


def test_one_build_compares_the_methods(portal):
    cliques, cobweb = portal.run_build({}, COBWEB)["communities"]
    for report, parameter in (cliques, "threshold"), (cobweb, "alpha"):
        assert 0.5 < report["area"] <= 1
        assert 0.5 < report["visitors_matched"] <= 1
        assert len({point[parameter] for point in report["curve"]}) > 3
    communities = {
        community["id"]: community
        for community in portal.get("/communities", limit=1000)["communities"]
    }

    def compute_jaccard(community, other):
        first, second = set(get_ids(community["features"])), set(get_ids(other["features"]))
        return len(first & second) / len(first | second)

    for community in filter(lambda community: community["features"], communities.values()):
        best = max(
            compute_jaccard(community, other)
            for other in communities.values()
            if other["method"] != community["method"]
        )
        assert community["best_match"]["overlap"] == pytest.approx(best)
        assert compute_jaccard(community, communities[community["best_match"]["id"]]) == best


def test_the_area_under_a_curve():
    def compute_area(*points):
        return compute_curve_area([QualityPoint(None, 1, 2.0, *point) for point in points])

    assert (compute_area(), compute_area((1.0, 1.0))) == (0, 1)
    assert compute_area((0.5, 0.5), (0.2, 0.25)) == pytest.approx(0.125 + 0.25)


def test_the_curve_counts_only_the_nodes_that_keep_their_features(portal):
    (report,) = portal.run_build(COBWEB | {"level": 5, "min_support": 8})["communities"]
    (point,) = (point for point in report["curve"] if point["alpha"] == report["alpha"])
    assert point == {name: report[name] for name in point}
