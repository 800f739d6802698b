"""Matching a community to those of another model by the Jaccard similarity of their features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core.runtime.arrays import Indexes, Mask
from coterie.core.sparse.csr import CsrMatrix

MIN_SUCCESSOR_JACCARD = 0.5


def compute_jaccard(intersection_size: Any, first_size: Any, second_size: Any) -> Any:
    """Return the Jaccard similarity from set sizes, as numbers or arrays. Two empty sets give 0."""
    union_size = first_size + second_size - intersection_size
    return intersection_size / (union_size + (union_size == 0))


def compute_row_jaccard(features: CsrMatrix, in_set: Mask, set_size: int) -> NDArray[np.float64]:
    """Compare each row with a set of `set_size` features; `in_set` marks those that are columns."""
    intersection_sizes = np.diff(features.filter_entries(in_set[features.columns]).starts)
    return np.asarray(compute_jaccard(intersection_sizes, np.diff(features.starts), set_size))


def find_successors(features: CsrMatrix, parent: Indexes, in_set: Mask, set_size: int) -> list[int]:
    """Return the communities that are similar to a former one's feature set, most similar first.

    The best match's ancestors are excluded: they are similar too, but represent more visitors.
    """
    similarity = compute_row_jaccard(features, in_set, set_size)
    similar = np.flatnonzero(similarity >= MIN_SUCCESSOR_JACCARD)
    successors: list[int] = similar[np.argsort(-similarity[similar], kind="stable")].tolist()
    ancestors = get_path_from_root(parent, successors[0])[:-1] if successors else []
    return [community for community in successors if community not in ancestors]


def get_path_from_root(parent: Indexes, node: int) -> list[int]:
    """Return the ancestors of `node`, root first, and then `node`. For -1 the path is empty."""
    path = []
    while node >= 0:
        path.append(node)
        node = int(parent[node])
    return path[::-1]


def include_descendants(parent: Indexes, communities: list[int]) -> list[int]:
    subtree, level = set(communities), communities
    while level:
        level = np.flatnonzero(np.isin(parent, level)).tolist()
        subtree.update(level)
    return sorted(subtree)
