"""Directories: subtrees of the topic tree, filled with items, for a visitor or a community."""

from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment import matching
from coterie.core.directory import subtree
from coterie.core.ranking.retrieval import RETRIEVAL_CONFIGS, Strategy, get_recency_exponent
from coterie.core.runtime.arrays import Floats, Indexes
from coterie.core.serving.serving_model import DirectoryIndex, ServingModel
from coterie.core.sparse.accumulator import SparseVector
from coterie.core.topics.tree import build_subtree_mask

# Popularity's share of a topic's score in the community strategy, so that one click changes little.
POPULARITY_SHARE = 0.2


class Directory(NamedTuple):
    """Topics with their ancestors: parents before children, and siblings best first."""

    topics: list[int]
    scores: list[float]
    items: list[list[int]]  # the best items at or below each topic
    is_fallback: bool  # no topic has a personal score, so popularity chose them


def build_personal_directory(
    serving_model: ServingModel,
    visitor: matching.VisitorFeatures,
    excluded: Indexes,
    strategy: Strategy,
    max_topics: int,
    items_per_topic: int,
    exclude_seen: bool,
    start: int | None = None,
) -> tuple[Directory, matching.Assignments]:
    """Return at most `max_topics` topics for a visitor, and the best matching communities.

    With `exclude_seen`, a topic with a used or declared feature at or below it appears only as the
    ancestor of one without. With `start`, only that topic's subtree is used, padded by popularity.
    """
    # A community directory should be stable from click to click; a blended one should follow them.
    is_stable, declared = strategy == "community", visitor.profile_features
    recency_exponent = get_recency_exponent(serving_model, visitor, strategy)
    options = subtree.SubtreeOptions(
        declared_topics=_select_topic_features(serving_model, declared),
        seen_features=np.append(visitor.items, declared) if exclude_seen else matching.NO_FEATURES,
        recency_exponent=0.0 if is_stable else recency_exponent,
        popularity_share=POPULARITY_SHARE if is_stable else 0.0,
        max_topics=max_topics,
        items_per_topic=items_per_topic,
        is_padded=start is not None,
    )
    tree, config = _restrict_to_subtree(serving_model, start), RETRIEVAL_CONFIGS[strategy]
    packed, is_fallback, matches = subtree.select_personal_topics(
        serving_model.matching, serving_model.scoring, tree, visitor, excluded, config, options
    )
    return _unpack_directory(*packed, is_fallback), matching.unpack_assignments(*matches)


def build_community_directory(
    serving_model: ServingModel, community: int, items_per_topic: int
) -> Directory:
    """Return the subtree that a community's visible features span, with its members' items.

    If no feature is under a topic, as with free text, the members' topics are used instead.
    """
    model, tree = serving_model.model, serving_model.directory_index
    features, weights = model.communities.features.get_row(community)
    starts, visible = tree.feature_topics.starts, serving_model.visible_features
    mask = visible[features] & (starts[features + 1] > starts[features])
    if not mask.any():
        topics, weights = tree.topic_profiles.get_row(community)
        features = topics + np.int32(model.vocabulary.layout.get_offset("topics"))
        mask = visible[features]
    vector = SparseVector(features[mask], weights[mask])
    profile_row = SparseVector(np.array([community], np.int32), np.ones(1, np.float32))
    packed = subtree.select_community_topics(
        visible, serving_model.scoring, tree, vector, profile_row, items_per_topic
    )
    return _unpack_directory(*packed, False)


def build_full_directory(serving_model: ServingModel, items_per_topic: int) -> Directory:
    """Return every visible topic, scored by its share of the site's usage."""
    tree, layout = serving_model.directory_index, serving_model.model.vocabulary.layout
    scores = tree.popularity @ tree.ancestors.to_scipy(len(tree.popularity))
    topics = np.argsort(-scores, kind="stable")
    topics = topics[serving_model.visible_features[layout.get_slice("topics")][topics]]
    items = [tree.topic_items.get_row(topic)[0][:items_per_topic].tolist() for topic in topics]
    return Directory(topics.tolist(), scores[topics].tolist(), items, False)


def _unpack_directory(
    topics: Indexes, scores: Floats, ends: Indexes, items: Indexes, is_fallback: bool
) -> Directory:
    item_lists = matching.split_at_offsets(items, ends)
    return Directory(topics.tolist(), scores.tolist(), item_lists, is_fallback)


def _select_topic_features(serving_model: ServingModel, features: Indexes) -> Indexes:
    """Return the topic index of each of `features` that is a topic."""
    if not len(features):
        return features
    span = serving_model.model.vocabulary.layout.get_slice("topics")
    return np.asarray(features[(features >= span.start) & (features < span.stop)] - span.start)


def _restrict_to_subtree(serving_model: ServingModel, root: int | None) -> DirectoryIndex:
    """Return the directory index with `root`, if given, as its only top-level topic."""
    tree, topics = serving_model.directory_index, serving_model.model.topics
    if root is None:
        return tree
    mask = build_subtree_mask(topics, np.arange(len(topics.ids)) == root)
    return tree._replace(
        ancestors=tree.ancestors.filter_entries(mask[tree.ancestors.columns]),
        popularity=tree.popularity * mask,
        popular_topics=tree.popular_topics[mask[tree.popular_topics]],
    )
