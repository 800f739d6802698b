import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.communities.cliques import graph
from coterie.core.communities.cobweb import sampling
from coterie.core.communities.membership import get_member_keys, get_mined_visitor_keys
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.ranking import holdout
from coterie.core.ranking.signals import interactions
from coterie.core.runtime.partitions import LocalDataset, PartitionedDataset
from coterie.core.runtime.progress import NO_PROGRESS, Progress
from coterie.core.runtime.quantiles import OrderStatistics
from coterie.core.sparse import products
from coterie.core.training.pipeline import build_model
from tests.core.sites import HOUR_MS, generate_planted_sessions, make_profiles, make_site

EVENT_CONFIGS = [
    MiningConfig(method, based_on, unit)
    for method in ("cliques", "cobweb")
    for based_on in ("items", "topics", "transitions")
    for unit in ("session", "user")
]
ALL_CONFIGS = [
    *EVENT_CONFIGS,
    MiningConfig(based_on="topics", rollup="sum"),
    MiningConfig(based_on="topics", topic_level=1),
    *(
        MiningConfig(method, based_on, unit)
        for method in ("cliques", "cobweb")
        for based_on, unit in [("items", "profile"), ("topics", "profile"), ("topics", "query")]
    ),
]
WORDS = ["apple", "bread", "chair", "dog", "eagle", "flute", "grape", "horse", "iron", "jam"]


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


class PickledDataset(PartitionedDataset):
    """Pickled partitions, so that steps share no state. `result_sizes` is in bytes."""

    def __init__(self, partitions, result_sizes):
        self.partitions, self.result_sizes = (
            [pickle.dumps(partition) for partition in partitions],
            result_sizes,
        )

    def __len__(self):
        return len(self.partitions)

    def _apply(self, function, shared):
        def resolve_argument(value, index):
            if isinstance(value, PickledDataset):
                return pickle.loads(value.partitions[index])
            assert not isinstance(value, PartitionedDataset)
            return NO_PROGRESS if isinstance(value, Progress) else copy_by_pickle(value)

        return [
            copy_by_pickle(function)(*(resolve_argument(value, index) for value in (self, *shared)))
            for index in range(len(self))
        ]

    def _collect(self, value):
        self.result_sizes.append(len(pickle.dumps(value)))
        return copy_by_pickle(value)

    def map(self, function, *shared):
        return PickledDataset(self._apply(function, shared), self.result_sizes)

    def map_collect(self, function, *shared):
        return self._collect(self._apply(function, shared))

    def map_reduce(self, function, add, *shared):
        def reduce_pairwise(values):
            half = len(values) // 2
            return (
                copy_by_pickle(add)(reduce_pairwise(values[:half]), reduce_pairwise(values[half:]))
                if half
                else values[0]
            )

        return self._collect(reduce_pairwise(self._apply(function, shared)))


def split_by_visitor(usage, partition_count):
    """Split `usage` by visitor. With more than two partitions, the first is empty."""
    partition = (
        usage.visitor % partition_count
        if partition_count <= 2
        else 1 + usage.visitor % (partition_count - 1)
    )
    return [usage.select(partition == index) for index in range(partition_count)]


