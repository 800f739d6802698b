"""Mapping of search queries to topics. A query is returned only to the caller that sent it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from coterie.core.topics.query_mapping.keywords import create_synonym_lookup
from coterie.core.topics.query_mapping.mapper import QueryMapper
from coterie.core.topics.tree import get_topic_paths
from coterie.service import notes
from coterie.service.fields import doc
from coterie.service.model_cache.memoization import memoize
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import ModelResult
from coterie.service.settings import get_settings
from coterie.storage.files.wordnet import open_wordnet
from coterie.storage.repositories.sites import Site

NO_WORDNET_WARNING = (
    "WordNet was not found, so queries were mapped with the site's own synonyms alone. Install "
    "Debian's wordnet-base, or set WNSEARCHDIR to its directory."
)


@dataclass
class MappedTopic:
    id: str
    label: str
    path: Sequence[str]
    words: Annotated[Sequence[str], doc("The query words that it matches.", ["tea"])] = ()
    query_coverage: Annotated[float, doc("Their share of the remaining words.", 0.5)] = 0
    category_coverage: Annotated[float, doc("Their share of the label's words.", 1.0)] = 0


@dataclass
class QueryTopics(ModelResult):
    words: Annotated[Sequence[str], doc("The query's lemmas.", ["green", "tea"])] = ()
    topics: Annotated[Sequence[MappedTopic], doc("In selection order.")] = ()
    unmatched: Annotated[Sequence[str], doc("Words that match no topic.", ["green"])] = ()
    synonyms: Annotated[dict[str, str], doc("Substitutes, by word.")] = field(default_factory=dict)


def create_site_synonyms(site: Site) -> Callable[[str], Sequence[str]]:
    return create_synonym_lookup(get_settings(site).synonyms, open_wordnet())


def explain_query_mapping(site: Site, snapshot: ServingSnapshot, query: str) -> QueryTopics:
    mapping, tree = get_query_mapper(snapshot, site).map_query(query), snapshot.tree
    topics = []
    for match in mapping.matches:
        if snapshot.is_topic_visible(topic := match.topic):
            names = snapshot.model.topics.ids[topic], tree.labels[topic], tree.paths[topic]
            coverages = match.query_coverage, match.category_coverage
            topics.append(MappedTopic(*names, match.words, *coverages))
    note = None if topics else notes.explain_unmapped_query(snapshot)
    return QueryTopics(
        snapshot.number, mapping.words, topics, mapping.unmatched, mapping.synonyms, note=note
    )


@memoize(lambda snapshot: snapshot.tree.cache_scope, 1, key=lambda site: site.settings_json)
def get_query_mapper(snapshot: ServingSnapshot, site: Site) -> QueryMapper:
    """Use the original labels, not the edited ones, so that requests map as builds do."""
    return QueryMapper(get_topic_paths(snapshot.model.topics), create_site_synonyms(site))
