"""Assignments, recommendations and directories: planted answers and invariants."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.communities.assignment.matching import VisitorFeatures, assign_communities
from coterie.core.directory.selection import (
    build_community_directory,
    build_full_directory,
    build_personal_directory,
)
from coterie.core.model.recipe import MiningConfig
from coterie.core.model.schema import get_community_features
from coterie.core.preprocessing.transitions import find_transition_features
from coterie.core.ranking.recommend import recommend_items
from coterie.core.serving.serving_model import build_serving_model
from tests.core.sites import (
    generate_planted_sessions,
    get_feature_names,
    get_feature_sets,
    get_item_ids,
    get_item_indexes,
    get_topic_path,
    make_model,
    make_serving_model,
)

NO_INDEXES = np.empty(0, np.int32)
STRATEGIES = ["blend", "community"]
ITEM_COUNT = 60


@cache
def get_portal_model():
    """Return a model of planted groups, with items in no topic, two topics and inner topics."""
    _, sessions = generate_planted_sessions(
        seed=2, groups=6, overlap=1, strays=20, sessions=600, noise=0.3
    )
    catalogue = {
        f"i{n:04}": [f"{n // 15}/{n // 5}/{n // 2}"[: 1 + n % 7 * 2]] for n in range(ITEM_COUNT)
    }
    catalogue = {item: [path.rstrip("/") for path in paths] for item, paths in catalogue.items()}
    catalogue["i0003"], catalogue["i0007"] = [], ["0/1/3", "3/9"]
    return make_model(sessions, catalogue=catalogue, step_ms=1000)


@cache
def get_shop_model():
    catalogue = {
        "a": ["food/fruit"],
        "b": ["food/fruit"],
        "c": ["food/bread"],
        "x": ["tools/saws"],
        "y": ["tools/nails"],
        "n": ["food/fruit"],
        "p": ["news"],
    }
    return make_model(["abc"] * 3 + ["xy"] * 5 + ["p"] * 9, catalogue=catalogue)


def get_ancestors(model, topic):
    parent = model.topics.parent[topic]
    return {topic} | (get_ancestors(model, parent) if parent >= 0 else set())


def get_item_ancestors(model, items):
    topics = [
        topic for item in items for topic in model.topics.item_topics.get_row(item)[0].tolist()
    ]
    return {ancestors for topic in topics for ancestors in get_ancestors(model, topic)}


def expand_features(model, items):
    return {*items, *(len(model.item_ids) + topic for topic in get_item_ancestors(model, items))}


def get_outline(model, directory):
    paths = [get_topic_path(model, topic) for topic in directory.topics]
    return dict(
        zip(paths, ("".join(get_item_ids(model, index)) for index in directory.items), strict=True)
    )


item_lists = st.lists(st.integers(0, ITEM_COUNT - 1), max_size=12).map(
    lambda index: np.array(index, np.int32)
)
visibility = st.sets(st.integers(0, ITEM_COUNT - 1)).map(
    lambda seen_item: ~np.isin(np.arange(ITEM_COUNT), list(seen_item))
)


def test_a_rare_feature_assigns_more_strongly_than_a_common_one():
    model = make_model(["ab"] * 20 + ["xy"] * 2)
    assignments = assign_communities(
        make_serving_model(model), VisitorFeatures(get_item_indexes(model, "xa")), 5
    )
    assert [get_feature_sets(model)[community] for community in assignments.communities] == [
        {"x", "y"},
        {"a", "b"},
    ]
    assert [get_feature_names(model, matched) for matched in assignments.matched_features] == [
        ["x"],
        ["a"],
    ]
    assert assign_communities(
        make_serving_model(model), VisitorFeatures(get_item_indexes(model, "xy")), 5
    ).scores == [pytest.approx(1)]


@given(item_lists, visibility)
def test_assignment_finds_exactly_the_communities_that_share_a_visible_feature(history, visible):
    model = get_portal_model()
    visitor_features = expand_features(model, history[visible[history]].tolist())
    shared = [
        visitor_features & set(get_community_features(model, community)[0])
        for community in range(len(model.communities.ids))
    ]
    assignments = assign_communities(
        build_serving_model(model, visible), VisitorFeatures(history), 1000
    )
    matched = dict(
        zip(assignments.communities, map(set, assignments.matched_features), strict=True)
    )
    assert matched == {community: common for community, common in enumerate(shared) if common}
    assert assignments.scores == sorted(assignments.scores, reverse=True)
    assert all(0 < score < 1.0001 for score in assignments.scores)


@given(visibility)
def test_the_serving_model_counts_and_shows_only_what_is_visible(visible):
    model, items = get_portal_model(), np.flatnonzero(visible).tolist()
    serving_model, visible_features = (
        build_serving_model(model, visible),
        expand_features(model, items),
    )
    ancestors = [get_item_ancestors(model, [item]) for item in items]
    for topic, count in enumerate(serving_model.topic_item_counts):
        assert count == sum(topic in topics for topics in ancestors)
    assert set(np.flatnonzero(serving_model.visible_features)) == visible_features
    for community, is_visible in enumerate(serving_model.visible_communities):
        assert is_visible == bool(
            visible_features & set(get_community_features(model, community)[0])
        )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_small_shop_recommends_the_community_and_then_labelled_fallbacks(strategy):
    model = get_shop_model()
    history = get_item_indexes(model, "x")
    ranking = recommend_items(
        make_serving_model(model), VisitorFeatures(history), history, strategy, 3
    )
    assert get_item_ids(model, ranking.items) == ["y", "p", "a"]
    top_source = "community" if strategy == "community" else "cooccurrence"
    assert ranking.sources == [top_source, "fallback", "fallback"]
    assert (
        ranking.communities[0]
        in assign_communities(make_serving_model(model), VisitorFeatures(history), 5).communities
    )
    assert [get_item_ids(model, items) for items in ranking.reasons] == [["x"], [], []]


def test_members_bring_items_from_outside_the_clique():
    model = make_model(["ab"] * 20 + ["bz", "bz", "p", "p", "p"], [MiningConfig(threshold=0.5)])
    ranking = recommend_items(
        make_serving_model(model),
        VisitorFeatures(get_item_indexes(model, "a")),
        get_item_indexes(model, "a"),
        "community",
        2,
    )
    assert get_feature_sets(model) == [{"a", "b"}]
    assert get_item_ids(model, ranking.items) == ["b", "z"]
    assert ranking.sources == ["community", "community"]


def test_a_long_history_is_truncated_but_excluded_in_full():
    model = get_shop_model()
    history = get_item_indexes(model, "b" + "x" * 10_000 + "a")
    ranking = recommend_items(
        make_serving_model(model), VisitorFeatures(history), history, "blend", 10
    )
    assert set(get_item_ids(model, ranking.items)) == set("cnpy")
    assert {*get_item_ids(model, [index for items in ranking.reasons for index in items])} == {
        "a",
        "x",
    }


@given(item_lists, item_lists, visibility, st.sampled_from(STRATEGIES))
def test_recommendations_are_allowed_complete_and_correctly_explained(
    history, excluded, visible, strategy
):
    model = get_portal_model()
    serving_model, visible_history = (
        build_serving_model(model, visible),
        set(history[visible[history]].tolist()),
    )
    ranking = recommend_items(serving_model, VisitorFeatures(history), excluded, strategy, 1000)
    assert sorted(ranking.items) == sorted({*np.flatnonzero(visible)} - {*excluded})
    assert ranking.scores == sorted(ranking.scores, reverse=True)
    assert list(
        recommend_items(serving_model, VisitorFeatures(history), excluded, strategy, 5)
    ) == [column[:5] for column in ranking]
    for item, _, source, community, reasons in zip(*ranking, strict=True):
        possible_reasons = {
            seen_item
            for seen_item in visible_history
            if strategy == "blend" and item in model.neighbours.get_row(seen_item)[0]
        }
        if strategy == "blend" and not model.popularity[[item, *visible_history]].all():
            possible_reasons |= {
                seen_item
                for seen_item in visible_history
                if get_item_ancestors(model, [seen_item]) & get_item_ancestors(model, [item])
            }
        if community >= 0:
            assert item in model.communities.item_profiles.get_row(community)[0]
            features = set(get_community_features(model, community)[0])
            matching = {
                seen_item
                for seen_item in visible_history
                if expand_features(model, [seen_item]) & features
            }
            assert matching
            possible_reasons |= matching
        assert set(reasons) <= possible_reasons
        assert len(set(reasons)) == len(reasons) <= 3
        assert (source == "fallback") == (not reasons)
        assert source != "community" or community >= 0
        assert strategy == "blend" or source in ("community", "fallback")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_personal_directory_holds_the_community_topics_filled_with_their_items(strategy):
    model = get_shop_model()
    history = get_item_indexes(model, "a")
    directory, assignments = build_personal_directory(
        make_serving_model(model), VisitorFeatures(history), history, strategy, 20, 3, False
    )
    assert get_outline(model, directory) == {"food": "bcn", "food/fruit": "bn", "food/bread": "c"}
    assert not directory.is_fallback
    assert (
        assignments.communities
        == assign_communities(make_serving_model(model), VisitorFeatures(history), 5).communities
    )
    unseen, _ = build_personal_directory(
        make_serving_model(model), VisitorFeatures(history), history, strategy, 20, 1, True
    )
    assert list(get_outline(model, unseen)) == ["food", "food/bread"]


def test_an_unknown_visitor_gets_the_popular_topics_as_a_fallback():
    model = get_shop_model()
    directory, assignments = build_personal_directory(
        make_serving_model(model), VisitorFeatures(NO_INDEXES), NO_INDEXES, "community", 2, 1, False
    )
    assert get_outline(model, directory) == {"news": "p", "food": "a"}
    assert directory.is_fallback
    assert assignments.communities == []


def test_a_community_directory_spans_its_visible_features():
    model = get_shop_model()
    for features in ({"a", "b", "c"}, {"food", "food/fruit", "food/bread"}):
        community = get_feature_sets(model).index(features)
        full = build_community_directory(make_serving_model(model), community, 9)
        assert get_outline(model, full) == {"food": "abcn", "food/fruit": "abn", "food/bread": "c"}
        filtered = build_community_directory(make_serving_model(model, hidden="ac"), community, 1)
        assert get_outline(model, filtered) == {"food": "b", "food/fruit": "b"}


def check_directory(model, directory, visible, excluded, items_per_topic):
    listed = {-1: np.inf}
    for topic, score, items in zip(*directory[:3], strict=True):
        assert topic not in listed
        assert model.topics.parent[topic] in listed
        assert 0 < score <= min(listed.values())
        listed[topic] = score
        below = {
            index
            for index in np.flatnonzero(visible)
            if topic in get_item_ancestors(model, [index])
        }
        allowed = below - {*excluded}
        assert below
        assert set(items) <= allowed
        assert len(set(items)) == len(items) == min(items_per_topic, len(allowed))


@given(
    st.tuples(item_lists, item_lists, st.sampled_from(STRATEGIES)),
    st.tuples(st.integers(1, 25), st.integers(0, 8), st.booleans()),
    visibility,
)
def test_personal_directories_are_bounded_trees_of_allowed_items(visitor, options, visible):
    model, (history, excluded, strategy) = get_portal_model(), visitor
    max_topics, per_topic, exclude_seen = options
    directory, _ = build_personal_directory(
        build_serving_model(model, visible), VisitorFeatures(history), excluded, strategy, *options
    )
    check_directory(model, directory, visible, excluded, per_topic)
    assert len(directory.topics) <= max_topics
    if exclude_seen:
        leaves = set(directory.topics) - set(model.topics.parent[directory.topics])
        assert not leaves & get_item_ancestors(model, history)
    else:
        assert bool(directory.topics) == bool(get_item_ancestors(model, np.flatnonzero(visible)))


@given(visibility, st.integers(0, 8), st.data())
def test_the_whole_tree_and_community_directories_show_only_visible_items(visible, per_topic, data):
    model = get_portal_model()
    serving_model = build_serving_model(model, visible)
    tree = build_full_directory(serving_model, per_topic)
    check_directory(model, tree, visible, [], per_topic)
    assert set(tree.topics) == get_item_ancestors(model, np.flatnonzero(visible))
    community = data.draw(st.integers(0, len(model.communities.ids) - 1))
    check_directory(
        model,
        build_community_directory(serving_model, community, per_topic),
        visible,
        [],
        per_topic,
    )


@pytest.mark.parametrize("sessions", [[], ["ab", "ab"]])
def test_a_site_without_topics_has_empty_directories(sessions):
    model = make_model(sessions, None if sessions else [])
    serving_model, history = make_serving_model(model), get_item_indexes(model, model.item_ids[:1])
    assert build_full_directory(serving_model, 5).topics == []
    assert (
        build_personal_directory(
            serving_model, VisitorFeatures(history), NO_INDEXES, "blend", 20, 5, True
        )[0].topics
        == []
    )
    assert get_item_ids(
        model, recommend_items(serving_model, VisitorFeatures(history), history, "blend", 5).items
    ) == [*model.item_ids[1:]]
    if sessions:
        assert build_community_directory(serving_model, 0, 5).topics == []


def test_a_catalogue_without_events_still_has_a_directory():
    model = make_model([], [], catalogue={"a": ["x/y"]})
    directory, _ = build_personal_directory(
        make_serving_model(model),
        VisitorFeatures(NO_INDEXES),
        NO_INDEXES,
        "community",
        20,
        5,
        False,
    )
    assert get_outline(model, directory) == {"x": "a", "x/y": "a"}


@cache
def get_mixed_model():
    """Return a model with features of every kind, mined from sessions and profiles."""
    catalogue = {item: [f"T{n // 4}/t{n // 2}"] for n, item in enumerate("abcdefgh")}
    profiles = [["a", "t1", "free"], ["T1", "text", "free"], ["g", "h"]]
    minings = [MiningConfig(based_on=based_on) for based_on in ("items", "topics", "transitions")]
    minings += [MiningConfig(unit="profile"), MiningConfig(unit="profile", based_on="topics")]
    sessions = ["abcd", "abef", "gha", "dcg"] * 2
    return make_model(sessions, minings, profiles * 2, catalogue=catalogue, step_ms=1000)


@given(
    st.lists(st.sampled_from(["ab", "bc", "ef", "gha", "d"]), max_size=4).map("".join),
    st.sets(st.sampled_from("abcdefgh"), max_size=3),
    st.sampled_from(STRATEGIES),
    st.data(),
)
def test_features_of_every_kind_give_correct_reasons_and_nothing_hidden(
    pages, hidden, strategy, data
):
    model = get_mixed_model()
    serving_model, vocabulary = make_serving_model(model, hidden), model.vocabulary
    history = get_item_indexes(model, pages)
    layout, visible_features = (
        vocabulary.layout,
        {*np.flatnonzero(serving_model.visible_features).tolist()},
    )
    transitions = find_transition_features(vocabulary, history)
    declarable = [
        feature
        for feature in range(layout.total)
        if layout.locate_feature(feature)[0] != "transitions"
    ]
    declared = data.draw(st.lists(st.sampled_from(declarable), unique=True, max_size=4))
    visitor = VisitorFeatures(history, transitions, np.array(declared, np.int32))

    assignments = assign_communities(serving_model, visitor, 1000)
    assert {
        feature for matched in assignments.matched_features for feature in matched
    } <= visible_features
    assert not any(
        hidden & {*name} for name in get_feature_names(model, visible_features) if len(name) < 3
    )
    ranking = recommend_items(serving_model, visitor, NO_INDEXES, strategy, 1000)
    assert set(get_item_ids(model, ranking.items)) == set("abcdefgh") - hidden
    current = {
        *[item for item in history if item in visible_features][-1:],
        *declared,
    } & visible_features
    for item, _, source, community, reasons in zip(*ranking, strict=True):
        assert set(reasons) <= {*history, *transitions, *declared} & visible_features
        assert (source == "fallback") == (not reasons)
        assert community < 0 or community in assignments.communities
        linking_kinds = {
            layout.locate_feature(feature)[0]
            for feature in current
            if item in vocabulary.linked_items.get_row(feature)[0]
        }
        assert source != "transition" or "items" in linking_kinds
        assert source != "interest" or "topics" in linking_kinds
    directory, _ = build_personal_directory(
        serving_model, visitor, NO_INDEXES, strategy, 20, 3, False
    )
    check_directory(model, directory, serving_model.visible_features[: layout.items], [], 3)
