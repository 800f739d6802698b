import itertools

import pytest

from benchmarks.planted import generate_planted_sessions
from coterie.core.communities import registry
from tests.client import SiteClient, get_ids, wait_until

HW, SW, MILIEUX, METHODS, MATHS, SYSTEMS, THEORY, INFORMATION = "HSLMXOTI"
# Paliouras et al. (2002), tables 2, 4 and 8, with a short name for each feature.
PAPER_TABLES = {
    2: [
        {HW, SW, MILIEUX, METHODS},
        {HW, SW, MILIEUX, MATHS},
        {HW, SYSTEMS},
        {THEORY, MATHS},
        {INFORMATION, SW, MILIEUX, METHODS},
        {INFORMATION, SW, MILIEUX, MATHS},
    ],
    4: [
        {"telecoms", "computers", "internet", "industries", "finance"},
        {"telecoms", "computers", "networks"},
        {"telecoms", "economic indicators", "finance"},
        {"hardware", "software"},
        {"financial indicators", "economic indicators", "finance"},
        {"financial indicators", "economic indicators", "markets"},
        {"sport", "electronics"},
    ],
    8: [
        {"1>19", "19>23", "23>24", "24>25"},
        {"1>24", "24>25"},
        {"1>22", "22>31"},
        {"1>22", "22>20"},
        {"1>30", "30>31"},
        {"22>20", "20>31", "31>27"},
        {"22>20", "20>27"},
        {"1>8", "8>1"},
        {"1>9", "9>2"},
        {"20>31", "31>27", "27>7"},
        {"19>23", "23>14"},
        {"23>14", "27>7"},
        {"1>2", "2>11"},
        {"2>11", "11>12"},
        {"1>23", "23>24"},
    ],
}


@pytest.mark.parametrize(("table", "threshold"), [(2, 0.1), (4, 0.1), (8, 0.2)])
def test_the_tables_of_the_paper_are_reproduced(site, table, threshold):
    # Only pairs, so that no session contains a whole clique.
    edges = {pair for row in PAPER_TABLES[table] for pair in itertools.combinations(sorted(row), 2)}
    site.add_sessions(sorted(edges) * 3 + [["lone 1"], ["lone 2"], ["lone 3"]] * 3)
    (report,) = site.run_build({"threshold": threshold})["communities"]
    assert site.get_feature_sets() == set(map(frozenset, PAPER_TABLES[table]))
    if table == 2:
        assert report["distinctiveness"] == pytest.approx(8 / 20, abs=1e-3)
        assert report["coverage"] == pytest.approx(8 / 11, abs=1e-3)


