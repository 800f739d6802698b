"""Snapshots: a model combined with one revision of the catalogue, as a request reads it."""

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from coterie.core.analysis.shortcuts import CommunityPaths, find_community_paths
from coterie.core.ingestion.urls.normalisation import is_private_url
from coterie.core.model.features import FeatureLayout
from coterie.core.model.schema import Model
from coterie.core.preprocessing.servable import ServingRule
from coterie.core.ranking.interest_suggestions import restrict_to_profiles
from coterie.core.runtime.arrays import Mask
from coterie.core.serving.serving_model import ServingModel, build_serving_model
from coterie.core.sparse.csr import take_rows
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.features import FeatureResolver
from coterie.service.model_cache.label_redaction import LabelRedaction, update_redaction
from coterie.service.model_cache.memoization import CacheScope, cache_per_model, cache_per_snapshot
from coterie.service.model_cache.overlay import CatalogueOverlay, LoadedModel, create_empty_overlay
from coterie.service.model_cache.overlay_update import update_overlay
from coterie.service.model_cache.topic_tree import EditedTopicTree, build_edited_tree
from coterie.service.settings import get_settings
from coterie.storage.repositories import catalogue
from coterie.storage.repositories.sites import Site


class _PublicSlot:
    """The latest public snapshot with its serving rule, shared by a model's private snapshots."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.latest: tuple[ServingRule, ServingSnapshot] | None = None

    def get_snapshot(self, rule: ServingRule) -> ServingSnapshot | None:
        return latest[1] if (latest := self.latest) and latest[0] == rule else None


@dataclass(frozen=True)
class ServingSnapshot:
    """An overlay, and what follows from it for one audience: secret keys, or public keys."""

    overlay: CatalogueOverlay
    tree: EditedTopicTree
    serving_model: ServingModel
    features: FeatureResolver
    redaction: LabelRedaction
    cache_scope: CacheScope = field(default_factory=CacheScope)
    public_slot: _PublicSlot = field(default_factory=_PublicSlot)
    catalogue_only: bool = False  # True for a public key, on a site with a catalogue

    @property
    def loaded(self) -> LoadedModel:
        return self.overlay.loaded

    @property
    def number(self) -> int | None:
        """The model's number, or None for a fallback model."""
        return self.overlay.loaded.number

    @property
    def model(self) -> Model:
        """The overlay's model, with no item assigned to a hidden topic."""
        return self.serving_model.model

    @property
    def layout(self) -> FeatureLayout:
        return self.serving_model.model.vocabulary.layout

    @property
    def visible(self) -> Mask:
        """By item, whether this audience may see it."""
        return self.serving_model.candidate_filter.allowed

    @cached_property
    def profile_serving_model(self) -> ServingModel:
        return restrict_to_profiles(self.serving_model)

    @property
    @cache_per_snapshot()
    def community_paths(self) -> CommunityPaths:
        return find_community_paths(self.serving_model)

    def is_topic_visible(self, topic: int) -> bool:
        return bool(self.serving_model.visible_features[self.layout.items + topic])

    def find_topic(self, topic_id: str, include_hidden: bool = False) -> int:
        topic = self.tree.topic_by_id.get(topic_id)
        if topic is None or not (include_hidden or self.is_topic_visible(topic)):
            raise NotFoundError(f"There is no topic {topic_id[:64]!r}. GET /topics lists them.")
        return topic


def create_snapshot(site: Site, model: Model, number: int | None) -> ServingSnapshot:
    """Combine `model` with the current catalogue."""
    return refresh_snapshot(create_base_snapshot(site, model, number), site)


def create_base_snapshot(site: Site, model: Model, number: int | None) -> ServingSnapshot:
    """Return the snapshot at revision 0. It shows hidden items, so it must not serve requests."""
    overlay = create_empty_overlay(LoadedModel(site, model, number))
    tree = build_edited_tree(site, model, None, {})
    serving_model = build_serving_model(
        model, overlay.visible, overlay.hidden_interests, tree.hidden
    )
    features = FeatureResolver(overlay, tree, serving_model)
    return ServingSnapshot(overlay, tree, serving_model, features, LabelRedaction({}, {}))


