"""The geometry and labels of the thematic map, in SVG user units."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.api.console.filters import format_count
from coterie.core.analysis import layout
from coterie.service.communities import browse, themes
from coterie.service.communities.results import Community
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.snapshot import ServingSnapshot

WIDTH = 1080
COLOUR_COUNT = 12
MAX_DOTS = 560
MAX_DOTS_PER_THEME = 60
MAX_LABELLED_NODES = 30
LINKS_PER_NODE = 2

# These must match console.css.
FONT_SIZE, SMALL_FONT_SIZE, LINE_HEIGHT = 13, 11.5, 14
LABEL_WIDTH_EM, MAX_LABEL_LINES = 13, 3
MARGIN = 10


class Dot(NamedTuple):
    id: str
    tooltip: str
    x: float
    y: float
    radius: float


class Node(NamedTuple):
    """A disc with a label below it. The coordinates of `dots` are relative to its centre."""

    id: str
    tooltip: str
    lines: list[tuple[str, bool]]  # (text, is_heading)
    colour: int
    radius: float
    is_theme: bool = False
    dots: Sequence[Dot] = ()
    x: float = 0
    y: float = 0


class Drawing(NamedTuple):
    nodes: list[Node]
    edges: list[tuple[str, float, int]]  # (SVG path, stroke width, colour)
    width: int
    height: int


def assign_theme_colours(snapshot: ServingSnapshot) -> dict[str, int]:
    theme_ids = themes.group_cliques_by_theme(snapshot)
    return {theme_id: index % COLOUR_COUNT for index, theme_id in enumerate(theme_ids)}


@cache_per_snapshot()
def draw_themes(snapshot: ServingSnapshot) -> Drawing:
    """Draw each theme around its largest cliques, or as their hub if all can be labelled."""
    theme_cliques = themes.group_cliques_by_theme(snapshot)
    if sum(map(len, theme_cliques.values())) <= MAX_LABELLED_NODES:
        return _draw_hub_layout(snapshot, theme_cliques)
    return _draw_packed_layout(snapshot, theme_cliques)


def draw_communities(snapshot: ServingSnapshot, indices: list[int]) -> Drawing:
    """Draw and label the first MAX_LABELLED_NODES communities of `indices`."""
    indices = indices[:MAX_LABELLED_NODES]
    overlap = themes.compute_overlaps(snapshot, [[index] for index in indices])
    links = layout.select_top_edges(overlap, LINKS_PER_NODE)
    return _lay_out_nodes(_build_community_nodes(snapshot, indices), links)


def _build_community_nodes(snapshot: ServingSnapshot, indices: list[int]) -> list[Node]:
    colours = assign_theme_colours(snapshot)
    communities = [browse.describe_community(snapshot, index) for index in indices]
    median_size = float(np.median([community.size for community in communities]))
    return [
        Node(
            id=community.id,
            tooltip=f"{community.label}: {format_count(community.size, community.unit)}",
            lines=_wrap_label(community),
            colour=colours.get(community.parent or "", 0),
            radius=4 + 42 * _normalise_size(community.size, median_size),
        )
        for community in communities
    ]


def _build_theme_nodes(snapshot: ServingSnapshot) -> list[Node]:
    colours = assign_theme_colours(snapshot)
    return [
        Node(
            id=theme.id,
            tooltip=f"{theme.label}: {format_count(len(theme.children), 'community')}",
            lines=_wrap_label(theme),
            colour=colours[theme.id],
            radius=20 + 8 * math.sqrt(len(theme.children)),
            is_theme=True,
        )
        for theme in themes.list_themes(snapshot, len(colours)).themes
    ]


def _draw_hub_layout(snapshot: ServingSnapshot, theme_cliques: dict[str, list[int]]) -> Drawing:
    cliques = [clique for members in theme_cliques.values() for clique in members]
    overlap = themes.compute_overlaps(snapshot, [[clique] for clique in cliques])
    links = [
        (len(theme_cliques) + source, len(theme_cliques) + target, weight / 2)
        for source, target, weight in layout.select_top_edges(overlap, 1)
    ]
    links += [
        (hub, len(theme_cliques) + cliques.index(clique), 1.0)
        for hub, theme in enumerate(theme_cliques)
        for clique in themes.get_theme_cliques(snapshot, theme)
    ]
    nodes = _build_theme_nodes(snapshot) + _build_community_nodes(snapshot, cliques)
    return _lay_out_nodes(nodes, links)


def _draw_packed_layout(snapshot: ServingSnapshot, theme_cliques: dict[str, list[int]]) -> Drawing:
    # Dots are allocated by square root, so that a small theme stays visible beside a large one.
    scale = MAX_DOTS / sum(math.sqrt(len(cliques)) for cliques in theme_cliques.values())
    largest = {
        theme: cliques[: min(int(scale * math.sqrt(len(cliques))) or 1, MAX_DOTS_PER_THEME)]
        for theme, cliques in theme_cliques.items()
    }
    sizes = snapshot.model.communities.size
    median_size = float(np.median(sizes[np.concatenate(list(largest.values()))]))
    # The fewer dots there are, the larger each is drawn.
    zoom = min(2.5, (MAX_DOTS / sum(map(len, largest.values()))) ** 0.35)
    nodes = []
    for theme_node in _build_theme_nodes(snapshot):
        dot_cliques = largest[theme_node.id]
        dot_sizes = sizes[dot_cliques].tolist()
        radii = [zoom * (2 + 7.5 * _normalise_size(size, median_size)) for size in dot_sizes]
        centres, outer_radius = layout.pack_discs(radii)
        dots = [
            _build_dot(snapshot, clique, x, y, radius)
            for clique, (x, y), radius in zip(dot_cliques, centres.tolist(), radii, strict=True)
        ]
        nodes.append(theme_node._replace(radius=outer_radius + 4, dots=dots))
    groups = [themes.get_theme_cliques(snapshot, theme) for theme in theme_cliques]
    overlap = themes.compute_overlaps(snapshot, groups)
    return _lay_out_nodes(nodes, layout.select_top_edges(overlap, LINKS_PER_NODE))


def _normalise_size(size: int, median_size: float) -> float:
    """Map `size` to [0, 1). It saturates, since topic communities can be 100 times larger."""
    return size / (size + 2 * median_size + 1)


def _build_dot(snapshot: ServingSnapshot, clique: int, x: float, y: float, radius: float) -> Dot:
    community = browse.describe_community(snapshot, clique)
    tooltip = f"{community.label}: {format_count(community.size, community.unit)}"
    return Dot(community.id, tooltip, x, y, radius)


def _lay_out_nodes(nodes: list[Node], links: list[layout.WeightedEdge]) -> Drawing:
    sizes = np.array([_measure_node(node) for node in nodes])
    centres = layout.lay_out_boxes(sizes, links, WIDTH)
    centres[:, 0] -= (centres - sizes / 2)[:, 0].min()
    tops = (centres - sizes / 2)[:, 1] + MARGIN / 2
    nodes = [
        node._replace(x=float(x), y=float(top) + node.radius)
        for node, x, top in zip(nodes, centres[:, 0], tops, strict=True)
    ]
    max_weight = max((weight for *_, weight in links), default=1)
    edges = []
    for source, target, weight in links:
        path = _format_edge_path(nodes[source], nodes[target])
        edges.append((path, 0.8 + 2.7 * weight / max_weight, nodes[target].colour))
    return Drawing(nodes, edges, *map(math.ceil, (centres + sizes / 2).max(axis=0)))


def _measure_node(node: Node) -> tuple[float, float]:
    label = max(
        _measure_text(line) * (FONT_SIZE if is_heading else SMALL_FONT_SIZE)
        for line, is_heading in node.lines
    )
    height = 2 * node.radius + LINE_HEIGHT * len(node.lines) + 4
    return max(2 * node.radius, label) + MARGIN, height + MARGIN


def _format_edge_path(source: Node, target: Node) -> str:
    x = (source.x + target.x) / 2 + (target.y - source.y) / 8
    y = (source.y + target.y) / 2 - (target.x - source.x) / 8
    return f"M{source.x:.0f} {source.y:.0f}Q{x:.0f} {y:.0f} {target.x:.0f} {target.y:.0f}"


def _wrap_label(community: Community) -> list[tuple[str, bool]]:
    """Wrap the label's first feature on up to two lines, and add as many others as fit."""
    first, *others = community.label.split(" · ")
    first = first.strip() or community.id
    wrap_width = max(1, int(len(first) * LABEL_WIDTH_EM / _measure_text(first)))
    head, *rest = textwrap.wrap(first, wrap_width) or [""]
    heading = [head, " ".join(rest)] if rest else [head]
    lines = [(_truncate_line(line, LABEL_WIDTH_EM), True) for line in heading]
    small_width_em = LABEL_WIDTH_EM * (FONT_SIZE / SMALL_FONT_SIZE)
    lines += [(_truncate_line(line, small_width_em), False) for line in others]
    return lines[:MAX_LABEL_LINES]


def _truncate_line(line: str, max_width_em: float) -> str:
    if _measure_text(line) <= max_width_em + 1:
        return line
    line = line[: 4 * LABEL_WIDTH_EM]
    while _measure_text(line) > max_width_em:
        line = line[:-1]
    return f"{line.rstrip()}…"


def _measure_text(text: str) -> float:
    """Overestimate the width in em, since the font depends on the browser."""
    return sum(map(_measure_character, text))


def _measure_character(character: str) -> float:
    if character in "MWmw@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.05
    if character in " .,'-Iijlft":
        return 0.4
    return 0.76 if character.isupper() else 0.67
