"""Mark and sweep of the ids that no row references, concurrent with live writes.

Only a job of the site may sweep, because an import holds keys between its transactions.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from coterie.core.runtime.arrays import Integers, Mask
from coterie.storage.repositories import id_mapping, memberships, sites, suppressions
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site
from coterie.storage.repositories.table_rows import delete_rows, iterate_key_ranges
from coterie.storage.tables import NAMES, TABLES

# A longer read would keep the write-ahead log from being reused.
ROWS_PER_READ = 100_000


@contextmanager
def track_interned_ids(site: Site) -> Iterator[None]:
    """Make `intern_ids` record the keys that it returns, so that `delete_unused_ids` skips them."""
    _set_sweeping(site, True)
    try:
        yield
    finally:
        _set_sweeping(site, False)


def find_unused_keys(site: Site, check_cancelled: Callable[[], None]) -> Integers:
    with site.transaction():  # Wait for any write that holds a lower, uncommitted key.
        max_key = int(site.db.fetch_value("SELECT max(key) FROM names") or 0)
    is_used: Mask = np.zeros(max_key + 1, np.bool_)
    for keys in _iterate_referenced_keys(site):
        is_used[keys[keys <= max_key]] = True
        check_cancelled()
    _mark_deleted_items(site, is_used)
    keys = np.concatenate([id_mapping.list_keys(site, kind) for kind in IdKind])
    keys = keys[keys <= max_key]
    unused_keys: Integers = keys[~is_used[keys]]
    return unused_keys


def delete_unused_ids(site: Site, keys: Integers, check_cancelled: Callable[[], None]) -> int:
    """Delete the ids of `keys` that were not interned meanwhile, and return their count."""
    deleted_count = 0
    sql = "SELECT value FROM json_each($1) EXCEPT SELECT key FROM spared_names"
    for batch in site.db.iterate_batches(len(keys)):
        check_cancelled()
        with site.bulk_transaction():
            unspared_keys = site.db.fetch_column(sql, (str(keys[batch].tolist()),))
            deleted_count += _delete_ids(site, unspared_keys)
    sql = """DELETE FROM chosen_communities WHERE site = $1
             AND NOT EXISTS (SELECT 1 FROM choices WHERE chosen = key)"""
    with site.transaction():
        site.execute(sql)
    return deleted_count


def _delete_ids(site: Site, keys: list[int]) -> int:
    condition, values = NAMES.build_key_condition("key"), (site.key, str(keys))
    if site.choices:
        is_feature = f"kind IN ({int(IdKind.ITEM)}, {int(IdKind.INTEREST)})"
        sql = f"SELECT name FROM names WHERE {condition} AND {is_feature}"
        memberships.redact_features(site, set(site.db.fetch_column(sql, values)))
    # A deleted item leaves a digest, so that it is still deleted if its id returns.
    sql = f"""SELECT name FROM names JOIN withheld_items USING (key)
              WHERE {condition} AND last_model IS NULL"""
    id_mapping.add_purged_ids(site, site.db.fetch_column(sql, values))
    for table in TABLES:
        for column in table.cascade_columns:
            delete_rows(site, table, table.build_key_condition(column), values)
    sites.bump_erasure_revision(site)
    return id_mapping.delete_ids(site, condition, values)


def _iterate_referenced_keys(site: Site) -> Iterator[Integers]:
    for table in TABLES:
        if columns := tuple(f'"{column}"' for column in table.id_columns):
            key_ranges = iterate_key_ranges(site, table, table.row_key[:1], ROWS_PER_READ)
            for condition, values in key_ranges:
                source = f"{table.name} WHERE {condition} AND {table.id_condition}"
                yield from site.db.fetch_arrays(columns, source, values)


def _mark_deleted_items(site: Site, is_used: Mask) -> None:
    """A deleted item keeps its id and its aliases while a URL variant of any of them is used."""
    keys = suppressions.list_deleted_keys(site)
    keys = keys[keys < len(is_used)]
    # "@" sorts after "/" and "?", which start the suffixes of a URL's variants.
    sql = "SELECT key FROM names WHERE site = $1 AND kind = $2 AND name >= $3 AND name < $4"
    for key, item_id in id_mapping.find_ids(site, keys[~is_used[keys]].tolist()).items():
        if "/" in (path := item_id.rstrip("/")):
            variants = site.fetch_column(sql, IdKind.ITEM, path, f"{path}@")
            is_used[key] = any(is_used[other] for other in variants if other < len(is_used))
    source = """aliases WHERE site = $1 AND item < $2 AND alias < $2
                AND NOT EXISTS (SELECT 1 FROM items WHERE key = item)"""
    items, aliases = site.fetch_arrays(("item", "alias"), source, len(is_used))
    is_used[items[is_used[aliases]]] = True
    is_used[aliases[is_used[items]]] = True


def _set_sweeping(site: Site, is_sweeping: bool) -> None:
    with site.transaction():
        site.execute("UPDATE sites SET sweeping = $2 WHERE key = $1", is_sweeping)
        site.execute("DELETE FROM spared_names WHERE site = $1")
