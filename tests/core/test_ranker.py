"""The fitted ranker: reference implementations, planted answers and invariants."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.communities.assignment.matching import VisitorFeatures, assign_communities
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.sessions import split_sessions
from coterie.core.ranking.holdout import split_holdout
from coterie.core.ranking.recommend import recommend_items
from coterie.core.ranking.signals.ease import EaseParameters, fit_ease
from coterie.core.ranking.signals.interactions import prepare_usage
from coterie.core.ranking.signals.registry import PAIR_SIGNAL_NAMES
from coterie.core.runtime.partitions import get_partition, to_partitioned
from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.serving.extension import add_items, reassign_topics
from coterie.core.serving.serving_model import build_serving_model
from coterie.core.sparse.csr import lists_to_csr
from coterie.core.topics.text.documents import Document
from coterie.core.training.pipeline import build_model
from coterie.core.training.regression import TrainingSet, fit_weights
from tests.core.sites import (
    HOUR_MS,
    generate_planted_sessions,
    get_item_ids,
    get_item_indexes,
    make_model,
    make_serving_model,
    make_site,
)
from tests.core.test_build import flatten_record

PAGE_COUNT = 40


def build_default_model(usage, items):
    return build_model(usage, items, None, HOUR_MS, lambda *_: None)


def make_dated_site(sessions, **options):
    """Return a site whose `sessions` begin an hour apart."""
    usage, items = make_site(sessions, **options)
    return replace(usage, time=usage.time + usage.session * HOUR_MS), items


def generate_walks(count=2_500):
    """Return random walks on a ring of pages, which mostly step to the next page."""
    random = np.random.default_rng(0)
    steps = np.where(
        random.random((count, 4)) < 0.85, 1, random.integers(PAGE_COUNT, size=(count, 4))
    )
    pages = (random.integers(PAGE_COUNT, size=(count, 1)) + steps.cumsum(axis=1)) % PAGE_COUNT
    return [[f"p{page:02}" for page in walk] for walk in pages]


@cache
def get_ring_site():
    catalogue = {f"p{page:02}": [f"t{page // 8}"] for page in range(PAGE_COUNT)}
    return make_dated_site(
        generate_walks(), catalogue=catalogue, users=[n % 700 for n in range(2_500)], step_ms=1000
    )


@cache
def get_ring_model():
    return build_default_model(*get_ring_site())


def recommend(model, history, limit=5, **features):
    items = get_item_indexes(model, history)
    return recommend_items(
        make_serving_model(model), VisitorFeatures(items, **features), items, "blend", limit
    )


def get_top_ids(model, history, limit=1, **features):
    return get_item_ids(model, recommend(model, history, limit, **features).items)


def build_session_interactions(usage, items):
    sessions = to_partitioned(split_sessions(usage, HOUR_MS, NO_PROGRESS))
    return prepare_usage(sessions, None, items.in_catalogue, True, NO_PROGRESS).sessions


def test_ease_is_each_items_regression_on_the_others():
    usage, items = make_site(generate_planted_sessions(seed=1, groups=3, strays=2, sessions=200)[1])
    interactions = build_session_interactions(usage, items)
    matrix = (
        interactions.map_collect(get_partition)[0]
        .normalise_lengths(np.inf)
        .toarray()
        .astype(np.float64)
    )
    matrix /= np.sqrt(np.square(matrix[matrix > 0]).mean())
    count = matrix.shape[1]
    expected = np.zeros((count, count))
    for item in range(count):
        others = np.delete(np.arange(count), item)
        system = matrix[:, others].T @ matrix[:, others] + 30 * np.eye(count - 1)
        expected[others, item] = np.linalg.solve(system, matrix[:, others].T @ matrix[:, item])
    expected *= count / expected.clip(0).sum()
    actual = fit_ease(interactions, EaseParameters(np.inf, 30.0), count).to_scipy(count).toarray()
    assert actual == pytest.approx(expected, abs=2e-3)


def test_the_regression_recovers_planted_weights_within_its_bounds():
    random = np.random.default_rng(0)
    features = random.normal(size=(6_000, 8, 4)).astype(np.float32)
    length = random.integers(2, size=6_000)
    true_weights = np.array([[1.5, -1.0, -0.5, 0.0], [0.5, -1.0, -0.5, 0.0]])
    logits = (features * true_weights[length][:, None]).sum(axis=2) + random.gumbel(size=(6_000, 8))
    targets = np.eye(8, dtype=np.float32)[logits.argmax(axis=1)]
    examples = TrainingSet(features, targets >= 0, targets, length.astype(np.float32))
    all_columns = np.ones(4, np.bool_)
    assert fit_weights(examples, all_columns, ~all_columns) == pytest.approx(true_weights, abs=0.1)
    bounded = fit_weights(examples, np.arange(4) != 1, np.arange(4) == 2)
    assert not bounded[:, 1:3].any()


def test_the_latest_sessions_are_held_out_and_the_splits_share_no_visitor():
    # Each session has unique items, which identify a case's session and visitor.
    sessions = [[f"{n:04}a", f"{n:04}b"] for n in range(2_500)]
    usage, items = make_dated_site(sessions, users=[n % 300 for n in range(2_500)])
    holdout = split_holdout(
        to_partitioned(split_sessions(usage, HOUR_MS, NO_PROGRESS)), items.in_catalogue
    )
    assert sorted(holdout.train_sessions.map_collect(get_partition)[0].items) == list(range(4_000))
    validation_visitors, test_visitors = (
        {case.expected[0] // 2 % 300 for case in [*session_cases, *user_cases]}
        for session_cases, user_cases in zip(holdout.session_cases, holdout.user_cases, strict=True)
    )
    assert validation_visitors
    assert test_visitors
    assert validation_visitors.isdisjoint(test_visitors)
    for case in holdout.user_cases.validation:
        assert case.visitor.items.max() < 4_000 <= case.expected.min()


def test_quality_is_at_chance_level_on_random_data():
    """A signal or a community that had seen the held-out pairs would find nearly all of them."""
    random = np.random.default_rng(0)
    pairs = [[f"i{item}" for item in random.choice(600, 2, replace=False)] for _ in range(1_300)]
    quality = build_default_model(
        *make_dated_site([pair for pair in pairs for _ in range(2)])
    ).report["quality"]
    assert quality["sessions"]["cases"] > 100
    assert quality["sessions"]["blend"]["hit_rate"] < 0.1
    assert quality["sessions"]["community"]["hit_rate"] < 0.1


def test_quality_is_high_on_predictable_data():
    quality = get_ring_model().report["quality"]["sessions"]
    assert quality["blend"]["ndcg"] > 0.8 > 0.3 > quality["popularity"]["ndcg"]
    assert quality["blend"]["coverage"] == 1 > quality["popularity"]["coverage"]


def test_a_small_site_has_fixed_weights_and_no_quality():
    model = make_model(generate_walks(100), step_ms=1000)
    assert not len(model.ranker.weights)
    assert model.report["quality"] is None


@pytest.mark.parametrize("step_ms", [0, 1000])
@pytest.mark.parametrize("visits", [["ab"], ["ab", "ba", "c"], ["abc", "a"], ["a", "b", "ab"]])
def test_a_site_whose_sessions_are_all_alike_still_fits(visits, step_ms):
    sessions = visits * 2_000
    model = make_model(sessions, users=[n // 3 for n in range(len(sessions))], step_ms=step_ms)
    assert np.isfinite(model.ranker.weights).all()
    assert get_top_ids(model, "ac" if "c" in model.item_ids else "a") == ["b"]


@pytest.mark.parametrize(
    "mining", [MiningConfig(based_on="transitions"), MiningConfig(method="cobweb")]
)
def test_a_blend_is_fitted_whatever_is_mined(mining):
    model = build_model(*get_ring_site(), [mining], HOUR_MS, lambda *_: None)
    assert model.report["quality"]["sessions"]["blend"]["ndcg"] > 0.8


def test_the_latest_page_dominates_if_events_have_distinct_times():
    assert get_top_ids(get_ring_model(), ["p20", "p05"]) == ["p06"]
    assert get_top_ids(get_ring_model(), ["p05", "p20"]) == ["p21"]
    assert (
        get_item_ids(get_ring_model(), recommend(get_ring_model(), ["p20", "p05"]).reasons[0])[0]
        == "p05"
    )


def test_the_order_of_rows_in_a_basket_is_no_signal():
    model = build_default_model(*make_dated_site(generate_walks()))
    assert len(model.ranker.weights)
    assert not model.ranker.signal_values[:, PAIR_SIGNAL_NAMES.index("forward")].any()
    ranking, other = recommend(model, ["p20", "p05"]), recommend(model, ["p05", "p20"])
    assert ranking.items == other.items
    assert ranking.scores == pytest.approx(other.scores, rel=1e-3)


def test_known_users_have_separate_weights():
    """A main item co-occurs with its accessory in a session, but a user returns for its sequel."""
    kinds = np.random.default_rng(0).integers(30, size=1_500)
    visits = sorted(
        (user + 400 * is_return, user, is_return) for user in range(1_500) for is_return in (0, 1)
    )
    sessions = [
        [f"sequel{kinds[user]}"] if is_return else [f"main{kinds[user]}", f"accessory{kinds[user]}"]
        for _, user, is_return in visits
    ]
    model = build_default_model(*make_dated_site(sessions, users=[user for _, user, _ in visits]))
    assert get_top_ids(model, ["main3"]) == ["accessory3"]
    assert get_top_ids(model, ["main3", "accessory3"], is_user_history=True) == ["sequel3"]
    assert not np.array_equal(*model.ranker.weights)


def test_a_recent_pair_outranks_a_more_frequent_old_pair():
    sessions = [[f"a{n % 20}", f"{'old' if n < 1_800 else 'new'}{n % 20}"] for n in range(3_000)]
    assert get_top_ids(build_default_model(*make_dated_site(sessions)), ["a3"], 2) == [
        "new3",
        "old3",
    ]


def test_a_higher_event_weight_counts_more_in_a_history():
    model = make_model(["ab", "xy"] * 3)
    for weights, first in ([3, 1], "b"), ([1, 3], "y"):
        assert get_top_ids(model, "ax", weights=np.array(weights, np.float32)) == [first]


def test_higher_event_weights_give_larger_ease_coefficients():
    sessions = [[f"a{n % 20}", f"{'xy'[n // 20 % 2]}{n % 20}"] for n in range(2_400)]
    usage, items = make_site(sessions)
    for prefix in "xy":
        weight = np.array([3 if items.ids[item][0] == prefix else 1 for item in usage.item], "f")
        interactions = build_session_interactions(replace(usage, weight=weight), items)
        others, coefficients = fit_ease(interactions, EaseParameters(np.inf, 90.0), 60).get_row(
            items.ids.index("a3")
        )
        assert items.ids[others[coefficients.argmax()]] == f"{prefix}3"


def test_neighbours_of_a_disliked_item_rank_lower():
    model = make_model(["ab"] * 6 + ["ac"] * 3 + ["bz"] * 2)
    assert get_top_ids(model, "a") == ["b"]
    assert get_top_ids(model, "a", disliked_items=get_item_indexes(model, "z")) == ["c"]


def test_an_unused_item_is_retrieved_by_its_text():
    titles = {"a": "red teapot", "b": "garden spade", "n": "blue teapot", "p": "wool socks"}
    usage, items = make_site(["ab", "ab", "p", "p", "p"], catalogue=dict.fromkeys(titles, ()))
    model = build_default_model(
        usage, replace(items, documents=[Document(titles[i], "", i) for i in items.ids])
    )
    ranking = recommend(model, "a")
    assert ranking.sources[ranking.items.index(model.item_ids.index("n"))] == "text"


def test_an_item_added_live_is_retrieved_by_its_topic():
    model = add_items(get_ring_model(), {"fresh": 999})
    topics = lists_to_csr([[model.topics.labels.index("t0")]])
    model = reassign_topics(model, np.array([PAGE_COUNT]), topics)
    ranking = recommend(model, ["p03"], PAGE_COUNT)
    assert ranking.sources[ranking.items.index(PAGE_COUNT)] != "fallback"
    assert get_item_ids(model, ranking.reasons[ranking.items.index(PAGE_COUNT)]) == ["p03"]


def test_an_unused_item_leads_to_the_popular_ones_of_its_topic():
    model = make_model(["a", "p", "p"], [], catalogue={"a": ["t"], "n": ["t"], "p": ["u"]})
    assert get_top_ids(model, "n", 2) == ["a", "p"]
    assert recommend(model, "n").sources == ["topic", "fallback"]


def test_a_declared_topic_still_influences_a_fitted_blend():
    model = get_ring_model()
    topic = PAGE_COUNT + model.topics.labels.index("t3")
    actual = get_top_ids(model, ["p03"], 5, profile_features=np.array([topic], np.int32))
    assert "p04" in actual
    assert set(actual) & {f"p{page}" for page in range(24, 32)}


def test_a_fitted_model_does_not_depend_on_the_order_of_events_or_on_keys():
    usage, items = get_ring_site()
    random = np.random.default_rng(0)
    order, keys = random.permutation(len(usage.item)), random.permutation(2 * 10**6) + 1
    visitor, session = keys[usage.visitor[order]], keys[usage.session[order]]
    shuffled = EventLog(
        visitor, session, usage.item[order], usage.time[order], usage.arrival[order]
    )
    other = build_default_model(shuffled, items)
    assert flatten_record(other.ranker) == flatten_record(get_ring_model().ranker)
    assert other.report == get_ring_model().report


def test_progress_rises_to_one_through_the_fit():
    fractions = []
    build_model(*get_ring_site(), None, HOUR_MS, lambda _, fraction: fractions.append(fraction))
    assert np.all(np.diff(fractions) > -1e-9)
    assert fractions[-1] == 1


pages = st.lists(st.integers(0, PAGE_COUNT - 1), max_size=12).map(lambda i: np.array(i, np.int32))
masks = pages.map(lambda removed: ~np.isin(np.arange(PAGE_COUNT), removed))


@given(st.tuples(pages, pages, pages), masks, masks, st.booleans(), st.integers(1, PAGE_COUNT))
def test_fitted_lists_are_allowed_complete_and_correctly_explained(
    lists, visible, allowed, is_user, limit
):
    model, (history, excluded, disliked) = get_ring_model(), lists
    serving_model = build_serving_model(model, visible)
    features = VisitorFeatures(history, disliked_items=disliked, is_user_history=is_user)
    fallback_items = serving_model.candidate_filter.fallback_items[
        allowed[serving_model.candidate_filter.fallback_items]
    ]
    boost = np.linspace(0.5, 2, PAGE_COUNT, dtype=np.float32)
    candidate_filter = serving_model.candidate_filter._make(
        [visible & allowed, boost, fallback_items, model.popularity[fallback_items]]
    )
    ranking = recommend_items(serving_model, features, excluded, "blend", 20_000, candidate_filter)
    assert sorted(ranking.items) == sorted({*np.flatnonzero(visible & allowed)} - {*excluded})
    assert ranking.scores == sorted(ranking.scores, reverse=True)
    assert all(score > 0 for score in ranking.scores)
    shorter = recommend_items(serving_model, features, excluded, "blend", limit, candidate_filter)
    assert list(shorter) == [column[:limit] for column in ranking]
    for item, _, source, community, reasons in zip(*ranking, strict=True):
        assert (source == "fallback") == (not reasons)
        assert source != "community" or community >= 0
        if community >= 0:
            assert item in model.communities.item_profiles.get_row(community)[0]
        for reason in reasons:
            assert reason in history[visible[history]]
            matched = assign_communities(
                serving_model, VisitorFeatures(np.array([reason], np.int32)), 1_000
            ).communities
            assert item in model.ranker.neighbours.get_row(reason)[0] or community in matched
