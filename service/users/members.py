"""Communities' members, amended by users' choices, and the peers who share communities."""

import math
from dataclasses import dataclass
from threading import Lock
from typing import Annotated, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from coterie.core.communities.assignment.matching import assign_communities
from coterie.core.communities.membership import get_member_keys, get_mined_visitor_keys
from coterie.core.runtime.arrays import Integers, Mask
from coterie.service import notes
from coterie.service.communities.browse import find_community
from coterie.service.communities.memberships import (
    build_reference,
    get_choice_scope,
    resolve_user_choices,
)
from coterie.service.errors import ConflictError
from coterie.service.fields import UserId, doc
from coterie.service.model_cache.memoization import cache_per_model
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.paging import slice_keyset_page
from coterie.service.recommendation.visitors import load_visitor
from coterie.service.results import CommunityReference, ModelPage, ModelResult
from coterie.service.users.merges import MergeIndex, read_merges, resolve_merges
from coterie.storage.repositories import id_mapping, memberships, sites, users
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

MEMBER_CACHE_SIZE = 64
NO_MEMBERS = (
    "Only visitors with a user id are listed, and this community has none. Send events with a "
    "`user`, and build again."
)
# Applies separately to the user's latest joins and to their best matches.
MAX_COMPARED_COMMUNITIES = 30
NO_PEERS = "No other user who is `discoverable` shares a community with this one."


class MemberKeys(NamedTuple):
    """Sorted user keys: all members, and the subset who joined by choice."""

    members: Integers
    joined: Integers


@dataclass
class Member:
    user: Annotated[str, UserId]
    joined: Annotated[bool, doc("The user chose to join.", False)]


@dataclass
class MemberList(ModelPage):
    members: list[Member]


@dataclass
class Peer:
    user: Annotated[str, UserId]
    score: Annotated[float, doc("The sum of the shared communities' rarities.", 2.4)]
    communities: Annotated[list[CommunityReference], doc("Rarest first.")]


@dataclass
class Peers(ModelResult):
    peers: list[Peer]


def list_members(
    site: Site, snapshot: ServingSnapshot, community_id: str, limit: int, after: int = -1
) -> MemberList:
    members, joined = get_members(snapshot, site, find_community(snapshot, community_id))
    keys, cursor = slice_keyset_page(members, snapshot.number, limit, after)
    ids = id_mapping.find_ids(site, keys)
    if len(ids) < len(keys):  # A user was erased after `site` was read.
        current = sites.get_site_by_key(site.db, site.key)
        if current.erasure_revision != site.erasure_revision:
            return list_members(current, snapshot, community_id, limit, after)
    flags = isin_sorted(np.array(keys, np.int64), joined).tolist()
    page = [Member(ids[key], flag) for key, flag in zip(keys, flags, strict=True) if key in ids]
    note = None if len(members) else NO_MEMBERS
    return MemberList(snapshot.number, len(members), cursor, page, note=note)


@cache_per_model(
    MEMBER_CACHE_SIZE,
    key=lambda site, index: (index, site.choice_revision, site.erasure_revision, site.merges),
)
def get_members(snapshot: ServingSnapshot, site: Site, community: int) -> MemberKeys:
    mined = _filter_user_keys(site, snapshot, get_member_keys(snapshot.model, community)[0])
    choosers, has_joined = _read_latest_choices(site, snapshot, community)
    # A merged guest is not a separate member, and its choices do not pass to its user.
    is_unmerged = resolve_merges(choosers, _get_merges(site)) == choosers
    joined = choosers[is_unmerged & has_joined]
    others = mined[~isin_sorted(mined, choosers[is_unmerged])]
    return MemberKeys(np.insert(others, others.searchsorted(joined), joined), joined)


def get_population_keys(site: Site, snapshot: ServingSnapshot, community: int) -> Integers:
    """Return the sorted keys of the users from whom `community` was mined."""
    mining_index = int(snapshot.model.communities.mining_index[community])
    return _get_mined_user_keys(snapshot, site, mining_index)


@cache_per_model(8, key=lambda site, index: (index, site.erasure_revision, site.merges))
def _get_mined_user_keys(snapshot: ServingSnapshot, site: Site, mining_index: int) -> Integers:
    return _filter_user_keys(site, snapshot, get_mined_visitor_keys(snapshot.model, mining_index))