@pytest.mark.parametrize("method", registry.METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_planted_communities_are_recovered(site, seed, method):
    groups, sessions = generate_planted_sessions(seed)
    site.add_sessions(sessions)
    site.run_build({"method": method})
    feature_sets = site.get_feature_sets()
    best = [
        max(len(group & features) / len(group | features) for features in feature_sets)
        for group in groups
    ]
    assert sum(best) / len(best) >= 0.9


def test_the_same_usage_in_any_order_gives_the_same_communities(service):
    _, sessions = generate_planted_sessions(0)
    results = []
    for order in sessions, [session[::-1] for session in reversed(sessions)]:
        site = SiteClient(service)
        site.add_sessions(order)
        site.run_build()
        communities = site.get("/communities")["communities"]
        results.append(
            [(community["id"], community["label"], community["size"]) for community in communities]
        )
    assert results[0] == results[1] != []


def test_a_resolved_recipe_repeats_the_build(portal):
    before = portal.get("/communities")["communities"]
    portal.run_build(**portal.get("/models/1")["recipe"])
    assert portal.get("/communities")["communities"] == before


def test_a_model_reports_ignored_input(site):
    recent = [{"user": user, "item": item} for user in "ab" for item in "xy"]
    others = [
        {"item": "old", "time": 1_000_000_000},
        {"item": "z", "type": "Rate"},
        {"query": "q"},
        {"item": "own"},
    ]
    site.post("/events", recent + [{"user": "a"} | event for event in others])
    model = site.run_build(since="90d", types=["View"])
    assert model["counted"]["events"] == 5
    assert model["ignored"] == {
        "events_before_since": 1,
        "events_of_other_types": 1,
        "unlisted_items_with_one_visitor": 1,
    }
    assert "types are: 'rate', 'view'" in site.expect_error(
        "POST", "/builds", {"types": ["buy"]}, wait=60
    )


def test_the_session_gap_and_the_unit_determine_cooccurrence(site):
    site.post(
        "/events",
        [
            {"user": user, "item": item, "time": 1_700_000_000 + time}
            for user in "abc"
            for item, time in [("x", 0), ("y", 7200)]
        ],
    )
    assert site.run_build()["warnings"]
    assert site.get("/communities")["note"]
    site.run_build({"unit": "user"})
    assert site.get_feature_sets() == {frozenset("xy")}
    site.update_settings(session_gap_minutes=120)
    site.run_build()
    assert site.get_feature_sets() == {frozenset("xy")}


def test_activation_rollback_and_pruning(portal):
    portal.update_settings(keep_models=2)
    first = get_ids(portal.get("/communities")["communities"])
    for _ in range(3):
        portal.run_build({"threshold": 0.3}, activate=False)
    assert [model["number"] for model in portal.get("/models")["models"]] == [4, 3, 1]
    assert portal.get("/communities")["model"] == 1
    assert portal.get("/communities", model=3)["model"] == 3
    assert portal.post("/models/4/activate")["active"]
    assert get_ids(portal.get("/communities")["communities"]) != first
    portal.post("/models/1/activate")
    assert get_ids(portal.get("/communities")["communities"]) == first
    portal.expect_error("POST", "/models/2/activate", status=404)


def test_a_failed_build_changes_nothing(site):
    assert "no events" in site.expect_error("POST", "/builds", wait=60)
    site.add_sessions([["x", "y"]] * 2)
    site.run_build()
    recipe = {"communities": [{"based_on": "topics"}]}
    assert "categories" in site.expect_error("POST", "/builds", recipe, wait=60)
    assert site.get()["active_model"] == site.get("/models")["total"] == 1


@pytest.mark.parametrize(
    ("recipe", "field"),
    [
        ({"communities": [{"threshold": 2}]}, "communities[0].threshold"),
        ({"communities": [{"method": "magic"}]}, "communities[0].method"),
        ({"communities": [{"min_support": 1.5}]}, "communities[0].min_support"),
        ({"communities": [{"level": 2}]}, "cobweb"),
        ({"communities": [{"method": "cobweb", "threshold": 0.2}]}, "cliques"),
        ({"communities": [{}, {}]}, "twice"),
        ({"communities": []}, "communities"),
        ({"since": "a while"}, "since"),
    ],
)
def test_an_invalid_recipe_starts_no_job(site, recipe, field):
    assert field in site.expect_error("POST", "/builds", recipe)
    assert site.get("/jobs")["total"] == 0


def test_jobs_run_in_order_and_can_be_cancelled(portal):
    rows = "".join(f"u{number % 50_000},i{number % 977}\n" for number in range(600_000))
    running = portal.post("/imports", f"user,item\n{rows}".encode())
    queued = portal.post("/builds")
    wait_until(lambda: portal.get(f"/jobs/{running['id']}")["state"] == "running")
    assert portal.post(f"/jobs/{queued['id']}/cancel")["state"] == "cancelled"
    portal.post(f"/jobs/{running['id']}/cancel")
    portal.expect_error("GET", f"/jobs/{running['id']}", wait=60)
    assert portal.get(f"/jobs/{running['id']}")["state"] == "cancelled"
    assert portal.get("/recommendations")["model"] == 1

    before = portal.get_counts()["events"]
    repeated = portal.post("/imports", f"user,item\n{rows}".encode())
    assert portal.run_build()["counted"]["events"] == 6035 + 600_000
    assert portal.get(f"/jobs/{repeated['id']}")["result"]["duplicates"] == before - 6035
    portal.expect_error("POST", f"/jobs/{repeated['id']}/cancel", status=409)
