"""Classifying items by text or URL when they are written, so that no read has to.

A stored prediction is only a cache. It names its model and is dropped with its row, and a reader
that finds none for its model classifies the item itself.
"""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from threading import Lock

import numpy as np
from cachetools import TTLCache, cached

from coterie.core.model.schema import Model
from coterie.core.topics.classification.classifier import TopicClassifier
from coterie.core.topics.text.documents import Document
from coterie.service.fields import Json
from coterie.service.key_index import KeyIndex
from coterie.service.usage.items import build_document
from coterie.storage.files.model_file import DamagedModelError, NewerModelError
from coterie.storage.repositories import catalogue, id_mapping, models
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

NO_TOPIC = -1
DOCUMENTS_PER_YIELD = 4


class TopicPredictor:
    """A model's classifier. It holds no reference to the memory-mapped model file."""

    def __init__(self, model: Model) -> None:
        self._classifier = TopicClassifier(deepcopy(model.classifier))
        self._index_by_path = {tuple(path): i for i, path in enumerate(model.classifier.paths)}
        self.ignores_categories = has_learned_topics(model)
        is_fixed = (np.diff(model.topics.item_topics.starts) > 0) & self.ignores_categories
        self.fixed_items = KeyIndex(model.item_keys[is_fixed])

    def predict_topic(self, document: Document) -> int:
        """Return an index into the classifier's `paths`, or NO_TOPIC."""
        return self._index_by_path.get(self._classifier.classify(document) or (), NO_TOPIC)


def has_learned_topics(model: Model) -> bool:
    """Whether the tree ignores categories, and keeps each item at its first topic."""
    return model.metadata.topic_source in ("text", "paths")


def predict_topics(site: Site, changes: Sequence[Json]) -> dict[Document, int]:
    """Classify the items that `changes` will produce. Slow: call it before the transaction."""
    number = site.active_model
    predictor = number and _load_predictor(site, number, models.get_file_version(site, number))
    if not predictor:
        return {}
    changes = [c for c in changes if predictor.ignores_categories or not c.get("categories")]
    keys = id_mapping.find_keys(site, IdKind.ITEM, [change["id"] for change in changes])
    indexes = np.flatnonzero(predictor.fixed_items.get_indexes(keys) < 0).tolist()
    stored = {item["id"]: item for _, item in catalogue.read_items(site, keys[indexes].tolist())}
    items: dict[str, Json] = {}
    for change in map(changes.__getitem__, indexes):
        old = items.get(change["id"]) or stored.get(change["id"], {})
        if old.get("hidden") or not change.items() <= (old | {"replace": True}).items():
            items[change["id"]] = change if change.get("replace") else old | change
    topics: dict[Document, int] = {}
    for count, item in enumerate(items.values(), 1):
        if not item.get("hidden") and (predictor.ignores_categories or not item.get("categories")):
            document = build_document(item)
            topics[document] = predictor.predict_topic(document)
        if count % DOCUMENTS_PER_YIELD == 0:
            os.sched_yield()  # Releases the GIL to this process's readers.
    return topics


def store_predictions(site: Site, items: Mapping[int, Json], topics: dict[Document, int]) -> None:
    """Attach `topics` to those written `items` that have their document. Requires a transaction."""
    if topics:
        pairs = ((key, topics.get(build_document(item))) for key, item in items.items())
        predictions = {key: topic for key, topic in pairs if topic is not None}
        catalogue.store_predictions(site, site.active_model, predictions)


@cached(TTLCache(256, ttl=3600), lambda site, *model: (site.db, site.key, *model), Lock())
def _load_predictor(site: Site, number: int, version: models.FileVersion) -> TopicPredictor | None:
    try:
        model = models.load_model(site, number)
    except DamagedModelError, NewerModelError:
        return None  # Reads report it.
    return TopicPredictor(model) if model.classifier.paths else None
