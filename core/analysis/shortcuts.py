"""Each community's maximal visible paths, and the shortcut links that save the most clicks."""

from typing import NamedTuple

import numpy as np

from coterie.core.model.schema import NavigationPaths
from coterie.core.runtime.arrays import Integers
from coterie.core.serving.serving_model import ServingModel
from coterie.core.sparse.csr import CsrMatrix, build_indicator_matrix, from_scipy, select_row_top_k


class CommunityPaths(NamedTuple):
    """`paths` lists each community's maximal paths by descending support.

    `shortcuts` are the maximal paths that a link would shorten, by descending `clicks_saved`, and
    `communities` holds the largest community of each.
    """

    paths: CsrMatrix
    clicks_saved: Integers  # by path
    shortcuts: list[int]
    communities: list[int]


def find_community_paths(serving_model: ServingModel) -> CommunityPaths:
    """Split paths at hidden items. Linear in the paths, so too slow to run per request."""
    paths = serving_model.model.paths
    is_visible = paths.items.is_row_subset(serving_model.visible_features)
    entries = paths.communities.filter_entries(is_visible[paths.communities.get_row_indexes()])
    membership = entries.to_scipy(len(serving_model.visible_communities))
    longer, shape = np.flatnonzero(paths.subpaths[:, 0] >= 0), (len(is_visible), len(is_visible))
    extensions = build_indicator_matrix(paths.subpaths[longer].ravel(), longer.repeat(2), shape)
    maximal = (membership > extensions @ membership).sorted_indices()
    by_community = from_scipy(maximal.T.tocsr())
    support = paths.support[by_community.columns].astype(np.float32)
    clicks_saved = _count_clicks_saved(paths) * (np.diff(maximal.indptr) > 0)
    shortcuts = np.argsort(-clicks_saved, kind="stable")[: np.count_nonzero(clicks_saved)]
    return CommunityPaths(
        paths=select_row_top_k(by_community._replace(weights=support)),
        clicks_saved=clicks_saved,
        shortcuts=shortcuts.tolist(),
        communities=maximal.indices[maximal.indptr[shortcuts]].tolist(),
    )


def _count_clicks_saved(paths: NavigationPaths) -> Integers:
    """Return the clicks saved if all of a path's sessions used a direct link; 0 for a loop."""
    starts, items, _ = paths.items
    is_open = items[starts[:-1]] != items[starts[1:] - 1]
    return np.asarray(paths.support * (np.diff(starts) - 2) * is_open)
