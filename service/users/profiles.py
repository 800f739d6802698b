"""Users' attributes and declared interests, and suggestions of further interests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from coterie.core.preprocessing.profiles import PATH_SEPARATOR, UserProfiles
from coterie.core.ranking.interest_suggestions import suggest_interests
from coterie.core.runtime.arrays import Integers
from coterie.service import notes
from coterie.service.fields import Json, doc
from coterie.service.key_index import KeyIndex
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation.visitors import load_declared_features
from coterie.service.results import PersonalResult
from coterie.service.users.merges import read_merges, resolve_merges
from coterie.storage.repositories import id_mapping, users
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site


@dataclass
class Suggestion:
    id: Annotated[str, doc("The interest to declare.", "Drinks > Coffee")]
    label: Annotated[str, doc("Its title.", "Coffee")]
    score: Annotated[float, doc("Comparable within one response.", 0.4)]
    source: Literal["community", "fallback"]
    community: Annotated[str | None, doc("The user's community that contributed most.")]
    because: Annotated[list[str], doc("Declared interests that match it.", ["Drinks > Tea"])]


@dataclass
class Suggestions(PersonalResult):
    interests: list[Suggestion]


def save_users(site: Site, changes: Sequence[Json]) -> None:
    with site.transaction():
        users.upsert_users(site, changes)


def save_profiles(site: Site, entries: Sequence[Json]) -> dict[str, list[str]]:
    """Store validated profiles atomically, and return interests by user. The last entry wins."""
    interests = {entry["user"]: list(dict.fromkeys(entry["interests"])) for entry in entries}
    with site.transaction():
        users.replace_profiles(site, interests)
    return interests


def read_declarations(site: Site) -> Integers:
    """Return the distinct (user key, interest key) rows. A merged guest counts as its user."""
    pairs = np.concatenate(list(users.iterate_interest_pages(site)))
    pairs = pairs[~np.isin(pairs[:, 0], id_mapping.find_placeholders(site))]
    user_keys = resolve_merges(pairs[:, 0], read_merges(site))
    if np.array_equal(user_keys, pairs[:, 0]):
        return pairs
    return np.unique(np.column_stack([user_keys, pairs[:, 1]]), axis=0)


def load_profiles(site: Site) -> UserProfiles:
    user_keys, interest_keys = read_declarations(site).T
    # Read after the declarations, so that it covers every one of them.
    key_by_name = id_mapping.read_keys_by_id(site, IdKind.INTEREST)
    index = KeyIndex(np.fromiter(key_by_name.values(), np.int64, len(key_by_name)))
    return UserProfiles(user_keys, index.get_indexes(interest_keys), list(key_by_name))


def list_suggestions(
    site: Site, snapshot: ServingSnapshot, user: str, limit: int = 10
) -> Suggestions:
    declared = load_declared_features(site, snapshot, user)
    ranked = suggest_interests(snapshot.profile_serving_model, list(declared), limit)
    suggestions = [
        Suggestion(
            id=interest,
            label=snapshot.features.get_label(feature),
            score=score,
            source="community" if community >= 0 else "fallback",
            community=snapshot.model.communities.ids[community] if community >= 0 else None,
            because=list(dict.fromkeys(declared[reason] for reason in reasons)),
        )
        for feature, score, community, reasons in ranked
        if (interest := _format_interest(snapshot, feature)) is not None
    ]
    fallback = not suggestions or suggestions[0].source == "fallback"
    note = notes.explain_no_suggestions(snapshot, bool(declared)) if fallback else None
    return Suggestions(snapshot.number, fallback, suggestions, note=note)


def _format_interest(snapshot: ServingSnapshot, feature: int) -> str | None:
    """Return the interest that resolves to `feature`, or None if it has hidden items' words.

    A topic's path has the original labels, since builds ignore edited ones.
    """
    kind, topic = snapshot.layout.locate_feature(feature)
    if kind != "topics":
        return snapshot.features.get_id(feature)
    ancestors = snapshot.model.topics.ancestors.get_row(topic)[0]
    path = PATH_SEPARATOR.join(snapshot.model.topics.labels[ancestor] for ancestor in ancestors)
    return path if snapshot.tree.redacted_labels.keys().isdisjoint(ancestors) else None
