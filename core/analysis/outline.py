"""Truncating a large tree to one page."""

from collections import deque
from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Indexes, Integers, Mask

MAX_SIBLINGS = 50
MAX_NODES = 200
MAX_COLLAPSED_SIBLINGS = 4


class OutlineNode(NamedTuple):
    """`children` holds a prefix of the node's `child_count` children."""

    node: int
    child_count: int
    children: list[OutlineNode]


def build_outline(
    parent: Indexes, ranked: Integers, is_expanded: Mask, start: int, skip: int
) -> OutlineNode:
    """Return the subtree of `start` (-1 for the whole forest) without its first `skip` children.

    Only `ranked` nodes appear, with siblings in that order. An expanded node lists its expanded
    children and MAX_COLLAPSED_SIBLINGS others, breadth first up to MAX_NODES.
    """
    ranked_parents = parent[ranked]
    child_counts = np.bincount(ranked_parents + 1, minlength=len(parent) + 1)
    root = OutlineNode(start, int(child_counts[start + 1]), [])
    queue, remaining = deque([root]), MAX_NODES
    while queue and remaining:
        current = queue.popleft()
        children = ranked[ranked_parents == current.node]
        if current is root:
            children = children[skip:]
        else:
            children = children[: is_expanded[children].sum() + MAX_COLLAPSED_SIBLINGS]
        for child in children[: min(remaining, MAX_SIBLINGS)].tolist():
            current.children.append(OutlineNode(child, int(child_counts[child + 1]), []))
        queue.extend(child for child in current.children if is_expanded[child.node])
        remaining -= len(current.children)
    return root
