"""The `note` of a response, which explains why it is empty or not personalised."""

from coterie.core.communities.assignment.matching import VisitorFeatures
from coterie.core.preprocessing.servable import OUTSIDE_PUBLIC_PATHS, PUBLIC_PATHS_ADVICE
from coterie.service.model_cache.snapshot import ServingSnapshot

NO_MODEL = "The site has no active model yet. POST /builds makes one."
NO_USAGE = "The model saw no use of the items that fit this request."
NO_TREND = (
    "No item that fits this request was rising in the model's last week, or events have no times."
)
NO_SIMILAR_ITEMS = "The model knows no item that shares a word or a topic with this one."
NO_PATHS = "This community is not based on transitions, or none of them has two visitors."


def explain_fallback(snapshot: ServingSnapshot, features: VisitorFeatures) -> str:
    if snapshot.number is None:
        return NO_MODEL
    visible = snapshot.serving_model.visible_features
    if not (visible[features.items].any() or visible[features.profile_features].any()):
        return "The model knows none of this visitor's items or interests, or the visitor has none."
    return "This visitor matches no community that has anything more to offer."


def explain_no_items(snapshot: ServingSnapshot) -> str:
    rule = "Items are served once they are in the catalogue or have min_item_visitors visitors"
    rule = "A public key gets catalogue items only" if snapshot.catalogue_only else rule
    note = f"No item is left to offer. {rule}, unless they are hidden, seen or filtered out."
    return f"{note} {PUBLIC_PATHS_ADVICE}" if _needs_public_paths(snapshot) else note


def _needs_public_paths(snapshot: ServingSnapshot) -> bool:
    return not snapshot.catalogue_only and OUTSIDE_PUBLIC_PATHS in snapshot.model.report["ignored"]


def explain_no_topics(snapshot: ServingSnapshot) -> str:
    if _needs_public_paths(snapshot) and not snapshot.model.item_ids:
        return explain_no_items(snapshot)
    if not snapshot.model.topics.ids:
        return "The model has no topics. Give items `categories`, text or URLs, then build."
    return "No topic is left to offer: its items are hidden, seen, or filed elsewhere."


def explain_unmapped_query(snapshot: ServingSnapshot) -> str:
    if not snapshot.model.topics.ids:
        return explain_no_topics(snapshot)
    return "No word of the query is in a visible topic's label. The setting `synonyms` can map it."


def explain_no_communities(snapshot: ServingSnapshot) -> str:
    if snapshot.number is None:
        return NO_MODEL
    return " ".join(["No community fits this request.", *snapshot.model.report["warnings"]])


def explain_no_shortcuts(snapshot: ServingSnapshot) -> str:
    if snapshot.number is None:
        return NO_MODEL
    if not any(result.config.based_on == "transitions" for result in snapshot.model.mining_results):
        return 'The model did not mine transitions. Build with "based_on": "transitions".'
    return "No community has a path of two steps or more that leads away from its start."


def explain_no_suggestions(snapshot: ServingSnapshot, has_known_interests: bool) -> str:
    if snapshot.number is None:
        return NO_MODEL
    if not any(result.config.unit == "profile" for result in snapshot.model.mining_results):
        return 'The model did not mine profiles. Build with "unit": "profile".'
    if not has_known_interests:
        return "The model knows none of this user's interests, or the user has declared none."
    return "This user's interests match no community that has anything more to offer."
