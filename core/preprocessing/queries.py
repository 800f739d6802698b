"""Queries as units of mining: each is the set of topics that it maps to (Paliouras et al., 4.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from coterie.core.model.schema import TopicTree
from coterie.core.preprocessing.units import Units, build_user_units
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import create_empty_csr, lists_to_csr, take_rows
from coterie.core.topics.query_mapping.mapper import QueryMapper
from coterie.core.topics.text.vectors import iterate_cancellably
from coterie.core.topics.tree import get_topic_paths


@dataclass(frozen=True)
class QueryLog:
    """Query events as parallel arrays. `query` indexes `texts`, none of which enters a model."""

    visitor: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    query: Indexes = field(default_factory=lambda: np.empty(0, np.int32))
    texts: Sequence[str] = ()
    synonyms: Callable[[str], Sequence[str]] = lambda _: ()


def build_query_units(queries: QueryLog, topics: TopicTree, progress: Progress) -> Units:
    """Return a unit for each query event that maps to a topic. These units have no items."""
    mapper = QueryMapper(get_topic_paths(topics), queries.synonyms)
    distinct_queries, query = np.unique(queries.query, return_inverse=True)
    topic_lists = []
    for index in iterate_cancellably(distinct_queries.tolist(), progress):
        matches = mapper.map_query(queries.texts[index]).matches
        topic_lists.append(sorted({match.topic for match in matches}))
    query_topics = lists_to_csr(topic_lists)
    mapped_events = np.flatnonzero(np.diff(query_topics.starts)[query])
    keys, visitor = np.unique(queries.visitor, return_inverse=True)
    features = take_rows(query_topics, query[mapped_events]).to_scipy(len(topics.ids))
    items = create_empty_csr(len(mapped_events)).to_scipy(len(topics.item_topics.starts) - 1)
    return build_user_units(features, items, visitor[mapped_events], keys)
