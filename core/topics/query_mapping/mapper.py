"""Mapping a query onto topics, by section 4.1 of Paliouras et al. (2002)."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from coterie.core.model.schema import TopicPath
from coterie.core.topics.query_mapping.keywords import SynonymLookup, extract_keywords

MAX_PHRASE_WORDS = 4


class TopicMatch(NamedTuple):
    """A matched topic. Both ratios count only the words that earlier matches did not cover."""

    topic: int
    words: list[str]
    query_coverage: float
    category_coverage: float


class QueryMapping(NamedTuple):
    """`words` are the query's keywords. `matches` contain those of their synonyms, if any."""

    words: list[str]
    synonyms: dict[str, str]
    matches: list[TopicMatch]
    unmatched: list[str]


class QueryMapper:
    """A thread-safe mapper. Topic `i` has the path `paths[i]`, and its label is the last name."""

    def __init__(self, paths: Sequence[TopicPath], synonyms: SynonymLookup) -> None:
        self._synonyms = synonyms
        terms = [frozenset(extract_keywords(path[-1])) for path in paths]
        # For an equal number of matched words, the shorter label has the greater category coverage.
        # So one query-independent order breaks all ties in query coverage.
        order = sorted(range(len(paths)), key=lambda topic: (len(terms[topic]), len(paths[topic])))
        self._ranked_topics = [(topic, terms[topic]) for topic in order]
        self._ranks_by_term: dict[str, list[int]] = {}
        for rank, (_, label) in enumerate(self._ranked_topics):
            for term in label:
                self._ranks_by_term.setdefault(term, []).append(rank)

    def map_query(self, query: str) -> QueryMapping:
        """Map `query` to topics. Ties go to the shallower topic, and then to the lower index."""
        words = extract_keywords(query)
        synonyms: dict[str, str] = {}
        terms: list[str | None] = list(words)
        synonym_terms: list[str] = []
        for span in self._find_unknown_spans(words):
            phrase = " ".join(words[span])
            if None not in terms[span] and (synonym := self._find_known_synonym(phrase)):
                synonyms[phrase] = synonym
                synonym_terms += extract_keywords(synonym)
                terms[span] = [None] * len(terms[span])
        keywords = list(dict.fromkeys(filter(None, [*terms, *synonym_terms])))
        matches = self._match_topics([word for word in keywords if word in self._ranks_by_term])
        unmatched = [word for word in keywords if word not in self._ranks_by_term]
        return QueryMapping(list(dict.fromkeys(words)), synonyms, list(matches), unmatched)

    def _find_unknown_spans(self, words: Sequence[str]) -> Iterator[slice]:
        """Yield the spans that contain a word that is in no label, longest first."""
        unknown = [word not in self._ranks_by_term for word in words]
        for length in range(MAX_PHRASE_WORDS, 0, -1):
            for start in range(len(words) - length + 1):
                if any(unknown[start : start + length]):
                    yield slice(start, start + length)

    def _find_known_synonym(self, phrase: str) -> str | None:
        """Return the first synonym whose words are all in one label, to preserve its meaning."""
        for synonym in self._synonyms(phrase):
            terms = extract_keywords(synonym)
            ranks = min((self._ranks_by_term.get(term, []) for term in terms), key=len, default=[])
            if any(self._ranked_topics[rank][1].issuperset(terms) for rank in ranks):
                return synonym
        return None

    def _match_topics(self, words: list[str]) -> Iterator[TopicMatch]:
        """Run the paper's steps a-e. Scores only decrease, so the heap is updated lazily."""
        positions = {word: index for index, word in enumerate(words)}
        remaining = set(words)
        matches = Counter(chain.from_iterable(self._ranks_by_term[word] for word in words))
        candidates = [(-count, rank) for rank, count in matches.items()]
        heapq.heapify(candidates)
        while remaining:
            negative_count, rank = heapq.heappop(candidates)
            topic, label = self._ranked_topics[rank]
            covered = sorted(label & remaining, key=positions.__getitem__)
            if len(covered) == -negative_count:
                query_coverage = len(covered) / len(remaining)
                yield TopicMatch(topic, covered, query_coverage, len(covered) / len(label))
                remaining -= label
            elif covered:
                heapq.heappush(candidates, (-len(covered), rank))
