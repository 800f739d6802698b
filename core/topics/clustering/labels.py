"""Labelling clusters with the terms that distinguish each from its siblings."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.topics.text import documents
from coterie.core.topics.text.documents import UNSPACED_SCRIPT, normalise_term, tokenise
from coterie.core.topics.text.vectors import TermCounts

MAX_CANDIDATE_TERMS = 30
MAX_LABEL_TERMS = 3
MAX_LABEL_LENGTH = 36
MIN_SCORE_RATIO = 0.15  # of the best term's score
MIN_PHRASE_SHARE = 0.6
PHRASE_SAMPLE_SIZE = 40
NON_TITLE_WEIGHT = 0.5
STOP_WORD_WEIGHT = 0.01
MAX_TERM_FREQUENCY = 3

_SPACED_NEIGHBOURS = re.compile(r"\b([^\W\d_]{3,}[ -])$"), re.compile(r"([ -][^\W\d_]{3,})\b")
_UNSPACED_NEIGHBOURS = re.compile(r"(\w)$"), re.compile(r"(\w)")


@dataclass(frozen=True)
class ClusterLabeller:
    texts: Sequence[str]
    spellings: Sequence[str]
    vectors: csr_array
    label_weights: Floats  # each term's suitability as a label

    def label_siblings(self, groups: Sequence[Integers], parent_path: Sequence[str]) -> list[str]:
        """Return distinct labels for sibling clusters, without the words in `parent_path`."""
        total_size, labels = sum(map(len, groups)), list[str]()
        total_frequencies = np.bincount(self.vectors[np.concatenate(groups)].indices)
        for group in groups:
            vectors = self.vectors[group]
            terms, frequencies = np.unique(vectors.indices.astype(np.int64), return_counts=True)
            inside = frequencies / len(group)
            outside = (total_frequencies[terms] - frequencies) / max(total_size - len(group), 1)
            contrast = np.maximum(inside - outside, 1e-3 * inside) / (inside + outside)
            weights = vectors.sum(axis=0)[terms]
            scores = weights * np.sqrt(inside) * contrast * self.label_weights[terms]
            best = np.argsort(-scores, kind="stable")[:MAX_CANDIDATE_TERMS]
            label = self._build_label(group, terms[best], scores[best], parent_path)
            numbered = (f"{label} {number}" for number in range(2, len(labels) + 2))
            labels.append(next(name for name in (label, *numbered) if name not in labels))
        return labels

    def _build_label(
        self, group: Integers, terms: Integers, scores: Floats, parent_path: Sequence[str]
    ) -> str:
        sample = group[:: -(-len(group) // PHRASE_SAMPLE_SIZE)]
        text = "\n".join(self.texts[row] for row in sample)
        phrases, min_score = list[str](), 0.0
        used_words = [word for label in parent_path for word in tokenise(label)]
        for term, score in zip(terms.tolist(), scores.tolist(), strict=True):
            if score < min_score or len(phrases) == MAX_LABEL_TERMS:
                break
            if _has_same_stem(self.spellings[term], used_words):
                continue
            phrase = _expand_to_phrase(self.spellings[term], text, used_words)
            if phrases and sum(map(len, phrases)) + len(phrase) > MAX_LABEL_LENGTH:
                break
            min_score = max(min_score, MIN_SCORE_RATIO * score)
            phrases.append(phrase)
            used_words += tokenise(phrase)
        names = list(map(documents.capitalise_words, phrases)) or ["…"]
        return " & ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def compute_label_weights(terms: TermCounts, titles: Sequence[str]) -> Floats:
    """Return each term's suitability as a label, from two language-independent signals.

    A text repeats its subject but not the field names of a template, and titles contain nouns.
    """
    title_terms = {normalise_term(word) for title in titles for word in tokenise(title)}
    weights = np.where([name in title_terms for name in terms.names], 1, NON_TITLE_WEIGHT)
    weights *= np.where(list(map(_is_label_word, terms.spellings)), 1, STOP_WORD_WEIGHT)
    weights *= np.minimum(terms.counts.sum(axis=0) / terms.count_documents(), MAX_TERM_FREQUENCY)
    return weights.astype(np.float32)


def _is_label_word(word: str) -> bool:
    is_long_enough = len(word) > 2 or word.isupper() or bool(UNSPACED_SCRIPT.match(word))
    return is_long_enough and word.lower() not in ENGLISH_STOP_WORDS


def _has_same_stem(word: str, used: Sequence[str]) -> bool:
    """Whether `word` shares a long prefix with one of `used`, as "Africa" and "African" do."""
    term = normalise_term(word)
    stems = ((other, max(4, min(len(term), len(other)) - 2)) for other in map(normalise_term, used))
    return any(term[:length] == other[:length] for other, length in stems)


def _expand_to_phrase(word: str, text: str, used: Sequence[str]) -> str:
    """Extend `word` by its usual collocation in `text`: "United" becomes "United States".

    In scripts without spaces, this extends a character bigram to the word that contains it.
    """
    unspaced = bool(UNSPACED_SCRIPT.match(word))
    for _ in range(4 if unspaced else 1):
        matches = list(islice(re.finditer(re.escape(word), text), 200))
        extensions = Counter(chain.from_iterable(map(_list_extensions, matches, repeat(unspaced))))
        phrase, count = max(extensions.items(), key=lambda pair: pair[1], default=(word, 0))
        parts = tokenise(phrase)
        is_invalid = (_has_same_stem(part, used) or not _is_label_word(part) for part in parts)
        is_rare = count < max(3, MIN_PHRASE_SHARE * len(matches))
        if is_rare or len(set(parts)) < len(parts) or any(is_invalid):
            break
        word = phrase
    return word


def _list_extensions(match: re.Match[str], unspaced: bool) -> Iterator[str]:
    before, after = _UNSPACED_NEIGHBOURS if unspaced else _SPACED_NEIGHBOURS
    word = match[0]
    left = before.search(match.string, max(match.start() - 20, 0), match.start())
    # Both words must have the same case, so that "Sun" does not become "the Sun".
    if left and left[1].islower() == word.islower():
        yield left[1] + word
    if (right := after.match(match.string, match.end())) and right[1].islower() == word.islower():
        yield word + right[1]
