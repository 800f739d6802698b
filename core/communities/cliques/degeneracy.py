"""Degeneracy ordering: a vertex order in which each vertex has few later neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.jit import kernel


class OrderedGraph(NamedTuple):
    """Adjacency lists `neighbours[starts[v]:starts[v + 1]]`, each sorted by `order`.

    The entries from `splits[v]` come after v in `order`, and number at most the degeneracy.
    """

    order: Indexes
    starts: Integers
    splits: Integers
    neighbours: Indexes


def order_by_degeneracy(graph: csr_array) -> OrderedGraph:
    """Order a symmetric graph with no diagonal by repeatedly removing a minimum-degree vertex."""
    if graph.shape[0] != graph.shape[1]:
        raise ValueError(f"The graph must be square, but has shape {graph.shape}.")
    if not graph.has_canonical_format:
        graph = graph.copy()
        graph.sum_duplicates()
    # Any other dtype or memory layout would recompile the kernels.
    starts = graph.indptr.astype(np.int64)
    neighbours = np.require(graph.indices, np.int32, ["C", "W"])
    degrees = starts[1:] - starts[:-1]
    order = degrees.argsort(kind="stable").astype(np.int32)
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    bucket_ends = np.bincount(degrees).cumsum()
    _peel_vertices(starts, neighbours, degrees, order, positions, bucket_ends)

    ordered = OrderedGraph(order, starts, np.empty_like(degrees), np.empty_like(neighbours))
    if not _sort_adjacency(neighbours, starts.copy(), ordered):
        raise ValueError("The graph must be symmetric, with no diagonal.")
    return ordered


@kernel
def _peel_vertices(
    starts: Integers,
    neighbours: Indexes,
    degrees: Integers,
    order: Indexes,
    positions: Indexes,
    bucket_ends: Integers,
) -> None:
    """Convert `order` from degree order to degeneracy order in place, in linear time.

    `order` stays sorted by `degrees`, which count the remaining neighbours but never fall below the
    current vertex's degree. `positions` is its inverse, and degree d ends at `bucket_ends[d]`.
    """
    for index in range(len(order)):
        vertex = order[index]
        for edge in range(starts[vertex], starts[vertex + 1]):
            neighbour = neighbours[edge]
            degree = degrees[neighbour]
            if degree > degrees[vertex]:
                bucket_start, position = bucket_ends[degree - 1], positions[neighbour]
                displaced = order[bucket_start]
                order[position], positions[displaced] = displaced, position
                order[bucket_start], positions[neighbour] = neighbour, bucket_start
                bucket_ends[degree - 1] += 1
                degrees[neighbour] -= 1


@kernel
def _sort_adjacency(neighbours: Indexes, ends: Integers, ordered: OrderedGraph) -> bool:
    """Append each vertex, in order, to its neighbours' lists, which currently end at `ends`.

    Return False for a self-loop, or for a list that would overflow because of an asymmetric edge.
    """
    order, starts, splits, sorted_neighbours = ordered
    for vertex in order:
        splits[vertex] = ends[vertex]
        for edge in range(starts[vertex], starts[vertex + 1]):
            neighbour = neighbours[edge]
            if neighbour == vertex or ends[neighbour] == starts[neighbour + 1]:
                return False
            sorted_neighbours[ends[neighbour]] = vertex
            ends[neighbour] += 1
    return True
