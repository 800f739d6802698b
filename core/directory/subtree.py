"""The kernels that choose a directory's topics and fill them with items."""

from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import VisitorFeatures, select_top_matches
from coterie.core.ranking import retrieval
from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.runtime.jit import request_kernel, subkernel
from coterie.core.serving.serving_model import DirectoryIndex, MatchingIndex, ScoringIndex
from coterie.core.sparse import accumulator
from coterie.core.sparse.accumulator import KEY, SLOT_COUNT, SparseAccumulator, SparseVector

MAX_LISTED_COMMUNITIES = 5
# A candidate and its ancestors may not fit, so more candidates are ranked than can be listed.
CANDIDATES_PER_TOPIC = 2

# Keys, their scores, the end offset of each key's list, and the concatenated lists.
type PackedLists = tuple[Indexes, Floats, Indexes, Indexes]


class SubtreeOptions(NamedTuple):
    declared_topics: Indexes
    seen_features: Indexes  # their topics are listed only as ancestors
    recency_exponent: float
    popularity_share: float  # of a topic's score
    max_topics: int
    items_per_topic: int
    is_padded: bool  # popular topics follow the personal ones


@request_kernel
def select_community_topics(
    visible: Mask,
    scoring: ScoringIndex,
    tree: DirectoryIndex,
    features: SparseVector,
    community: SparseVector,
    items_per_topic: int,
) -> PackedLists:
    scores = accumulator.sum_rows(tree.feature_topics, accumulator.scale_to_sum(features, 1.0))
    topics = accumulator.select_top_k(scores, scores.totals, len(scores.totals))
    item_scores = accumulator.sum_rows(scoring.item_profiles, community)
    for slot in range(item_scores.sizes[SLOT_COUNT]):
        if not visible[item_scores.slots[slot, KEY]]:
            item_scores.totals[slot] = accumulator.EXCLUDED_SCORE
    return _fill_subtree(tree, topics, item_scores, items_per_topic)


@request_kernel
def select_personal_topics(
    matching: MatchingIndex,
    scoring: ScoringIndex,
    tree: DirectoryIndex,
    visitor: VisitorFeatures,
    excluded: Indexes,
    config: retrieval.RetrievalConfig,
    options: SubtreeOptions,
) -> tuple[PackedLists, bool, PackedLists]:
    """Return the topics with their items, whether they are fallbacks, and the top communities."""
    item_scores, match, communities, _, _, _, _ = retrieval.score_visitor(
        matching, scoring, visitor, matching.visible, excluded, config, options.recency_exponent
    )
    if config.neighbour_weight:  # Blended item scores already include the communities.
        communities = accumulator.allocate_vector(0)
        items = accumulator.to_sparse_vector(item_scores)
    else:
        linked = accumulator.sum_rows(scoring.linked_items, retrieval.get_current_features(match))
        items = accumulator.to_sparse_vector(linked)
    declared = options.declared_topics
    capacity = accumulator.count_entries(tree.topic_profiles, communities.keys)
    capacity += accumulator.count_entries(tree.item_topics, items.keys)
    interest = accumulator.create_accumulator(capacity + len(declared))
    accumulator.add_rows(interest, tree.topic_profiles, communities, np.inf, 0)
    accumulator.add_rows(interest, tree.item_topics, items, np.inf, 0)
    for topic in declared:
        interest.totals[accumulator.ensure_slot(interest, topic)] += 1 / len(declared)
    candidates, seen, is_fallback = _rank_topics(tree, interest, options)
    topics = _choose_subtree(tree, candidates, seen, options.max_topics)
    packed = _fill_subtree(tree, topics, item_scores, options.items_per_topic)
    return packed, is_fallback, select_top_matches(match, MAX_LISTED_COMMUNITIES)


