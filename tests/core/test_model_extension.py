"""An incrementally extended model equals one whose rows are all recomputed."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.vocabulary import build_feature_expansion, link_topics
from coterie.core.serving.extension import add_items, add_topics, reassign_topics
from coterie.core.sparse.csr import lists_to_csr
from coterie.core.topics.tree import assign_item_topics, get_topic_paths, rank_topic_items
from tests.core.sites import make_model

PATHS = st.lists(st.sampled_from("pqr"), min_size=1, max_size=3).map(tuple)
EDITS = st.dictionaries(st.sampled_from("abcxyNM"), st.lists(PATHS, max_size=2), max_size=4)


@cache
def build_shop_model():
    catalogue = {"a": ["p/q"], "b": ["p/q", "r"], "c": ["p"], "x": ["r/r"], "y": []}
    configs = [
        MiningConfig(based_on="items"),
        MiningConfig(based_on="topics"),
        MiningConfig(based_on="transitions"),
        MiningConfig(based_on="interests", unit="profile"),
    ]
    profiles = [["a", "p > q", "jazz"]] * 5 + [["x", "r > r"]] * 5
    return make_model(
        ["abc"] * 6 + ["xy"] * 7, configs, profiles, catalogue=catalogue, step_ms=1000
    )


@given(st.lists(EDITS, min_size=1, max_size=3))
def test_extension_updates_every_row_that_depends_on_topics(steps):
    model = build_shop_model()
    assert all(model.vocabulary.layout)
    for edits in steps:
        key_by_id = {
            item_id: 900 + ord(item_id) for item_id in edits if item_id not in model.item_ids
        }
        model = add_items(model, key_by_id)
        paths_by_item = dict(
            sorted(
                (model.item_ids.index(item_id), item_paths) for item_id, item_paths in edits.items()
            )
        )
        model, topic_by_path = add_topics(
            model, {path for item_paths in paths_by_item.values() for path in item_paths}
        )
        rows = lists_to_csr(
            [
                sorted({topic_by_path[path] for path in item_paths})
                for item_paths in paths_by_item.values()
            ]
        )
        model = reassign_topics(model, np.fromiter(paths_by_item, np.int64), rows)
        paths = get_topic_paths(model.topics)
        for item, item_paths in paths_by_item.items():
            assert {paths[topic] for topic in model.topics.item_topics.get_row(item)[0]} == set(
                item_paths
            )

    topics = assign_item_topics(model.topics, model.topics.item_topics)
    topic_items = rank_topic_items(topics, model.popularity)
    vocabulary = link_topics(model.vocabulary, topics, topic_items)
    for actual, expected in [
        (model.topics.item_ancestors, topics.item_ancestors),
        (model.topic_items, topic_items),
        (model.vocabulary.feature_topics, vocabulary.feature_topics),
        (model.vocabulary.linked_items, vocabulary.linked_items),
        (
            model.communities.feature_expansion,
            build_feature_expansion(vocabulary, model.communities.feature_weights),
        ),
    ]:
        for array, expected_array in zip(actual, expected, strict=True):
            np.testing.assert_allclose(array, expected_array, rtol=1e-6, strict=True)
