"""Removing from topic labels the terms that only hidden or deleted items contain."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Indexes, Mask
from coterie.core.serving.extension import count_items
from coterie.core.topics.text.documents import get_document_text, normalise_term, tokenise
from coterie.service.model_cache.overlay import CatalogueOverlay
from coterie.service.usage.items import build_document
from coterie.storage.repositories import catalogue, pages

FALLBACK_LABEL = "Other"
MAX_BATCH_SIZE = 500
_ABSENT = -1
_PHRASE_SEPARATOR = re.compile(r", | & ")


class LabelRedaction(NamedTuple):
    """By topic with hidden items: a visible item with each term of its label, and its new label."""

    term_sources: dict[int, dict[str, int]]
    labels: dict[int, str]  # only where a term's source is _ABSENT


def update_redaction(
    old: LabelRedaction, overlay: CatalogueOverlay, visible: Mask, changed: Mask, topics: Indexes
) -> LabelRedaction:
    """Recheck `topics`: those that hold or held an item that has `changed` since `old`."""
    model = overlay.model
    is_all_visible = np.count_nonzero(visible) == count_items(model)
    # A label from a URL path is in the URL of each of its items.
    if is_all_visible or model.metadata.topic_source == "paths":
        return LabelRedaction({}, {})
    new = LabelRedaction(old.term_sources.copy(), old.labels.copy())
    for topic in topics.tolist():
        sources, _ = new.term_sources.pop(topic, {}), new.labels.pop(topic, None)
        members = model.topic_items.get_row(topic)[0]
        if (is_visible := visible.take(members)).all() or not is_visible.any():
            continue
        path = tuple(model.topics.labels[i] for i in model.topics.ancestors.get_row(topic)[0])
        if path in overlay.loaded.taxonomy_paths:
            continue
        sources = _find_term_sources(overlay, path[-1], members[is_visible], changed, sources)
        new.term_sources[topic] = sources
        if absent := {term for term, item in sources.items() if item == _ABSENT}:
            phrases = _PHRASE_SEPARATOR.split(path[-1])
            remaining = [phrase for phrase in phrases if not absent & _extract_terms(phrase)]
            new.labels[topic] = " & ".join(remaining) or FALLBACK_LABEL
    return new


def _find_term_sources(
    overlay: CatalogueOverlay, label: str, members: Indexes, changed: Mask, old: dict[str, int]
) -> dict[str, int]:
    """Search the changed `members`, then the others for the terms not known to be absent."""
    sources = {term: item for term, item in old.items() if item != _ABSENT and not changed[item]}
    terms, is_changed = _extract_terms(label), changed.take(members)
    unknown_terms = {term for term in terms if old.get(term) != _ABSENT}
    for items, missing in (members[is_changed], terms), (members[~is_changed], unknown_terms):
        missing = missing - sources.keys()
        for item, text in _iterate_texts(overlay, items) if missing else ():
            sources |= dict.fromkeys(missing & _extract_terms(text), item)
            if not (missing := missing - sources.keys()):
                break
    return dict.fromkeys(terms, _ABSENT) | sources


def _extract_terms(text: str) -> set[str]:
    return set(map(normalise_term, tokenise(text)))


def _iterate_texts(overlay: CatalogueOverlay, items: Indexes) -> Iterator[tuple[int, str]]:
    """Batches grow from one item, since the first few usually contain every term of a label."""
    site, start, batch_size = overlay.loaded.site, 0, 1
    while len(batch := items[start : start + batch_size]):
        entry_keys = overlay.entry_keys[batch].tolist()
        keys = overlay.model.item_keys[batch].tolist()
        entries = dict(catalogue.read_items(site, entry_keys))
        for item, entry_key in zip(batch.tolist(), entry_keys, strict=True):
            categories = entries.get(entry_key, {}).get("categories") or ()
            yield item, "\n".join(name for path in categories for name in path)
        fetched = pages.read_texts(site, keys)
        for item, entry_key, key in zip(batch.tolist(), entry_keys, keys, strict=True):
            entry = entries.get(entry_key, {"id": ""})
            yield item, get_document_text(build_document(entry, *fetched.get(key, ())))
        start, batch_size = start + batch_size, min(4 * batch_size, MAX_BATCH_SIZE)
