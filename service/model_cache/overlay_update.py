"""Applying the catalogue's changes to an overlay.

Requests may still hold the old overlay, so nothing in it is modified. Only changed rows are read
and processed; the remaining cost is block copies of arrays.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie.core.model.schema import TopicPath
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.serving.extension import add_items, add_topics, count_items, reassign_topics
from coterie.core.sparse.csr import lists_to_csr, take_rows
from coterie.service.fields import Json
from coterie.service.model_cache.memoization import CacheScope
from coterie.service.model_cache.overlay import CatalogueOverlay, LoadedModel
from coterie.service.topic_prediction import NO_TOPIC, has_learned_topics
from coterie.service.usage.items import build_document
from coterie.storage.repositories import aliases, catalogue, id_mapping, suppressions
from coterie.storage.repositories.aliases import AliasLinks
from coterie.storage.repositories.sites import Site


class _Changes(NamedTuple):
    """The catalogue entries that changed since a revision, as columns."""

    keys: Integers
    revisions: Integers
    hidden: Mask
    titles: list[str | None]
    urls: list[str | None]
    links: AliasLinks
    # By entry key. A page that the model knows from logs may since be listed under another id.
    aliased_items: dict[int, list[int]]
    suppressed_ids: dict[int, str | None]  # by key; None if the id was purged


def update_overlay(overlay: CatalogueOverlay, site: Site, is_complete: bool) -> CatalogueOverlay:
    """Return `overlay` at `site.catalogue_revision`. `is_complete` hides all unlisted items."""
    changes = _read_changes(overlay, site)
    overlay = _extend_model(overlay, changes)
    overlay = _apply_entries(overlay, changes)
    overlay = _apply_aliases(overlay, changes)
    overlay = _hide_unlisted_items(overlay, changes, is_complete)
    return replace(overlay, revision=site.catalogue_revision)


def _read_changes(overlay: CatalogueOverlay, site: Site) -> _Changes:
    fields = "key", "revision", "hidden", "title", "url"
    *integers, titles, urls = catalogue.read_columns_since(site, overlay.revision, fields)
    keys, revisions, hidden = np.array(integers, np.int64)
    links = aliases.read_links_since(site, overlay.revision)
    items = overlay.item_by_primary_key.get_indexes(links.alias_keys)
    aliased: dict[int, list[int]] = {}
    for link in np.flatnonzero(items >= 0).tolist():
        aliased.setdefault(int(links.item_keys[link]), []).append(int(items[link]))
    suppressed = suppressions.read_suppressed_since(site, overlay.revision, overlay.loaded.number)
    return _Changes(keys, revisions, hidden == 1, titles, urls, links, aliased, suppressed)


def _extend_model(overlay: CatalogueOverlay, changes: _Changes) -> CatalogueOverlay:
    """Give each entry written after the build an item and its topics."""
    keys = changes.keys[changes.revisions > overlay.model.catalogue_revision].tolist()
    fields = "hidden", "categories", "predicted_model", "predicted_topic"
    entries = dict(catalogue.read_items(overlay.loaded.site, keys, fields))
    (later_items, built_items), aliased = overlay.item_by_id.maps, changes.aliased_items
    key_by_new_id, item_by_key = dict[str, int](), dict[int, int]()
    for key, entry in entries.items():
        if (item := built_items.get(entry["id"], later_items.get(entry["id"]))) is not None:
            item_by_key[key] = item
        elif key not in aliased:
            key_by_new_id[entry["id"]] = key
    first_slot = count_items(overlay.model)
    new_items = {item_id: item for item, item_id in enumerate(key_by_new_id, first_slot)}
    item_by_key |= zip(key_by_new_id.values(), new_items.values(), strict=True)
    aliased_ids = {entries[key]["id"]: aliased[key][0] for key in aliased if key in entries}
    overlay = replace(
        overlay,
        model=add_items(overlay.model, key_by_new_id),
        item_by_id=overlay.item_by_id | new_items,
        aliased_item_by_id=overlay.aliased_item_by_id | aliased_ids,
        item_by_primary_key=overlay.item_by_primary_key.merge_keys(
            np.fromiter(item_by_key, np.int64), np.fromiter(item_by_key.values(), np.int32)
        ),
    )
    key_by_item = {item: key for key in entries for item in aliased.get(key, ())}
    key_by_item |= {item: key for key, item in item_by_key.items()}
    return _assign_topics(overlay, key_by_item, entries)


def _assign_topics(
    overlay: CatalogueOverlay, key_by_item: dict[int, int], entries: dict[int, Json]
) -> CatalogueOverlay:
    model, topic_by_path = overlay.model, overlay.topic_by_path
    items = np.array(sorted(key_by_item), np.int64)
    old_topics = take_rows(model.topics.item_topics, items)
    if has_learned_topics(model):
        items = items[np.diff(old_topics.starts) == 0]
    keys = [key_by_item[item] for item in items.tolist()]
    paths = _find_topic_paths(overlay.loaded, {key: entries[key] for key in keys})
    model, new_topics = add_topics(model, {*chain(*paths.values())}.difference(topic_by_path))
    topic_by_path = topic_by_path | new_topics if new_topics else topic_by_path
    moved: dict[int, list[int]] = {}
    for item, key in zip(items.tolist(), keys, strict=True):
        topics = sorted({topic_by_path[path] for path in paths.get(key, ())})
        if key in paths and topics != model.topics.item_topics.get_row(item)[0].tolist():
            moved[item] = topics
    model = reassign_topics(model, np.fromiter(moved, np.int64), lists_to_csr([*moved.values()]))
    return replace(overlay, model=model, topic_by_path=topic_by_path)


def _find_topic_paths(loaded: LoadedModel, entries: dict[int, Json]) -> dict[int, list[TopicPath]]:
    """Return, by key, the categories or else the predicted topic. Hidden entries may be omitted."""
    classes, uses_categories = loaded.model.classifier.paths, not has_learned_topics(loaded.model)
    paths, predictions, unclassified = {}, {}, []
    for key, entry in entries.items():
        if uses_categories and entry["categories"]:
            paths[key] = list(map(tuple, entry["categories"]))
        elif not classes:
            paths[key] = []
        elif loaded.number and entry["predicted_model"] == loaded.number:
            predictions[key] = entry["predicted_topic"]
        elif not entry["hidden"]:
            unclassified.append(key)
    for key, entry in catalogue.read_items(loaded.site, unclassified) if unclassified else ():
        predictions[key] = loaded.predictor.predict_topic(build_document(entry))
    for key, index in predictions.items():
        paths[key] = [] if index == NO_TOPIC else [tuple(classes[index])]
    return paths


def _apply_entries(overlay: CatalogueOverlay, changes: _Changes) -> CatalogueOverlay:
    """Hide the suppressed items, then copy each entry's visibility, title and URL to its items."""
    loaded, model = overlay.loaded, overlay.model
    visible = _resize(overlay.visible, len(model.item_ids))
    unlisted = _resize(overlay.unlisted, len(visible))
    entry_keys = _resize(overlay.entry_keys, len(visible))
    entry_revisions = _resize(overlay.entry_revisions, len(visible))
    suppressed_ids = list(filter(None, changes.suppressed_ids.values()))
    if changes.suppressed_ids:
        suppressed = np.isin(model.item_keys, list(changes.suppressed_ids))
        item_by_id = overlay.item_by_id
        suppressed[[item_by_id[name] for name in suppressed_ids if name in item_by_id]] = True
        visible[suppressed] = unlisted[suppressed] = False
    items, rows = _match_entries(overlay, changes)
    keys, hidden = changes.keys[rows], changes.hidden[rows]
    # An interest that equals an item's id is hidden and restored together with that item.
    hidden_interests = overlay.hidden_interests | _find_interests(loaded, suppressed_ids)
    hidden_interests |= _find_item_interests(loaded, keys[hidden])
    hidden_interests -= _find_item_interests(loaded, keys[~hidden & ~visible[items]])
    visible[items], unlisted[items] = ~hidden, False
    entry_keys[items], entry_revisions[items] = keys, changes.revisions[rows]
    edits = {
        item: (changes.titles[row] or loaded.fetched_titles.get(key), changes.urls[row])
        for item, row, key in zip(items.tolist(), rows.tolist(), keys.tolist(), strict=True)
    }
    return replace(
        overlay,
        visible=visible,
        unlisted=unlisted,
        entry_keys=entry_keys,
        entry_revisions=entry_revisions,
        hidden_interests=hidden_interests,
        metadata=overlay.metadata.apply_edits(model.item_ids, edits),
    )


