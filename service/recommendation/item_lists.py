"""Non-personalised rankings: popular, trending and similar items."""

from collections.abc import Sequence

import numpy as np

from coterie.core.ranking.controls import CandidateTier, rank_tiers
from coterie.core.ranking.recommend import Ranking
from coterie.core.serving.serving_model import CandidateFilter
from coterie.service import notes
from coterie.service.communities.browse import find_community
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation import rankings
from coterie.service.recommendation.filters import RankingOptions, resolve_items
from coterie.service.recommendation.rankings import Recommendations
from coterie.storage.repositories.sites import Site


def list_popular_items(
    site: Site, snapshot: ServingSnapshot, options: RankingOptions, community_id: str | None = None
) -> Recommendations:
    """Rank by visitor count, or by the usage of a community's members."""
    model = snapshot.model
    community = -1 if community_id is None else find_community(snapshot, community_id)
    items, scores = model.popular_items, model.popularity[model.popular_items]
    if community >= 0:
        items, scores = model.communities.item_profiles.get_row(community)
    tier = CandidateTier(items[scores > 0], scores[scores > 0], "popularity")
    return _list_tiers(site, snapshot, [tier], options, notes.NO_USAGE, community=community)


def list_trending_items(
    site: Site, snapshot: ServingSnapshot, options: RankingOptions, community_id: str | None = None
) -> Recommendations:
    model, items = snapshot.model, snapshot.model.popular_items
    community = -1 if community_id is None else find_community(snapshot, community_id)
    if community >= 0:
        items = model.communities.item_profiles.get_row(community)[0]
    items = items[model.trend_scores[items] > 0]
    items = items[np.argsort(-model.trend_scores[items], kind="stable")]
    tier = CandidateTier(items, model.trend_scores[items], "trending")
    return _list_tiers(site, snapshot, [tier], options, notes.NO_TREND, community=community)


def list_similar_items(
    site: Site, snapshot: ServingSnapshot, options: RankingOptions, item_id: str
) -> Recommendations:
    """Rank by text, then by shared topic, which also covers items newer than the model."""
    model, tiers = snapshot.model, []
    seeds = resolve_items(site, snapshot, [item_id])
    if seeds and snapshot.visible[seeds[0]]:
        tiers.append(CandidateTier(*model.text_neighbours.get_row(seeds[0]), "text"))
        topic_items = snapshot.serving_model.directory_index.topic_items
        for topic in model.topics.item_topics.get_row(seeds[0])[0].tolist():
            tiers.append(CandidateTier(*topic_items.get_row(topic), "topic"))
    return _list_tiers(site, snapshot, tiers, options, notes.NO_SIMILAR_ITEMS, reasons=seeds)


def _list_tiers(
    site: Site,
    snapshot: ServingSnapshot,
    tiers: Sequence[CandidateTier],
    options: RankingOptions,
    fallback_note: str,
    reasons: Sequence[int] = (),
    community: int = -1,
) -> Recommendations:
    def rank_items(candidate_filter: CandidateFilter, limit: int) -> Ranking:
        model = snapshot.serving_model
        return rank_tiers(model, tiers, candidate_filter, limit, [*reasons], community)

    ranking, _, cursor = rankings.rank_page(site, snapshot, rank_items, options)
    items = rankings.describe_ranking(site, snapshot, ranking, options.item_fields)
    return rankings.build_recommendations(snapshot, items, cursor, lambda: fallback_note)
