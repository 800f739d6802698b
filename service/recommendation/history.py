"""A visitor's stored and request items, as a model's features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import VisitorFeatures
from coterie.core.ingestion.records.events import normalise_event_type
from coterie.core.preprocessing.events import find_disliked_events
from coterie.core.preprocessing.transitions import find_previous_items, find_transition_features
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.service import clock
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.models.recipes import parse_since
from coterie.service.settings import get_settings
from coterie.service.usage.weights import get_type_weights
from coterie.storage.repositories import histories, id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site


class SeenFilter(NamedTuple):
    """The stored events that make an item seen. By default, all."""

    types: Sequence[str] | None = None
    within: object = None

    def compute_mask(self, site: Site, events: dict[str, Integers]) -> Mask:
        is_seen = np.ones(len(events["target"]), np.bool_)
        if self.types is not None:
            names = list(map(normalise_event_type, self.types))
            is_seen &= np.isin(events["type"], id_mapping.find_keys(site, IdKind.TYPE, names))
        if self.within is not None:
            start = parse_since(self.within, get_settings(site).zone, clock.now())
            is_seen &= events["time"] >= start
        return is_seen


def load_history(
    site: Site,
    snapshot: ServingSnapshot,
    visitor_ids: dict[IdKind, str],
    request_items: Indexes,
    seen_filter: SeenFilter,
) -> tuple[VisitorFeatures, Indexes]:
    """Return the features and the seen items. `request_items` has -1 for an unknown item."""
    has_transitions = snapshot.layout.transitions > 0
    if not visitor_ids and not has_transitions:
        items = request_items[request_items >= 0]
        return VisitorFeatures(items), items
    type_weights = get_type_weights(site)
    is_needed = {
        "target": True,
        "type": not type_weights.is_uniform or seen_filter.types is not None,
        "time": has_transitions or seen_filter.within is not None,
        "session": has_transitions,
    }
    columns = tuple(filter(is_needed.get, is_needed))
    events, is_truncated = dict.fromkeys(columns, np.empty(0, np.int64)), False
    if visitor_ids:
        events, is_truncated = histories.read_history(site, visitor_ids, columns, has_transitions)
    stored = snapshot.overlay.item_by_key.get_indexes(events["target"])
    items = np.concatenate([stored, request_items]) if len(request_items) else stored
    is_seen = is_included = items >= 0
    if seen_filter != SeenFilter():
        is_seen = is_included.copy()
        is_seen[: len(stored)] &= seen_filter.compute_mask(site, events)
    seen = items[is_seen]
    if is_truncated:
        summary = histories.read_summary(site, visitor_ids)
        earlier = snapshot.overlay.item_by_key.get_indexes(summary["target"])
        seen = np.union1d(seen, earlier[(earlier >= 0) & seen_filter.compute_mask(site, summary)])

    has_session = IdKind.SESSION in visitor_ids
    features = VisitorFeatures(items, is_user_history=not (len(request_items) or has_session))
    if not type_weights.is_uniform:
        request_weights = np.ones(len(request_items), np.float32)
        weights = np.concatenate([type_weights.get_weights(events["type"]), request_weights])
        rated, ratings = items, weights
        if is_truncated:
            rated = np.concatenate([earlier, items])
            ratings = np.concatenate([type_weights.get_weights(summary["type"]), weights])
        is_disliked = find_disliked_events(rated.astype(np.int64), ratings) & (rated >= 0)
        is_included &= ~is_disliked[len(rated) - len(items) :] & (weights > 0)
        latest_first = dict.fromkeys(rated[is_disliked & (ratings < 0)][::-1].tolist())
        disliked = np.array(list(reversed(latest_first)), np.int32)
        features = features._replace(weights=weights[is_included], disliked_items=disliked)
    if has_transitions:
        previous = _find_predecessors(site, events, items, has_session)
        transitions = find_transition_features(snapshot.model.vocabulary, items, previous)
        features = features._replace(transitions=transitions[is_included])
    return features._replace(items=items[is_included]), seen


def _find_predecessors(
    site: Site, events: dict[str, Integers], items: Indexes, has_session: bool
) -> Indexes:
    """Return the item before each of `items` in its session, or -1.

    The request's items continue the stored session if the request names a session, or if the last
    stored event is within the session gap.
    """
    times, gap_ms = events["time"], get_settings(site).session_gap_ms
    stored, request_items = items[: len(times)], items[len(times) :]
    is_open = len(stored) and (has_session or clock.now() - times[-1] <= gap_ms)
    previous = find_previous_items(stored, events["session"], times, gap_ms)
    last = stored[-1] if is_open else -1
    return np.concatenate([previous, [last], request_items], dtype=np.int32)[:-1]
