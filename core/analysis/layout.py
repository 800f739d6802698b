"""Graph layout: networkx's spring layout, followed by overlap removal."""

import math

import numpy as np
from numpy.typing import NDArray

type Matrix = NDArray[np.float64]
type WeightedEdge = tuple[int, int, float]

# The share of a drawing's area that boxes should cover.
TARGET_DENSITY = 0.66
LAYOUT_ATTEMPTS = 3
BOX_GRID_STEP = 8
DISC_GRID_STEP = 1.25
DISC_GAP = 1.2


def select_top_edges(overlap: Matrix, per_node: int) -> list[WeightedEdge]:
    """Return the union of each node's `per_node` heaviest edges in the matrix `overlap`."""
    weights = overlap * (1 - np.eye(len(overlap)))
    pairs = {
        (min(source, target), max(source, target))
        for source, row in enumerate(weights)
        for target in np.argsort(-row, kind="stable")[:per_node].tolist()
        if row[target] > 0
    }
    return [(source, target, float(weights[source, target])) for source, target in sorted(pairs)]


def lay_out_boxes(sizes: Matrix, edges: list[WeightedEdge], width: int) -> Matrix:
    """Return the centres of boxes of `sizes` (width, height), with x in [0, `width`] and y >= 0.

    Of LAYOUT_ATTEMPTS layouts, choose the lowest product of total edge length and height.
    """

    def compute_cost(centres: Matrix) -> float:
        length = sum(math.dist(centres[source], centres[target]) for source, target, _ in edges)
        return float((length + 1) * (centres + sizes / 2)[:, 1].max())

    layouts = (_compute_spring_layout(len(sizes), edges, seed) for seed in range(LAYOUT_ATTEMPTS))
    return min((_resolve_overlaps(sizes, layout, width) for layout in layouts), key=compute_cost)


def _resolve_overlaps(sizes: Matrix, positions: Matrix, width: int) -> Matrix:
    """Move each box in turn to the free grid point nearest to its scaled position."""
    area = float(sizes.prod(axis=1).sum()) / TARGET_DENSITY
    area = max(area, min(2 * area, width**2 / 2))  # Spread a small graph out.
    layout_width = min(width, math.sqrt(2 * area))
    targets = (positions - 0.5) * ((layout_width, area / layout_width) - sizes).clip(0)
    targets += width / 2, area / layout_width / 2
    centres = np.zeros_like(sizes)
    xs = np.arange(0, width, BOX_GRID_STEP)
    for box, (box_width, box_height) in enumerate(sizes):
        bottom = max(area / layout_width, (centres + sizes / 2)[:box, 1].max(initial=0))
        ys = np.arange(box_height / 2, bottom + box_height, BOX_GRID_STEP)
        cost = np.add.outer((xs - targets[box, 0]) ** 2, (ys - targets[box, 1]) ** 2)
        cost[abs(xs - width / 2) > (width - box_width) / 2] = np.inf
        for (x, y), (dx, dy) in zip(centres[:box], (sizes[:box] + sizes[box]) / 2, strict=True):
            cost[np.ix_(abs(xs - x) < dx, abs(ys - y) < dy)] = np.inf
        column, row = np.unravel_index(cost.argmin(), cost.shape)
        centres[box] = xs[column], ys[row]
    centres[:, 1] -= (centres - sizes / 2)[:, 1].min()
    return centres


def pack_discs(radii: list[float]) -> tuple[Matrix, float]:
    """Return the centres of discs packed around the origin, and the enclosing radius."""
    padded = np.array(radii) + DISC_GAP
    extent = 2 * math.sqrt((padded**2).sum())
    axis = np.arange(-extent, extent, DISC_GRID_STEP)
    grid = np.add.outer(axis, 1j * axis).ravel()
    grid = grid[np.argsort(abs(grid), kind="stable")]
    clearance = np.full(len(grid), np.inf)
    positions = []
    for radius in padded:
        positions.append(grid[np.argmax(clearance >= radius)])
        clearance = np.minimum(clearance, abs(grid - positions[-1]) - radius)
    centres = np.array(positions)
    enclosing_radii = (abs(grid[: len(grid) // 8, None] - centres) + padded).max(axis=1)
    centres -= grid[enclosing_radii.argmin()]
    return np.column_stack([centres.real, centres.imag]), float(enclosing_radii.min())


def _compute_spring_layout(node_count: int, edges: list[WeightedEdge], seed: int) -> Matrix:
    """Return ranks on each axis, scaled to (0, 1), so that an outlier cannot compress the rest."""
    import networkx  # Slow to import, and every process imports this module.

    graph = networkx.empty_graph(node_count)
    graph.add_weighted_edges_from(edges)
    positions = networkx.spring_layout(graph, k=0.6 / math.sqrt(node_count), seed=seed)
    coordinates = np.array([positions[node] for node in range(node_count)])
    return (coordinates.argsort(axis=0).argsort(axis=0) + 0.5) / node_count
