import csv
import io
import json

import networkx
import pytest

from tests.client import SiteClient, get_ids

TITLES = {
    "tea": '<b a="1">&Tea\x01\x0b\uffff]]>',
    "pot": "=1+1",
    "cup": " @SUM(A1);-2",
    "saw": 'Saw, "big"\nand sharp',
}
CLIQUES = [{"tea", "pot", "cup"}, {"tea", "pot", "jug"}, {"saw", "axe"}]
MINING = {"threshold": 0.2}


def build_shop(site):
    site.post("/items", [{"id": item, "title": title} for item, title in TITLES.items()])
    site.add_sessions([CLIQUES[0]] * 12 + [CLIQUES[1]] * 8 + [CLIQUES[2]] * 5)
    site.run_build(MINING)
    return site


@pytest.fixture(scope="module")
def shop(service):
    return build_shop(SiteClient(service))


def export_graphs(site, **query):
    return (
        networkx.read_graphml(io.BytesIO(site.get("/exports/graph.graphml", **query))),
        networkx.node_link_graph(site.get("/exports/graph.json", **query), edges="edges"),
    )


def export_rows(site, **query):
    text = site.get("/exports/communities.csv", **query).decode()
    return list(csv.DictReader(io.StringIO(text, newline="")))


def get_feature_ids(graph, nodes):
    return {graph.nodes[node]["feature"] for node in nodes}


def test_themes_and_cliques_link_to_each_other(shop):
    kitchen, tools = shop.get("/themes")["themes"]
    assert set(get_ids(kitchen["features"])) == CLIQUES[0] | CLIQUES[1]
    assert set(get_ids(kitchen["features"][:2])) == {"tea", "pot"}
    assert (kitchen["size"], tools["size"]) == (20, 5)
    assert set(tools["label"].split(" · ")) == {"axe", TITLES["saw"]}
    assert shop.get(f"/communities/{kitchen['id']}") == kitchen
    route = f"/themes/{kitchen['id']}/communities"
    first = shop.get(route, limit=1)
    second = shop.get(route, limit=1, cursor=first["next"])
    cliques = first["communities"] + second["communities"]
    assert (get_ids(cliques), second["next"]) == (kitchen["children"], None)
    assert {clique["parent"] for clique in cliques} == {kitchen["id"]}
    assert shop.get("/themes", cursor=shop.get("/themes", limit=1)["next"])["themes"] == [tools]
    assert "GET /themes" in shop.expect_error("GET", "/themes/x/communities", status=404)


def test_site_without_a_model_has_empty_results(site):
    assert "POST /builds" in site.get("/themes")["note"]
    assert [len(graph) for graph in export_graphs(site)] == [0, 0]
    assert export_rows(site) == []


def test_both_graphs_hold_the_planted_edges_and_cliques(shop):
    for graph in export_graphs(shop):
        kinds = dict(graph.nodes(data="kind"))
        cliques = [
            get_feature_ids(graph, graph[node]) for node in graph if kinds[node] == "community"
        ]
        assert sorted(map(sorted, cliques)) == sorted(map(sorted, CLIQUES))
        weights = {
            " ".join(sorted(get_feature_ids(graph, ends))): round(edge["weight"], 3)
            for *ends, edge in graph.edges(data=True)
            if edge["kind"] == "together"
        }
        expected = {"cup pot": 0.6, "cup tea": 0.6, "jug pot": 0.4, "jug tea": 0.4}
        assert weights == expected | {"pot tea": 1, "axe saw": 1}
        nodes = {node.get("feature"): node for node in graph.nodes.values()}
        assert nodes["tea"]["label"] == '<b a="1">&Tea\ufffd\ufffd\ufffd]]>'
        assert nodes["tea"]["size"] == 20


def test_exports_are_filtered(shop):
    for graph in export_graphs(shop, largest=2, communities="false"):
        assert get_feature_ids(graph, graph) == CLIQUES[0] | CLIQUES[1]
    assert [len(graph) for graph in export_graphs(shop, based_on="topics")] == [0, 0]
    assert export_rows(shop, unit="user") == []
    assert len(export_rows(shop, largest=1, model=1)) == 3


def test_no_cell_is_a_formula(shop):
    result = export_rows(shop)
    labels = {row["feature_id"]: row["feature_label"] for row in result}
    assert len(result) == 8
    assert (labels["pot"], labels["cup"]) == ("'=1+1", "' @SUM(A1);'-2")
    assert labels["saw"] == TITLES["saw"]


