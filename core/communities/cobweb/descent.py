"""Category utility (Gluck and Corter, 1985), and classification by it in a fitted hierarchy.

Predicting a unit's F binary features from its node's frequencies is right F - 2S/n + 2Q/n^2 times
on average, where n is the node's size, S the sum of its counts and Q the sum of their squares.
S is the same over K children as in their parent of size N, so the utility of the partition is

    2 / (N K) * (the sum of the children's Q/n - the parent's Q/N).

Q/n is called a node's *cohesion*. It does not depend on features that the node lacks.
"""

import numpy as np

from coterie.core.model.schema import CobwebHierarchy
from coterie.core.runtime.arrays import Indexes
from coterie.core.runtime.jit import jit_inline, request_kernel


@jit_inline
def compute_new_cohesion(size: int, squares: int, overlap: int, length: int, copies: int) -> float:
    """Return a node's cohesion after adding `copies` of a unit with `length` features.

    `squares` is the node's Q, and `overlap` the sum of its counts of the unit's features.
    """
    return (squares + copies * (2 * overlap + copies * length)) / (size + copies)


@jit_inline
def compute_cohesion_gain(size: int, squares: int, overlap: int, length: int, copies: int) -> float:
    """Return the increase in cohesion. The sibling with the greatest maximises category utility."""
    return compute_new_cohesion(size, squares, overlap, length, copies) - squares / size


@request_kernel
def classify_unit(hierarchy: CobwebHierarchy, features: Indexes) -> int:
    """Return the node of the cut that a unit with distinct `features` descends to.

    Features that the hierarchy lacks are ignored. If it lacks all of them, return -1.
    """
    children, counts = hierarchy.children, hierarchy.feature_counts
    overlaps = np.zeros(len(hierarchy.size), np.int64)
    length = 0
    for feature in features:
        if 0 <= feature < len(counts.starts) - 1:
            length += counts.starts[feature] < counts.starts[feature + 1]
            for entry in range(counts.starts[feature], counts.starts[feature + 1]):
                overlaps[counts.columns[entry]] += int(counts.weights[entry])
    node = -1
    while length and children.starts[node + 1] < children.starts[node + 2]:
        best_gain = -np.inf
        for entry in range(children.starts[node + 1], children.starts[node + 2]):
            child = children.columns[entry]
            size, squares = hierarchy.size[child], hierarchy.square_sums[child]
            gain = compute_cohesion_gain(size, squares, overlaps[child], length, 1)
            if gain > best_gain:
                node, best_gain = child, gain
    return node
