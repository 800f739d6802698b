"""The item catalogue. Each change takes the next revision number."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from coterie.storage.backends.database import encode_json
from coterie.storage.repositories import id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site
from coterie.storage.tables import KEY_LIST

type Item = dict[str, Any]

ITEM_FIELDS = ("hidden", "title", "url", "categories", "attributes", "text")
PAGE_SIZE = 5_000

_STORED_FIELDS = (*ITEM_FIELDS, "withdrawn")
_JSON_FIELDS = ("categories", "attributes")
_KEY_FILTER = f"key IN {KEY_LIST}"


class ItemChange(NamedTuple):
    """An item before and after a write. `old` is None for a new item."""

    old: Item | None
    new: Item


class CatalogueState(NamedTuple):
    """`is_complete`: an import with mode=replace has stated that the site has no other items.

    A snapshot older than `reset_revision` cannot be updated incrementally.
    """

    is_complete: bool
    reset_revision: int


def upsert_items(site: Site, changes: Sequence[Item]) -> dict[int, ItemChange]:
    """Apply `changes` in order: an omitted field keeps its value, and None clears it.

    A change with `replace` also clears its omitted fields, except `hidden`, and reverts
    `withdraw_items`. Returns the changed items by key. Requires a transaction.
    """
    keys = id_mapping.intern_ids(site, IdKind.ITEM, [change["id"] for change in changes]).tolist()
    old = read_stored_items(site, keys)
    new: dict[int, Item] = {}
    for key, change in zip(keys, changes, strict=True):
        previous = new.get(key) or old.get(key) or dict.fromkeys(_STORED_FIELDS)
        new[key] = _merge_item(previous, change)
    changed = {key: item for key, item in new.items() if item != old.get(key)}
    store_items(site, changed)
    return {key: ItemChange(old.get(key), item) for key, item in changed.items()}


def read_stored_items(site: Site, keys: list[int]) -> dict[int, Item]:
    return dict(_select_items(site, _STORED_FIELDS, _KEY_FILTER, str(keys)))


def store_items(site: Site, items: Mapping[int, Item]) -> None:
    """Replace whole rows, by key. Requires a transaction."""
    if items:
        revision = increment_revision(site)
        remove_items(site, list(items))
        sql = f"""INSERT INTO items (site, key, revision, {", ".join(_STORED_FIELDS)})
                  VALUES ({", ".join(["{}"] * (3 + len(_STORED_FIELDS)))})"""
        rows = [(site.key, key, revision, *_encode_item(item)) for key, item in items.items()]
        site.db.execute_bulk(sql, rows)


def store_predictions(site: Site, model: int | None, topic_by_key: Mapping[int, int]) -> None:
    """Record the topics that `model` predicts for items just written. Requires a transaction."""
    sql = "UPDATE items SET predicted_model = $1, predicted_topic = $2 WHERE key = $3"
    site.db.execute_many(sql, [(model, topic, key) for key, topic in topic_by_key.items()])


def remove_items(site: Site, keys: list[int]) -> None:
    """Delete rows. Snapshots keep them until `invalidate_snapshots`. Requires a transaction."""
    site.execute(f"DELETE FROM items WHERE {_KEY_FILTER}", str(keys))


def withdraw_items(site: Site, keys: list[int], max_revision: int) -> dict[int, ItemChange]:
    """Hide items until a full catalogue lists them again, unless written after `max_revision`.

    Requires a transaction.
    """
    where = f"{_KEY_FILTER} AND hidden = 0 AND revision <= $3"
    old = dict(_select_items(site, _STORED_FIELDS, where, str(keys), max_revision))
    new = {key: item | {"hidden": True, "withdrawn": True} for key, item in old.items()}
    store_items(site, new)
    return {key: ItemChange(old[key], item) for key, item in new.items()}


def read_state(site: Site) -> CatalogueState:
    sql = "SELECT catalogue_complete, catalogue_reset FROM sites WHERE key = $1"
    [(is_complete, reset_revision)] = site.fetch_all(sql)
    return CatalogueState(bool(is_complete), reset_revision)


def set_complete(site: Site, is_complete: bool) -> None:
    """Requires a transaction."""
    if read_state(site).is_complete != is_complete:
        site.execute("UPDATE sites SET catalogue_complete = $2 WHERE key = $1", is_complete)
        invalidate_snapshots(site)


def invalidate_snapshots(site: Site) -> None:
    """Make readers reapply the whole catalogue to their models. Requires a transaction."""
    site.execute("UPDATE sites SET catalogue_reset = $2 WHERE key = $1", increment_revision(site))


def touch_items(site: Site, keys: list[int]) -> None:
    """Make readers reload the items. Requires a transaction."""
    sql = f"UPDATE items SET revision = $3 WHERE {_KEY_FILTER}"
    site.execute(sql, str(keys), increment_revision(site))


def mark_unacknowledged(site: Site) -> None:
    """Let readers lag behind the revision that this transaction created, until the next write.

    Its writer must call `clear_unacknowledged` before it responds.
    """
    site.execute("UPDATE sites SET unacknowledged_revision = catalogue_revision WHERE key = $1")


def clear_unacknowledged(site: Site) -> None:
    """Make every later read use the latest revision. Requires a transaction."""
    sql = "UPDATE sites SET unacknowledged_revision = 0 WHERE key = $1"
    site.execute(f"{sql} AND unacknowledged_revision > 0")


def increment_revision(site: Site) -> int:
    """Requires a transaction."""
    return site.increment_counter("catalogue_revision")


def _merge_item(item: Item, change: Item) -> Item:
    if change.get("replace"):
        item = dict.fromkeys(_STORED_FIELDS) | {"hidden": item["hidden"] and not item["withdrawn"]}
    merged = item | change
    merged.pop("replace", None)
    if change.get("attributes") is not None:
        pairs = ((item["attributes"] or {}) | change["attributes"]).items()
        merged["attributes"] = {name: value for name, value in pairs if value is not None}
    merged["hidden"] = bool(merged["hidden"])
    merged["withdrawn"] = bool(item["withdrawn"]) and "hidden" not in change
    return merged


def _encode_item(item: Item) -> Iterator[Any]:
    for field in _STORED_FIELDS:
        value = item[field]
        yield encode_json(value) if field in _JSON_FIELDS and value is not None else value


def list_items(
    site: Site, after_key: int, limit: int, fields: Sequence[str] = ITEM_FIELDS
) -> list[tuple[int, Item]]:
    """Return (key, item) pairs in key order."""
    where = "items.site = $1 AND key > $2 ORDER BY key LIMIT $3"
    return _select_items(site, fields, where, after_key, limit)


def iterate_items(site: Site, fields: Sequence[str]) -> Iterator[tuple[int, Item]]:
    after_key = 0
    while items := list_items(site, after_key, PAGE_SIZE, fields):
        yield from items
        after_key = items[-1][0]


def read_columns_since(site: Site, revision: int, fields: Sequence[str]) -> list[list[Any]]:
    """Return a list per field for the items changed after `revision`: much faster than rows."""
    aggregates = ", ".join(
        f"'[' || coalesce({site.db.dialect.concat(f"coalesce({field}, 'null')")}, '') || ']'"
        if field in _JSON_FIELDS
        else site.db.dialect.json_aggregate(field)
        for field in fields
    )
    sql = f"SELECT {aggregates} FROM items WHERE site = $1 AND revision > $2"
    return list(map(orjson.loads, site.fetch_all(sql, revision)[0]))


def read_items(
    site: Site, keys: list[int], fields: Sequence[str] = ITEM_FIELDS
) -> list[tuple[int, Item]]:
    return _select_items(site, fields, _KEY_FILTER, str(keys))


def find_item(site: Site, item_id: str) -> list[tuple[int, Item]]:
    where = "names.site = $1 AND kind = $2 AND name = $3"
    return _select_items(site, ITEM_FIELDS, where, IdKind.ITEM, item_id)


def count_items(site: Site) -> int:
    return int(site.fetch_value("SELECT count(*) FROM items WHERE site = $1"))


def is_populated(site: Site) -> bool:
    """Return whether the site has a catalogue. A row that only hides an id does not count."""
    sql = """SELECT 1 FROM items WHERE site = $1 AND (hidden = 0 OR withdrawn = 1
             OR coalesce(title, url, categories, attributes, text) IS NOT NULL) LIMIT 1"""
    return bool(site.fetch_value(sql))


def _select_items(
    site: Site, fields: Sequence[str], where: str, *values: Any
) -> list[tuple[int, Item]]:
    sql = f"SELECT key, name, {', '.join(fields)} FROM items JOIN names USING (key) WHERE {where}"
    items = []
    for key, *row in site.fetch_all(sql, *values):
        item = dict(zip(("id", *fields), row, strict=True))
        for field in _JSON_FIELDS:
            if item.get(field):
                item[field] = orjson.loads(item[field])
        if "hidden" in item:
            item["hidden"] = bool(item["hidden"])
        items.append((key, item))
    return items
