"""Training a nearest-centroid topic classifier from example items and topic names."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from coterie.core.model.schema import ClassifierModel, TopicPath
from coterie.core.runtime.arrays import Floats
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import from_scipy, lists_to_csr, select_row_top_k
from coterie.core.topics.text import vectors as tfidf
from coterie.core.topics.text.documents import Document, get_document_text
from coterie.core.topics.text.vectors import count_terms, normalise_rows, weight_terms

MAX_CENTROID_TERMS = 300
MAX_TOTAL_TERMS = 200_000
MAX_TOPIC_EXAMPLES = 20
MAX_TOTAL_EXAMPLES = 5_000
MAX_EXAMPLE_LENGTH = 1_500
NAME_WEIGHT = 0.5  # relative to the topic's items
ANCESTORS_WEIGHT = 0.3  # relative to the topic's name
MIN_NAME_COVERAGE = 0.85


def build_classifier(
    paths: Sequence[TopicPath], vectors: csr_array, terms: Sequence[str], weights: Floats
) -> ClassifierModel:
    """Build a classifier from the top-weighted terms of each topic's row in `vectors`."""
    limit = min(MAX_CENTROID_TERMS, max(MAX_TOTAL_TERMS // len(paths), 10))
    centroids = normalise_rows(select_row_top_k(from_scipy(vectors), limit).to_scipy(len(terms)))
    used_terms = np.unique(centroids.indices)
    return ClassifierModel(
        paths=[list(path) for path in paths],
        url_prefixes={},
        terms=[terms[term] for term in used_terms],
        term_weights=weights[used_terms],
        centroids=from_scipy(centroids.T.tocsr()[used_terms]),
        min_coverage=np.zeros(len(paths), np.float32),
    )


def train_classifier(
    paths: Sequence[TopicPath],
    documents: Sequence[Document],
    categories: Sequence[Sequence[TopicPath]],
    progress: Progress,
) -> ClassifierModel:
    """Train on the topic names and a sample of the items that have `categories`."""
    examples = _sample_examples(documents, categories)
    sample = sorted({item for items in examples.values() for item in items})
    # Uncategorised items contribute document frequencies for the words in topic names.
    uncategorised = [item for item, item_paths in enumerate(categories) if not item_paths]
    items = sample + _sample_evenly(uncategorised, MAX_TOTAL_EXAMPLES)
    texts = [get_document_text(documents[item])[:MAX_EXAMPLE_LENGTH] for item in items]
    aliases = {path: _split_alternatives(path[-1]) for path in paths if path not in examples}
    rows = [(path, name) for path in paths for name in aliases.get(path, path[-1:])]
    paths, names = [path for path, _ in rows], [name for _, name in rows]
    terms = count_terms([*texts, *names, *(" ".join(path[:-1]) for path in paths)], progress)
    names_end = len(texts) + len(names)
    # An ancestor's name counts once towards the IDF, and not once for each descendant.
    idf = terms._replace(counts=terms.counts[:names_end]).compute_idf()
    weights = idf * tfidf.compute_variant_discounts(terms.counts[: len(texts)])

    row_by_item = {item: row for row, item in enumerate(sample)}
    members = lists_to_csr([[row_by_item[i] for i in examples.get(path, [])] for path in paths])
    item_vectors = weight_terms(terms.counts[: len(sample)], weights)
    by_items = normalise_rows(members.to_scipy(len(sample)) @ item_vectors)
    by_name = weight_terms(terms.counts[len(texts) : names_end], idf)
    by_name = by_name + ANCESTORS_WEIGHT * weight_terms(terms.counts[names_end:], idf)
    model = build_classifier(paths, by_items + NAME_WEIGHT * by_name, terms.names, weights)
    # One word of a longer name is no evidence: a heart mug is not a heart rate monitor.
    has_no_examples = np.diff(members.starts) == 0
    return model._replace(min_coverage=(MIN_NAME_COVERAGE * has_no_examples).astype(np.float32))


def _sample_examples(
    documents: Sequence[Document], categories: Sequence[Sequence[TopicPath]]
) -> dict[TopicPath, list[int]]:
    members: defaultdict[TopicPath, list[int]] = defaultdict(list)
    for item, paths in enumerate(categories):
        if documents[item].has_text():
            for path in paths:
                members[path].append(item)
    limit = min(MAX_TOPIC_EXAMPLES, max(MAX_TOTAL_EXAMPLES // max(len(members), 1), 2))
    return {path: _sample_evenly(items, limit) for path, items in members.items()}


def _sample_evenly(items: list[int], limit: int) -> list[int]:
    return items[:: len(items) // limit + 1]


def _split_alternatives(name: str) -> list[str]:
    """Split "Cups & Mugs" into its one-word alternatives, but not "Fresh & Frozen Fruit"."""
    parts = re.split(r"[,&/]| and ", name)
    return parts if all(len(part.split()) <= 1 for part in parts) else [name]
