"""A ranking request's options, and the candidate filter that they define."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coterie.core.ranking.controls import build_topic_mask, restrict_filter
from coterie.core.runtime.arrays import Mask
from coterie.core.serving.serving_model import CandidateFilter
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.settings import get_settings
from coterie.storage.repositories.sites import Site


@dataclass(frozen=True, kw_only=True)
class ItemSelector:
    """The items in any `topic` that meet every attribute condition in `filter`."""

    topic: Sequence[str] = ()
    filter: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Boost(ItemSelector):
    by: float


@dataclass(frozen=True, kw_only=True)
class RankingOptions(ItemSelector):
    limit: int | None = None  # by default 10, or all of `candidates`
    cursor: str | None = None
    excluded: Sequence[str] = ()
    catalogue_only: bool = False
    boost: Sequence[Boost] = ()
    candidates: Sequence[str] | None = None
    max_per_topic: int | None = None
    item_fields: Sequence[str] = ()

    @property
    def filters_by_catalogue(self) -> bool:
        return bool(self.topic or self.filter or self.catalogue_only)


def build_request_filter(
    site: Site, snapshot: ServingSnapshot, options: RankingOptions
) -> CandidateFilter:
    candidate_filter = snapshot.serving_model.candidate_filter
    is_restricted = options.filters_by_catalogue or options.excluded or options.boost
    if not is_restricted and options.candidates is None:
        return candidate_filter
    allowed = _select_items(snapshot, options)
    if options.catalogue_only:
        allowed &= snapshot.overlay.entry_keys > 0
    allowed[resolve_items(site, snapshot, options.excluded)] = False
    if options.candidates is not None:
        # The fallback preserves the caller's order.
        items = np.array(resolve_items(site, snapshot, options.candidates), np.int32)
        allowed &= np.bincount(items, minlength=len(allowed)) > 0
        scores = np.reciprocal(np.arange(len(items), dtype=np.float32) + 1)
        candidate_filter = candidate_filter._replace(fallback_items=items, fallback_scores=scores)
    factors = None
    if options.boost:
        factors = np.ones(len(allowed), np.float32)
        for boost in options.boost:
            factors[_select_items(snapshot, boost)] *= boost.by
    return restrict_filter(candidate_filter, allowed, factors)


def resolve_items(site: Site, snapshot: ServingSnapshot, item_ids: Sequence[str]) -> list[int]:
    """Return the distinct indexes of the `item_ids` that the model has."""
    url_rules = get_settings(site).cleaning_rules.urls
    items = dict.fromkeys(snapshot.overlay.find_item(item_id, url_rules) for item_id in item_ids)
    return [item for item in items if item >= 0]


def _select_items(snapshot: ServingSnapshot, selector: ItemSelector) -> Mask:
    selected = np.ones(snapshot.layout.items, np.bool_)
    if selector.topic:
        topics = [topic for name in selector.topic for topic in _resolve_topics(snapshot, name)]
        selected = build_topic_mask(snapshot.serving_model, topics)
    for attribute, condition in selector.filter.items():
        selected &= snapshot.overlay.load_attribute(attribute).match_items(condition, len(selected))
    return selected


def _resolve_topics(snapshot: ServingSnapshot, name: str) -> list[int]:
    """`name` is an id, an original or renamed path, or a unique label."""
    tree = snapshot.tree
    if name in tree.topic_by_id:
        return [tree.topic_by_id[name]]
    topics = list(tree.glossary.resolve_interest(name))
    if not topics and tree.edit_by_topic:
        labels = tuple(label.strip() for label in name.split(">"))
        topics = [topic for topic, path in enumerate(tree.paths) if path == labels]
    if not topics:
        raise NotFoundError(
            f"There is no topic {name[:64]!r}. Give an id from GET /topics, or a path like A > B."
        )
    return topics