@subkernel
def _rank_topics(
    tree: DirectoryIndex, interest: SparseAccumulator, options: SubtreeOptions
) -> tuple[SparseVector, SparseAccumulator, bool]:
    """Return the best unseen topics with visible items, the seen topics, and `is_fallback`."""
    (starts, feature_topics, _), features = tree.feature_topics, options.seen_features
    seen = accumulator.create_accumulator(accumulator.count_entries(tree.feature_topics, features))
    for feature in features:
        for entry in range(starts[feature], starts[feature + 1]):
            accumulator.ensure_slot(seen, feature_topics[entry])
    scores, total = accumulator.allocate_vector(int(interest.sizes[SLOT_COUNT])).weights, 0.0
    for slot in range(len(scores)):
        total += interest.totals[slot]
    for slot in range(len(scores)):
        topic = interest.slots[slot, KEY]
        if tree.popularity[topic] > 0 and accumulator.find_slot(seen, topic) < 0:
            scores[slot] = (1 - options.popularity_share) * interest.totals[slot] / total
            scores[slot] += options.popularity_share * tree.popularity[topic]
    limit = CANDIDATES_PER_TOPIC * options.max_topics
    personal = accumulator.select_top_k(interest, scores, limit)
    count, scale = len(personal.keys), 1.0
    if count and not options.is_padded:
        return personal, seen, False
    topics, weights = accumulator.allocate_vector(min(limit, len(tree.popular_topics)))
    for index in range(count):
        topics[index], weights[index] = personal.keys[index], personal.weights[index]
        scale = weights[index]
    for topic in tree.popular_topics:
        if count == limit:
            break
        if accumulator.find_slot(seen, topic) < 0 and accumulator.find_slot(interest, topic) < 0:
            topics[count], weights[count] = topic, scale * tree.popularity[topic]
            count += 1
    return SparseVector(topics[:count], weights[:count]), seen, not len(personal.keys)


@subkernel
def _choose_subtree(
    tree: DirectoryIndex, candidates: SparseVector, seen: SparseAccumulator, max_topics: int
) -> SparseVector:
    """Add `candidates` in order, each with as much of its path from the root as fits.

    A candidate's score is added to all of that path. So no child outscores its parent, and since
    parents have lower indexes, sorting by score and then index puts them first.
    """
    path_entries = accumulator.count_entries(tree.ancestors, candidates.keys)
    subtree = accumulator.create_accumulator(min(max_topics, path_entries))
    starts, paths, _ = tree.ancestors
    for index, topic in enumerate(candidates.keys):
        start = end = starts[topic]
        remaining = max_topics - subtree.sizes[SLOT_COUNT]
        while end < starts[topic + 1]:
            remaining -= accumulator.find_slot(subtree, paths[end]) < 0
            if remaining < 0:
                break
            end += 1
        if end > start and accumulator.find_slot(seen, paths[end - 1]) < 0:
            for entry in range(start, end):
                slot = accumulator.ensure_slot(subtree, paths[entry])
                subtree.totals[slot] += candidates.weights[index]
    return accumulator.select_top_k(subtree, subtree.totals, max_topics)


@subkernel
def _fill_subtree(
    tree: DirectoryIndex, topics: SparseVector, item_scores: SparseAccumulator, items_per_topic: int
) -> PackedLists:
    """List the best scored items at or below each topic, followed by its popular items."""
    popular, ancestors, topic_count = tree.topic_items, tree.feature_topics, len(topics.keys)
    indexes = accumulator.create_accumulator(topic_count)
    starts = np.zeros(topic_count + 1, np.int64)
    for topic in topics.keys:
        index = accumulator.ensure_slot(indexes, topic)
        item_count = popular.starts[topic + 1] - popular.starts[topic]
        starts[index + 1] = starts[index] + min(items_per_topic, item_count)
    lists = accumulator.allocate_vector(starts[topic_count])
    for slot in range(item_scores.sizes[SLOT_COUNT] if items_per_topic else 0):
        item, score = item_scores.slots[slot, KEY], item_scores.totals[slot]
        for entry in range(ancestors.starts[item], ancestors.starts[item + 1] if score > 0 else 0):
            index = accumulator.find_slot(indexes, ancestors.columns[entry])
            if index >= 0 and score >= lists.weights[starts[index + 1] - 1]:
                accumulator.insert_top_k(lists, starts[index], starts[index + 1], item, score)
    items, ends, end = lists.keys, np.empty(topic_count, np.int32), 0
    for index, topic in enumerate(topics.keys):
        max_end = end + starts[index + 1] - starts[index]
        for entry in range(starts[index], starts[index + 1]):
            if items[entry] >= 0:
                items[end], end = items[entry], end + 1
        for entry in range(popular.starts[topic], popular.starts[topic + 1]):
            if end == max_end:
                break
            if accumulator.find_slot(item_scores, popular.columns[entry]) < 0:
                items[end], end = popular.columns[entry], end + 1
        ends[index] = end
    return topics.keys, topics.weights, ends, items[:end]
