"""Matching a visitor's features to communities by cosine similarity."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Floats, Indexes, Mask
from coterie.core.runtime.jit import jit_without_refcounts, request_kernel, subkernel
from coterie.core.serving.serving_model import MatchingIndex, ServingModel
from coterie.core.sparse.accumulator import (
    HEAD,
    KEY,
    ORIGIN,
    PREVIOUS,
    SLOT_COUNT,
    SparseAccumulator,
    SparseVector,
    add_rows,
    allocate_vector,
    count_entries,
    create_accumulator,
    ensure_slot,
    find_slot,
    insert_top_k,
    select_top_k,
    sum_rows,
    to_sparse_vector,
)

MAX_RECENT_EVENTS = 1_000
MAX_RECENT_ITEMS = 100

NO_FEATURES = np.empty(0, np.int32)
NO_WEIGHTS = np.empty(0, np.float32)


class VisitorFeatures(NamedTuple):
    """Everything known about a visitor at request time."""

    items: Indexes  # the history, oldest first
    transitions: Indexes = NO_FEATURES  # empty, or the transition into each item (-1 for none)
    profile_features: Indexes = NO_FEATURES
    overrides: Indexes = NO_FEATURES  # communities
    override_scores: Floats = NO_WEIGHTS  # each one's minimum score; 0 excludes the community
    weights: Floats = NO_WEIGHTS  # empty, or each item's event type weight
    disliked_items: Indexes = NO_FEATURES  # includes returned items
    is_user_history: bool = False  # a user's history across sessions, with no live session


class Assignments(NamedTuple):
    """Communities by descending score, with the visitor's features that each one contains."""

    communities: list[int]
    scores: list[float]
    matched_features: list[list[int]]


class VisitorMatch(NamedTuple):
    """A visitor's recent features, their expansion, and the communities that contain those."""

    history: SparseAccumulator  # an item's slot is its recency rank among the distinct items
    recent: SparseVector
    current_count: int  # the length of the prefix of `recent` with the latest item and the profile
    features: SparseAccumulator  # origins are indexes into `recent`
    communities: SparseAccumulator  # totals are cosine similarities; origins are `features` slots


def assign_communities(
    serving_model: ServingModel, visitor: VisitorFeatures, limit: int
) -> Assignments:
    """Return the `limit` communities that best match the visitor's recent visible features."""
    return unpack_assignments(*_assign_communities(serving_model.matching, visitor, limit))


def unpack_assignments(
    communities: Indexes, scores: Floats, ends: Indexes, matched: Indexes
) -> Assignments:
    """Convert the result of `select_top_matches` to lists."""
    return Assignments(communities.tolist(), scores.tolist(), split_at_offsets(matched, ends))


def split_at_offsets(values: Indexes, ends: Indexes) -> list[list[int]]:
    """Split a kernel's concatenated output into lists that end at the offsets `ends`."""
    flat = values.tolist()
    return [flat[start:end] for start, end in pairwise([0, *ends.tolist()])]


@request_kernel
def _assign_communities(
    index: MatchingIndex, visitor: VisitorFeatures, limit: int
) -> tuple[Indexes, Floats, Indexes, Indexes]:
    # No recency decay, so that membership is stable from one event to the next.
    return select_top_matches(match_visitor(index, visitor, 0.0), limit)


@subkernel
def match_visitor(index: MatchingIndex, visitor: VisitorFeatures, decay: float) -> VisitorMatch:
    """Score communities. Hidden features are dropped first, so they neither match nor explain."""
    history = _collect_recent_items(visitor, index.visible)
    recent, current_count = _weight_recent_features(visitor, history, index.visible, decay)
    features = sum_rows(index.feature_expansion, recent)
    vector, squared_norm = to_sparse_vector(features), 0.0
    for weight in vector.weights:
        squared_norm += weight * weight
    for slot in range(len(vector.keys)):
        vector.weights[slot] /= squared_norm**0.5
    capacity = count_entries(index.inverted_index, vector.keys) + len(visitor.overrides)
    communities = create_accumulator(capacity)
    add_rows(communities, index.inverted_index, vector, np.inf, 0)
    for position in range(len(visitor.overrides)):
        slot = ensure_slot(communities, visitor.overrides[position])
        score = visitor.override_scores[position]
        communities.totals[slot] = max(communities.totals[slot], score) if score else 0.0
    return VisitorMatch(history, recent, current_count, features, communities)