def refresh_snapshot(snapshot: ServingSnapshot, site: Site) -> ServingSnapshot:
    """Apply the catalogue's changes since `snapshot`."""
    if snapshot.overlay.revision >= site.catalogue_revision:
        return snapshot
    state, loaded = catalogue.read_state(site), snapshot.loaded
    if 0 < snapshot.overlay.revision < state.reset_revision:
        snapshot = create_base_snapshot(loaded.site, loaded.model, loaded.number)
    overlay = update_overlay(snapshot.overlay, site, state.is_complete)
    return _derive_snapshot(snapshot, overlay, overlay.visible)


def get_public_snapshot(site: Site, snapshot: ServingSnapshot) -> ServingSnapshot:
    """Return `snapshot`, or a later one, without the items that a public key may not see."""
    rule, slot, overlay = get_settings(site).serving, snapshot.public_slot, snapshot.overlay
    if (previous := slot.get_snapshot(rule)) and previous.overlay.revision >= overlay.revision:
        return previous
    with slot.lock:
        if (previous := slot.get_snapshot(rule)) and previous.overlay.revision >= overlay.revision:
            return previous
        catalogue_only, allowed = catalogue.is_populated(site), overlay.entry_keys > 0
        if not catalogue_only:
            allowed[: len(snapshot.loaded.model.item_ids)] |= _check_serving_rule(snapshot, rule)
        visible, public = overlay.visible & allowed, snapshot
        if not np.array_equal(visible, overlay.visible):
            public = _derive_snapshot(previous or snapshot, overlay, visible)
        public = replace(public, catalogue_only=catalogue_only, public_slot=_PublicSlot())
        slot.latest = rule, public
        return public


@cache_per_model()
def _check_serving_rule(snapshot: ServingSnapshot, rule: ServingRule) -> Mask:
    """The model may have been built under a weaker rule, by an earlier release or setting."""
    model = snapshot.loaded.model
    visitor_counts = np.rint(model.popularity * float(model.metadata.visitor_count))
    allowed: Mask = visitor_counts >= rule.min_visitors
    for item in np.flatnonzero(allowed):
        allowed[item] = not is_private_url(model.item_ids[item], rule.urls)
    return allowed


def _derive_snapshot(
    old: ServingSnapshot, overlay: CatalogueOverlay, visible: Mask
) -> ServingSnapshot:
    """Combine `overlay` and `visible`, reusing each part of `old` that is still valid."""
    model, serving_model, old_count = overlay.model, old.serving_model, len(old.visible)
    changed = overlay.entry_revisions > old.overlay.revision
    changed[:old_count] |= visible[:old_count] != old.visible
    items = np.flatnonzero(changed)
    topics = np.union1d(
        take_rows(old.overlay.model.topics.item_ancestors, items[items < old_count]).columns,
        take_rows(model.topics.item_ancestors, items).columns,
    )
    redaction = update_redaction(old.redaction, overlay, visible, changed, topics)
    tree = build_edited_tree(overlay.loaded.site, model, old.tree, redaction.labels)
    if (
        model is not old.overlay.model
        or tree is not old.tree
        or overlay.hidden_interests != old.overlay.hidden_interests
        or not np.array_equal(visible, old.visible)
    ):
        base = (serving_model, items) if np.array_equal(tree.hidden, old.tree.hidden) else None
        interests = overlay.hidden_interests
        serving_model = build_serving_model(model, visible, interests, tree.hidden, base)
    features = replace(old.features, overlay=overlay, serving_model=serving_model)
    new = ServingSnapshot(
        overlay, tree, serving_model, features, redaction, old.cache_scope, old.public_slot
    )
    if _has_same_features(new, old, changed):
        return new
    return replace(
        new, features=FeatureResolver(overlay, tree, serving_model), cache_scope=CacheScope()
    )


def _has_same_features(new: ServingSnapshot, old: ServingSnapshot, changed: Mask) -> bool:
    """Whether all features but the later items keep their number, label and visibility."""
    if new.tree is not old.tree or new.layout != old.layout:
        return False
    built_count = len(new.loaded.model.item_ids)
    differs = new.serving_model.visible_features != old.serving_model.visible_features
    differs[built_count : new.layout.items] = False
    items = np.flatnonzero(changed[:built_count]).tolist()
    new_metadata, old_metadata = new.overlay.metadata, old.overlay.metadata
    return not differs.any() and all(new_metadata[item] == old_metadata[item] for item in items)
