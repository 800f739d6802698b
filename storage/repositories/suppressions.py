"""Items that no response may include, although events or stored models do.

A deleted item is suppressed in every model and build until it is listed again. An item that an
erasure left with one visitor is suppressed in the models up to `last_model`: later builds recount.
"""

from collections.abc import Sequence

from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories import catalogue, catalogue_history, id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site, bump_data_revision

_KEYS = "SELECT value FROM json_each($2)"
_KEYS_AND_ALIASES = f"{_KEYS} UNION SELECT alias FROM aliases WHERE site = $1 AND item IN ({_KEYS})"
_LISTED_ALIAS = "SELECT 1 FROM aliases AS other JOIN items ON key = other.item WHERE other.alias"
_IS_DELETED = "EXISTS (SELECT 1 FROM withheld_items WHERE key = value AND last_model IS NULL)"
_UNLISTED_KEYS = f"{_KEYS} WHERE NOT EXISTS (SELECT 1 FROM items WHERE key = value)"
_DELETED_ROWS = "withheld_items WHERE site = $1 AND last_model IS NULL"


def delete_items(site: Site, item_ids: Sequence[str]) -> int:
    """Delete items by id or alias, and return the number deleted. Requires a transaction."""
    sql = f"""SELECT DISTINCT coalesce(
                  (SELECT key FROM items WHERE key = value),
                  (SELECT item FROM aliases JOIN items ON key = item
                   WHERE alias = value AND current = 1), value)
              FROM json_each($1) WHERE value > 0 AND NOT {_IS_DELETED}"""
    requested_keys = id_mapping.find_keys(site, IdKind.ITEM, item_ids).tolist()
    if keys := site.db.fetch_column(sql, (str(requested_keys),)):
        catalogue.remove_items(site, keys)
        catalogue_history.delete_item_changes(site, keys)
        select_keys = f"""{_KEYS_AND_ALIASES} AND NOT EXISTS (SELECT 1 FROM items WHERE key = alias)
                          AND NOT EXISTS ({_LISTED_ALIAS} = aliases.alias AND other.current = 1)"""
        site.execute(f"DELETE FROM pages WHERE key IN ({select_keys})", str(keys))
        _suppress_keys(site, select_keys, keys)
        bump_data_revision(site)
    return len(keys)


def unsuppress_items(site: Site, keys: list[int]) -> set[int]:
    """Unsuppress newly listed items, and return those of their keys and aliases that were deleted.

    Requires a transaction in which their aliases have been written.
    """
    sql = f"DELETE FROM withheld_items WHERE key IN ({_KEYS_AND_ALIASES}) RETURNING key, last_model"
    return {key for key, last_model in site.fetch_all(sql, str(keys)) if last_model is None}


def mark_deleted(site: Site, keys: list[int]) -> None:
    """Revert `unsuppress_items` for the keys that are not listed. Requires a transaction."""
    if keys:
        _suppress_keys(site, _UNLISTED_KEYS, sorted(set(keys)))


def suppress_in_stored_models(site: Site, keys: list[int]) -> None:
    """Suppress, in the existing models only, those of `keys` that the catalogue does not list."""
    select = f"{_UNLISTED_KEYS} AND NOT EXISTS ({_LISTED_ALIAS} = value) AND NOT {_IS_DELETED}"
    with site.transaction():
        _suppress_keys(site, select, keys, "(SELECT last_model FROM sites WHERE key = $1)")


def _suppress_keys(site: Site, select: str, keys: list[int], last_model_sql: str = "NULL") -> None:
    """Suppress the result of `select`, a query that receives `keys` as `$2`."""
    # SQLite needs the WHERE clause to parse ON CONFLICT after a SELECT.
    sql = f"""INSERT INTO withheld_items SELECT value, $1, $3, {last_model_sql}
              FROM ({select}) AS selected WHERE true ON CONFLICT (key)
              DO UPDATE SET revision = excluded.revision, last_model = excluded.last_model"""
    site.execute(sql, str(keys), catalogue.increment_revision(site))


def find_deleted_ids(site: Site, item_ids: Sequence[str]) -> set[str]:
    if not site.fetch_value(f"SELECT 1 FROM {_DELETED_ROWS} LIMIT 1"):
        return set()
    sql = f"SELECT name FROM json_each($1) JOIN names ON names.key = value WHERE {_IS_DELETED}"
    keys = id_mapping.find_keys(site, IdKind.ITEM, item_ids).tolist()
    return {*site.db.fetch_column(sql, (str(keys),)), *id_mapping.find_purged_ids(site, item_ids)}


def read_hidden_ids(site: Site, keys: list[int] | None = None) -> dict[int, list[str]]:
    """Return the id and aliases of each hidden or deleted item among `keys`, or in the site."""
    scope, values = ("site = $1", []) if keys is None else (f"key IN ({_KEYS})", [str(keys)])
    sql = f"""WITH unserved AS (
                  SELECT key FROM items WHERE {scope} AND hidden = 1
                  UNION ALL SELECT key FROM withheld_items WHERE {scope} AND last_model IS NULL
                  AND NOT EXISTS (SELECT 1 FROM aliases WHERE alias = key))
              SELECT key, name FROM unserved JOIN names USING (key)
              UNION ALL SELECT item, name FROM unserved
              JOIN aliases ON aliases.site = $1 AND item = unserved.key
              JOIN names ON names.key = alias"""
    ids_by_key: dict[int, list[str]] = {}
    for key, item_id in site.fetch_all(sql, *values):
        ids_by_key.setdefault(key, []).append(item_id)
    return ids_by_key


def read_suppressed_since(
    site: Site, revision: int, model_number: int | None
) -> dict[int, str | None]:
    """Return by key the ids suppressed in a model after `revision`. A purged id is None."""
    sql = """SELECT key, name FROM withheld_items LEFT JOIN names USING (key)
             WHERE withheld_items.site = $1 AND revision > $2
             AND (last_model IS NULL OR last_model >= $3)"""
    return dict(site.fetch_all(sql, revision, model_number))


def list_deleted_keys(site: Site) -> Integers:
    return site.fetch_arrays(("key",), _DELETED_ROWS)[0]


def count_deleted(site: Site) -> int:
    """Count deleted items, excluding aliases and purged ids."""
    sql = """SELECT count(*) FROM withheld_items JOIN names USING (site, key) WHERE site = $1
             AND last_model IS NULL AND NOT EXISTS (SELECT 1 FROM aliases WHERE alias = key)"""
    return int(site.fetch_value(sql))
