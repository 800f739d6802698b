"""Transitions, paths and shortcuts, checked against reference implementations on strings."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, groupby, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.analysis.shortcuts import find_community_paths
from coterie.core.communities import paths
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing import transitions
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from tests.core.sites import get_feature_sets, get_item_ids, make_model, make_serving_model

TRANSITION_MINING = MiningConfig(based_on="transitions")
CATALOGUE = dict.fromkeys("abcd", ())

# Sessions concatenate a few subsequences, so that visitors often share transitions.
subsequences = st.sampled_from(["abcd", "abca", "dcb", "aab", "bd", "cxa", "d", "ba"])
user_sessions = st.lists(
    st.tuples(st.integers(0, 3), st.lists(subsequences, min_size=1, max_size=3).map("".join)),
    min_size=3,
    max_size=10,
)
configs = st.builds(
    MiningConfig,
    based_on=st.just("transitions"),
    unit=st.sampled_from(["session", "user"]),
    threshold=st.sampled_from([0.1, 0.4, 0.7]),
    min_support=st.integers(1, 3),
    min_frequency=st.integers(1, 4),
)


def build_test_model(user_sessions, config):
    users, sessions = zip(*user_sessions, strict=True)
    return make_model(sessions, [config], catalogue=CATALOGUE, users=users)


def list_transitions(pages):
    return [start + end for start, end in pairwise(pages) if start != end]


def compute_reference_communities(user_sessions, config):
    is_private = len({user for user, pages in user_sessions if "x" in pages}) < 2
    units = [
        (u, [s for s in list_transitions(pages) if not (is_private and "x" in s)])
        for u, pages in user_sessions
    ]
    counts = Counter(step for _, unit_steps in units for step in unit_steps)
    if config.unit == "user":
        units = [
            (user, [s for u, unit_steps in units if u == user for s in unit_steps])
            for user in range(4)
        ]
    frequent = [step for step in counts if counts[step] >= config.min_frequency]
    frequency = {step: sum(step in unit_steps for _, unit_steps in units) for step in frequent}
    edges = nx.Graph()
    for first, second in combinations(frequent, 2):
        pair_users = [
            user for user, unit_steps in units if first in unit_steps and second in unit_steps
        ]
        weight = Fraction(len(pair_users), max(frequency[first], frequency[second]))
        supported = len(pair_users) >= config.min_support and (
            config.min_support == 1 or len(set(pair_users)) > 1
        )
        if supported and weight >= Fraction(str(config.threshold)):
            edges.add_edge(first, second)
    return set(map(frozenset, nx.find_cliques(edges)))


def compute_reference_paths(user_sessions, community, hidden):
    """Return the session and visitor counts of each maximal path."""
    sequences = [
        (user, "".join(page for page, _ in groupby(pages))) for user, pages in user_sessions
    ]
    counts = {}
    for _, sequence in sequences:
        for start, end in combinations(range(len(sequence)), 2):
            path = sequence[start : end + 1]
            users = [user for user, other in sequences if path in other]
            is_simple = len(set(path[1:])) == len(set(path[:-1])) == len(path) - 1
            is_eligible = set(list_transitions(path)) <= community and not hidden & set(path)
            if is_simple and is_eligible and len(set(users)) > 1:
                counts[path] = (len(users), len(set(users)))
    return {
        path: counts[path]
        for path in counts
        if not any(path in other and path != other for other in counts)
    }


def format_path(model, path):
    return "".join(get_item_ids(model, model.paths.items.get_row(path)[0]))


def get_path_counts(model, community_paths, community):
    return {
        format_path(model, path): (model.paths.support[path], model.paths.visitor_counts[path])
        for path in community_paths.paths.get_row(community)[0]
    }


@given(user_sessions, configs)
def test_transition_communities_match_the_reference_implementation(user_sessions, config):
    assert set(
        get_feature_sets(build_test_model(user_sessions, config))
    ) == compute_reference_communities(user_sessions, config)


@given(user_sessions, configs, st.sets(st.sampled_from("abcd"), max_size=1))
def test_paths_and_shortcuts_match_the_reference_implementation(user_sessions, config, hidden):
    model = build_test_model(user_sessions, config)
    community_paths, expected_shortcuts = (
        find_community_paths(make_serving_model(model, hidden)),
        {},
    )
    for index, community in enumerate(get_feature_sets(model)):
        expected, actual = (
            compute_reference_paths(user_sessions, community, hidden),
            get_path_counts(model, community_paths, index),
        )
        assert actual == expected
        assert np.all(np.diff([support for support, _ in actual.values()]) <= 0)
        for path, (support, _) in expected.items():
            if len(path) > 2 and path[0] != path[-1]:
                expected_shortcuts.setdefault(path, (support * (len(path) - 2), index))
    shortcuts = [
        (format_path(model, path), (community_paths.clicks_saved[path], community))
        for path, community in zip(
            community_paths.shortcuts, community_paths.communities, strict=True
        )
    ]
    assert sorted(shortcuts) == sorted(expected_shortcuts.items())
    assert np.all(np.diff(community_paths.clicks_saved[community_paths.shortcuts]) <= 0)


@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 2), st.integers(0, 20)), max_size=12))
def test_the_previous_item_is_the_latest_of_the_same_session(events):
    items, session, gap = np.array(events, np.int64).reshape(-1, 3).T
    time, latest, expected = np.cumsum(gap), {}, []
    for item, key, now in zip(items, session, time, strict=True):
        before, previous_time = latest.get(key, (-1, now))
        expected.append(before if key or now - previous_time <= 10 else -1)
        latest[key] = item, now
    assert (
        transitions.find_previous_items(items.astype(np.int32), session, time, 10).tolist()
        == expected
    )


def test_the_automatic_cutoff_is_the_support_unless_too_many_pass(monkeypatch):
    sessions = ["abc"] * 5 + ["xyz"] * 3 + ["pq"]
    assert make_model(sessions, [TRANSITION_MINING]).report["communities"][0]["min_frequency"] == 2
    monkeypatch.setattr(transitions, "MAX_AUTO_TRANSITIONS", 3)
    model = make_model(sessions, [TRANSITION_MINING])
    assert model.report["communities"][0]["min_frequency"] == 4
    assert get_feature_sets(model) == [{"ab", "bc"}]


def test_each_mining_keeps_its_own_cutoff():
    minings = [MiningConfig(based_on="transitions", min_frequency=cutoff) for cutoff in (4, 2)]
    reports = make_model(["abc"] * 5 + ["xyz"] * 3, minings).report["communities"]
    assert [(report["features"], report["count"]) for report in reports] == [(2, 1), (4, 2)]


def test_crawler_sessions_contribute_no_transitions():
    crawl = [f"page{index}" for index in range(MAX_UNIT_ITEMS + 1)]
    assert (
        make_model([crawl, crawl, "abc", "abc"], [TRANSITION_MINING]).report["counted"][
            "transitions"
        ]
        == 2
    )


@pytest.mark.parametrize(
    ("limit", "value", "expected_paths"),
    [
        ("MAX_PATH_STEPS", 2, {"abc", "bcd", "xyz"}),
        ("MAX_COMPARISONS", 2, {"ab", "bc", "cd", "xyz"}),
    ],
)
def test_a_path_limit_keeps_the_best_supported_paths_and_warns(
    monkeypatch, limit, value, expected_paths
):
    sessions = ["abcd"] * 2 + ["xyz"] * 3
    assert make_model(sessions, [TRANSITION_MINING]).report["warnings"] == []
    monkeypatch.setattr(paths, limit, value)
    model = make_model(sessions, [TRANSITION_MINING])
    assert {
        format_path(model, path)
        for path in find_community_paths(make_serving_model(model)).paths.columns
    } == expected_paths
    assert "not followed to their ends" in model.report["warnings"][0]