def isin_sorted(keys: Integers, sorted_keys: Integers) -> Mask:
    """`np.isin` by binary search in `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(len(keys), np.bool_)
    is_present: Mask = sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") == keys
    return is_present


def _read_latest_choices(
    site: Site, snapshot: ServingSnapshot, community: int
) -> tuple[Integers, Mask]:
    """Return the sorted keys of users whose choices affect `community`, and who last joined."""
    rows = [
        memberships.list_choice_users(site, choice)
        for choice in memberships.list_distinct_choices(site)
        if community in get_choice_scope(snapshot, site, choice).affected
    ]
    keys, revisions, joins = np.concatenate([np.empty((0, 3), np.int64), *rows]).T
    latest_first = np.argsort(-revisions)
    choosers, first = np.unique(keys[latest_first], return_index=True)
    return choosers, joins[latest_first][first] == 1


def _filter_user_keys(site: Site, snapshot: ServingSnapshot, visitors: Integers) -> Integers:
    """Return the sorted user keys in `visitors`, resolving guests merged since the build."""
    users = _load_user_keys(site, snapshot.number)
    resolved = resolve_merges(visitors, _get_merges(site))
    is_merged = resolved != visitors
    unmerged = visitors[~is_merged & isin_sorted(visitors, users)]
    return np.union1d(unmerged, resolved[is_merged]) if is_merged.any() else unmerged


@cached(LRUCache(8), lambda site: (site.db, site.key, site.merges, site.erasure_revision), Lock())
def _get_merges(site: Site) -> MergeIndex:
    return read_merges(site)


@cached(LRUCache(8), lambda site, model: (site.db, site.key, model, site.erasure_revision), Lock())
def _load_user_keys(site: Site, model: int | None) -> Integers:
    """Only an erasure invalidates this, since a model's visitors had keys before its build."""
    keys = id_mapping.list_keys(site, IdKind.USER)
    return keys[~np.isin(keys, id_mapping.find_placeholders(site))]


def suggest_peers(site: Site, snapshot: ServingSnapshot, user: str, limit: int = 10) -> Peers:
    """Rank the discoverable users by shared communities (Paliouras et al., 2002, section 5.4)."""
    if not users.read_user(site, user)["discoverable"]:
        raise ConflictError(
            "Only a user who may be suggested is given suggestions. With their consent, set "
            "`discoverable` by POST /users."
        )
    user_key = id_mapping.find_keys(site, IdKind.USER, [user])
    others = np.sort(np.setdiff1d(users.list_discoverable_keys(site), user_key, assume_unique=True))
    scores, shared = np.zeros(len(others)), _find_user_communities(site, snapshot, user, user_key)
    for rarity, _, members in shared:
        scores[others.searchsorted(members[isin_sorted(members, others)])] += rarity
    candidates = np.flatnonzero(scores)
    top = candidates[np.argsort(-scores[candidates], kind="stable")[:limit]]
    keys, ids = others[top], id_mapping.find_ids(site, others[top].tolist())
    reasons = [
        (build_reference(snapshot, community), isin_sorted(keys, members))
        for _, community, members in shared
    ]
    peers = [
        Peer(ids[key], float(scores[top[rank]]), [reason for reason, mask in reasons if mask[rank]])
        for rank, key in enumerate(keys.tolist())
        if key in ids
    ]
    note = None if peers else notes.NO_MODEL if snapshot.number is None else NO_PEERS
    return Peers(snapshot.number, peers, note=note)


def _find_user_communities(
    site: Site, snapshot: ServingSnapshot, user: str, user_key: Integers
) -> list[tuple[float, int, Integers]]:
    """Return (rarity, community, member keys) for the user's communities, rarest first."""
    joined, _ = resolve_user_choices(site, snapshot, user)
    features = load_visitor(site, snapshot, user).get_features(snapshot)
    limit, entries = MAX_COMPARED_COMMUNITIES, []
    matched = assign_communities(snapshot.serving_model, features, limit + len(joined)).communities
    unchosen = [community for community in matched if community not in joined]
    for community in joined[-limit:] + unchosen[:limit]:
        members = get_members(snapshot, site, community).members
        if isin_sorted(user_key, members)[0]:
            population = max(len(get_population_keys(site, snapshot, community)), len(members))
            entries.append((math.log1p(population / len(members)), community, members))
    return sorted(entries, key=lambda entry: (-entry[0], entry[1]))
