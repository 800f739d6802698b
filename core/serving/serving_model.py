"""A model filtered by visibility, in the form that the request kernels read."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from coterie.core.model.schema import CobwebHierarchy, Model, Ranker
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.serving.extension import find_composites, reassign_topics
from coterie.core.sparse.csr import (
    CsrMatrix,
    compute_offsets,
    create_binary_csr,
    filter_columns,
    replace_rows,
    take_rows,
)

# A topic's weight is split among its cold-start items, but into at most this many parts.
_MAX_COLD_START_DIVISOR = 10
# With a larger fraction of changed items, indexing all topics is faster.
_MAX_INCREMENTAL_FRACTION = 0.1


class MatchingIndex(NamedTuple):
    """The inputs for matching a visitor to communities."""

    visible: Mask  # by feature
    feature_expansion: CsrMatrix
    inverted_index: CsrMatrix
    redundancy_weights: Floats


class ScoringIndex(NamedTuple):
    """The inputs for scoring items."""

    item_profiles: CsrMatrix
    ranker: Ranker
    linked_items: CsrMatrix
    item_topics: CsrMatrix
    cold_start_items: CsrMatrix  # by topic, its visible unused items, newest first
    popularity: Floats


class CandidateFilter(NamedTuple):
    """The items that one request may return, and the fallback ranking."""

    allowed: Mask  # by item
    boost: Floats  # by item, a positive factor on its score; or empty
    fallback_items: Indexes  # allowed items, best first
    fallback_scores: Floats  # parallel to `fallback_items`, at most 1


class DirectoryIndex(NamedTuple):
    """The inputs for selecting a directory."""

    ancestors: CsrMatrix
    item_topics: CsrMatrix
    feature_topics: CsrMatrix  # by feature
    topic_profiles: CsrMatrix
    topic_items: CsrMatrix  # visible items only
    popularity: Floats  # by topic, the usage share of its direct visible items; 0 only if none
    popular_topics: Indexes  # topics with direct visible items, most popular first


class HierarchyIndex(NamedTuple):
    """One mining run's concept hierarchy, its feature range, and each node's community."""

    mining_index: int
    hierarchy: CobwebHierarchy
    feature_slice: slice
    communities: Indexes


class ServingModel(NamedTuple):
    """A model with the indexes of its visible items, features and communities."""

    model: Model
    topic_item_counts: Integers  # by topic, the visible items at or below it
    topic_usage: Floats  # by topic, the summed popularity of its direct visible items
    visible_features: Mask
    visible_communities: Mask
    hierarchies: list[HierarchyIndex]
    matching: MatchingIndex
    scoring: ScoringIndex
    candidate_filter: CandidateFilter
    directory_index: DirectoryIndex


def build_serving_model(
    model: Model,
    visible: Mask,
    hidden_interests: Collection[int] = (),
    hidden_topics: Mask | None = None,
    base: tuple[ServingModel, Integers] | None = None,
) -> ServingModel:
    """Filter `model` by the `visible` items. A feature is visible if all its components are.

    `hidden_interests` are free-text interests that equal the id of a hidden item. A topic is hidden
    with its last item, unless it comes from a taxonomy and never had any.

    `base` is an earlier result with the same `hidden_topics`, and the items that have changed
    since. Only the topics of those items are then indexed again.
    """
    is_empty = model.topics.initially_empty & (np.diff(model.topic_items.starts) == 0)
    if hidden_topics is not None and hidden_topics.any():
        model, is_empty = _unassign_topics(model, hidden_topics), is_empty & ~hidden_topics
    communities, topics, vocabulary = model.communities, model.topics, model.vocabulary
    visible = np.array(visible, np.bool_)
    if base and len(base[1]) < len(visible) * _MAX_INCREMENTAL_FRACTION:
        topic_items, cold_start_items, usage = _reindex_topics(model, visible, *base)
    else:
        topic_items = filter_columns(model.topic_items, visible)
        cold_start_items, usage = _index_direct_items(model, np.flatnonzero(visible))
    item_counts = np.diff(topic_items.starts)
    features = np.pad(visible, (0, vocabulary.layout.total - len(visible)), constant_values=True)
    visible_topics = features[vocabulary.layout.get_slice("topics")]
    visible_topics[:] = item_counts > 0
    visible_topics[take_rows(topics.ancestors, np.flatnonzero(is_empty)).columns] = True
    features[find_composites(model, ~features)] = False
    features[vocabulary.layout.get_slice("interests")][list(hidden_interests)] = False
    if usage.any():
        topic_popularity = (usage / usage.sum(dtype=np.float64)).astype(np.float32)
    else:  # A site may have topics and no items. Its directories start from the top level.
        topic_popularity = (is_empty * 1e-6 / np.diff(topics.ancestors.starts)).astype(np.float32)
    popular_topics = np.argsort(-topic_popularity, kind="stable").astype(np.int32)
    popular_items = model.popular_items[visible.take(model.popular_items)]
    expansion = filter_columns(communities.feature_expansion, features)
    return ServingModel(
        model=model,
        topic_item_counts=item_counts,
        topic_usage=usage,
        visible_features=features,
        visible_communities=_find_visible_communities(model, features),
        hierarchies=list(_index_hierarchies(model)),
        matching=MatchingIndex(
            features, expansion, communities.inverted_index, communities.redundancy_weights
        ),
        scoring=ScoringIndex(
            communities.item_profiles,
            model.ranker,
            vocabulary.linked_items,
            topics.item_topics,
            cold_start_items,
            model.popularity,
        ),
        candidate_filter=CandidateFilter(
            visible, np.empty(0, np.float32), popular_items, model.popularity.take(popular_items)
        ),
        directory_index=DirectoryIndex(
            topics.ancestors,
            topics.item_topics,
            vocabulary.feature_topics,
            communities.topic_profiles,
            topic_items,
            topic_popularity,
            popular_topics[: np.count_nonzero(topic_popularity)],
        ),
    )


def _unassign_topics(model: Model, hidden_topics: Mask) -> Model:
    items = np.flatnonzero(~model.topics.item_topics.is_row_subset(~hidden_topics))
    item_topics = take_rows(model.topics.item_topics, items)
    return reassign_topics(model, items, filter_columns(item_topics, ~hidden_topics))


def _index_direct_items(model: Model, items: Indexes | Integers) -> tuple[CsrMatrix, Floats]:
    """Return, by topic, the unused ones among its direct `items`, and the usage of all of them."""
    item_topics, topic_count = take_rows(model.topics.item_topics, items), len(model.topics.ids)
    entry_items = items[item_topics.get_row_indexes()].astype(np.int32)
    popularity = model.popularity.take(entry_items)
    # The smoothing gives a site without events a directory.
    usage = np.bincount(item_topics.columns, item_topics.weights * (popularity + 1e-9), topic_count)
    topics, unused = item_topics.columns[popularity == 0], entry_items[popularity == 0]
    counts = np.bincount(topics, minlength=topic_count)
    newest_first = unused[np.lexsort((-model.item_keys[unused], topics))]
    cold_start_items = create_binary_csr(compute_offsets(counts), newest_first)
    weights = 1 / counts.clip(1, _MAX_COLD_START_DIVISOR)
    return cold_start_items.scale_rows(weights), usage.astype(np.float32)


def _reindex_topics(
    model: Model, visible: Mask, old: ServingModel, changed_items: Integers
) -> tuple[CsrMatrix, CsrMatrix, Floats]:
    """Return the visible items, cold-start items and usage by topic, updated from `old`."""
    old_items = changed_items[changed_items < len(old.model.item_ids)]
    topics = np.union1d(
        take_rows(old.model.topics.item_topics, old_items).columns,
        take_rows(model.topics.item_topics, changed_items).columns,
    )
    ancestors = np.unique(take_rows(model.topics.ancestors, topics).columns)
    members = filter_columns(take_rows(model.topic_items, ancestors), visible)
    topic_items = replace_rows(old.directory_index.topic_items, ancestors, members)
    cold_items, usage = _index_direct_items(
        model, np.unique(take_rows(topic_items, topics).columns)
    )
    cold_items = replace_rows(old.scoring.cold_start_items, topics, take_rows(cold_items, topics))
    topic_usage = old.topic_usage.copy()
    topic_usage[topics] = usage[topics]
    return topic_items, cold_items, topic_usage


def _find_visible_communities(model: Model, visible_features: Mask) -> Mask:
    """Those with a visible feature or with no features, and their ancestors."""
    features, parent = model.communities.features, model.communities.parent
    visible: Mask = ~features.is_row_subset(~visible_features) | (np.diff(features.starts) == 0)
    while not visible[parents := parent[visible & (parent >= 0)]].all():
        visible[parents] = True
    return visible


def _index_hierarchies(model: Model) -> Iterator[HierarchyIndex]:
    communities, layout = model.communities, model.vocabulary.layout
    for index, result in enumerate(model.mining_results):
        if len(result.hierarchy.size):
            nodes = np.flatnonzero(communities.mining_index == index).astype(np.int32)
            nodes = nodes[np.argsort(communities.local_index[nodes])]
            yield HierarchyIndex(
                index, result.hierarchy, layout.get_slice(result.config.kind), nodes
            )