def test_hidden_items_leave_exports_immediately_and_ids_are_stable(site):
    kitchen, _ = build_shop(site).get("/themes")["themes"]
    site.add_sessions([["saw", "axe"]] * 100)
    site.run_build(MINING)
    assert "axe" in json.dumps(site.get("/models/2/changes"))
    site.post("/items", [{"id": item, "hidden": True} for item in ("jug", "saw", "axe")])
    assert get_ids(site.get("/themes", model=1)["themes"]) == [kitchen["id"]]
    files = "graph.graphml", "graph.json", "communities.csv"
    for route in "/themes", "/models/2/changes", *(f"/exports/{name}" for name in files):
        response = str(site.get(route))
        assert "Tea" in response
        assert not any(word in response for word in ("jug", "saw", "Saw", "axe"))


def test_planted_changes_between_builds(site):
    def build_model(kind, counts):
        sessions = [items for items, count in counts.items() for _ in range(count)]
        events = [
            {"session": f"{kind}{n}", "item": item, "type": kind}
            for n, items in enumerate(sessions)
            for item in items
        ]
        site.post("/events", events)
        site.run_build(MINING, types=[kind])

    build_model("old", {"ab": 20, "cd": 10, "ef": 10, "ghij": 20, "kl": 10, "mn": 10, "op": 120})
    assert "since" in site.expect_error("GET", "/models/1/changes", status=404)
    build_model("new", {"ab": 40, "cdef": 30, "gh": 20, "ij": 20, "yz": 10, "mn": 160, "op": 120})
    all_changes = site.get("/models/2/changes")
    assert (all_changes["since"], all_changes["steady"], set(all_changes["counts"].values())) == (
        1,
        1,
        {1},
    )

    def get_label_letters(side):
        return sorted("".join(sorted(filter(str.isalpha, entry["label"]))) for entry in side)

    result = {entry["kind"]: entry for entry in all_changes["changes"]}
    assert get_label_letters(result["merged"]["before"]) == ["cd", "ef"]
    assert get_label_letters(result["split"]["after"]) == ["gh", "ij"]
    assert get_label_letters(result["ended"]["before"] + result["born"]["after"]) == ["kl", "yz"]
    assert get_label_letters(result["grew"]["after"]) == ["mn"]
    assert [entry["share"] for entry in result["shrank"]["before"] + result["shrank"]["after"]] == [
        0.6,
        0.3,
    ]
    assert site.get("/models/2/changes", kind="born")["changes"] == [result["born"]]
    assert site.get("/models/2/changes", unit="user")["total"] == 0
    first = site.get("/models/2/changes", limit=4)
    rest = site.get("/models/2/changes", cursor=first["next"])
    assert first["changes"] + rest["changes"] == all_changes["changes"]
    reverse_changes = site.get("/models/1/changes", since=2, kind="split")["changes"]
    assert [entry["after"] for entry in reverse_changes] == [result["merged"]["before"]]
    assert site.get("/models/2/changes", since=2)["steady"] == 7
    site.expect_error("GET", "/models/2/changes", status=404, since=9)


def test_oversized_graph_is_rejected_but_csv_is_complete(site):
    long_ids = [f"{n:0200}" for n in range(450)]
    site.add_sessions([long_ids] * 2 + [["a", "b"]] * 3)
    site.run_build(MINING)
    for name in "graph.graphml", "graph.json":
        assert "largest" in site.expect_error("GET", f"/exports/{name}")
    assert [len(graph) for graph in export_graphs(site, largest=1)] == [3, 3]
    assert sorted(row["feature_id"] for row in export_rows(site)) == [*long_ids, "a", "b"]


def test_a_hierarchy_is_exported_with_its_links(site):
    site.add_sessions([list(items) for items in ("abcd", "abce", "uvwx", "uvwy")] * 10)
    site.run_build({"method": "cobweb", "level": 2})
    communities = site.get("/communities")["communities"]
    links = {
        frozenset((entry["id"], child)) for entry in communities for child in entry["children"]
    }
    assert links
    for graph in export_graphs(site):
        edges = graph.edges(data="kind")
        assert {frozenset(ends) for *ends, kind in edges if kind == "contains"} == links
    assert {row["id"] for row in export_rows(site)} == set(get_ids(communities))
    assert "cliques" in site.get("/themes")["note"]
