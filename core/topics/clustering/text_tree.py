"""Learning a topic tree from the items' text."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from coterie.core.model.schema import ClassifierModel, TopicPath
from coterie.core.runtime.arrays import Integers
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import lists_to_csr
from coterie.core.topics.classification.training import build_classifier
from coterie.core.topics.clustering.agglomerative import ClusterPath, cluster_documents
from coterie.core.topics.clustering.labels import ClusterLabeller, compute_label_weights
from coterie.core.topics.text import vectors as tfidf
from coterie.core.topics.text.documents import MIN_DOCUMENTS, Document, get_document_text
from coterie.core.topics.text.vectors import TermCounts, TermWeighting, weight_terms

MAX_TERMS = 30_000
MAX_DOCUMENT_FREQUENCY = 0.6  # a fraction of the documents


def learn_topic_tree(
    documents: Sequence[Document], weighting: TermWeighting, progress: Progress, seed: int = 0
) -> tuple[list[TopicPath | None], ClassifierModel] | None:
    """Return each document's leaf and a classifier, or None if there are under two clusters.

    The leaf is None for a document that shares no term with another.
    """
    texts = list(map(get_document_text, tfidf.iterate_cancellably(documents, progress)))
    terms = _select_informative_terms(tfidf.count_terms(texts, progress))
    items = np.flatnonzero(np.diff(terms.counts.indptr))
    if len(items) < MIN_DOCUMENTS:
        return None
    counts = terms.counts[items]
    discounts = tfidf.compute_variant_discounts(counts)
    weights = terms.compute_idf() * discounts
    vectors = weight_terms(counts, weights)
    features = vectors if weighting == "tfidf" else weight_terms(counts, weights, weighting)
    leaves = cluster_documents(features, progress, seed)
    if len(leaves) < 2:
        return None

    label_weights = discounts * compute_label_weights(terms, [item.title for item in documents])
    labeller = ClusterLabeller([texts[i] for i in items], terms.spellings, vectors, label_weights)
    paths = _label_leaves(leaves, labeller, progress)
    labelled_leaves = zip(paths, leaves.values(), strict=True)
    item_paths = {item: path for path, rows in labelled_leaves for item in items[rows].tolist()}
    members = lists_to_csr([rows.tolist() for rows in leaves.values()]).to_scipy(len(items))
    classifier = build_classifier(paths, members @ vectors, terms.names, weights)
    return list(map(item_paths.get, range(len(documents)))), classifier


def _select_informative_terms(terms: TermCounts) -> TermCounts:
    """Drop terms in one text only, and terms in most texts: stop words and boilerplate."""
    frequencies = terms.count_documents()
    max_frequency = MAX_DOCUMENT_FREQUENCY * np.count_nonzero(np.diff(terms.counts.indptr))
    selected = np.flatnonzero((frequencies > 1) & (frequencies <= max_frequency))
    return terms.select(selected[np.argsort(-frequencies[selected], kind="stable")[:MAX_TERMS]])


def _label_leaves(
    leaves: dict[ClusterPath, Integers], labeller: ClusterLabeller, progress: Progress
) -> list[TopicPath]:
    """Label the clusters top-down, and return the path of labels to each leaf."""
    children: defaultdict[ClusterPath, dict[ClusterPath, list[Integers]]] = defaultdict(dict)
    for leaf, rows in leaves.items():
        for depth in range(len(leaf)):
            children[leaf[:depth]].setdefault(leaf[: depth + 1], []).append(rows)
    paths: dict[ClusterPath, TopicPath] = {(): ()}
    for parent in sorted(children):
        progress.check_cancelled()
        groups = [np.concatenate(parts) for parts in children[parent].values()]
        labels = labeller.label_siblings(groups, paths[parent])
        for child, label in zip(children[parent], labels, strict=True):
            paths[child] = (*paths[parent], label)
    return [paths[leaf] for leaf in leaves]
