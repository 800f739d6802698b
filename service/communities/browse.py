"""Listing and describing a model's communities and their directories."""

from dataclasses import dataclass

import numpy as np

from coterie.core.communities.registry import METHODS
from coterie.core.directory.selection import build_community_directory
from coterie.core.model.recipe import MiningKey
from coterie.core.runtime.arrays import Integers, Mask
from coterie.service import notes
from coterie.service.communities import themes
from coterie.service.communities.results import (
    Community,
    CommunityList,
    Counterpart,
    build_community,
)
from coterie.service.errors import NotFoundError
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.paging import slice_keyset_page, slice_page
from coterie.service.topic_nodes import Tree, TreeOptions, build_tree


@dataclass(frozen=True)
class MiningFilter:
    """A filter on `MiningKey`. None matches any value."""

    method: str | None = None
    based_on: str | None = None
    unit: str | None = None

    def matches(self, key: MiningKey) -> bool:
        return all(value in (None, getattr(key, name)) for name, value in vars(self).items())

    def compute_mask(self, snapshot: ServingSnapshot) -> Mask:
        results = snapshot.model.mining_results
        return np.array([self.matches(result.config.key) for result in results], np.bool_)


ANY_MINING = MiningFilter()


def list_communities(
    snapshot: ServingSnapshot,
    limit: int,
    after: int = -1,
    mining: MiningFilter = ANY_MINING,
    among: Mask | None = None,
) -> CommunityList:
    """Return a page of communities, largest first. `among` is a mask by community."""
    selected = select_communities(snapshot, mining.compute_mask(snapshot))
    selected = selected if among is None else selected[among[selected]]
    page, cursor = slice_keyset_page(selected, snapshot.number, limit, after)
    communities = [describe_community(snapshot, community) for community in page]
    note = None if len(selected) else notes.explain_no_communities(snapshot)
    return CommunityList(snapshot.number, len(selected), cursor, communities, note=note)


def list_theme_cliques(
    snapshot: ServingSnapshot, theme_id: str, limit: int, after: int = -1
) -> CommunityList:
    cliques = themes.get_theme_cliques(snapshot, theme_id)
    page, cursor = slice_page(cliques, snapshot.number, limit, after)
    communities = [describe_community(snapshot, clique) for clique in page]
    return CommunityList(snapshot.number, len(cliques), cursor, communities)


def select_communities(snapshot: ServingSnapshot, mining_mask: Mask) -> Integers:
    """Return the visible communities of the minings in `mining_mask`, largest first."""
    selected = mining_mask[snapshot.model.communities.mining_index]
    return np.flatnonzero(selected & snapshot.serving_model.visible_communities)


def get_community_or_theme(snapshot: ServingSnapshot, community_id: str) -> Community:
    """Accept a theme's id too, since that is a clique's `parent`."""
    theme = themes.find_theme(snapshot, community_id)
    return theme or describe_community(snapshot, find_community(snapshot, community_id))


def list_representative_items(
    snapshot: ServingSnapshot, community_id: str, limit: int
) -> list[str]:
    """Return the items in the community's features, or else those that its members use most."""
    community = find_community(snapshot, community_id)
    items = [
        part
        for feature, _ in snapshot.features.list_visible(community)
        for part in (feature, *snapshot.features.get_components(feature))
        if part < snapshot.layout.items
    ] or snapshot.model.communities.item_profiles.get_row(community)[0].tolist()
    visible = [item for item in dict.fromkeys(items) if snapshot.visible[item]]
    return list(map(snapshot.features.get_id, visible[:limit]))


def describe_directory(snapshot: ServingSnapshot, community_id: str, options: TreeOptions) -> Tree:
    model, community = snapshot.serving_model, find_community(snapshot, community_id)
    directory = build_community_directory(model, community, options.items_per_topic)
    return build_tree(snapshot, directory, options)


def find_community(snapshot: ServingSnapshot, community_id: str) -> int:
    community = snapshot.loaded.community_by_id.get(community_id)
    if community is None or not snapshot.serving_model.visible_communities[community]:
        advice = notes.NO_MODEL if snapshot.number is None else "GET /communities lists them."
        if themes.find_theme(snapshot, community_id):
            advice = f"It is a theme: GET /themes/{community_id}/communities lists its cliques."
        raise NotFoundError(f"There is no community {community_id[:64]!r}. {advice}")
    return community


def describe_community(snapshot: ServingSnapshot, community: int) -> Community:
    communities, visible = snapshot.model.communities, snapshot.serving_model.visible_communities
    ids, features = communities.ids, snapshot.features.list_visible(community)
    result = build_community(snapshot, community, features)
    parent, counterpart = communities.parent[community], int(communities.counterpart[community])
    result.parent = ids[parent] if parent >= 0 else themes.get_parent_theme_id(snapshot, community)
    result.miscellaneous, result.category_utility, result.best_match = not features, None, None
    if METHODS[result.method].is_hierarchical:
        children = np.flatnonzero((communities.parent == community) & visible)
        result.children = [ids[child] for child in children.tolist()]
        result.category_utility = float(communities.utility[community])
    if counterpart >= 0 and visible[counterpart]:
        label = snapshot.features.get_community_label(counterpart)
        jaccard = float(communities.counterpart_jaccard[community])
        result.best_match = Counterpart(ids[counterpart], label, jaccard)
    return result
