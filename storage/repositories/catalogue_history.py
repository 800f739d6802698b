"""Undo records of catalogue and taxonomy imports."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from coterie.storage.backends.database import encode_json
from coterie.storage.repositories.sites import Site

type Record = dict[str, Any]


class ImportRecord(NamedTuple):
    """The state before an import. `previous` holds its site-wide values, such as the taxonomy."""

    last_name_key: int
    last_model: int
    previous: Record


class Change(NamedTuple):
    id: int
    key: int
    record: Record


def begin_import(site: Site, job_id: int, kind: str, previous: Record) -> None:
    """Record the state before an import, unless an earlier attempt did. Requires a transaction."""
    sql = """INSERT INTO catalogue_imports (site, job, kind, previous, last_name_key, last_model)
             VALUES ($1, $2, $3, $4, (SELECT coalesce(max(key), 0) FROM names),
                     (SELECT last_model FROM sites WHERE key = $1)) ON CONFLICT DO NOTHING"""
    site.execute(sql, job_id, kind, encode_json(previous))


def find_import(site: Site, job_id: int) -> ImportRecord | None:
    sql = "SELECT last_name_key, last_model, previous FROM catalogue_imports WHERE job = $1"
    for last_name_key, last_model, previous in site.db.fetch_all(sql, (job_id,)):
        return ImportRecord(last_name_key, last_model, orjson.loads(previous))
    return None


def list_imports(site: Site, kind: str) -> list[int]:
    """Return the job ids that have undo records, newest first."""
    sql = "SELECT job FROM catalogue_imports WHERE site = $1 AND kind = $2 ORDER BY job DESC"
    return site.fetch_column(sql, kind)


def delete_import(site: Site, job_id: int) -> None:
    """Its changes remain until `delete_orphaned_changes`. Requires a transaction."""
    site.db.execute("DELETE FROM catalogue_imports WHERE job = $1", (job_id,))


def add_changes(site: Site, job_id: int, records: Mapping[int, Record]) -> None:
    """Store `records` by item key. Requires the transaction that changes the items."""
    sql = "INSERT INTO item_changes (site, job, key, record) VALUES ($1, $2, $3, $4)"
    site.execute_many(sql, [(job_id, key, encode_json(record)) for key, record in records.items()])


def count_changes(site: Site, job_id: int) -> int:
    sql = "SELECT count(*) FROM item_changes WHERE site = $1 AND job = $2"
    return int(site.fetch_value(sql, job_id))


def pop_changes(site: Site, job_id: int, limit: int) -> list[Change]:
    """Remove and return the newest changes, newest first. Requires a transaction."""
    sql = """DELETE FROM item_changes WHERE id IN (
                 SELECT id FROM item_changes WHERE site = $1 AND job = $2 ORDER BY id DESC LIMIT $3)
             RETURNING id, key, record"""
    rows = sorted(site.fetch_all(sql, job_id, limit), reverse=True)
    return [Change(change_id, key, orjson.loads(record)) for change_id, key, record in rows]


def mark_hidden_by_request(site: Site, keys: Sequence[int]) -> None:
    """Prevent an undo from making the items visible. Requires a transaction."""
    sql = "SELECT id, record FROM item_changes WHERE key IN (SELECT value FROM json_each($1))"
    rows = [
        (change_id, encode_json(orjson.loads(record) | {"hidden_by_request": True}))
        for change_id, record in site.db.fetch_all(sql, (str(list(keys)),))
    ]
    site.db.execute_many("UPDATE item_changes SET record = $2 WHERE id = $1", rows)


def delete_item_changes(site: Site, keys: Sequence[int]) -> None:
    """Prevent an undo from restoring a deleted item's data. Requires a transaction."""
    sql = "DELETE FROM item_changes WHERE key IN (SELECT value FROM json_each($1))"
    site.db.execute(sql, (str(list(keys)),))


def delete_orphaned_changes(site: Site) -> None:
    """Delete the changes of expired imports, in its own transactions."""
    sql = """DELETE FROM item_changes WHERE id IN (
                 SELECT id FROM item_changes WHERE site = $1 AND job < (
                     SELECT min(job) FROM catalogue_imports WHERE site = $1 AND kind = 'items')
                 LIMIT 2000)"""
    deleted_count = 1
    while deleted_count:
        with site.bulk_transaction():
            deleted_count = site.execute(sql)
