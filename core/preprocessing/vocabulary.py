"""A model's features of every kind, and the relations between them."""

import numpy as np

from coterie.core.model.features import FeatureLayout
from coterie.core.model.schema import TopicTree, Vocabulary
from coterie.core.preprocessing.profiles import Interests
from coterie.core.preprocessing.transitions import Transitions
from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.sparse.csr import (
    CsrMatrix,
    compute_offsets,
    concatenate_ranges,
    create_binary_csr,
    create_empty_csr,
    create_identity_csr,
    from_scipy,
    select_row_top_k,
    stack_rows,
    take_rows,
    union_rows,
)

MAX_LINKED_ITEMS = 100

# Between the two items in a transition's id.
TRANSITION_SEPARATOR = " -> "


def build_vocabulary(
    topics: TopicTree, topic_items: CsrMatrix, transitions: Transitions, interests: Interests
) -> Vocabulary:
    item_count, topic_count = len(topics.item_topics.starts) - 1, len(topics.ids)
    layout = FeatureLayout(item_count, topic_count, len(transitions.keys), len(interests.names))
    endpoints = transitions.endpoints
    pairs = create_binary_csr(np.arange(0, endpoints.size + 1, 2), endpoints.ravel())
    identity = create_identity_csr(item_count + topic_count)
    starts = np.searchsorted(endpoints[:, 0], np.arange(item_count + 1))
    targets = CsrMatrix(starts, endpoints[:, 1], transitions.frequency.astype(np.float32))
    linked_items = select_row_top_k(targets, MAX_LINKED_ITEMS).normalise_l1()
    vocabulary = Vocabulary(
        layout=layout,
        transition_keys=transitions.keys,
        interest_names=interests.names,
        interest_user_counts=interests.user_counts,
        popular_interests=np.argsort(-interests.user_counts, kind="stable"),
        components=stack_rows([identity, pairs, interests.components]),
        feature_topics=create_empty_csr(layout.total),
        linked_items=layout.stack_by_kind({"items": linked_items}),
    )
    return link_topics(vocabulary, topics, topic_items)


def link_topics(vocabulary: Vocabulary, topics: TopicTree, topic_items: CsrMatrix) -> Vocabulary:
    """Compute the rows of `vocabulary` that depend on the items' topics."""
    layout = vocabulary.layout
    item_links = vocabulary.linked_items.slice_rows(layout.get_slice("items"))
    links = layout.stack_by_kind({"items": item_links, "topics": select_linked_items(topic_items)})
    feature_topics = compute_feature_topics(vocabulary, topics, np.arange(layout.total))
    return vocabulary._replace(feature_topics=feature_topics, linked_items=links)


def compute_feature_topics(
    vocabulary: Vocabulary, topics: TopicTree, features: Integers
) -> CsrMatrix:
    """Return a row for each of `features`: the topics at and above its components."""
    components, item_count = take_rows(vocabulary.components, features), vocabulary.layout.items
    parts, columns = np.unique(components.columns, return_inverse=True)
    item_rows = take_rows(topics.item_ancestors, parts[parts < item_count])
    topic_rows = take_rows(topics.ancestors, parts[parts >= item_count] - item_count)
    selections = components._replace(columns=columns.astype(np.int32))
    return union_rows(selections, stack_rows([item_rows, topic_rows]))


def select_linked_items(topic_items: CsrMatrix) -> CsrMatrix:
    """Return each topic's most popular items as shares, smoothed for a site without events."""
    starts, lengths = topic_items.starts[:-1], np.diff(topic_items.starts).clip(0, MAX_LINKED_ITEMS)
    entries = concatenate_ranges(starts, lengths)
    weights = topic_items.weights[entries] + np.float32(1e-9)
    return CsrMatrix(compute_offsets(lengths), topic_items.columns[entries], weights).normalise_l1()


# Using an item says less about interest in its topics than about interest in the item.
IMPLIED_TOPIC_WEIGHT = 0.6


def build_feature_expansion(
    vocabulary: Vocabulary, feature_weights: Floats, features: Integers | None = None
) -> CsrMatrix:
    """Return a row for each of `features`, by default all: the community features that it implies.

    Those are itself, the topics above an item or a topic, and the interests that name any of them.
    """
    layout, width = vocabulary.layout, vocabulary.layout.total
    features = np.arange(width) if features is None else features
    factors = IMPLIED_TOPIC_WEIGHT * (features < layout.get_offset("transitions"))
    ancestors = take_rows(vocabulary.feature_topics, features).scale_rows(factors)
    identity = create_binary_csr(np.arange(len(features) + 1), features.astype(np.int32))
    implied = identity.to_scipy(width).maximum(
        layout.offset_columns("topics", ancestors).to_scipy(width)
    )
    if layout.interests:
        components = vocabulary.components.slice_rows(layout.get_slice("interests"))
        interests = from_scipy(implied @ components.normalise_l1().to_scipy(width).T)
        implied = implied + layout.offset_columns("interests", interests).to_scipy(width)
    implied.sort_indices()
    expansion = from_scipy(implied)
    expansion = expansion._replace(weights=expansion.weights * feature_weights[expansion.columns])
    return expansion.filter_entries(expansion.weights > 0)
