import tracemalloc
from itertools import combinations, pairwise
from unittest import mock

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from benchmarks.graphs import (
    build_basket_graph,
    build_undirected_graph,
    read_clique_counts,
    read_graph,
)
from coterie.core.communities.cliques import enumeration
from coterie.core.communities.cliques.degeneracy import order_by_degeneracy
from coterie.core.communities.cliques.enumeration import find_maximal_cliques


@st.composite
def draw_small_graph(draw):
    vertices = draw(st.integers(0, 24))
    density = draw(st.sampled_from([0.05, 0.2, 0.5, 0.8, 0.95]))
    return to_adjacency(nx.gnp_random_graph(vertices, density, seed=draw(st.integers(0, 10_000))))


def to_adjacency(graph):
    return build_undirected_graph(len(graph), list(graph.edges))


def build_near_clique(size, seed):
    """Return a shuffled clique with 4 edges removed, plus 20 partly connected vertices."""
    generator = np.random.default_rng(seed)
    edges = generator.permutation(list(combinations(range(size), 2)))[4:].tolist()
    for vertex in range(size, size + 20):
        density = generator.choice([0.05, 0.5, 0.9])
        edges += [(vertex, other) for other in np.flatnonzero(generator.random(vertex) < density)]
    return build_undirected_graph(size + 20, generator.permutation(size + 20)[np.array(edges)])


def list_cliques(graph):
    cliques = []
    for starts, members in find_maximal_cliques(graph):
        assert (starts.dtype, members.dtype) == (np.int64, np.int32)
        assert (starts[0], starts[-1]) == (0, len(members))
        cliques += [sorted(members[start:end].tolist()) for start, end in pairwise(starts)]
    return cliques


def list_reference_cliques(graph):
    return sorted(map(sorted, nx.find_cliques(nx.from_scipy_sparse_array(graph))))


def count_cliques(graph):
    return sum(len(batch.starts) - 1 for batch in find_maximal_cliques(graph))


def patch_batch_size(members):
    return mock.patch.multiple(enumeration, MIN_BATCH_MEMBERS=members, MAX_BATCH_MEMBERS=members)


@given(draw_small_graph())
def test_finds_the_same_cliques_as_networkx(graph):
    assert sorted(list_cliques(graph)) == list_reference_cliques(graph)


@pytest.mark.parametrize("size", [63, 64, 65, 66, 67, 68, 128, 129, 130, 131, 132, 200])
def test_neighbourhoods_may_span_several_words(size):
    graph = build_near_clique(size, seed=size)
    cliques = list_cliques(graph)
    assert sorted(cliques) == list_reference_cliques(graph)
    with patch_batch_size(50):
        assert list_cliques(graph) == cliques


@given(draw_small_graph(), st.integers(1, 12))
def test_batch_size_changes_neither_the_cliques_nor_their_order(graph, members):
    cliques = list_cliques(graph)
    with patch_batch_size(members):
        assert list_cliques(graph) == cliques


@given(draw_small_graph())
def test_no_vertex_has_more_later_neighbours_than_its_core_number(graph):
    ordered = order_by_degeneracy(graph)
    cores = nx.core_number(nx.from_scipy_sparse_array(graph))
    later = ordered.starts[1:] - ordered.splits
    assert all(later[vertex] <= core for vertex, core in cores.items())


def test_an_empty_graph_has_no_cliques():
    assert list_cliques(build_undirected_graph(0, [])) == []


def test_isolated_vertices_are_cliques_of_one():
    assert sorted(list_cliques(build_undirected_graph(4, [(1, 2)]))) == [[0], [1, 2], [3]]


def test_weights_duplicates_and_entry_order_are_ignored():
    indices, indptr = np.array([2, 1, 1, 0, 0], np.int64), np.array([0, 3, 4, 5], np.int64)
    graph = csr_array(([0.5, 1, -1, 0, 3], indices, indptr), shape=(3, 3))
    assert list_cliques(graph) == list_cliques(build_undirected_graph(3, [(0, 1), (0, 2)]))
    assert graph.indices.tolist() == [2, 1, 1, 0, 0]


@pytest.mark.parametrize("rows", [[[0, 1], [0, 0]], [[1, 1], [1, 0]], [[0, 1, 0], [1, 0, 0]]])
def test_rejects_a_matrix_that_is_not_a_simple_graph(rows):
    with pytest.raises(ValueError, match="The graph must be"):
        list_cliques(csr_array(rows))


def test_batches_start_small_and_stay_bounded_with_exponentially_many_cliques():
    batches = find_maximal_cliques(to_adjacency(nx.complete_multipartite_graph(*[3] * 30)))
    sizes = [len(next(batches).members) for _ in range(12)]
    assert 0 < sizes[0] <= enumeration.MIN_BATCH_MEMBERS + 30
    assert max(sizes) <= enumeration.MAX_BATCH_MEMBERS + 30


def test_a_huge_clique_is_read_once_over_several_batches():
    size = 2000
    batches = list(find_maximal_cliques(csr_array(~np.eye(size, dtype=bool))))
    assert [len(batch.members) for batch in batches if len(batch.members)] == [size]
    assert len(batches[0].members) == 0
    assert len(batches) < 50  # Reading its edges again for each vertex would take over 300.


def test_a_large_graph_with_hubs_needs_little_memory():
    leaves = np.arange(3, 100_003)
    hub_edges = [np.column_stack([leaves, np.full_like(leaves, hub)]) for hub in range(3)]
    graph = build_undirected_graph(100_003, np.concatenate([[(0, 1), (1, 2)], *hub_edges]))
    assert count_cliques(graph) == 2 * len(leaves)
    tracemalloc.start()
    try:
        count_cliques(graph)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000


def test_counts_of_the_public_graphs(public_data):
    directory = public_data / "graphs"
    counts = read_clique_counts(directory)
    assert {name: count_cliques(read_graph(directory, name)) for name in counts} == counts


def test_count_of_the_retail_graph(public_data):
    graph = build_basket_graph(public_data / "retail/events.csv.gz", threshold=0.15, min_baskets=5)
    isolated = np.count_nonzero(np.diff(graph.indptr) == 0)
    assert count_cliques(graph) - isolated == 58_044
