"""Merging the communities of all mining runs, and the inverted index that matches visitors."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from coterie.core.communities.discovery import MiningRun
from coterie.core.communities.member_profiles import build_member_profiles
from coterie.core.communities.succession import compute_jaccard
from coterie.core.model.schema import Communities, TopicTree, Vocabulary
from coterie.core.preprocessing.units import (
    UnitDataset,
    build_topic_units,
    build_unit_dataset,
    compute_idf,
)
from coterie.core.preprocessing.vocabulary import build_feature_expansion
from coterie.core.runtime.arrays import Floats, Indexes, Integers
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, select_row_top_k, stack_rows, take_rows
from coterie.core.sparse.products import multiply_in_blocks


def index_communities(
    runs: Sequence[MiningRun],
    sessions: UnitDataset,
    vocabulary: Vocabulary,
    topics: TopicTree,
    progress: Progress,
) -> Communities:
    """Return the communities of all `runs` by descending size."""
    layout = vocabulary.layout
    feature_weights = _compute_feature_weights(runs, sessions, vocabulary, topics, progress)
    ids = _make_ids_unique([community_id for run in runs for community_id in run.ids])
    counts = np.array([len(run.ids) for run in runs], np.int64)
    offsets = csr.compute_offsets(counts)
    size, assignable = np.empty(len(ids), np.int64), np.empty(len(ids), np.bool_)
    parent, utility = np.full(len(ids), -1), np.zeros(len(ids), np.float32)
    run_features, run_vectors, profiles = [], [], []
    for run, start, end in zip(runs, offsets[:-1], offsets[1:], strict=True):
        kind, patterns = run.mining.kind, run.patterns
        size[start:end], assignable[start:end] = run.size, run.assignable
        if patterns.parent is not None:
            parent[start:end] = np.where(patterns.parent >= 0, start + patterns.parent, -1)
        if patterns.utility is not None:
            utility[start:end] = patterns.utility
        # With unit vectors, the dot product with a visitor is a cosine similarity.
        weights = feature_weights[layout.get_slice(kind)][patterns.features.columns]
        vectors = patterns.features._replace(weights=weights).normalise_l2()
        run_features.append(layout.offset_columns(kind, patterns.features))
        run_vectors.append(layout.offset_columns(kind, vectors))
        profiles.append(build_member_profiles(vectors, run.space.profiles, topics, progress))

    order = np.lexsort((np.array(ids), -size))
    rank = np.argsort(order).astype(np.int32)
    mining_index = np.repeat(np.arange(len(runs), dtype=np.int32), counts)[order]
    features = take_rows(stack_rows(run_features), order)
    vectors = take_rows(stack_rows(run_vectors), order)
    assignable_vectors = vectors.filter_entries(assignable[order][vectors.get_row_indexes()])
    inverted_index = assignable_vectors.transpose(layout.total)
    is_used = np.diff(inverted_index.starts) > 0
    for run in runs:
        # Descending a hierarchy uses all of a visitor's features, not only the descriptive ones.
        if len(run.patterns.hierarchy.size):
            is_used[layout.get_slice(run.mining.kind)] |= run.space.units.frequency > 0
    feature_weights *= is_used
    method_index = np.unique([run.mining.method for run in runs], return_inverse=True)[1]
    counterpart, jaccard = _find_counterparts(
        features, method_index[mining_index], layout.total, progress
    )
    return Communities(
        ids=[ids[community] for community in order],
        size=size[order],
        mining_index=mining_index,
        local_index=(order - offsets[mining_index]).astype(np.int32),
        parent=np.where(parent >= 0, rank[parent], np.int32(-1))[order],
        utility=utility[order],
        counterpart=counterpart,
        counterpart_jaccard=jaccard,
        features=features,
        feature_expansion=build_feature_expansion(vocabulary, feature_weights),
        feature_weights=feature_weights,
        inverted_index=inverted_index,
        redundancy_weights=_compute_redundancy_weights(vectors, inverted_index),
        item_profiles=take_rows(stack_rows(profile.items for profile in profiles), order),
        topic_profiles=take_rows(stack_rows(profile.topics for profile in profiles), order),
    )


def _find_counterparts(
    features: CsrMatrix, method_index: Integers, feature_count: int, progress: Progress
) -> tuple[Indexes, Floats]:
    """Return each community's most similar one of another method, and the Jaccard similarity."""
    sets, sizes = csr.create_binary_csr(*features[:2]), np.diff(features.starts)
    counterpart, jaccard = np.full(len(sizes), -1, np.int32), np.zeros(len(sizes), np.float32)
    methods = np.unique(method_index)
    for method in methods if len(methods) > 1 else ():
        pending = np.flatnonzero(method_index == method)
        candidates = np.flatnonzero(method_index != method)
        left = take_rows(sets, pending).to_scipy(feature_count)
        right = take_rows(sets, candidates).to_scipy(feature_count).T.tocsr()
        for block in multiply_in_blocks(left, right, progress):
            rows, pending = np.split(pending, [len(block.starts) - 1])
            row_sizes = sizes[rows[block.get_row_indexes()]]
            similarity = compute_jaccard(block.weights, row_sizes, sizes[candidates[block.columns]])
            best = select_row_top_k(block._replace(weights=similarity.astype(np.float32)), 1)
            matched = rows[best.get_row_indexes()]
            counterpart[matched], jaccard[matched] = candidates[best.columns], best.weights
    return counterpart, jaccard


def _compute_feature_weights(
    runs: Sequence[MiningRun],
    sessions: UnitDataset,
    vocabulary: Vocabulary,
    topics: TopicTree,
    progress: Progress,
) -> Floats:
    """Return sqrt(IDF), over the sessions if any has the feature, else over the mined units."""
    layout = vocabulary.layout
    idf = np.zeros(layout.total, np.float32)
    for run in runs:
        units, kind_idf = run.space.units, idf[layout.get_slice(run.mining.kind)]
        used_features = np.flatnonzero(units.frequency)
        kind_idf[used_features] = compute_idf(units.frequency[used_features], units.count)
    item_topics = topics.item_topics.to_scipy(layout.topics)
    by_topic = sessions.partitions.map(build_topic_units, item_topics, topics, "presence", progress)
    frequency = np.concatenate([sessions.frequency, build_unit_dataset(by_topic).frequency])
    used_features = np.flatnonzero(frequency)
    idf[used_features] = compute_idf(frequency[used_features], sessions.count)
    return np.sqrt(idf)


def _compute_redundancy_weights(vectors: CsrMatrix, inverted_index: CsrMatrix) -> Floats:
    """Return 1 / mean communities per feature, so that near duplicates count about once."""
    community_counts = np.diff(inverted_index.starts)[vectors.columns].clip(1).astype(np.float32)
    totals: Floats = vectors._replace(weights=community_counts).sum_rows().clip(1)
    return np.diff(vectors.starts).astype(np.float32) / totals


def _make_ids_unique(ids: list[str]) -> list[str]:
    """Add a suffix to duplicates, which come from similar runs or from nodes of one hierarchy."""
    counts: Counter[str] = Counter()
    unique_ids = []
    for base_id in ids:
        counts[base_id] += 1
        unique_ids.append(base_id if counts[base_id] == 1 else f"{base_id}-{counts[base_id]}")
    return unique_ids
