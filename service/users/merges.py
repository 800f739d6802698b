"""Merging a guest into a known user, at login."""

from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Integers
from coterie.service.errors import ConflictError
from coterie.service.key_index import KeyIndex
from coterie.service.recommendation.visitors import build_visitor_ids
from coterie.storage.repositories import id_mapping, users
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site


class MergeIndex(NamedTuple):
    guests: KeyIndex
    users: Integers  # by index in `guests`, the user's key


def merge_guest(
    site: Site, user: str, from_session: str | None = None, from_user: str | None = None
) -> int:
    """Merge both guests atomically and idempotently. Return how many were not yet merged."""
    guests = build_visitor_ids(site, user=from_user), build_visitor_ids(site, session=from_session)
    if IdKind.ADDRESS in guests[0]:
        del guests[0][IdKind.USER]  # An address is stored only as a hash.
    with site.transaction():
        user_key = int(id_mapping.intern_ids(site, IdKind.USER, [user])[0])
        target = users.resolve_visitor(site, user_key)
        added = [[_merge_id(site, *pair, target) for pair in guest.items()] for guest in guests]
    return sum(map(any, added))


def read_merges(site: Site) -> MergeIndex:
    guest_keys, user_keys = np.array(users.read_merges(site), np.int64).reshape(-1, 2).T
    return MergeIndex(KeyIndex(guest_keys), user_keys)


def resolve_merges(visitors: Integers, index: MergeIndex) -> Integers:
    """Replace the key of each merged guest with its user's key."""
    if not len(index.users):
        return visitors
    positions = index.guests.get_indexes(visitors)
    return np.where(positions < 0, visitors, index.users[positions])


def can_use_session(site: Site, session: str, user: str | None) -> bool:
    """Whether `session` belongs to no user other than `user`."""
    if not (key := int(id_mapping.find_keys(site, IdKind.SESSION, [session])[0])):
        return True
    user_key = int(id_mapping.find_keys(site, IdKind.USER, [user or ""])[0])
    return users.find_session_owners(site, key) <= {users.resolve_visitor(site, user_key)}


def _merge_id(site: Site, kind: IdKind, guest_id: str, target: int) -> bool:
    guest = int(id_mapping.intern_ids(site, kind, [guest_id])[0])
    owner = users.resolve_visitor(site, guest)
    if owner not in (guest, target):
        raise ConflictError(
            f"That {'session' if kind is IdKind.SESSION else 'user'} was already merged into "
            "another user. Give each visit a new id when a user signs out."
        )
    if kind is IdKind.SESSION and users.find_session_users(site, guest) - {target}:
        raise ConflictError("That session has another user's events. Name a guest in from_user.")
    if owner != target:
        users.add_merge(site, guest, target)
    return owner != target
