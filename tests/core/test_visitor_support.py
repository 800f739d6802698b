"""No output links two items on the evidence of one visitor."""

import numpy as np
import pytest

from coterie.core.communities.assignment.matching import VisitorFeatures
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing import support
from coterie.core.ranking.recommend import recommend_items
from coterie.core.runtime.partitions import LocalDataset
from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.sparse.csr import build_indicator_matrix, from_scipy
from coterie.core.training.pipeline import build_model
from tests.core.sites import (
    HOUR_MS,
    generate_planted_sessions,
    get_feature_sets,
    get_item_ids,
    get_item_indexes,
    make_model,
    make_serving_model,
    make_site,
)

RECIPES = {
    "automatic": None,
    "users": [MiningConfig(unit="user")],
    "transitions": [MiningConfig(based_on="transitions")],
    "cobweb": [MiningConfig("cobweb")],
    "cobweb_leaves": [MiningConfig("cobweb", level=50, alpha=0.0)],
}


def plant_private_baskets(seed, session_count):
    """Return sessions, their visitors, and baskets whose pairs of items have one visitor each.

    A basket's owner repeats it in several sessions, next to a popular item. Other visitors use the
    items of every second basket separately.
    """
    random = np.random.default_rng(seed)
    groups, sessions = generate_planted_sessions(seed, sessions=session_count)
    visitors = random.integers(session_count // 2, size=session_count).tolist()
    baskets = [[f"private{number}{letter}" for letter in "abc"] for number in range(6)]
    for number, basket in enumerate(baskets):
        for _ in range(random.integers(1, 8)):
            sessions.append([*basket, min(groups[number])])
            visitors.append(session_count + number)
        for item in basket * 2 * (number % 2):
            sessions.append([item])
            visitors.append(2 * session_count + len(sessions))
    return sessions, visitors, baskets


def get_personalised_items(serving_model, item, strategy):
    history = get_item_indexes(serving_model.model, [item])
    ranking = recommend_items(
        serving_model,
        apply_membership_overrides(serving_model, VisitorFeatures(history)),
        history,
        strategy,
        1000,
    )
    names = get_item_ids(serving_model.model, ranking.items)
    return {
        name for name, source in zip(names, ranking.sources, strict=True) if source != "fallback"
    }


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("seed", "session_count", "partition_count"),
    [(0, 60, 1), (1, 400, 3), (2, 2500, 1), (3, 2500, 3)],
)
def test_private_baskets_are_not_linked(recipe, seed, session_count, partition_count):
    sessions, visitors, baskets = plant_private_baskets(seed, session_count)
    usage, items = make_site(sessions, users=visitors, step_ms=1000)
    partitions = LocalDataset(
        [usage.select(usage.visitor % partition_count == n) for n in range(partition_count)]
    )
    model = build_model(partitions, items, RECIPES[recipe], HOUR_MS, lambda *_: None)
    assert bool(len(model.ranker.weights)) == (session_count > 2000)
    serving_model = make_serving_model(model)
    for basket in baskets:
        assert all(len(features & set(basket)) < 2 for features in get_feature_sets(model))
        for item in basket:
            assert not len(model.ranker.neighbours.get_row(model.item_ids.index(item))[0])
            for strategy in "blend", "community":
                assert get_personalised_items(serving_model, item, strategy) == set()
    assert get_personalised_items(serving_model, "i0001", "blend") & {"i0000", "i0002", "i0003"}


def test_a_second_visitor_or_min_support_of_one_allows_the_link():
    baskets = [list("abc"), list("abc"), list("xy"), list("xy")]
    private = make_serving_model(make_model(baskets, users=[1, 1, 2, 3]))
    assert get_personalised_items(private, "a", "blend") == set()
    assert get_personalised_items(private, "x", "blend") == {"y"}
    allowed = make_serving_model(
        make_model(baskets, [MiningConfig(min_support=1)], users=[1, 1, 2, 3])
    )
    assert get_personalised_items(allowed, "a", "blend") == {"b", "c"}


@pytest.mark.parametrize("minings", [[MiningConfig()], [MiningConfig(unit="profile")]])
def test_member_profiles_omit_one_members_other_items(minings):
    sessions = [["a", "b", "private"], ["a", "b"], ["a", "b"]]
    model = make_model(sessions, minings, profiles=[["tea", "cake"]] * 3)
    assert set(get_item_ids(model, model.communities.item_profiles.columns)) == {"a", "b"}
    assert "private" not in get_item_ids(model, model.ranker.neighbours.columns)


@pytest.mark.parametrize("seed", range(3))
def test_common_visitor_counts_match_a_dense_product(seed, monkeypatch):
    monkeypatch.setattr(support, "LINKS_PER_BLOCK", 97)
    random = np.random.default_rng(seed)
    incidence = random.random((30, 600)) < np.geomspace(0.001, 0.9, 30)[:, None]
    index = LocalDataset(
        [
            from_scipy(build_indicator_matrix(*partition.nonzero(), partition.shape))
            for partition in np.hsplit(incidence, 2)
        ]
    )
    rows, columns = random.integers(30, size=(2, 1000), dtype=np.int32)
    expected = (incidence.astype(int) @ incidence.T)[rows, columns].clip(max=2)
    actual = support.count_common_visitors(rows, columns, index, index, NO_PROGRESS)
    assert actual.tolist() == expected.tolist()
