"""Agglomerative clustering of document vectors into a shallow tree.

Clusters are compared by cosine. By Euclidean distance, the mean of many unrelated short texts is
close to all of them, and absorbs them.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.runtime.progress import Progress, split_by_cost
from coterie.core.sparse.csr import build_indicator_matrix

type ClusterPath = tuple[int, ...]

LSA_DIMENSIONS = 100
SVD_SAMPLE_SIZE = 10_000
MAX_CENTROIDS = 400
KMEANS_ITERATIONS = 20
CONSENSUS_RUNS = 5
MAX_ROOT_TOPICS = 18
MAX_FAN_OUT = 10
LEAF_COUNT_FACTOR = 2.25  # times the square root of the number of documents
MIN_MEAN_LEAF_SIZE = 6
MIN_LEAF_SIZE = 3
COSINES_PER_BLOCK = 4_000_000
MERGE_TOLERANCE = 1e-4


def cluster_documents(
    vectors: csr_array, progress: Progress, seed: int = 0
) -> dict[ClusterPath, Integers]:
    """Return the rows of each leaf, keyed by its index among its siblings at each level."""
    leaves_per_item = min(LEAF_COUNT_FACTOR / math.sqrt(vectors.shape[0]), 1 / MIN_MEAN_LEAF_SIZE)
    # Rounding depends on the order of summation, so the thread count would change the tree.
    with threadpool_limits(1):
        points = _embed_lsa(vectors, seed)
        leaves, leaf_roots = list[Integers](), list[int]()
        for root, rows in enumerate(_find_root_clusters(points, progress, seed)):
            progress.check_cancelled()
            groups = _split_points(points[rows], max(round(leaves_per_item * len(rows)), 1), seed)
            min_size = min(MIN_LEAF_SIZE, max(map(len, groups)))
            leaves += [rows[group] for group in groups if len(group) >= min_size]
            leaf_roots += [root] * (len(leaves) - len(leaf_roots))
        # One reassignment across the roots corrects their boundaries. More would blur the topics.
        nearest = _assign_to_centroids(points, _sum_groups(points, leaves), progress)
        leaves = _group_by_label(nearest)
        roots = _group_by_label(np.array(leaf_roots)[np.unique(nearest)])
        return {path: leaves[i] for path, i in _nest_leaves(_sum_groups(points, leaves), roots)}


def _embed_lsa(vectors: csr_array, seed: int) -> Floats:
    """Embed by latent semantic analysis, so that related texts are close without shared terms."""
    sample = np.random.default_rng(seed).permutation(vectors.shape[0])[:SVD_SAMPLE_SIZE]
    dimensions = min(LSA_DIMENSIONS, *vectors.shape)
    axes = randomized_svd(vectors[sample], dimensions, n_iter=4, random_state=seed)[2]
    return np.asarray(normalize(vectors @ axes.T))


def _find_root_clusters(points: Floats, progress: Progress, seed: int) -> list[Integers]:
    """Return the consensus of several clusterings, since a poor one would affect every subtopic."""
    k = min(MAX_ROOT_TOPICS, round(math.sqrt(len(points) / 2)))
    if len(points) <= MAX_CENTROIDS:
        return _split_points(points, k, seed)
    votes = np.zeros((len(points), CONSENSUS_RUNS * k), np.float32)
    for run in range(CONSENSUS_RUNS):
        progress.check_cancelled()
        for index, group in enumerate(_split_points(points, k, seed * CONSENSUS_RUNS + run)):
            votes[group, run * k + index] = 1
    return _refine_kmeans(points, _sum_groups(points, _split_points(normalize(votes), k, seed)))


def _split_points(points: Floats, k: int, seed: int) -> list[Integers]:
    """Return at most `k` groups, agglomerated from `points` or, if many, from k-means centroids."""
    sums = points
    if len(points) > MAX_CENTROIDS:
        kmeans = MiniBatchKMeans(MAX_CENTROIDS, init="random", n_init=1, max_iter=5)
        labels = kmeans.set_params(random_state=seed).fit_predict(points)
        sums = _sum_groups(points, _group_by_label(labels))
    return _refine_kmeans(points, _sum_groups(sums, _agglomerate_ward(sums, k)))


def _refine_kmeans(points: Floats, sums: Floats) -> list[Integers]:
    """Run spherical k-means from the cluster `sums`, to correct bad merges."""
    for _ in range(KMEANS_ITERATIONS):
        groups = _group_by_label((points @ normalize(sums).T).argmax(axis=1))
        sums, previous_sums = _sum_groups(points, groups), sums
        if np.array_equal(sums, previous_sums):
            break
    return groups


def _agglomerate_ward(sums: Floats, k: int) -> list[Integers]:
    """Cluster by spherical Ward's method. Each input cluster is the sum of its points.

    The norm of a sum is the total cosine of its points with their centroid. Each step merges the
    pair with the least loss of norm. Pairs with no loss merge even below `k` clusters.
    """
    products = sums.astype(np.float64) @ sums.T
    squares = products.diagonal()
    labels = np.arange(len(sums))

    def compute_losses(cluster: int) -> Floats:
        merged = np.sqrt(np.maximum(squares[cluster] + squares + 2 * products[cluster], 0))
        losses: Floats = np.sqrt(squares[cluster]) + np.sqrt(squares) - merged
        losses[labels != np.arange(len(sums))] = losses[cluster] = np.inf
        return losses

    costs = np.array([compute_losses(cluster) for cluster in range(len(sums))], np.float32)
    for remaining in range(len(sums), 1, -1):
        target, source = divmod(int(costs.argmin()), len(sums))
        if remaining <= k and costs[target, source] > MERGE_TOLERANCE:
            break
        products[target] += products[source]
        products[:, target] += products[:, source]
        labels[labels == source] = target
        costs[source] = costs[:, source] = np.inf
        costs[target] = costs[:, target] = compute_losses(target)
    return _group_by_label(labels)


def _nest_leaves(sums: Floats, groups: list[Integers]) -> Iterator[tuple[ClusterPath, int]]:
    """Yield the path of each leaf in `groups`, adding levels where `MAX_FAN_OUT` is exceeded."""
    for index, group in enumerate(groups):
        if len(group) == 1:
            yield (index,), int(group[0])
            continue
        subgroups = list(np.arange(len(group))[:, None])
        if len(group) > MAX_FAN_OUT:
            merged = _agglomerate_ward(sums[group], min(math.isqrt(len(group)) + 1, MAX_FAN_OUT))
            subgroups = merged if len(merged) > 1 else subgroups
        for path, leaf in _nest_leaves(sums, [group[subgroup] for subgroup in subgroups]):
            yield (index, *path), leaf


def _assign_to_centroids(points: Floats, sums: Floats, progress: Progress) -> Integers:
    centroids = normalize(sums).T
    spans = split_by_cost(np.full(len(points), len(sums)), COSINES_PER_BLOCK, progress)
    return np.concatenate([(points[start:end] @ centroids).argmax(axis=1) for start, end in spans])


def _group_by_label(labels: Integers) -> list[Integers]:
    """Return the indexes that have each label, in label order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _sum_groups(points: Floats, groups: list[Integers]) -> Floats:
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    members = build_indicator_matrix(labels, np.concatenate(groups), (len(groups), len(points)))
    return np.asarray(members @ points)
