"""A model's themes, labelled with their visible features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.analysis.layout import Matrix
from coterie.core.communities.themes import find_primary_themes
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.sparse.csr import (
    CsrMatrix,
    create_binary_csr,
    from_scipy,
    lists_to_csr,
    select_row_top_k,
)
from coterie.service import notes
from coterie.service.communities import search
from coterie.service.communities.results import Community, ThemeList, build_community
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.features import FEATURES_PER_LABEL
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.paging import slice_page

THEME_ID_PREFIX = "theme-"
FEATURES_PER_THEME = 20


class _ThemeIndex(NamedTuple):
    primary_theme: Integers  # by community, or -1
    ids: dict[int, str]  # by theme
    visible: dict[str, int]  # by id, the visible themes, largest first
    members: CsrMatrix  # by theme, the visible cliques
    features: CsrMatrix  # by theme, in descending weight
    largest_cliques: dict[int, int]  # by theme, among the visible cliques whose primary theme it is


def list_themes(snapshot: ServingSnapshot, limit: int, after: int = -1) -> ThemeList:
    visible, note = list(_get_theme_index(snapshot).visible.values()), None
    page, cursor = slice_page(visible, snapshot.number, limit, after)
    if not snapshot.serving_model.visible_communities.any():
        note = notes.explain_no_communities(snapshot)
    elif not visible:
        note = "Themes group cliques, and this model shows none. GET /communities lists the rest."
    themes = [_describe_theme(snapshot, theme) for theme in page]
    return ThemeList(snapshot.number, len(visible), cursor, themes, note=note)


def find_theme(snapshot: ServingSnapshot, theme_id: str) -> Community | None:
    theme = _get_theme_index(snapshot).visible.get(theme_id)
    return None if theme is None else _describe_theme(snapshot, theme)


def get_parent_theme_id(snapshot: ServingSnapshot, community: int) -> str | None:
    index = _get_theme_index(snapshot)
    return index.ids.get(int(index.primary_theme[community]))


def get_theme_cliques(snapshot: ServingSnapshot, theme_id: str) -> list[int]:
    """Return the theme's visible cliques, the most typical first."""
    index = _get_theme_index(snapshot)
    if theme_id not in index.visible:
        advice = notes.NO_MODEL if snapshot.number is None else "GET /themes lists them."
        raise NotFoundError(f"There is no theme {theme_id[:64]!r}. {advice}")
    cliques: list[int] = index.members.get_row(index.visible[theme_id])[0].tolist()
    return cliques


def compute_theme_mask(snapshot: ServingSnapshot, theme_id: str) -> Mask:
    mask = np.zeros(len(snapshot.model.communities.ids), np.bool_)
    mask[get_theme_cliques(snapshot, theme_id)] = True
    return mask


def group_cliques_by_theme(snapshot: ServingSnapshot) -> dict[str, list[int]]:
    """Group the visible cliques by the id of their primary theme, largest first."""
    index, visible = _get_theme_index(snapshot), snapshot.serving_model.visible_communities
    return {
        theme_id: np.flatnonzero((index.primary_theme == theme) & visible).tolist()
        for theme_id, theme in index.visible.items()
    }


def search_themes(snapshot: ServingSnapshot, text: str) -> dict[str, int]:
    """Map each theme that matches `text` to its count of matching cliques, highest first."""
    index, cliques = _get_theme_index(snapshot), search.search_communities(snapshot, text)
    matches = search.match_feature_rows(snapshot, index.features, text)
    counts = np.diff(index.members.filter_entries(cliques[index.members.columns]).starts)
    return {
        theme_id: int(counts[theme])
        for theme_id, theme in sorted(index.visible.items(), key=lambda pair: -counts[pair[1]])
        if counts[theme] or matches[theme] or theme_id == text.strip()
    }


def _describe_theme(snapshot: ServingSnapshot, theme: int) -> Community:
    """The size and the mining fields are those of its largest clique."""
    index, community_ids = _get_theme_index(snapshot), snapshot.model.communities.ids
    features, weights = index.features.get_row(theme)
    weighted_features = zip(features.tolist(), weights.tolist(), strict=True)
    result = build_community(snapshot, index.largest_cliques[theme], weighted_features)
    labels = list(dict.fromkeys(feature.label for feature in result.features))
    result.id, result.label = index.ids[theme], " · ".join(labels[:FEATURES_PER_LABEL])
    result.children = [community_ids[clique] for clique in index.members.get_row(theme)[0].tolist()]
    return result


@cache_per_snapshot()
def _get_theme_index(snapshot: ServingSnapshot) -> _ThemeIndex:
    themes, community_ids = snapshot.model.themes, snapshot.model.communities.ids
    is_visible = snapshot.serving_model.visible_communities
    primary = find_primary_themes(themes, len(community_ids))
    # Ids come from all cliques, visible or not, so that hiding an item changes no id.
    ids = {
        theme: THEME_ID_PREFIX + community_ids[clique]
        for theme, clique in _find_largest_cliques(primary).items()
    }
    largest = _find_largest_cliques(np.where(is_visible, primary, -1))
    visible = {ids[theme]: theme for theme in largest}
    members = themes.filter_entries(is_visible[themes.columns])
    return _ThemeIndex(primary, ids, visible, members, _select_features(snapshot, members), largest)


def _find_largest_cliques(primary_theme: Integers) -> dict[int, int]:
    """Map each theme to its first clique. Both are in community order, which is largest first."""
    themes, first = np.unique(primary_theme, return_index=True)
    return {int(primary_theme[clique]): clique for clique in sorted(first[themes >= 0].tolist())}


def _select_features(snapshot: ServingSnapshot, members: CsrMatrix) -> CsrMatrix:
    """Weight each feature by P(feature | theme) * P(theme | feature), over weighted cliques."""
    communities, is_visible = snapshot.model.communities, snapshot.serving_model.visible_features
    features = communities.features.filter_entries(is_visible[communities.features.columns])
    size_weights = np.sqrt(communities.size[members.columns] + 1, dtype=np.float32)
    members = members._replace(weights=members.weights * size_weights)
    incidence = create_binary_csr(features.starts, features.columns).to_scipy(len(is_visible))
    counts = from_scipy(members.to_scipy(len(communities.ids)) @ incidence)
    exclusivity = counts.weights / np.bincount(counts.columns, counts.weights)[counts.columns]
    scores = counts._replace(weights=(counts.weights * exclusivity).astype(np.float32))
    scores = scores.scale_rows(1 / np.maximum(members.sum_rows(), 1e-12))
    return select_row_top_k(scores, FEATURES_PER_THEME)


def compute_overlaps(snapshot: ServingSnapshot, groups: Sequence[Sequence[int]]) -> Matrix:
    """Return the similarities of groups of communities: the mean of two cosines.

    One cosine compares their features, and the other their members' item profiles.
    """
    communities = snapshot.model.communities
    membership = lists_to_csr(groups).to_scipy(len(communities.ids))
    overlap = np.zeros((len(groups), len(groups)))
    for rows in communities.features, communities.item_profiles:
        # The square root stops popular items from making all groups similar.
        vectors = abs(membership @ rows.to_scipy(snapshot.layout.total)).sqrt()
        products = (vectors @ vectors.T).toarray()
        norms = np.sqrt(products.diagonal()).clip(1e-12)
        overlap += products / np.outer(norms, norms) / 2
    return overlap
