import re
from collections import Counter
from fractions import Fraction
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.communities.cliques import graph, mining
from coterie.core.model.recipe import BuildError, MiningConfig
from coterie.core.model.schema import get_community_features
from tests.core.sites import (
    generate_planted_sessions,
    get_feature_names,
    get_feature_sets,
    make_model,
)

CATALOGUE = {
    "a": ["art/film"],
    "b": ["art/film"],
    "c": ["art/music/jazz"],
    "d": ["art"],
    "e": ["science/maths", "art/music"],
    "f": ["science/physics"],
    "g": ["sport"],
    "h": [],
}


def list_ancestors(path):
    labels = path.split("/")
    return ["/".join(labels[:depth]) for depth in range(1, len(labels) + 1)]


def compute_reference_features(items, config):
    if config.based_on == "items":
        return Counter(set(items))
    paths = {path for item in items for path in CATALOGUE[item]}
    rolled_up = [topic for path in paths for topic in list_ancestors(path)]
    return Counter(rolled_up if config.rollup == "sum" else set(rolled_up))


def compute_reference_communities(user_sessions, config):
    """Return each community's size, using exact arithmetic and networkx's cliques."""
    if config.unit == "user":
        users = {user for user, _ in user_sessions}
        user_sessions = [
            (user, [i for u, items in user_sessions if u == user for i in items]) for user in users
        ]
    units = [(user, compute_reference_features(items, config)) for user, items in user_sessions]
    frequency = Counter(feature for _, features in units for feature in features)
    edges = nx.Graph()
    for first, second in combinations(frequency, 2):
        cooccurrences = [
            (user, counts[first] * counts[second])
            for user, counts in units
            if counts[first] * counts[second]
        ]
        scale = (
            max(frequency[first], frequency[second]) if config.based_on == "items" else len(units)
        )
        is_strong = Fraction(sum(count for _, count in cooccurrences), scale) >= Fraction(
            str(config.threshold)
        )
        is_multi_visitor = config.min_support == 1 or len({user for user, _ in cooccurrences}) > 1
        if len(cooccurrences) >= config.min_support and is_strong and is_multi_visitor:
            edges.add_edge(first, second)
    sizes = {}
    for clique in nx.find_cliques(edges):
        specific = set(clique) - {
            ancestor for topic in clique for ancestor in list_ancestors(topic)[:-1]
        }
        if len(specific) > 1:
            sizes[frozenset(clique)] = sum(len(specific & set(counts)) > 1 for _, counts in units)
    return sizes


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.text("abcdefgh", min_size=1, max_size=6)),
        min_size=4,
        max_size=14,
    ),
    st.builds(
        MiningConfig,
        based_on=st.sampled_from(["items", "topics"]),
        unit=st.sampled_from(["session", "user"]),
        threshold=st.sampled_from([0.1, 0.2, 0.3, 0.5, 0.6]),
        min_support=st.integers(1, 3),
        rollup=st.sampled_from(["presence", "sum"]),
    ),
)
def test_communities_and_sizes_match_the_reference_implementation(user_sessions, config):
    users, sessions = zip(*user_sessions, strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph, "PAIRS_PER_BLOCK", 20)
        model = make_model(sessions, [config], catalogue=CATALOGUE, users=users)
    sizes = model.communities.size.tolist()
    assert dict(zip(get_feature_sets(model), sizes, strict=True)) == compute_reference_communities(
        user_sessions, config
    )
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize(("pair_count", "single_count"), [(3, 7), (7, 93), (29, 71), (57, 43)])
def test_an_edge_exactly_at_the_threshold_is_kept(pair_count, single_count):
    sessions, weight = (
        ["ab"] * pair_count + ["a"] * single_count,
        pair_count / (pair_count + single_count),
    )
    assert get_feature_sets(make_model(sessions, [MiningConfig(threshold=weight)])) == [{"a", "b"}]
    assert get_feature_sets(make_model(sessions, [MiningConfig(threshold=weight + 1e-9)])) == []


