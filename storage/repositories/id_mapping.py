"""The mapping of string ids to integer keys, in `names`. A key is never 0, and never reused.

A deleted item whose id was purged keeps a digest in `purged_items`, so that it stays deleted.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum

import numpy as np
import orjson

from coterie.core.ingestion.records.ids import PLACEHOLDERS
from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import encode_json
from coterie.storage.repositories.sites import Site

PAGE_SIZE = 20_000


class IdKind(IntEnum):
    USER = 1
    SESSION = 2
    ITEM = 3
    QUERY = 4
    TYPE = 5
    ID = 6
    INTEREST = 7
    ADDRESS = 8
    COOKIE = 9


# The column of `sites` that counts the ids of each kind.
_COUNTER_COLUMNS = {IdKind.TYPE: "types", IdKind.ITEM: "item_names"} | dict.fromkeys(
    (IdKind.USER, IdKind.COOKIE, IdKind.ADDRESS), "user_names"
)
_SELECT_PAGE = """SELECT name, key FROM names WHERE site = $1 AND kind = $2 AND name > $3
                  ORDER BY name LIMIT $4"""


def find_keys(site: Site, kind: IdKind, ids: Sequence[str]) -> Integers:
    """Return each id's key, or 0 if it has none."""
    key = "coalesce((SELECT key FROM names WHERE site = $1 AND kind = $2 AND name = value), 0)"
    return site.fetch_arrays((key,), site.db.dialect.text_rows("$3"), kind, encode_json(ids))[0]


def find_placeholders(site: Site) -> Integers:
    """Return the keys of users and sessions such as "undefined", which earlier releases stored."""
    keys = [find_keys(site, kind, list(PLACEHOLDERS)) for kind in (IdKind.USER, IdKind.SESSION)]
    return np.concatenate([kind_keys[kind_keys > 0] for kind_keys in keys])


def intern_ids(site: Site, kind: IdKind, ids: Sequence[str]) -> Integers:
    """Return each id's key, creating missing ones. "" has key 0. Requires a transaction."""
    keys = find_keys(site, kind, ids)
    if site.fetch_value("SELECT sweeping FROM sites WHERE key = $1"):
        # The scan for unused ids may already have passed the row that will reference these.
        sql = """INSERT INTO spared_names SELECT value, $1 FROM json_each($2) WHERE value > 0
                 ON CONFLICT DO NOTHING"""
        site.execute(sql, str(keys.tolist()))
    missing = [index for index in np.flatnonzero(keys == 0).tolist() if ids[index]]
    if new_ids := list(dict.fromkeys(map(ids.__getitem__, missing))):
        id_rows = site.db.dialect.text_rows("$3")
        sql = f"INSERT INTO names (site, kind, name) SELECT $1, $2, value FROM {id_rows}"
        site.execute(sql, kind, encode_json(new_ids))
        last_key = site.db.get_last_insert_key()
        _update_counter(site, kind, len(new_ids))
        if last_key and len(new_ids) == len(missing):
            # One statement assigns consecutive keys, which saves a second lookup.
            keys[missing] = np.arange(last_key - len(new_ids), last_key) + 1
        else:
            keys = find_keys(site, kind, ids)
        if kind is IdKind.ITEM and _has_purged_ids(site):
            _suppress_purged(site, {ids[index]: int(keys[index]) for index in missing})
    return keys


def intern_ids_in_batches(site: Site, kind: IdKind, ids: Sequence[str]) -> Integers:
    """Call `intern_ids` on any number of ids, in its own transactions."""
    keys = np.zeros(len(ids), np.int64)
    for batch in site.db.iterate_batches(len(ids)):
        with site.bulk_transaction():
            keys[batch] = intern_ids(site, kind, ids[batch])
    return keys


def delete_ids(site: Site, where: str, values: Sequence[object]) -> int:
    """Return the number of deleted ids. Requires a transaction."""
    kinds = Counter(site.db.fetch_column(f"DELETE FROM names WHERE {where} RETURNING kind", values))
    for kind, count in kinds.items():
        # The count of types never decreases, since readers use it as a revision number.
        _update_counter(site, kind, 0 if kind == IdKind.TYPE else -count)
    return kinds.total()


