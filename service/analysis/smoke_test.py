"""One request of each kind against a model, to verify that this installation can serve it."""

import numpy as np
import orjson

from coterie.service.analysis import paths
from coterie.service.communities import browse, themes
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation import item_lists, personalise, visitors
from coterie.service.recommendation.personalise import DirectoryOptions, RecommendationOptions
from coterie.service.topic_nodes import TreeOptions, describe_topic_tree
from coterie.storage.repositories.sites import Site


def run_smoke_test(site: Site, snapshot: ServingSnapshot) -> None:
    """Raise whatever a request would raise."""
    model, defaults = snapshot.serving_model, RecommendationOptions()
    items = [snapshot.model.item_ids[item] for item in model.candidate_filter.fallback_items[:1]]
    visitor = visitors.load_visitor(site, snapshot, items=items)
    results = [
        personalise.get_assignments(snapshot, visitor),
        item_lists.list_popular_items(site, snapshot, defaults),
        item_lists.list_trending_items(site, snapshot, defaults),
        *(item_lists.list_similar_items(site, snapshot, defaults, item) for item in items),
        describe_topic_tree(snapshot, TreeOptions(items_per_topic=1)),
        browse.list_communities(snapshot, limit=1),
        themes.list_themes(snapshot, limit=1),
        paths.list_shortcuts(snapshot, limit=1),
    ]
    for strategy in "blend", "community":
        options = RecommendationOptions(strategy=strategy)
        results.append(personalise.get_recommendations(site, snapshot, visitor, options))
        directory_options = DirectoryOptions(strategy=strategy)
        results.append(personalise.get_directory(snapshot, visitor, directory_options))
    for community in np.flatnonzero(model.visible_communities)[:1]:
        community_id = snapshot.model.communities.ids[community]
        results.append(browse.describe_directory(snapshot, community_id, TreeOptions()))
    orjson.dumps(results)