def test_coverage_counts_every_used_item_and_distinctiveness_every_listing():
    sessions = ["abc", "abc", "cd", "cd", "e", "z"]
    model = make_model(
        sessions, [MiningConfig(threshold=0.5)], catalogue=dict.fromkeys("abcdeu", ())
    )
    (report,) = model.report["communities"]
    assert (report["count"], report["mean_size"], report["features"]) == (2, 2.5, 6)
    assert (report["coverage"], report["distinctiveness"]) == (4 / 6, 4 / 5)


def test_a_single_visitor_pair_needs_min_support_1():
    sessions, users = ["ab"] * 5, [1] * 5
    model = make_model(sessions, users=users)
    assert get_feature_sets(model) == []
    assert "two different visitors" in model.report["warnings"][0]
    assert get_feature_sets(make_model(sessions, [MiningConfig(min_support=1)], users=users)) == [
        {"a", "b"}
    ]


def test_a_threshold_above_every_edge_reports_the_maximum_weight():
    model = make_model(["ab", "ab", "a", "a"], [MiningConfig(threshold=0.9)])
    assert "strongest pair weighs 0.5" in model.report["warnings"][0]


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"overlap": 2, "strays": 0},
        {"strays": 300, "noise": 3},
        {"size": 12, "keep": 0.3},
        {"groups": 2, "strays": 0, "sessions": 90, "keep": 0.8, "noise": 2},
    ],
)
def test_the_automatic_threshold_recovers_planted_communities_and_no_others(shape):
    groups, sessions = generate_planted_sessions(seed=3, **shape)
    assert set(get_feature_sets(make_model(sessions))) == set(groups)


def test_each_curve_point_matches_a_build_at_its_threshold():
    _, sessions = generate_planted_sessions(seed=4, sessions=300)
    (report,) = make_model(sessions).report["communities"]
    thresholds = [point["threshold"] for point in report["curve"]]
    assert thresholds == sorted(set(thresholds), reverse=True)
    assert report["threshold"] in thresholds
    for point in report["curve"][::6]:
        (rebuilt,) = make_model(sessions, [MiningConfig(threshold=point["threshold"])]).report[
            "communities"
        ]
        assert {name: rebuilt[name] for name in point} == point


@pytest.mark.parametrize(
    ("module", "name", "budget"),
    [(mining, "MAX_CLIQUE_BUDGET", mining.CliqueBudget(40, 1_000)), (graph, "MAX_EDGES", 150)],
)
def test_a_threshold_over_budget_fails_and_suggests_a_feasible_one(
    monkeypatch, module, name, budget
):
    _, sessions = generate_planted_sessions(seed=5, noise=3)
    monkeypatch.setattr(graph, "PAIRS_PER_BLOCK", 2_000)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, budget)
        with pytest.raises(BuildError, match=r"threshold of 0\.01 gives more") as raised:
            make_model(sessions, [MiningConfig(threshold=0.01)])
        feasible = [
            MiningConfig(threshold=float(re.search(r"of (\S+) fits", str(raised.value))[1]))
        ]
        within_budget = get_feature_sets(make_model(sessions, feasible))
    assert within_budget
    assert within_budget == get_feature_sets(make_model(sessions, feasible))


def test_a_topic_community_lists_its_most_specific_topics_first():
    model = make_model(
        ["cf", "cf", "cf", "d", "d", "g"], [MiningConfig(based_on="topics")], catalogue=CATALOGUE
    )
    features, weights = get_community_features(model, 0)
    names = get_feature_names(model, features)
    assert set(names[:2]) == {"art/music/jazz", "science/physics"}
    assert set(names[2:]) == {"art", "art/music", "science"}
    assert np.all(np.diff(weights) <= 0)


def test_ids_depend_on_the_features_and_the_mining_run():
    first_model = make_model(
        ["xy", "xy"], [MiningConfig(), MiningConfig(threshold=0.5), MiningConfig(unit="user")]
    )
    second_model = make_model(["ab"] * 3 + ["yx"] * 2)
    assert len(set(first_model.communities.ids)) == 3
    assert get_feature_sets(second_model)[1] == {"x", "y"}
    assert (
        second_model.communities.ids[1]
        == first_model.communities.ids[first_model.communities.mining_index.argmin()]
    )
    assert second_model.communities.ids[0] not in first_model.communities.ids
