"""Joining and leaving communities by choice (Paliouras et al., 2002, section 4.4).

Of a user's choices that affect a community, the latest takes precedence.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from coterie.core.communities.succession import find_successors, include_descendants
from coterie.core.model.schema import get_community_features
from coterie.service.communities.browse import find_community
from coterie.service.errors import ConflictError
from coterie.service.fields import UserId, doc
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import CommunityReference, ModelResult
from coterie.storage.repositories import memberships
from coterie.storage.repositories.memberships import MembershipChoice
from coterie.storage.repositories.sites import Site

MAX_CHOICES = 1_000
CHOICE_CACHE_SIZE = 10_000


class ChoiceScope(NamedTuple):
    targets: list[int]  # the chosen community, or its successors
    affected: list[int]  # for a choice to leave, their descendants too


@dataclass
class Choice:
    community: Annotated[str, doc("Its id when the user chose.")]
    choice: Literal["join", "leave"]
    applies_to: Annotated[list[CommunityReference], doc("That community, or its successors.")]


@dataclass
class Choices(ModelResult):
    user: Annotated[str, UserId]
    choices: list[Choice]


def resolve_user_choices(
    site: Site, snapshot: ServingSnapshot, user: str
) -> tuple[list[int], list[int]]:
    """Return the visible communities that `user` has joined, and all that they have left."""
    if not site.choices:
        return [], []
    is_member: dict[int, bool] = {}
    for choice in memberships.list_user_choices(site, user):
        is_member |= dict.fromkeys(get_choice_scope(snapshot, site, choice).affected, choice.joined)
    visible = snapshot.serving_model.visible_communities
    joined = [community for community in is_member if is_member[community] and visible[community]]
    return joined, [community for community in is_member if not is_member[community]]


def save_choice(
    site: Site, snapshot: ServingSnapshot, community_id: str, user: str, choice: str
) -> Choices:
    features, _ = get_community_features(snapshot.model, find_community(snapshot, community_id))
    if choice == "join" and not features:
        raise ConflictError(
            "A miscellaneous community has no features, and cannot be joined. Choose another."
        )
    feature_ids = list(map(snapshot.features.get_id, features))
    with site.transaction():
        stored = memberships.list_user_choices(site, user)
        replaced = [old.community_key for old in stored if old.community_id == community_id]
        if len(stored) - len(replaced) >= MAX_CHOICES:
            raise ConflictError(f"A user may have {MAX_CHOICES:,} choices. Undo one first.")
        memberships.delete_choices(site, user, replaced)
        memberships.add_choice(site, user, community_id, feature_ids, choice == "join")
    return list_choices(site, snapshot, user)


def undo_choice(site: Site, snapshot: ServingSnapshot, community_id: str, user: str) -> Choices:
    """Delete the choices that were made under `community_id`, or that now resolve to it."""
    community = snapshot.loaded.community_by_id.get(community_id)
    keys = [
        choice.community_key
        for choice in memberships.list_user_choices(site, user)
        if choice.community_id == community_id
        or community in get_choice_scope(snapshot, site, choice).targets
    ]
    with site.transaction():
        memberships.delete_choices(site, user, keys)
    return list_choices(site, snapshot, user)


def list_choices(site: Site, snapshot: ServingSnapshot, user: str) -> Choices:
    visible, choices = snapshot.serving_model.visible_communities, []
    for choice in memberships.list_user_choices(site, user):
        targets = get_choice_scope(snapshot, site, choice).targets
        references = [build_reference(snapshot, target) for target in targets if visible[target]]
        action: Literal["join", "leave"] = "join" if choice.joined else "leave"
        choices.append(Choice(choice.community_id, action, references))
    return Choices(snapshot.number, user, choices)


def build_reference(snapshot: ServingSnapshot, community: int) -> CommunityReference:
    community_id = snapshot.model.communities.ids[community]
    return CommunityReference(community_id, snapshot.features.get_community_label(community))


@cache_per_snapshot(CHOICE_CACHE_SIZE, key=lambda site, choice: choice)
def get_choice_scope(
    snapshot: ServingSnapshot, site: Site, choice: MembershipChoice
) -> ChoiceScope:
    """If the model lacks the community, a join targets its best successor, and a leave all."""
    communities = snapshot.model.communities
    if choice.community_id in snapshot.loaded.community_by_id:
        targets = [snapshot.loaded.community_by_id[choice.community_id]]
    else:
        ids = memberships.read_chosen_features(site, choice.community_key)
        by_id = _get_features_by_id(snapshot)
        is_chosen = np.zeros(snapshot.layout.total, np.bool_)
        is_chosen[[feature for feature_id in ids for feature in by_id.get(feature_id, ())]] = True
        targets = find_successors(communities.features, communities.parent, is_chosen, len(ids))
    if choice.joined:
        return ChoiceScope(targets[:1], targets[:1])
    return ChoiceScope(targets, include_descendants(communities.parent, targets))


@cache_per_snapshot()
def _get_features_by_id(snapshot: ServingSnapshot) -> dict[str, list[int]]:
    """An item and the interest that names it share an id, so an id may have several features."""
    features_by_id: dict[str, list[int]] = {}
    for feature in np.unique(snapshot.model.communities.features.columns).tolist():
        features_by_id.setdefault(snapshot.features.get_id(feature), []).append(feature)
    return features_by_id