def make_shop(seed, session_count):
    """Returning users, anonymous sessions, a crawler, weights, and profiles without events."""
    random = np.random.default_rng(seed)
    visits = generate_planted_sessions(seed, sessions=session_count)[1]
    item_ids = sorted({item for visit in visits for item in visit})
    catalogue = {
        item: [f"{WORDS[n // 8]}/{WORDS[n // 8]}{n // 4}"] for n, item in enumerate(item_ids)
    }
    visits.append([f"page{index}" for index in range(MAX_UNIT_ITEMS + 1)])
    users = random.integers(session_count // 3, size=len(visits)).tolist()
    usage, items = make_site(visits, catalogue=catalogue, users=users, step_ms=1000)
    usage = replace(
        usage,
        visitor=np.where(usage.session % 4, usage.visitor, usage.session),
        time=usage.time + usage.session // 7 * HOUR_MS,
        weight=random.choice(np.float32([1, 3]), len(usage.item)),
    )
    profiles = make_profiles(generate_planted_sessions(seed + 1, sessions=session_count // 2)[1])
    texts = [f"{WORDS[n]} {WORDS[n + 1]}" for n in range(0, 8, 2)]
    queries = QueryLog(10**6 + random.integers(50, size=99), random.integers(4, size=99), texts)
    return usage, items, profiles, queries


def run_build(usage, items, mining_configs, *rest):
    return build_model(usage, items, mining_configs, HOUR_MS, lambda *_: None, *rest)


def get_exact_fields(model):
    """Return the fields that must be bit-identical under any partitioning."""
    communities = model.communities
    arrays = [
        *(communities.size, communities.parent, communities.utility, communities.feature_weights),
        *communities.features,
        *(model.popularity, model.trend_scores, model.vocabulary.transition_keys),
        *(*model.paths.items, model.paths.support, model.paths.visitor_counts),
        *(
            array
            for result in model.mining_results
            for array in (result.frequency, result.edges, result.edge_weights)
        ),
        *(array for n in range(len(communities.ids)) for array in get_member_keys(model, n)),
        *(get_mined_visitor_keys(model, mining) for mining in range(len(model.mining_results))),
    ]
    return communities.ids, [array.tolist() for array in arrays], model.report | {"quality": None}


def assert_close(rows, expected):
    assert abs(rows.to_scipy(10**4) - expected.to_scipy(10**4)).max() < 1e-4


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(graph, "PAIRS_PER_BLOCK", 2_000)
    monkeypatch.setattr(products, "PRODUCTS_PER_BLOCK", 2_000)


@pytest.mark.parametrize("seed", [1, 2])
def test_mining_is_independent_of_partitioning(seed, small_blocks):
    usage, items, *rest = make_shop(seed, 400)
    reference = run_build(usage, items, ALL_CONFIGS, *rest)
    assert set(reference.communities.mining_index) == set(range(len(ALL_CONFIGS)))
    assert reference.report["ignored"]["overlong_sessions"] == 1
    for partitions in (
        LocalDataset(split_by_visitor(usage, 2)),
        PickledDataset(split_by_visitor(usage, 7), []),
    ):
        model = run_build(partitions, items, ALL_CONFIGS, *rest)
        assert get_exact_fields(model) == get_exact_fields(reference)
        assert_close(model.neighbours, reference.neighbours)
        assert_close(model.communities.item_profiles, reference.communities.item_profiles)


def test_ranker_is_independent_of_partitioning(small_blocks, monkeypatch):
    monkeypatch.setattr(holdout, "SESSION_POOL_SIZE", 703)
    usage, items, *_ = make_shop(3, 3_000)
    reference, model = (
        run_build(partitions, items, None)
        for partitions in (usage, PickledDataset(split_by_visitor(usage, 7), []))
    )
    assert get_exact_fields(model) == get_exact_fields(reference)
    assert model.recency_exponent == pytest.approx(reference.recency_exponent)
    assert_close(model.ranker.neighbours, reference.ranker.neighbours)
    assert model.ranker.item_signal_values == pytest.approx(
        reference.ranker.item_signal_values, rel=1e-5
    )
    assert reference.ranker.weights.any()
    assert model.ranker.weights == pytest.approx(reference.ranker.weights, abs=0.02)
    for kind in "sessions", "users":
        actual, expected = model.report["quality"][kind], reference.report["quality"][kind]
        assert actual["cases"] == expected["cases"]
        assert actual["blend"] == pytest.approx(expected["blend"], abs=0.02)


def test_profiles_are_mined_when_all_partitions_are_empty():
    usage, items, profiles, _ = make_shop(1, 200)
    usage = usage.select(usage.item < 0)
    reference = run_build(usage, items, None, profiles)
    assert reference.communities.ids
    assert get_exact_fields(
        run_build(PickledDataset(split_by_visitor(usage, 7), []), items, None, profiles)
    ) == get_exact_fields(reference)


def test_cobweb_sample_is_independent_of_partitioning_and_all_rows_are_assigned(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 150)
    usage, items = make_site(
        [visit for visit in generate_planted_sessions(1, sessions=600, strays=0)[1] if visit]
    )
    mining_configs = [MiningConfig("cobweb")]
    reference = run_build(usage, items, mining_configs)
    roots = reference.communities.parent < 0
    assert reference.communities.size[roots].sum() == reference.report["counted"]["sessions"]
    assert (
        reference.mining_results[0].hierarchy.size[reference.communities.local_index[roots]].sum()
        < 300
    )
    assert get_exact_fields(
        run_build(PickledDataset(split_by_visitor(usage, 7), []), items, mining_configs)
    ) == get_exact_fields(reference)


def test_no_step_collects_all_events(monkeypatch):
    """Visitors are anonymous, since a model stores the keys of identified ones."""
    monkeypatch.setattr(holdout, "HOLDOUT_SIZE_RANGE", (600, 600))
    monkeypatch.setattr(holdout, "MAX_CASES", 150)
    monkeypatch.setattr(holdout, "SESSION_POOL_SIZE", 1_000)
    monkeypatch.setattr(holdout, "CASES_PER_SESSION", 1)
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 100)
    monkeypatch.setattr(interactions, "AGE_QUANTILE_COUNT", 64)
    random, result_sizes, sessions = np.random.default_rng(0), [], 60_000
    session = np.arange(1, sessions + 1).repeat(3)
    item = (session % 4 * 4 + random.integers(4, size=len(session))).astype(np.int32)
    arrival = np.arange(len(item))
    usage = EventLog(session, session, item, arrival * 1000, arrival)
    items = make_site([], catalogue={f"{n:02}": [f"{n // 4}/{n // 2}"] for n in range(16)})[1]
    model = run_build(
        PickledDataset(split_by_visitor(usage, 2), result_sizes), items, EVENT_CONFIGS
    )
    assert len(model.ranker.signal_values) > 0
    assert model.ranker.item_signal_values.any()
    assert max(result_sizes) < sessions


@given(
    st.lists(
        st.lists(st.integers(-(10**15), 10**15) | st.integers(0, 3), max_size=6),
        min_size=1,
        max_size=4,
    )
)
def test_order_statistics_match_the_sorted_values(partitions):
    statistics = OrderStatistics(
        LocalDataset([np.sort(np.array(partition, np.int64)) for partition in partitions])
    )
    sorted_values = sorted(value for partition in partitions for value in partition)
    assert [statistics.find_value(rank) for rank in range(statistics.count)] == sorted_values
    assert statistics.compute_median() == (np.median(sorted_values) if sorted_values else 0)
    edges, ranks = statistics.compute_quantiles(4)
    assert ranks.tolist() == np.searchsorted(sorted_values, edges, "right").tolist()
    assert ((np.diff(ranks) <= max(len(sorted_values) // 4, 1)) | (np.diff(edges) == 1)).all()