def _resize[Array: NDArray[Any]](array: Array, length: int) -> Array:
    """Return a copy of `array`, padded with zeros."""
    resized = array.copy()
    resized.resize(length, refcheck=False)
    return resized


def _match_entries(overlay: CatalogueOverlay, changes: _Changes) -> tuple[Indexes, Integers]:
    """Return the items that `changes` describe, and each one's row in `changes`."""
    keys, aliased = changes.keys, changes.aliased_items
    alias_rows = np.flatnonzero(np.isin(keys, list(aliased))) if aliased else ()
    pairs = [(item, row) for row in alias_rows for item in aliased[keys[row]]]
    aliased_items, rows = np.array(pairs, np.int32).reshape(-1, 2).T
    items = overlay.item_by_primary_key.get_indexes(keys)
    return np.append(aliased_items, items[items >= 0]), np.append(rows, np.flatnonzero(items >= 0))


def _find_interests(loaded: LoadedModel, names: Iterable[str]) -> set[int]:
    return {loaded.interest_by_name[name] for name in names if name in loaded.interest_by_name}


def _find_item_interests(loaded: LoadedModel, keys: Integers) -> set[int]:
    if not loaded.interest_by_name or not len(keys):
        return set()
    return _find_interests(loaded, id_mapping.find_ids(loaded.site, keys.tolist()).values())


