import numpy as np
import pytest

from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.crawlers import MAX_VISITOR_EVENTS, filter_crawlers
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.sessions import count_sessions
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.progress import NO_PROGRESS
from tests.core.sites import (
    HOUR_MS,
    generate_planted_sessions,
    get_feature_sets,
    make_model,
    make_site,
    make_usage,
)

MINING_CONFIGS = [
    MiningConfig(),
    MiningConfig(unit="user"),
    MiningConfig(based_on="transitions"),
    MiningConfig(based_on="topics"),
    MiningConfig(method="cobweb"),
    MiningConfig(unit="profile"),
]
VISITS = [visit for visit in generate_planted_sessions(1, sessions=600)[1] if visit]
ITEM_IDS = sorted({item for visit in VISITS for item in visit})
CRAWL = [*ITEM_IDS, *(f"/page/{number}" for number in range(100_000))]


def build_with_crawlers(sessions, crawler_ids):
    catalogue = {item: [f"{n // 24}/{n // 6}"] for n, item in enumerate(ITEM_IDS)}
    users = [*range(len(VISITS)), *(10**5 + crawler_id for crawler_id in crawler_ids)]
    options = {"catalogue": catalogue, "users": users, "step_ms": 1000}
    return make_model(VISITS + sessions, MINING_CONFIGS, VISITS[:200], **options)


@pytest.fixture(scope="module")
def baseline_model():
    return build_with_crawlers([], [])


@pytest.mark.parametrize(
    ("sessions", "crawler_ids", "expected_ignored"),
    [
        ([CRAWL], [0], {"overlong_sessions": 1, "overactive_visitors": 1}),
        ([CRAWL[:3000]] * 10, range(10), {"overlong_sessions": 10}),
    ],
    ids=["one huge session", "ten that share their pages"],
)
def test_crawlers_change_nothing_but_the_report(
    baseline_model, sessions, crawler_ids, expected_ignored
):
    model, event_count = build_with_crawlers(sessions, crawler_ids), sum(map(len, sessions))
    assert model.item_ids == baseline_model.item_ids
    assert get_feature_sets(model) == get_feature_sets(baseline_model) != []
    assert np.array_equal(model.communities.size, baseline_model.communities.size)
    assert np.array_equal(model.popularity, baseline_model.popularity)
    assert np.array_equal(model.trend_scores, baseline_model.trend_scores)
    assert model.report["ignored"] == expected_ignored | {"events_of_crawlers": event_count}
    assert f"{event_count:,} events of likely crawlers" in model.report["warnings"][0]


def test_high_activity_is_kept_when_the_median_is_high():
    usage, _ = make_site(["ab" * MAX_VISITOR_EVENTS, "ab" * 500, "ab" * 500])
    result = filter_crawlers(usage, QueryLog(), HOUR_MS, NO_PROGRESS)
    assert (count_sessions(result.sessions).events, result.ignored) == (len(usage.item), {})


@pytest.mark.parametrize(("has_session_ids", "expected_count"), [(False, 20), (True, 20_020)])
def test_many_short_visits_are_a_crawl_unless_they_have_session_ids(
    has_session_ids, expected_count
):
    human_events = [(visitor, 0, 0, 0) for visitor in range(1, 21)]
    visits = [
        (99, has_session_ids * (100 + n), item, n * 2 * HOUR_MS)
        for n in range(1000)
        for item in range(20)
    ]
    result = filter_crawlers(make_usage(human_events + visits), QueryLog(), HOUR_MS, NO_PROGRESS)
    assert count_sessions(result.sessions).events == expected_count


def test_queries_of_an_overactive_visitor_are_excluded():
    visitor = np.array([1, 2, *[3] * (MAX_VISITOR_EVENTS + 1)])
    queries = QueryLog(visitor, np.zeros(len(visitor), np.int32), ["tea"])
    result = filter_crawlers(make_site(["ab"])[0], queries, HOUR_MS, NO_PROGRESS)
    assert result.queries.visitor.tolist() == [1, 2]


def test_a_site_of_overlong_sessions_alone_still_has_popular_items():
    model = make_model([CRAWL[: MAX_UNIT_ITEMS + 1]] * 2)
    assert model.popularity.min() == 1
    assert model.report["ignored"]["overlong_sessions"] == 2
