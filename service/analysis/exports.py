"""Export of a model's feature graphs and communities as GraphML, node-link JSON and CSV."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.core.model.recipe import MiningKey
from coterie.core.runtime.arrays import Integers
from coterie.core.serving.extension import count_items
from coterie.core.sparse.csr import take_rows
from coterie.service.communities import browse
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Json
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.snapshot import ServingSnapshot

# networkx holds the whole graph, and then the whole document, in a web worker's memory.
MAX_NODES_AND_EDGES = 100_000
CHUNK_CHARACTERS = 1 << 16

_COMMUNITY_FIELDS = ("label", *MiningKey._fields, "size", "parent")
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Spreadsheets in some locales also start a cell at a semicolon or a tab, quoted or not.
_FORMULA_PATTERN = re.compile(r'(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|")*[-=+@\uff0d\uff1d\uff0b\uff20])')


@dataclass(frozen=True)
class ExportOptions:
    mining: browse.MiningFilter
    largest: int | None = None  # only this many communities, and only their features
    communities: bool = True  # whether a graph has community nodes


def export_graphml(snapshot: ServingSnapshot, options: ExportOptions) -> bytes:
    import networkx

    document = io.BytesIO()
    networkx.write_graphml_xml(_build_graph(snapshot, options), document, named_key_ids=True)
    return document.getvalue()


def export_node_link(snapshot: ServingSnapshot, options: ExportOptions) -> Json:
    import networkx

    document: Json = networkx.node_link_data(_build_graph(snapshot, options), edges="edges")
    return document


def export_communities_csv(snapshot: ServingSnapshot, options: ExportOptions) -> Iterator[str]:
    """Yield chunks of a CSV file with a row for each feature of each community."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("id", *_COMMUNITY_FIELDS, "feature_id", "feature_label", "weight"))
    selected = browse.select_communities(snapshot, options.mining.compute_mask(snapshot))
    for index in selected[: options.largest].tolist():
        community = browse.describe_community(snapshot, index)
        cells = [_escape_csv_cell(getattr(community, name)) for name in ("id", *_COMMUNITY_FIELDS)]
        features = [[*vars(feature).values()] for feature in community.features]
        for feature_cells in features or [[None] * 3]:
            writer.writerow([*cells, *map(_escape_csv_cell, feature_cells)])
        if buffer.tell() > CHUNK_CHARACTERS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _build_graph(snapshot: ServingSnapshot, options: ExportOptions) -> Any:
    """Each mining has its own feature nodes, since each weights the same pair differently."""
    import networkx

    mining_mask = options.mining.compute_mask(snapshot)
    selected = browse.select_communities(snapshot, mining_mask)[: options.largest]
    subgraphs = {
        mining: _select_subgraph(snapshot, mining, selected, all_edges=options.largest is None)
        for mining in np.flatnonzero(mining_mask).tolist()
    }
    count = sum(len(features) + len(edges) for features, edges in subgraphs.values())
    if options.communities:
        count += int((np.diff(snapshot.model.communities.features.starts)[selected] + 2).sum())
    if count > MAX_NODES_AND_EDGES:
        reason = (
            f"must be given, or be lower: the graph has about {count:,} nodes and edges, and an "
            f"export holds {MAX_NODES_AND_EDGES:,}. A filter or communities=false also helps"
        )
        raise InvalidInputError([("largest", reason)])
    graph = networkx.Graph()
    for mining, (features, edges) in subgraphs.items():
        _add_features(graph, snapshot, mining, features, edges)
    if options.communities:
        _add_communities(graph, snapshot, selected.tolist())
    return graph


def _select_subgraph(
    snapshot: ServingSnapshot, mining: int, selected: Integers, all_edges: bool
) -> tuple[Integers, Integers]:
    """Return the visible features of the `selected` communities, and the edges between them."""
    communities, result = snapshot.model.communities, snapshot.model.mining_results[mining]
    edges = result.edges + snapshot.layout.get_offset(result.config.kind)
    selected = selected[communities.mining_index[selected] == mining]
    included = np.zeros(snapshot.layout.total, np.bool_)
    included[take_rows(communities.features, selected).columns] = True
    if all_edges:
        included[edges] = True
    included &= snapshot.serving_model.visible_features
    return np.flatnonzero(included), np.flatnonzero(included[edges].all(axis=1))


def _add_features(
    graph: Any, snapshot: ServingSnapshot, mining: int, features: Integers, edges: Integers
) -> None:
    result = snapshot.model.mining_results[mining]
    offset = snapshot.layout.get_offset(result.config.kind)
    for feature in features.tolist():
        graph.add_node(
            _format_node_id(snapshot, mining, feature),
            kind="feature",
            feature=_sanitise_xml(snapshot.features.get_id(feature)),
            label=_sanitise_xml(snapshot.features.get_label(feature)),
            size=int(result.frequency[feature - offset]),
            **result.config.key._asdict(),
        )
    pairs, weights = (result.edges[edges] + offset).tolist(), result.edge_weights[edges].tolist()
    for pair, weight in zip(pairs, weights, strict=True):
        node_ids = (_format_node_id(snapshot, mining, feature) for feature in pair)
        graph.add_edge(*node_ids, kind="together", weight=weight)


def _add_communities(graph: Any, snapshot: ServingSnapshot, selected: list[int]) -> None:
    for index in selected:
        community = browse.describe_community(snapshot, index)
        values = {name: _sanitise_xml(getattr(community, name)) for name in _COMMUNITY_FIELDS}
        values = {name: value for name, value in values.items() if value is not None}
        graph.add_node(community.id, kind="community", **values)
        mining = snapshot.model.communities.mining_index[index]
        for feature, weight in snapshot.features.list_visible(index):
            node_id = _format_node_id(snapshot, mining, feature)
            graph.add_edge(community.id, node_id, kind="describes", weight=weight)
    for child, parent in list(graph.nodes(data="parent")):
        if parent in graph:
            graph.add_edge(parent, child, kind="contains", weight=1.0)


def _format_node_id(snapshot: ServingSnapshot, mining: int, feature: int) -> str:
    """Use the feature's index without spare item slots. Its id could equal a community's id."""
    if feature >= snapshot.layout.items:
        feature -= _count_spare_slots(snapshot)
    return f"f{mining}.{feature}"


@cache_per_snapshot()
def _count_spare_slots(snapshot: ServingSnapshot) -> int:
    return snapshot.layout.items - count_items(snapshot.model)


def _sanitise_xml(value: Any) -> Any:
    """XML cannot represent most control characters, even escaped."""
    return _INVALID_XML_PATTERN.sub("\ufffd", value) if isinstance(value, str) else value


def _escape_csv_cell(value: Any) -> Any:
    return _FORMULA_PATTERN.sub(r"\1'", _sanitise_xml(value)) if isinstance(value, str) else value