def _update_counter(site: Site, kind: IdKind, amount: int) -> None:
    if column := _COUNTER_COLUMNS.get(kind):
        site.increment_counter(column, amount)


def read_keys_by_id(site: Site, kind: IdKind) -> dict[str, int]:
    """Return the key of every id of `kind`, sorted by id."""
    keys: dict[str, int] = {}
    while rows := site.fetch_all(_SELECT_PAGE, kind, next(reversed(keys), ""), PAGE_SIZE):
        keys.update(rows)
    return keys


def list_ids(site: Site, kind: IdKind, limit: int) -> list[str]:
    return [name for name, _ in site.fetch_all(_SELECT_PAGE, kind, "", limit)]


def find_ids(site: Site, keys: list[int]) -> dict[int, str]:
    """Return the ids by key. An erased id's key is omitted."""
    sql = "SELECT key, name FROM names WHERE key IN (SELECT value FROM json_each($1))"
    return dict(site.db.fetch_all(sql, (str(keys),)))


def list_keys(site: Site, kind: IdKind) -> Integers:
    """Return all keys of `kind`, sorted."""
    sql = f"SELECT max(name), {site.db.dialect.json_aggregate('key')} FROM ({_SELECT_PAGE}) AS page"
    pages, last_id = [], ""
    while last_id is not None:
        [(last_id, keys)] = site.fetch_all(sql, kind, last_id, PAGE_SIZE)
        pages.append(np.array(orjson.loads(keys), np.int64))
    return np.sort(np.concatenate(pages))


def count_ids(site: Site) -> tuple[int, int]:
    """Return the number of item ids, and the number of user, cookie and address ids."""
    sql = "SELECT item_names, user_names FROM sites WHERE key = $1"
    [(item_count, user_count)] = site.fetch_all(sql)
    return item_count, user_count


def add_purged_ids(site: Site, item_ids: Iterable[str]) -> None:
    """Requires a transaction."""
    rows = [(_hash_id(site, item_id),) for item_id in item_ids]
    site.execute_many("INSERT INTO purged_items VALUES ($1, $2) ON CONFLICT DO NOTHING", rows)


def _has_purged_ids(site: Site) -> bool:
    return bool(site.fetch_value("SELECT 1 FROM purged_items WHERE site = $1 LIMIT 1"))


def find_purged_ids(site: Site, item_ids: Iterable[str]) -> set[str]:
    if not _has_purged_ids(site):
        return set()
    ids_by_digest = {_hash_id(site, item_id): item_id for item_id in item_ids}
    sql = f"""SELECT digest FROM purged_items WHERE site = $1
              AND digest IN (SELECT value FROM {site.db.dialect.text_rows("$2")})"""
    digests = site.fetch_column(sql, encode_json([*ids_by_digest]))
    return {ids_by_digest[digest] for digest in digests}


def _suppress_purged(site: Site, new_keys: Mapping[str, int]) -> None:
    """Mark as deleted each new item id that was purged, or is a purged URL with another query
    string or a trailing slash. Requires a transaction.
    """
    variants = {}
    for item_id in new_keys:
        path = item_id.partition("?")[0].rstrip("/")
        variants[item_id] = {item_id, path, f"{path}/"} if "/" in path else {item_id}
    if purged_ids := find_purged_ids(site, set().union(*variants.values())):
        revision = site.increment_counter("catalogue_revision")
        rows = [
            (key, revision) for item_id, key in new_keys.items() if variants[item_id] & purged_ids
        ]
        site.execute_many("INSERT INTO withheld_items VALUES ($2, $1, $3, NULL)", rows)
        digests = [(_hash_id(site, item_id),) for item_id in purged_ids & new_keys.keys()]
        site.execute_many("DELETE FROM purged_items WHERE site = $1 AND digest = $2", digests)


def _hash_id(site: Site, item_id: str) -> str:
    return hashlib.blake2b(f"{site.key} {item_id}".encode(), digest_size=12).hexdigest()
