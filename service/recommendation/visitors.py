"""A visitor's current history, profile and queries, as a model's features."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import NO_FEATURES, VisitorFeatures
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.ingestion.records.events import is_ip_address
from coterie.core.ingestion.records.ids import normalise_address
from coterie.core.preprocessing.profiles import PATH_SEPARATOR
from coterie.core.runtime.arrays import Indexes
from coterie.service.communities import memberships
from coterie.service.identifier_hashing import create_identifier_hasher
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation.history import SeenFilter, load_history
from coterie.service.recommendation.queries import get_query_mapper
from coterie.service.settings import get_settings
from coterie.storage.repositories import histories, users
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

RECENT_QUERY_COUNT = 3

_EMPTY_FEATURES = VisitorFeatures(NO_FEATURES)


class Visitor(NamedTuple):
    features: VisitorFeatures
    request_item_ids: Sequence[str]
    excluded_items: Indexes  # passed in the request, or disliked
    seen_items: Indexes  # those, and the items of the stored history and the profile
    declared_interests: Mapping[int, str]  # by feature, the interest or the query's topic path

    def get_features(self, snapshot: ServingSnapshot) -> VisitorFeatures:
        """Return `features`, or none for the fallback model, which does not personalise."""
        return _EMPTY_FEATURES if snapshot.number is None else self.features


def load_visitor(
    site: Site,
    snapshot: ServingSnapshot,
    user: str | None = None,
    session: str | None = None,
    items: Sequence[str] = (),
    ip: str | None = None,
    query: str | None = None,
    seen_types: Sequence[str] | None = None,
    seen_within: object = None,
) -> Visitor:
    visitor_ids = build_visitor_ids(site, user, session, ip)
    overlay, url_rules = snapshot.overlay, get_settings(site).cleaning_rules.urls
    request_items = np.array([overlay.find_item(item, url_rules) for item in items], np.int32)
    seen_filter = SeenFilter(seen_types, seen_within)
    features, seen = load_history(site, snapshot, visitor_ids, request_items, seen_filter)
    interests = load_declared_features(site, snapshot, user) if user else {}
    queries = [query] if query else []
    if visitor_ids and snapshot.model.metadata.query_count:
        queries += histories.read_latest_queries(site, visitor_ids, RECENT_QUERY_COUNT)
    for text in queries:
        for match in get_query_mapper(snapshot, site).map_query(text).matches:
            path = PATH_SEPARATOR.join(snapshot.tree.paths[match.topic])
            interests.setdefault(snapshot.layout.items + match.topic, path)
    if interests:
        declared = np.array(list(interests), np.int32)
        features = features._replace(profile_features=declared)
        seen = np.concatenate([seen, declared[declared < snapshot.layout.items]])
    excluded = request_items[request_items >= 0] if items else request_items
    if len(disliked := features.disliked_items):
        excluded, seen = np.concatenate([excluded, disliked]), np.concatenate([seen, disliked])
    choices = memberships.resolve_user_choices(site, snapshot, user) if user else ()
    features = apply_membership_overrides(snapshot.serving_model, features, *choices)
    return Visitor(features, items, excluded, seen, interests)


def build_visitor_ids(
    site: Site,
    user: str | None = None,
    session: str | None = None,
    ip: str | None = None,
    any_cookie: bool = False,
) -> dict[IdKind, str]:
    """Return the ids under which a visitor's events may be stored.

    `any_cookie` includes the cookie hash even if the `visitor_cookie` setting is now unset.
    """
    ids = {kind: value for kind, value in ((IdKind.USER, user), (IdKind.SESSION, session)) if value}
    if user and (any_cookie or get_settings(site).visitor_cookie):
        ids[IdKind.COOKIE] = create_identifier_hasher(site)(user)
    if address := ip or (user and is_ip_address(user) and user):
        ids[IdKind.ADDRESS] = create_identifier_hasher(site)(normalise_address(address))
    return ids


def load_declared_features(site: Site, snapshot: ServingSnapshot, user: str) -> dict[int, str]:
    """Map each feature of the user's profile to the first interest that resolves to it."""
    interests: dict[int, str] = {}
    for interest in users.read_interests(site, user) if site.interests else ():
        for feature in snapshot.features.resolve_interest(interest):
            interests.setdefault(feature, interest)
    return interests
