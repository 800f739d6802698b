"""Classification of an item into an existing topic tree, by its text or its URL."""

import math
from collections import Counter

import numpy as np

from coterie.core.model.schema import ClassifierModel, TopicPath
from coterie.core.sparse.csr import create_empty_csr, take_rows
from coterie.core.topics.text.documents import Document, get_document_text, normalise_term, tokenise
from coterie.core.topics.url_paths import split_url_directories

MIN_COSINE = 0.07
EMPTY_CLASSIFIER = ClassifierModel(
    [], {}, [], np.empty(0, np.float32), create_empty_csr(0), np.empty(0, np.float32)
)


class TopicClassifier:
    """A `ClassifierModel` with a term index. Construction is costly, so reuse the instance."""

    def __init__(self, model: ClassifierModel) -> None:
        self._model = model
        self._term_indexes = {term: index for index, term in enumerate(model.terms)}
        self._unknown_weight = float(model.term_weights.max(initial=0))

    def classify(self, document: Document) -> TopicPath | None:
        """Return the best-matching topic, or None if none matches."""
        classify = self._classify_by_text if self._term_indexes else self._classify_by_url
        topic = classify(document)
        return None if topic is None else tuple(self._model.paths[topic])

    def _classify_by_url(self, document: Document) -> int | None:
        segments = split_url_directories(document.url, include_last=True)
        prefixes = ("/".join(segments[:depth]) for depth in range(len(segments), 0, -1))
        topics = self._model.url_prefixes
        return next((topics[prefix] for prefix in prefixes if prefix in topics), None)

    def _classify_by_text(self, document: Document) -> int | None:
        model = self._model
        counts = Counter(map(normalise_term, tokenise(get_document_text(document))))
        terms = np.array([self._term_indexes.get(term, -1) for term in counts], np.int64)
        known = terms >= 0
        if not known.any():
            return None
        # Unknown terms increase the norm, so a text that is mostly off-topic has a low cosine.
        vector = np.where(known, model.term_weights[terms], self._unknown_weight)
        vector = vector * (1 + np.log(list(counts.values())))
        rows = take_rows(model.centroids, terms[known])
        scores = np.bincount(rows.columns, rows.scale_rows(vector[known]).weights, len(model.paths))
        coverage = np.bincount(rows.columns, rows.weights**2, len(model.paths))
        scores[coverage < model.min_coverage] = 0
        best = int(scores.argmax())
        return best if scores[best] > MIN_COSINE * math.sqrt(vector @ vector) else None
