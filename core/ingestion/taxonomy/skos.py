"""Extraction of SKOS concepts from RDF, and conversion of their graph to a tree."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from coterie.core.ingestion.records.diagnostics import (
    ImportDiagnostics,
    UnreadableFileError,
    format_names,
    quote_sample,
)
from coterie.core.model.schema import TopicPath
from coterie.core.sparse.csr import lists_to_csr

MAX_RESOURCES = 300_000

_RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_SKOS = "http://www.w3.org/2004/02/skos/core#"


class Concept(NamedTuple):
    id: str
    line: int
    label: str
    parents: set[str]
    is_top: bool


@dataclass
class _Resource:
    line: int = 0  # 0 if the resource is never the subject of a triple
    is_concept: bool = False
    is_top: bool = False
    labels: dict[str, str] = field(default_factory=dict)  # by language tag
    parents: set[str] = field(default_factory=set)


def read_concepts(
    text: str, syntax: str, max_length: int, language: str | None, diagnostics: ImportDiagnostics
) -> list[Concept]:
    from coterie.core.ingestion.taxonomy.rdf import parse_rdf  # Web workers do not load rdflib.

    resources = defaultdict[str, _Resource](_Resource)

    def apply_triple(line: int, subject: str, predicate: str, value: str, tag: str) -> None:
        resource = resources[subject]
        resource.line = resource.line or line
        if predicate == _RDF_TYPE and value == f"{_SKOS}Concept":
            resource.is_concept = True
        elif predicate == f"{_SKOS}prefLabel":
            resource.labels.setdefault(tag.lower(), value)
        elif predicate in (f"{_SKOS}broader", f"{_SKOS}narrower"):
            child, parent = (subject, value) if predicate == f"{_SKOS}broader" else (value, subject)
            resources[child].parents.add(parent)
            resources[child].is_concept = resources[parent].is_concept = True
        elif predicate in (f"{_SKOS}topConceptOf", f"{_SKOS}hasTopConcept"):
            top = resource if predicate == f"{_SKOS}topConceptOf" else resources[value]
            top.is_concept = top.is_top = True
        if len(resources) > MAX_RESOURCES:
            raise ValueError(f"the file names more than {MAX_RESOURCES:,} resources")

    parse_rdf(text, syntax, max_length, apply_triple)
    concepts = {uri: resource for uri, resource in resources.items() if resource.is_concept}
    if not any(concept.line for concept in concepts.values()):
        raise UnreadableFileError(f"This is {syntax} with no skos:Concept in it.")
    labelled = {uri: concept for uri, concept in concepts.items() if concept.labels}
    if unlabelled := concepts.keys() - labelled.keys():
        for uri in unlabelled:
            if line := concepts[uri].line:
                reason = f"the concept {quote_sample(uri[-60:])} has no skos:prefLabel"
                diagnostics.reject_line(line, reason)
        diagnostics.add_warning(
            f"Links to concepts that have no label here were dropped ({len(unlabelled):,}): "
            f"{format_names(sorted(uri[-60:] for uri in unlabelled))}."
        )
    tag = _choose_language(list(labelled.values()), language, diagnostics)
    return [
        Concept(uri, node.line, _choose_label(node, tag), node.parents - unlabelled, node.is_top)
        for uri, node in labelled.items()
    ]


def _choose_language(
    concepts: list[_Resource], requested: str | None, diagnostics: ImportDiagnostics
) -> str:
    """Return `requested`, or else the language that labels the most concepts. English wins ties."""
    counts = Counter(tag for node in concepts for tag in set(map(_get_primary_subtag, node.labels)))
    tags = sorted(counts, key=lambda tag: (-counts[tag], tag != "en", tag))
    if requested and _get_primary_subtag(requested.lower()) not in counts:
        problem = f"No label is in the language {quote_sample(requested)}"
        raise UnreadableFileError(f"{problem}. The file has {format_names(tags)}.")
    if not requested and len(tags) > 1:
        diagnostics.add_warning(
            f"Labels were taken in {quote_sample(tags[0])}. "
            f"The option `language` chooses among {format_names(tags)}."
        )
    return requested.lower().replace("_", "-") if requested else next(iter(tags), "")


def _choose_label(concept: _Resource, language: str) -> str:
    def rank_tag(tag: str) -> tuple[bool, bool, bool, bool, str]:
        primary, expected = _get_primary_subtag(tag), _get_primary_subtag(language)
        return tag != language, primary != expected, tag != "", primary != "en", tag

    return concept.labels[min(concept.labels, key=rank_tag)]


def _get_primary_subtag(tag: str) -> str:
    return tag.replace("_", "-").partition("-")[0]


def build_concept_paths(
    concepts: Sequence[Concept], max_depth: int, diagnostics: ImportDiagnostics
) -> Iterator[tuple[int, TopicPath]]:
    """Yield each concept's line and its shortest path from a root, breaking ties by label.

    The result is independent of the file's order. Paths are truncated to `max_depth + 1` labels.
    """
    concepts = sorted(concepts, key=lambda concept: (concept.label, concept.id))
    index_by_id = {concept.id: index for index, concept in enumerate(concepts)}
    children: list[list[int]] = [[] for _ in concepts]
    for index, concept in enumerate(concepts):
        for parent in concept.parents:
            children[index_by_id[parent]].append(index)
    if labels := [node.label for node in concepts if len(node.parents) + node.is_top > 1]:
        diagnostics.add_warning(
            f"Concepts with several parents are kept once, nearest the top ({len(labels):,}): "
            f"{format_names(labels)}."
        )
    roots = _find_roots(concepts, children, diagnostics) if concepts else []
    visited = set(roots)
    queue = deque[tuple[int, TopicPath]]((root, (concepts[root].label,)) for root in roots)
    while queue:
        index, path = queue.popleft()
        yield concepts[index].line, path
        for child in children[index]:
            if child not in visited:
                visited.add(child)
                queue.append((child, (*path[:max_depth], concepts[child].label)))


def _find_roots(
    concepts: Sequence[Concept], children: list[list[int]], diagnostics: ImportDiagnostics
) -> list[int]:
    """Return the declared top concepts, and the first of each otherwise unreachable component."""
    graph = lists_to_csr(children).to_scipy(len(concepts))
    components: list[int] = connected_components(graph, connection="strong")[1].tolist()
    sizes = np.bincount(components)
    pairs = zip(concepts, sizes[components] > 1, strict=True)
    if labels := [node.label for node, in_cycle in pairs if in_cycle or node.id in node.parents]:
        diagnostics.add_warning(
            "Concepts that are their own ancestors lose the link that closes the cycle "
            f"({len(labels):,}): {format_names(labels)}."
        )
    roots = [index for index, concept in enumerate(concepts) if concept.is_top]
    reached = {components[root] for root in roots}
    for parent, child_indexes in enumerate(children):
        reached |= {components[child] for child in child_indexes} - {components[parent]}
    for index, component in enumerate(components):
        if component not in reached:
            reached.add(component)
            roots.append(index)
    return sorted(roots)
