"""Paginated outlines of a community hierarchy and of the topic tree, for the console."""

from collections.abc import Callable
from functools import partial

import numpy as np

from coterie.core.analysis.outline import OutlineNode, build_outline
from coterie.core.communities.registry import METHODS
from coterie.core.communities.succession import get_path_from_root
from coterie.core.directory import selection
from coterie.core.model.recipe import MiningConfig
from coterie.service.communities.browse import find_community, select_communities
from coterie.service.communities.results import build_community
from coterie.service.errors import NotFoundError
from coterie.service.fields import Json
from coterie.service.model_cache.snapshot import ServingSnapshot

FEATURES_PER_NODE = 6
ITEMS_PER_NODE = 3
ROOT_ITEM_COUNT = 10
COMMUNITIES_PER_RUN = 40


def find_hierarchical_runs(snapshot: ServingSnapshot) -> dict[int, MiningConfig]:
    """Return the configurations of the hierarchical minings, by mining index."""
    configs = enumerate(result.config for result in snapshot.model.mining_results)
    return {index: config for index, config in configs if METHODS[config.method].is_hierarchical}


def build_hierarchy_outline(
    snapshot: ServingSnapshot, mining_index: int, community_id: str | None, offset: int
) -> Json:
    """Outline the subtree of `community_id`, or else the whole mining, larger siblings first."""
    communities, minings = snapshot.model.communities, snapshot.model.mining_results
    root = find_community(snapshot, community_id) if community_id else -1
    mining_index = int(communities.mining_index[root]) if community_id else mining_index
    if mining_index not in find_hierarchical_runs(snapshot):
        raise NotFoundError("COBWEB did not mine that in this model. Start again from its root.")
    ranked = select_communities(snapshot, np.arange(len(minings)) == mining_index)
    is_expanded = np.ones(len(communities.ids), np.bool_)
    outline = build_outline(communities.parent, ranked, is_expanded, root, offset)
    path = [_describe_node(snapshot, node) for node in get_path_from_root(communities.parent, root)]
    return {
        "mining_index": mining_index,
        "total": len(ranked),
        "size": path[-1]["size"] if path else minings[mining_index].unit_count,
        "path": path,
    } | _describe_outline(outline, offset, partial(_describe_node, snapshot))


def build_topic_outline(
    snapshot: ServingSnapshot, community_id: str | None, topic_id: str | None, offset: int
) -> Json:
    """Outline the subtree of `topic_id`, or else the whole tree.

    The topics in the directory of `community_id` come first, are expanded, and have a `share`
    and the members' items.
    """
    model, parent = snapshot.serving_model, snapshot.model.topics.parent
    root = snapshot.find_topic(topic_id) if topic_id else -1
    community, directory = None, selection.Directory([], [], [], False)
    if community_id:
        community = find_community(snapshot, community_id)
        directory = selection.build_community_directory(model, community, ROOT_ITEM_COUNT)
    shares = dict(zip(directory.topics, directory.scores, strict=True))
    member_items = dict(zip(directory.topics, directory.items, strict=True))
    all_topics = selection.build_full_directory(model, 0).topics
    ranked = np.array([*dict.fromkeys(directory.topics + all_topics)], np.int64)
    is_expanded = np.isin(np.arange(len(parent)), directory.topics) if shares else parent == root
    outline = build_outline(parent, ranked, is_expanded, root, offset)
    path = get_path_from_root(parent, root)

    def describe_topic(topic: int, item_limit: int = ITEMS_PER_NODE) -> Json:
        items = member_items.get(topic) or model.directory_index.topic_items.get_row(topic)[0]
        return {
            "id": snapshot.model.topics.ids[topic],
            "label": snapshot.tree.labels[topic],
            "share": shares.get(topic),
            "item_count": int(model.topic_item_counts[topic]),
            "items": [snapshot.overlay.metadata[item] for item in items[:item_limit]],
        }

    return {
        "community": None if community is None else _describe_node(snapshot, community),
        "total": len(ranked),
        "in_directory": len(shares),
        "path": [describe_topic(topic, ROOT_ITEM_COUNT) for topic in path],
    } | _describe_outline(outline, offset, describe_topic)


def list_largest_communities(snapshot: ServingSnapshot) -> list[Json]:
    """Return the largest communities of each mining, since sizes differ greatly by mining."""
    minings, groups = snapshot.model.mining_results, []
    for index, mining in enumerate(minings):
        if ranked := select_communities(snapshot, np.arange(len(minings)) == index).tolist():
            largest = [_describe_node(snapshot, node) for node in ranked[:COMMUNITIES_PER_RUN]]
            groups.append({"mining": mining.config, "total": len(ranked), "communities": largest})
    return groups


def _describe_outline(root: OutlineNode, offset: int, describe: Callable[[int], Json]) -> Json:
    def describe_subtree(node: OutlineNode) -> Json:
        children = list(map(describe_subtree, node.children))
        return describe(node.node) | {"child_count": node.child_count, "children": children}

    end = offset + len(root.children)
    nodes = list(map(describe_subtree, root.children))
    return {"nodes": nodes, "next": end if end < root.child_count else None}


def _describe_node(snapshot: ServingSnapshot, community: int) -> Json:
    features = snapshot.features.list_visible(community)
    node = vars(build_community(snapshot, community, features[:FEATURES_PER_NODE]))
    return node | {"feature_count": len(features)}
