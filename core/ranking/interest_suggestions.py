"""Interests that a profile lacks, from its communities (Paliouras et al., section 5.4)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment import matching
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.model.schema import Model, get_community_features
from coterie.core.serving.serving_model import ServingModel

MAX_MATCHED_COMMUNITIES = 100


class Suggestion(NamedTuple):
    feature: int  # an interest or a topic
    score: float
    community: int  # -1 for a fallback
    reasons: list[int]  # declared features


def restrict_to_profiles(serving_model: ServingModel) -> ServingModel:
    """Return a serving model that matches only the communities mined from profiles."""
    model, index = serving_model.model, serving_model.matching.inverted_index
    mask = np.array([result.config.unit == "profile" for result in model.mining_results], np.bool_)
    index = index.filter_entries(mask[model.communities.mining_index][index.columns])
    return serving_model._replace(
        matching=serving_model.matching._replace(inverted_index=index),
        hierarchies=[tree for tree in serving_model.hierarchies if mask[tree.mining_index]],
    )


def suggest_interests(
    serving_model: ServingModel, declared: Sequence[int], limit: int
) -> list[Suggestion]:
    """Return the matched communities' best features, filled to `limit` with popular interests."""
    personal = _suggest_from_communities(serving_model, declared)
    popular = _suggest_popular(serving_model.model, personal[-1].score if personal else 1.0)
    return list(islice(_filter_novel(serving_model, declared, chain(personal, popular)), limit))


def _suggest_from_communities(
    serving_model: ServingModel, declared: Sequence[int]
) -> list[Suggestion]:
    model, origins = serving_model.model, defaultdict(list)
    for origin in declared:
        if serving_model.visible_features[origin]:
            for feature in serving_model.matching.feature_expansion.get_row(origin)[0].tolist():
                origins[feature].append(origin)
    visitor = matching.VisitorFeatures(
        matching.NO_FEATURES, profile_features=np.array(declared, np.int32)
    )
    visitor = apply_membership_overrides(serving_model, visitor)
    assignments = matching.assign_communities(serving_model, visitor, MAX_MATCHED_COMMUNITIES)
    contributions = defaultdict(list)
    for community, match_score, matched in zip(*assignments, strict=True):
        scale = match_score * float(model.communities.redundancy_weights[community])
        reasons = list(dict.fromkeys(origin for feature in matched for origin in origins[feature]))
        for feature, weight in zip(*get_community_features(model, community), strict=True):
            contributions[feature].append(Suggestion(feature, scale * weight, community, reasons))
    suggestions = (
        max(terms, key=lambda term: term.score)._replace(score=sum(term.score for term in terms))
        for terms in contributions.values()
    )
    return sorted(suggestions, key=lambda suggestion: (-suggestion.score, suggestion.feature))


def _suggest_popular(model: Model, scale: float) -> Iterator[Suggestion]:
    offset = model.vocabulary.layout.get_offset("interests")
    for interest in model.vocabulary.popular_interests:
        share = model.vocabulary.interest_user_counts[interest] / model.metadata.profile_count
        yield Suggestion(offset + int(interest), scale * float(share), -1, [])


def _filter_novel(
    serving_model: ServingModel, declared: Sequence[int], candidates: Iterator[Suggestion]
) -> Iterator[Suggestion]:
    """Yield visible candidates with no component that is declared, implied or already yielded."""
    vocabulary, covered = serving_model.model.vocabulary, set(declared)
    topics = vocabulary.layout.get_slice("topics")
    for feature in declared:
        if topics.start <= feature < topics.stop:  # A declared topic implies its ancestors.
            covered.update((vocabulary.feature_topics.get_row(feature)[0] + topics.start).tolist())
    for candidate in candidates:
        feature = candidate.feature
        components = vocabulary.components.get_row(feature)[0].tolist() or [feature]
        if serving_model.visible_features[feature] and covered.isdisjoint(components):
            covered.update(components)
            yield candidate
