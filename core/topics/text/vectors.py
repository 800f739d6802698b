"""TF-IDF vectors of texts, and nearest neighbours by cosine similarity."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, count
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, from_scipy, select_row_top_k
from coterie.core.sparse.products import multiply_top_k
from coterie.core.topics.text.documents import Document, get_document_text, normalise_term, tokenise

type TermWeighting = Literal["tfidf", "binary"]

TEXTS_PER_BATCH = 500
TITLE_TERM_COUNTS = range(3, 13)
TEXT_TOP_K = 30
MAX_TEXT_LENGTH = 2_000
# Comparing only an item's top terms, with those terms' top items, keeps the cost linear.
TERMS_PER_ITEM = 20
ITEMS_PER_TERM = 200


class TermCounts(NamedTuple):
    names: list[str]
    spellings: list[str]  # each term's most frequent surface form
    counts: csr_array  # texts by terms

    def count_documents(self) -> Integers:
        """Return the document frequency of each term."""
        return np.bincount(self.counts.indices, minlength=len(self.names))

    def compute_idf(self) -> Floats:
        """Return inverse document frequencies, which are near 0 for terms in every text."""
        ratios = (self.counts.shape[0] + 1) / np.maximum(self.count_documents(), 1)
        return np.asarray(np.log(ratios), np.float32)

    def select(self, terms: Integers) -> TermCounts:
        names, spellings = [self.names[i] for i in terms], [self.spellings[i] for i in terms]
        return TermCounts(names, spellings, self.counts[:, terms])


def count_terms(texts: Iterable[str], progress: Progress) -> TermCounts:
    word_indexes: defaultdict[str, int] = defaultdict(count().__next__)
    columns, frequencies, offsets = array("i"), array("f"), array("q", [0])
    for text in iterate_cancellably(texts, progress):
        word_counts = Counter(tokenise(text))
        columns.extend(map(word_indexes.__getitem__, word_counts))
        frequencies.extend(word_counts.values())
        offsets.append(len(columns))
    by_word = CsrMatrix(np.asarray(offsets), np.asarray(columns), np.asarray(frequencies))

    words, order = list(word_indexes), np.argsort(-np.bincount(by_word.columns), kind="stable")
    term_indexes: defaultdict[str, int] = defaultdict(count().__next__)
    terms = np.array([term_indexes[normalise_term(words[word])] for word in order], np.int32)
    spellings = [words[word] for word in order[np.unique(terms, return_index=True)[1]]]
    word_terms = csr.build_indicator_matrix(order, terms, (len(words), len(term_indexes)))
    return TermCounts(list(term_indexes), spellings, by_word.to_scipy(len(words)) @ word_terms)


def iterate_cancellably[Value](values: Iterable[Value], progress: Progress) -> Iterator[Value]:
    for batch in batched(values, TEXTS_PER_BATCH, strict=False):
        progress.check_cancelled()
        yield from batch


def weight_terms(counts: csr_array, weights: Floats, scheme: TermWeighting = "tfidf") -> csr_array:
    """Return unit vectors of sublinear term frequency times `weights`, or of binary presence."""
    vectors = counts.copy()
    if scheme == "binary":
        vectors.data[:] = 1
    else:
        vectors.data = (1 + np.log(vectors.data)) * weights[vectors.indices]
    return normalise_rows(vectors)


def normalise_rows(matrix: csr_array) -> csr_array:
    rows = from_scipy(matrix)
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    return rows.scale_rows(1 / np.maximum(norms, 1e-12)).to_scipy(matrix.shape[1])


def compute_variant_discounts(counts: csr_array) -> Floats:
    """Return a factor up to 1 per term, low for colours, sizes and other product variant terms.

    It counts title-length texts that differ in one term, as "red lunch box" and "blue lunch box".
    """
    rows = from_scipy(counts)
    by_context: defaultdict[frozenset[int], set[int]] = defaultdict(set)
    for text in np.flatnonzero(np.isin(np.diff(rows.starts), TITLE_TERM_COUNTS)).tolist():
        terms = frozenset(rows.get_row(text)[0].tolist())
        for term in terms:
            by_context[terms - {term}].add(term)
    swapped = [term for terms in by_context.values() if len(terms) > 1 for term in terms]
    swap_counts = np.bincount(np.array(swapped, np.int64), minlength=counts.shape[1])
    swap_rates = swap_counts / (np.bincount(rows.columns, minlength=counts.shape[1]) + 2)
    return np.asarray((1 - swap_rates) ** 2, np.float32)


def find_text_neighbours(items: Sequence[Document], count: int, progress: Progress) -> CsrMatrix:
    """Return the nearest other items of `count` items, by descending TF-IDF cosine similarity."""
    if not any(item.has_text() for item in items):
        return csr.create_empty_csr(count)
    terms = count_terms((get_document_text(item, MAX_TEXT_LENGTH) for item in items), progress)
    vectors = from_scipy(weight_terms(terms.counts, terms.compute_idf()))
    is_shared = (terms.count_documents() > 1)[vectors.columns]
    vectors = vectors.filter_entries(is_shared & (vectors.weights > 0))
    by_item = select_row_top_k(vectors, TERMS_PER_ITEM).to_scipy(len(terms.names))
    by_term = select_row_top_k(from_scipy(by_item.T.tocsr()), ITEMS_PER_TERM).to_scipy(count)
    neighbours = multiply_top_k(by_item, by_term, TEXT_TOP_K + 1, progress).drop_diagonal()
    return neighbours.filter_entries(neighbours.weights > 0)
