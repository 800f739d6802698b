"""Users' attributes and discoverability, their declared interests, and merged guests.

A merged guest's events keep their visitor key, and are read as the user's. So a retry is still a
duplicate, and an event that arrives after the login is not lost.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson

from coterie.core.ingestion.records.ids import is_placeholder
from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import encode_json
from coterie.storage.repositories.id_mapping import IdKind, find_keys, intern_ids
from coterie.storage.repositories.sites import Site, bump_data_revision

type User = dict[str, Any]

PAGE_SIZE = 100_000
_FROM_USERS_BY_KEY = "FROM users WHERE key IN (SELECT value FROM json_each($1))"


def upsert_users(site: Site, changes: Sequence[User]) -> None:
    """Apply `changes` in order: an omitted field is kept, None clears. Requires a transaction."""
    keys = intern_ids(site, IdKind.USER, [change["user"] for change in changes]).tolist()
    sql = f"SELECT key, discoverable, attributes {_FROM_USERS_BY_KEY}"
    rows = site.db.fetch_all(sql, (str(keys),))
    users = {key: (discoverable, orjson.loads(text) or {}) for key, discoverable, text in rows}
    for key, change in zip(keys, changes, strict=True):
        discoverable, attributes = users.get(key, (False, {}))
        updates = change.get("attributes", {})
        merged = {} if updates is None else attributes | updates
        attributes = {name: value for name, value in merged.items() if value is not None}
        users[key] = bool(change.get("discoverable", discoverable)), attributes
    sql = """INSERT INTO users (site, key, discoverable, attributes) VALUES ($1, $2, $3, $4)
             ON CONFLICT (key) DO UPDATE SET discoverable = $3, attributes = $4"""
    site.execute_many(sql, [(key, user[0], encode_json(user[1])) for key, user in users.items()])


def read_user(site: Site, user_id: str) -> User:
    sql = """SELECT discoverable, attributes FROM names JOIN users USING (key)
             WHERE names.site = $1 AND kind = $2 AND name = $3"""
    [(discoverable, text)] = site.fetch_all(sql, IdKind.USER, user_id) or [(False, "{}")]
    attributes = orjson.loads(text) or {}
    return {"user": user_id, "discoverable": bool(discoverable), "attributes": attributes}


def read_attributes(site: Site, user_keys: Integers) -> list[dict[str, Any]]:
    """Return the attributes of those users who have any."""
    sql = f"SELECT attributes {_FROM_USERS_BY_KEY}"
    texts = site.db.fetch_column(sql, (str(user_keys.tolist()),))
    return list(filter(None, map(orjson.loads, texts)))


def list_discoverable_keys(site: Site) -> Integers:
    return site.fetch_arrays(("key",), "users WHERE site = $1 AND discoverable = 1")[0]


def replace_profiles(site: Site, profiles: Mapping[str, Sequence[str]]) -> None:
    """Replace the interests of each user id in `profiles`. Requires a transaction."""
    sql = """DELETE FROM interests WHERE site = $1 AND "user" IN (SELECT value FROM json_each($2))
             RETURNING site, "user", position, interest"""
    old_rows = site.fetch_all(sql, str(find_keys(site, IdKind.USER, list(profiles)).tolist()))
    profiles = {user_id: interests for user_id, interests in profiles.items() if interests}
    user_keys = intern_ids(site, IdKind.USER, list(profiles)).tolist()
    interest_keys = iter(intern_ids(site, IdKind.INTEREST, [*chain(*profiles.values())]).tolist())
    rows = [
        (site.key, user_key, position, next(interest_keys))
        for user_key, interests in zip(user_keys, profiles.values(), strict=True)
        for position in range(len(interests))
    ]
    site.db.execute_bulk("INSERT INTO interests VALUES ({}, {}, {}, {})", rows)
    site.increment_counter("interests", len(rows) - len(old_rows))
    if set(rows) != set(old_rows):
        bump_data_revision(site)


def read_interests(site: Site, user_id: str) -> list[str]:
    """Return the user's interests in their declared order."""
    sql = """SELECT name FROM interests JOIN names ON key = interest WHERE interests.site = $1
             AND "user" = (SELECT key FROM names WHERE site = $1 AND kind = $2 AND name = $3)
             ORDER BY position"""
    return site.fetch_column(sql, IdKind.USER, user_id)


def iterate_interest_pages(site: Site) -> Iterator[Integers]:
    """Yield pages of (user key, interest key) rows. No page splits a profile."""
    source = 'interests WHERE site = $1 AND "user" > $2'
    after_key: int | None = 0
    while after_key is not None:
        sql = f'SELECT "user" FROM {source} ORDER BY "user" LIMIT 1 OFFSET $3'
        last_key = site.fetch_value(sql, after_key, PAGE_SIZE)
        page = f'{source} AND "user" <= $3', after_key, last_key or 2**62
        yield np.column_stack(site.fetch_arrays(('"user"', "interest"), *page))
        after_key = last_key


def resolve_visitor(site: Site, visitor_key: int) -> int:
    """Return the key of the user that a visitor was merged into, or else `visitor_key`."""
    sql = 'SELECT "user" FROM merges WHERE visitor = $1'
    return int(site.db.fetch_value(sql, (visitor_key,)) or visitor_key)


def add_merge(site: Site, visitor_key: int, user_key: int) -> None:
    """Merge a visitor, and any guests merged into it, into a user. Requires a transaction."""
    sql = 'UPDATE merges SET "user" = $3 WHERE site = $1 AND "user" = $2'
    site.execute(sql, visitor_key, user_key)
    site.execute("INSERT INTO merges VALUES ($2, $1, $3)", visitor_key, user_key)
    site.increment_counter("merges")


def find_session_users(site: Site, session_key: int) -> set[int]:
    """Return the keys of the users, after merging, who have events in a session."""
    sql = """SELECT key, name FROM names WHERE key IN (SELECT visitor FROM events
             WHERE session = $1 AND session <> 0 AND session <> visitor)"""
    rows = site.db.fetch_all(sql, (session_key,))
    return {resolve_visitor(site, key) for key, user_id in rows if not is_placeholder(user_id)}


def find_session_owners(site: Site, session_key: int) -> set[int]:
    """Return the keys of the users whose history includes a session, by events or by a merge."""
    owners = find_session_users(site, session_key) | {resolve_visitor(site, session_key)}
    return owners - {session_key}


def read_merges(site: Site) -> list[tuple[int, int]]:
    return site.fetch_all('SELECT visitor, "user" FROM merges WHERE site = $1')


def count_merged_users(site: Site) -> int:
    sql = """SELECT count(*) FROM merges JOIN names ON key = visitor
             WHERE merges.site = $1 AND kind <> $2"""
    return int(site.fetch_value(sql, IdKind.SESSION))
