"""Users' choices to join or leave communities. Each choice takes the next revision number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from coterie.core.preprocessing.vocabulary import TRANSITION_SEPARATOR
from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import encode_json
from coterie.storage.repositories import id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

_USER_FILTER = f"""choices.site = $1 AND "user" = (
    SELECT key FROM names WHERE site = $1 AND kind = {int(IdKind.USER)} AND name = $2)"""


class MembershipChoice(NamedTuple):
    """`community_key` identifies the community with the features it had when the user chose."""

    community_key: int
    community_id: str
    joined: bool


def add_choice(
    site: Site, user_id: str, community_id: str, features: Sequence[str], joined: bool
) -> None:
    """The user must have no choice for `community_id`. Requires a transaction."""
    community = community_id, encode_json(sorted(features))
    select = "SELECT key FROM chosen_communities WHERE site = $1 AND id = $2 AND features = $3"
    insert = "INSERT INTO chosen_communities (site, id, features) VALUES ($1, $2, $3) RETURNING key"
    community_key = site.fetch_value(select, *community) or site.fetch_value(insert, *community)
    user_key = int(id_mapping.intern_ids(site, IdKind.USER, [user_id])[0])
    sql = "INSERT INTO choices VALUES ($1, $2, $3, $4, $5)"
    site.execute(sql, user_key, community_key, joined, _update_choice_count(site, 1))


def delete_choices(site: Site, user_id: str, community_keys: list[int]) -> None:
    """Requires a transaction."""
    sql = f"DELETE FROM choices WHERE {_USER_FILTER} AND chosen = $3"
    if deleted_count := site.execute_many(sql, [(user_id, key) for key in community_keys]):
        _update_choice_count(site, -deleted_count)


def _update_choice_count(site: Site, amount: int) -> int:
    """Return the new choice revision."""
    site.increment_counter("choices", amount)
    return site.increment_counter("choice_revision")


def list_user_choices(site: Site, user_id: str) -> list[MembershipChoice]:
    """Return the user's choices, oldest first."""
    sql = f"""SELECT chosen, id, joined FROM choices JOIN chosen_communities ON key = chosen
              WHERE {_USER_FILTER} ORDER BY revision"""
    return _select_choices(site, sql, user_id)


def list_distinct_choices(site: Site) -> list[MembershipChoice]:
    sql = """SELECT key, id, value FROM
                 (SELECT key, id FROM chosen_communities WHERE site = $1) AS communities,
                 (SELECT 0 AS value UNION ALL SELECT 1) AS booleans
             WHERE EXISTS (SELECT 1 FROM choices WHERE chosen = key AND joined = value)"""
    return _select_choices(site, sql)


def _select_choices(site: Site, sql: str, *values: str) -> list[MembershipChoice]:
    rows = site.fetch_all(sql, *values)
    return [MembershipChoice(key, community_id, bool(joined)) for key, community_id, joined in rows]


def read_chosen_features(site: Site, community_key: int) -> list[str]:
    sql = "SELECT features FROM chosen_communities WHERE key = $1"
    return list(orjson.loads(site.db.fetch_value(sql, (community_key,))))


def redact_features(site: Site, removed_ids: set[str]) -> None:
    """Redact the chosen communities' features that name `removed_ids`. Requires a transaction."""
    sql = "SELECT key, features FROM chosen_communities WHERE site = $1"
    for key, features_json in site.fetch_all(sql) if removed_ids else ():
        features = orjson.loads(features_json)
        redacted = [
            f"(removed {key})" if removed_ids & {name, *name.split(TRANSITION_SEPARATOR)} else name
            for name in features
        ]
        if redacted != features:
            update = "UPDATE chosen_communities SET features = $1 WHERE key = $2"
            site.db.execute(update, (encode_json(redacted), key))


def list_choice_users(site: Site, choice: MembershipChoice) -> Integers:
    """Return a (user key, revision, joined) row for each user who made `choice`."""
    sql = 'SELECT "user", revision, joined FROM choices WHERE chosen = $1 AND joined = $2'
    rows = site.db.fetch_all(sql, (choice.community_key, choice.joined))
    return np.array(rows, np.int64).reshape(-1, 3)