def _apply_aliases(overlay: CatalogueOverlay, changes: _Changes) -> CatalogueOverlay:
    """Map an entry's key and aliases to its item, or its key to its first aliased item."""
    links, aliased = changes.links, changes.aliased_items
    keys = np.append(changes.keys, links.alias_keys)
    items = overlay.item_by_primary_key.get_indexes(np.append(changes.keys, links.item_keys))
    item_by_key = overlay.item_by_key.merge_keys(
        np.append(np.fromiter(aliased, np.int64), keys[items >= 0]),
        np.append(np.array([group[0] for group in aliased.values()], np.int32), items[items >= 0]),
    )
    if item_by_key is overlay.item_by_key:
        return overlay
    return replace(overlay, item_by_key=item_by_key, url_cache_scope=CacheScope())


def _hide_unlisted_items(
    overlay: CatalogueOverlay, changes: _Changes, is_complete: bool
) -> CatalogueOverlay:
    """Apply the rule of `usage.items._find_suppressed`, to the changed keys' URL variants only."""
    if is_complete or not overlay.unlisted.any():
        return replace(overlay, visible=overlay.visible & ~overlay.unlisted)
    keys = {*changes.keys[changes.hidden].tolist(), *changes.suppressed_ids}
    if overlay.hidden_variants:
        changed_keys = np.append(changes.keys, changes.links.alias_keys).tolist()
        keys |= overlay.hidden_variants.keys() & changed_keys
    if not keys:
        return overlay
    variants = {key: items for key, items in overlay.hidden_variants.items() if key not in keys}
    for key, names in suppressions.read_hidden_ids(overlay.loaded.site, list(keys)).items():
        if items := overlay.loaded.variant_index.find_variants({key: names}):
            variants[key] = items
    is_allowed = overlay.unlisted.copy()
    is_allowed[list(chain(*variants.values()))] = False
    visible = np.where(overlay.unlisted, is_allowed, overlay.visible)
    return replace(overlay, visible=visible, hidden_variants=variants)
