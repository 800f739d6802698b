"""A visitor's community assignments, recommendations and directory."""

from dataclasses import dataclass
from typing import Annotated, Literal

from coterie.core.communities.assignment.matching import Assignments, assign_communities
from coterie.core.directory.selection import build_personal_directory
from coterie.core.ranking.recommend import Ranking, recommend_items
from coterie.core.serving.serving_model import CandidateFilter
from coterie.service import notes
from coterie.service.fields import doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation import rankings
from coterie.service.recommendation.filters import RankingOptions
from coterie.service.recommendation.rankings import Recommendation, Recommendations
from coterie.service.recommendation.visitors import Visitor
from coterie.service.results import CommunityReference, ModelResult, PersonalResult
from coterie.service.settings import get_settings
from coterie.service.topic_nodes import TopicNode, TreeOptions, build_topic_nodes
from coterie.storage.repositories.sites import Site

type Strategy = Literal["blend", "community"]


@dataclass(frozen=True, kw_only=True)
class RecommendationOptions(RankingOptions):
    strategy: Strategy = "blend"
    exclude_seen: bool | None = None  # by default True, unless there are `candidates`


@dataclass(frozen=True)
class DirectoryOptions(TreeOptions):
    max_topics: int = 20
    strategy: Strategy = "community"
    exclude_seen: bool = False


@dataclass
class Match(CommunityReference):
    score: Annotated[float, doc("How well the visitor matches.", 0.7)]
    matched: Annotated[list[str], doc("The features in common.", ["tea-earl-grey"])]


@dataclass
class MatchList(ModelResult):
    communities: list[Match]


@dataclass
class PersonalDirectory(PersonalResult):
    communities: list[Match]
    topics: list[TopicNode]


def get_assignments(snapshot: ServingSnapshot, visitor: Visitor, limit: int = 10) -> MatchList:
    assignments = assign_communities(snapshot.serving_model, visitor.get_features(snapshot), limit)
    matches = _describe_assignments(snapshot, assignments)
    note = None if matches else notes.explain_fallback(snapshot, visitor.features)
    return MatchList(snapshot.number, matches, note=note)


def get_recommendations(
    site: Site, snapshot: ServingSnapshot, visitor: Visitor, options: RecommendationOptions
) -> Recommendations:
    """Rank the whole catalogue, or rerank `options.candidates`."""
    model, features = snapshot.serving_model, visitor.get_features(snapshot)
    exclude_seen = options.exclude_seen
    if exclude_seen is None:
        exclude_seen = options.candidates is None
    excluded = visitor.seen_items if exclude_seen else visitor.excluded_items

    def rank_items(candidate_filter: CandidateFilter, limit: int) -> Ranking:
        return recommend_items(model, features, excluded, options.strategy, limit, candidate_filter)

    unknown = _list_unknown_candidates(site, snapshot, visitor, options)
    ranking, unknown_ids, cursor = rankings.rank_page(site, snapshot, rank_items, options, unknown)
    interests = visitor.declared_interests
    items_only = not (interests or len(features.transitions))
    items = rankings.describe_ranking(site, snapshot, ranking, options.item_fields, items_only)
    if interests:
        for item, reasons in zip(items, ranking.reasons, strict=True):
            item.interests = list(dict.fromkeys(filter(None, map(interests.get, reasons))))
    items += [Recommendation(item_id, 0.0, "fallback", None, []) for item_id in unknown_ids]
    return rankings.build_recommendations(
        snapshot, items, cursor, lambda: notes.explain_fallback(snapshot, visitor.features)
    )


def get_directory(
    snapshot: ServingSnapshot, visitor: Visitor, options: DirectoryOptions
) -> PersonalDirectory:
    directory, assignments = build_personal_directory(
        snapshot.serving_model,
        visitor.get_features(snapshot),
        visitor.seen_items if options.exclude_seen else visitor.features.disliked_items,
        options.strategy,
        options.max_topics,
        options.items_per_topic,
        options.exclude_seen,
        None if options.topic is None else snapshot.find_topic(options.topic),
    )
    note = notes.explain_fallback(snapshot, visitor.features) if directory.is_fallback else None
    note = note if directory.topics else notes.explain_no_topics(snapshot)
    matches = _describe_assignments(snapshot, assignments)
    topics = build_topic_nodes(snapshot, directory, options)
    return PersonalDirectory(snapshot.number, directory.is_fallback, matches, topics, note=note)


def _describe_assignments(snapshot: ServingSnapshot, assignments: Assignments) -> list[Match]:
    ids, get_label = snapshot.model.communities.ids, snapshot.features.get_community_label
    get_id = snapshot.features.get_id
    return [
        Match(ids[community], get_label(community), score, list(map(get_id, matched)))
        for community, score, matched in zip(*assignments, strict=True)
    ]


def _list_unknown_candidates(
    site: Site, snapshot: ServingSnapshot, visitor: Visitor, options: RankingOptions
) -> list[str]:
    """Return the candidates that the model lacks. They rank last, unless a filter applies."""
    if not options.candidates or snapshot.catalogue_only or options.filters_by_catalogue:
        return []
    url_rules = get_settings(site).cleaning_rules.urls
    excluded = {*options.excluded, *visitor.request_item_ids}
    return [
        item_id
        for item_id in dict.fromkeys(options.candidates)
        if item_id not in excluded and snapshot.overlay.find_item(item_id, url_rules) < 0
    ]