@subkernel
def _collect_recent_items(visitor: VisitorFeatures, visible: Mask) -> SparseAccumulator:
    """Return the distinct visible items, latest first, each with its maximum event weight."""
    items, history = visitor.items, create_accumulator(min(len(visitor.items), MAX_RECENT_ITEMS))
    for index in range(len(items) - 1, max(len(items) - MAX_RECENT_EVENTS, 0) - 1, -1):
        if history.sizes[SLOT_COUNT] == MAX_RECENT_ITEMS:
            break
        if visible[items[index]]:
            weight = visitor.weights[index] if len(visitor.weights) else 1.0
            _update_max(history, items[index], weight)
    return history


@subkernel
def _weight_recent_features(
    visitor: VisitorFeatures, history: SparseAccumulator, visible: Mask, decay: float
) -> tuple[SparseVector, int]:
    """Return the distinct visible features with the current ones first, and the number of those.

    The k-th latest item, and the transition into it, weigh k**-`decay` times its event weight. A
    profile feature has the fixed weight 2**-`decay` times the maximum event weight.
    """
    transitions, item_count, max_weight = visitor.transitions, history.sizes[SLOT_COUNT], 0.0
    capacity = item_count + min(len(transitions), MAX_RECENT_EVENTS) + len(visitor.profile_features)
    recent = create_accumulator(capacity)
    weights = np.empty(item_count, np.float32)
    for rank in range(item_count):
        max_weight = max(max_weight, history.totals[rank])
        weights[rank] = history.totals[rank] * (rank + 1.0) ** -decay
    if item_count:
        ensure_slot(recent, history.slots[0, KEY])
    for feature in visitor.profile_features:
        if visible[feature]:
            _update_max(recent, feature, (max_weight if item_count else 1.0) * 2.0**-decay)
    current_count = int(recent.sizes[SLOT_COUNT])
    for rank in range(item_count):
        _update_max(recent, history.slots[rank, KEY], weights[rank])
    for index in range(len(transitions) - 1, max(len(transitions) - MAX_RECENT_EVENTS, 0) - 1, -1):
        rank = find_slot(history, visitor.items[index])
        if rank >= 0 and transitions[index] >= 0 and visible[transitions[index]]:
            _update_max(recent, transitions[index], weights[rank])
    return to_sparse_vector(recent), current_count


@jit_without_refcounts
def _update_max(accumulator: SparseAccumulator, key: np.int32, weight: float) -> None:
    slot = ensure_slot(accumulator, key)
    if accumulator.totals[slot] < weight:
        accumulator.totals[slot] = weight


@subkernel
def select_top_matches(match: VisitorMatch, limit: int) -> tuple[Indexes, Floats, Indexes, Indexes]:
    """Return the communities, scores, end offsets and matched features, strongest first."""
    accumulator = match.communities
    communities, scores = select_top_k(accumulator, accumulator.totals, limit)
    ends, end = np.empty(len(communities), np.int32), 0
    capacity = len(communities) * match.features.sizes[SLOT_COUNT]
    matched = allocate_vector(min(len(accumulator.contributions), capacity))
    for index in range(len(communities)):
        start, entry = end, accumulator.slots[find_slot(accumulator, communities[index]), HEAD]
        while entry >= 0:
            end += 1
            feature = match.features.slots[accumulator.trace[entry, ORIGIN], KEY]
            insert_top_k(matched, start, end, feature, accumulator.contributions[entry])
            entry = accumulator.trace[entry, PREVIOUS]
        ends[index] = end
    return communities, scores, ends, matched.keys[:end]
