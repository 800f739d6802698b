"""Themes: at most MAX_THEMES overlapping groups of similar cliques, for browsing."""

import numpy as np
from scipy.sparse import csr_array, hstack

from coterie.core.runtime.arrays import Floats, Integers, Mask
from coterie.core.runtime.progress import Progress, split_by_cost
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, from_scipy, select_row_top_k, take_rows
from coterie.core.sparse.products import multiply_top_k

MAX_THEMES = 30
# Only this many cliques are clustered. The others are assigned to the nearest centroids.
MAX_SEED_CLIQUES = 1_500
KNN_NEIGHBOURS = 8
# A group with a larger share of the cliques is clustered again.
MAX_GROUP_SHARE = 0.2
# The entries kept from a clique's features, and from each of its profiles.
VECTOR_TOP_K = 30
# A clique also joins the themes whose similarity is at least this fraction of its best.
MIN_SIMILARITY_RATIO = 0.75
THEMES_PER_CLIQUE = 3
CLIQUES_PER_BLOCK = 10_000
_EPSILON = 1e-6


def find_themes(
    features: CsrMatrix,
    size: Integers,
    is_eligible: Mask,
    progress: Progress,
    profiles: CsrMatrix | None = None,
    topic_profiles: CsrMatrix | None = None,
) -> CsrMatrix:
    """Return each theme's communities by descending cosine similarity to its centroid.

    Each eligible community is in at least one theme. Similarity also uses the member profiles, so
    disjoint cliques can be grouped. Themes are ordered by their largest primary clique.
    """
    cliques = np.flatnonzero(is_eligible)
    if not len(cliques):
        return csr.create_empty_csr(0)
    cliques = cliques[np.argsort(-size[cliques], kind="stable")]
    seed_count = min(len(cliques), MAX_SEED_CLIQUES)
    seeds = cliques[np.linspace(0, len(cliques) - 1, seed_count).astype(int)]
    matrices = [matrix for matrix in (features, profiles, topic_profiles) if matrix is not None]
    idfs = [_compute_column_idf(matrix, seeds) for matrix in matrices]
    vectors = _build_vectors(matrices, idfs, seeds)
    groups = _merge_small_groups(_cluster_louvain(vectors, progress), vectors)
    centroids = from_scipy(_sum_groups(groups, vectors)).normalise_l2().to_scipy(vectors.shape[1])
    clique_themes = csr.stack_rows(
        _select_nearest_themes(_build_vectors(matrices, idfs, cliques[start:end]) @ centroids.T)
        for start, end in split_by_cost(np.ones_like(cliques), CLIQUES_PER_BLOCK, progress)
    )
    primary_themes = clique_themes.columns[clique_themes.starts[:-1]]
    used_themes, first_cliques = np.unique(primary_themes, return_index=True)
    order = used_themes[np.argsort(first_cliques)].astype(np.int64)
    themes = take_rows(clique_themes.transpose(len(groups)), order)
    return select_row_top_k(themes._replace(columns=cliques[themes.columns].astype(np.int32)))


def find_primary_themes(themes: CsrMatrix, community_count: int) -> Integers:
    """Return each community's most similar theme, or -1."""
    order = np.argsort(-themes.weights, kind="stable")
    communities, first_entries = np.unique(themes.columns[order], return_index=True)
    primary_themes = np.full(community_count, -1, np.int64)
    primary_themes[communities] = themes.get_row_indexes()[order[first_entries]]
    return primary_themes


def _compute_column_idf(matrix: CsrMatrix, rows: Integers) -> Floats:
    width = int(matrix.columns.max(initial=0)) + 1
    row_counts = np.bincount(take_rows(matrix, rows).columns, minlength=width)
    return np.log((len(rows) + 2) / (row_counts + 1)).astype(np.float32)


def _build_vectors(matrices: list[CsrMatrix], idfs: list[Floats], cliques: Integers) -> csr_array:
    """Return a unit vector per clique, in which its non-empty rows of `matrices` weigh equally."""
    blocks = []
    for matrix, idf in zip(matrices, idfs, strict=True):
        rows = take_rows(matrix, cliques)
        rows = rows._replace(weights=np.sqrt(np.abs(rows.weights)) * idf[rows.columns])
        blocks.append(select_row_top_k(rows, VECTOR_TOP_K).normalise_l2().to_scipy(len(idf)))
    vectors = csr_array(hstack(blocks, format="csr"))
    return from_scipy(vectors).normalise_l2().to_scipy(vectors.shape[1])


def _cluster_louvain(vectors: csr_array, progress: Progress) -> list[list[int]]:
    """Cluster the k-nearest-neighbour graph, which has no hubs to attract most of the cliques."""
    import networkx  # Slow to import, and every process imports this module.

    neighbours = multiply_top_k(vectors, vectors.T.tocsr(), KNN_NEIGHBOURS + 1, progress)
    neighbours = neighbours.drop_diagonal()
    edges = neighbours.get_row_indexes(), neighbours.columns, neighbours.weights
    graph = networkx.empty_graph(vectors.shape[0])
    graph.add_weighted_edges_from(zip(*(array.tolist() for array in edges), strict=True))
    groups = []
    for group in networkx.community.louvain_communities(graph, seed=0):
        if len(group) > max(MAX_GROUP_SHARE * len(graph), 2 * KNN_NEIGHBOURS):
            groups += networkx.community.louvain_communities(graph.subgraph(group), seed=0)
        else:
            groups.append(group)
    return sorted(map(sorted, groups))


def _merge_small_groups(groups: list[list[int]], vectors: csr_array) -> list[list[int]]:
    """Merge the smallest group into the one with the best mean similarity, down to MAX_THEMES."""
    sums = _sum_groups(groups, vectors)
    products = (sums @ sums.T).toarray()
    sizes = np.array([len(group) for group in groups], np.float64)
    for _ in range(len(groups) - MAX_THEMES):
        source = int(np.argmin(sizes))
        sizes[source] = np.inf
        # If all products are 0, _EPSILON selects the next smallest group.
        target = int(np.argmax((products[source] + _EPSILON) / sizes))
        products[target] += products[source]
        products[:, target] += products[:, source]
        groups[target], groups[source] = groups[target] + groups[source], []
        sizes[target] = len(groups[target])
    return [group for group in groups if group]


def _sum_groups(groups: list[list[int]], vectors: csr_array) -> csr_array:
    rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    shape = len(groups), vectors.shape[0]
    return csr_array(csr.build_indicator_matrix(rows, np.concatenate(groups), shape) @ vectors)


def _select_nearest_themes(products: csr_array) -> CsrMatrix:
    """Return each clique's themes, best first. All-zero rows are assigned round-robin."""
    similarity = products.toarray()
    unmatched = np.flatnonzero(~similarity.any(axis=1))
    similarity[unmatched, unmatched % similarity.shape[1]] = _EPSILON
    similarity[similarity < MIN_SIMILARITY_RATIO * similarity.max(axis=1, keepdims=True)] = 0
    return select_row_top_k(from_scipy(csr_array(similarity)), THEMES_PER_CLIQUE)
