import json
from dataclasses import replace

import numpy as np
import pytest

from coterie.core.communities.cliques import graph
from coterie.core.model.recipe import BuildError, MiningConfig
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.training.pipeline import build_model
from tests.core.sites import (
    HOUR_MS,
    generate_planted_sessions,
    get_feature_sets,
    make_model,
    make_profiles,
    make_site,
)


def flatten_record(value):
    if isinstance(value, tuple):
        return [leaf for field in value for leaf in flatten_record(field)]
    return [(value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else json.dumps(value)]


def make_shop():
    _, sessions = generate_planted_sessions(seed=1, sessions=400)
    items = sorted({item for session in sessions for item in session})
    catalogue = {item: [f"{item[:4]}/{int(item[1:]) // 3}"] for item in items}
    users = [index // 3 for index in range(len(sessions))]
    return make_site(sessions, catalogue=catalogue, users=users, step_ms=1000)


def test_a_model_does_not_depend_on_the_order_of_events_or_on_keys():
    usage, items = make_shop()
    mining_configs = [
        MiningConfig(based_on=based_on, unit=unit)
        for based_on in ("items", "topics", "transitions")
        for unit in ("session", "user", "profile")
        if (based_on, unit) != ("transitions", "profile")
    ]
    profiles = make_profiles(
        generate_planted_sessions(seed=2, groups=9, strays=40, sessions=200)[1]
    )
    random = np.random.default_rng(0)
    order, keys = random.permutation(len(usage.item)), random.permutation(2 * 10**6) + 1
    shuffled = EventLog(*(column[order] for column in vars(usage).values() if len(column)))
    shuffled = replace(shuffled, visitor=keys[shuffled.visitor], session=keys[shuffled.session])
    reversed_profiles = replace(
        profiles, user=keys[profiles.user[::-1]], interest=profiles.interest[::-1]
    )
    first = build_model(usage, items, mining_configs, HOUR_MS, lambda *_: 0, profiles)
    second = build_model(shuffled, items, mining_configs, HOUR_MS, lambda *_: 0, reversed_profiles)
    assert set(first.communities.mining_index) == set(range(len(mining_configs)))
    # `mining_results` contains visitor keys, which differ.
    assert flatten_record(first._replace(mining_results=())) == flatten_record(
        second._replace(mining_results=())
    )


def test_progress_is_monotonic_and_can_cancel():
    usage, items = make_shop()
    updates = []
    build_model(
        usage, items, None, HOUR_MS, lambda stage, fraction: updates.append((stage, fraction))
    )
    fractions = [fraction for _, fraction in updates]
    assert np.all(np.diff(fractions) > -1e-9)
    assert (fractions[0], fractions[-1]) == (0, 1)

    def cancel(stage, fraction):
        if stage == "communities":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        build_model(usage, items, None, HOUR_MS, cancel)


def test_an_item_is_served_if_listed_or_used_by_two_visitors():
    sessions, users = ["ap", "ap", "as", "s"], [1, 1, 2, 3]
    model = make_model(
        sessions, [MiningConfig(min_support=1)], catalogue={"a": [], "n": []}, users=users
    )
    assert model.item_ids == ["a", "n", "s"]
    assert model.item_keys.tolist() == [100, 101, 103]
    assert get_feature_sets(model) == [{"a", "s"}]
    assert model.report["ignored"] == {"unlisted_items_with_one_visitor": 1}
    expected_counts = {"events": 7, "visitors": 3, "sessions": 4, "items": 4, "topics": 0}
    assert model.report["counted"] == expected_counts


def test_crawler_is_excluded_and_reported():
    crawl = ["a", "b", *(f"page{index}" for index in range(MAX_UNIT_ITEMS))]
    model = make_model([crawl, crawl, "ab", "ab"], step_ms=1)
    assert get_feature_sets(model) == [{"a", "b"}]
    assert len(model.neighbours.columns) == 2
    assert model.report["ignored"] == {"overlong_sessions": 2, "events_of_crawlers": 2 * len(crawl)}
    assert "crawler" in model.report["warnings"][0]


def test_default_recipe_mines_topics_only_if_items_have_categories():
    without_topics, with_topics = (
        make_model(["ab", "ab"]),
        make_model(["ab", "ab"], catalogue={"a": ["x"], "b": ["y/z"]}),
    )
    assert get_feature_sets(without_topics) == [{"a", "b"}]
    assert set(get_feature_sets(with_topics)) == {frozenset("ab"), frozenset({"x", "y", "y/z"})}
    assert [model.report["topics"]["source"] for model in (without_topics, with_topics)] == [
        None,
        "categories",
    ]


def test_topic_ids_depend_only_on_the_path():
    first = make_model(["a"], catalogue={"a": ["x/same", "y/same"]}).topics
    later = make_model(["a"], catalogue={"a": ["y/same"]}).topics
    assert first.parent.tolist() == [-1, 0, -1, 2]
    assert len(set(first.ids)) == 4
    assert later.ids == first.ids[2:]


def test_build_error_states_the_cause():
    with pytest.raises(BuildError, match="no events"):
        make_model([], catalogue={"a": []})
    with pytest.raises(BuildError, match="need a topic tree"):
        make_model(["ab"], [MiningConfig(based_on="topics")])


def test_a_site_with_nothing_servable_builds_with_a_warning():
    model = make_model(["ab"], catalogue={})
    assert model.item_ids == []
    assert "no session holds two items" in model.report["warnings"][0]


def test_empty_mining_list_needs_no_events_and_skips_mining(monkeypatch):
    monkeypatch.delattr(graph, "_count_pairs")
    assert make_model([], []).report["counted"]["events"] == 0
    assert make_model(["ab", "ab"], []).neighbours.columns.tolist() == [1, 0]
