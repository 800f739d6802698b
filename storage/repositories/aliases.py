"""Aliases of catalogue items: their URLs, in the form that logs use.

Events keep the id that they were sent with, and are joined to the catalogue when read. So a log
and the catalogue can be imported in either order.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories import id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site
from coterie.storage.tables import KEY_LIST

# No event can have a longer item id, and PostgreSQL cannot index one.
MAX_ALIAS_BYTES = 2_500

# An item's key and an alias's key.
type Link = tuple[int, int]


class AliasLinks(NamedTuple):
    alias_keys: Integers
    item_keys: Integers


def replace_aliases(site: Site, aliases_by_item: Mapping[int, Sequence[str]]) -> list[Link]:
    """Set the items' current aliases, and return the links that are new. Requires a transaction.

    An item keeps a former alias, and its events, until another item takes that alias.
    """
    pairs = [
        (item_key, alias)
        for item_key, aliases in aliases_by_item.items()
        for alias in aliases
        if len(alias.encode()) <= MAX_ALIAS_BYTES
    ]
    alias_keys = id_mapping.intern_ids(site, IdKind.ITEM, [alias for _, alias in pairs]).tolist()
    links = list(zip((item_key for item_key, _ in pairs), alias_keys, strict=True))
    existing = set(read_links(site, aliases_by_item)) if links else set()
    sql = "UPDATE aliases SET current = 0 WHERE site = $1 AND item = $2"
    site.execute_many(sql, [(item_key,) for item_key in aliases_by_item])
    sql = """INSERT INTO aliases VALUES ($1, $2, $3, 1)
             ON CONFLICT (site, item, alias) DO UPDATE SET current = 1"""
    site.execute_many(sql, links)
    return [link for link in links if link not in existing]


def read_links(site: Site, item_keys: Iterable[int]) -> list[Link]:
    sql = f"SELECT item, alias FROM aliases WHERE site = $1 AND item IN {KEY_LIST}"
    return site.fetch_all(sql, str(list(item_keys)))


def remove_links(site: Site, links: Sequence[Link]) -> None:
    """Requires a transaction."""
    site.execute_many("DELETE FROM aliases WHERE site = $1 AND item = $2 AND alias = $3", links)


def read_links_since(site: Site, revision: int) -> AliasLinks:
    """Read the links of items changed after `revision`, except aliases that are items' own ids.

    Links that share an alias are in descending order of item id.
    """
    # CROSS JOIN (in SQLite) and the unary + (in PostgreSQL) force an index lookup per item.
    source = """items CROSS JOIN aliases
        WHERE items.site = $1 AND revision > $2 AND aliases.site = +items.site AND item = items.key
        AND NOT EXISTS (SELECT 1 FROM items WHERE key = alias)
        AND (current = 1 OR NOT EXISTS (SELECT 1 FROM aliases AS other
                                        WHERE other.alias = aliases.alias AND other.current = 1))"""
    alias_keys, item_keys = site.fetch_arrays(("alias", "item"), source, revision)
    sorted_keys = np.sort(alias_keys)
    shared = np.flatnonzero(np.isin(alias_keys, sorted_keys[1:][np.diff(sorted_keys) == 0]))
    if len(shared):
        item_ids = id_mapping.find_ids(site, item_keys[shared].tolist())
        order = sorted(shared, key=lambda i: item_ids.get(int(item_keys[i]), ""), reverse=True)
        alias_keys[shared], item_keys[shared] = alias_keys[order], item_keys[order]
    return AliasLinks(alias_keys, item_keys)


def count_aliases(site: Site) -> int:
    """Count the distinct aliases that are not item ids. SQL's DISTINCT is several times slower."""
    [alias_keys] = site.fetch_arrays(("alias",), "aliases WHERE site = $1")
    [item_keys] = site.fetch_arrays(("key",), "items WHERE site = $1")
    sorted_keys = np.sort(alias_keys[~np.isin(alias_keys, item_keys)])
    return int(np.count_nonzero(np.diff(sorted_keys, prepend=0)))


def count_listed(site: Site, item_ids: Sequence[str]) -> int:
    """Count the `item_ids` that are a catalogue item's id or alias."""
    keys = id_mapping.find_keys(site, IdKind.ITEM, item_ids)
    return len(keys) - len(find_unlisted_keys(site, keys))


def find_unlisted_keys(site: Site, keys: Integers) -> Integers:
    """Return the `keys` that are neither a catalogue item nor an alias."""
    source = """json_each($1) WHERE NOT EXISTS (SELECT 1 FROM items WHERE key = value)
                AND NOT EXISTS (SELECT 1 FROM aliases WHERE alias = value)"""
    return site.db.fetch_arrays(("value",), source, (str(keys.tolist()),))[0]
