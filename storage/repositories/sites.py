"""Sites. Each has its own events, catalogue, settings, jobs and models."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import orjson

from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import Database, Dialect, encode_json


class Site(NamedTuple):
    """A site's row as of its lookup. The row counts let a request skip empty tables.

    The query methods are those of `db`, with the site's key bound to `$1` and `values` from `$2`.
    """

    db: Database
    key: int
    name: str
    settings_json: str
    active_model: int | None = None
    catalogue_revision: int = 0
    events: int = 0
    interests: int = 0
    choices: int = 0
    choice_revision: int = 0
    types: int = 0
    merges: int = 0
    data_revision: int = 0
    erasure_revision: int = 0
    deleted: bool = False
    key_revision: int = 0
    unacknowledged_revision: int = 0  # see `catalogue.mark_unacknowledged`

    def transaction(self) -> AbstractContextManager[None]:
        return self.db.transaction(self.key)

    def bulk_transaction(self) -> AbstractContextManager[None]:
        return self.db.bulk_transaction(self.key)

    def fetch_all(self, sql: str, *values: Any) -> list[Any]:
        return self.db.fetch_all(sql, (self.key, *values))

    def fetch_column(self, sql: str, *values: Any) -> list[Any]:
        return self.db.fetch_column(sql, (self.key, *values))

    def fetch_value(self, sql: str, *values: Any) -> Any:
        return self.db.fetch_value(sql, (self.key, *values))

    def fetch_arrays(self, columns: tuple[str, ...], source: str, *values: Any) -> list[Integers]:
        return self.db.fetch_arrays(columns, source, (self.key, *values))

    def execute(self, sql: str, *values: Any) -> int:
        """Return the number of changed rows."""
        return self.db.execute(sql, (self.key, *values))

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> int:
        return self.db.execute_many(sql, [(self.key, *row) for row in rows])

    def increment_counter(self, column: str, amount: int = 1) -> int:
        """Add to a column of the site's row, and return its new value. Requires a transaction."""
        sql = f"UPDATE sites SET {column} = {column} + $2 WHERE key = $1 RETURNING {column}"
        return int(self.fetch_value(sql, amount))


_COLUMNS = ", ".join(Site._fields[1:]).replace("settings_json", "settings")


def find_site(db: Database, name: str) -> Site | None:
    rows = [] if "\0" in name else db.fetch_all(_build_find_site_sql(db.dialect), (name,))
    return Site(db, *orjson.loads(rows[0][0])) if rows else None


@cache
def _build_find_site_sql(dialect: Dialect) -> str:
    """Select one JSON column: every request runs this, and sqlite3 releases the GIL per column."""
    return f"SELECT {dialect.json_array(_COLUMNS)} FROM sites WHERE name = $1 AND deleted = 0"


def get_site_by_key(db: Database, key: int) -> Site:
    return Site(db, *db.fetch_all(f"SELECT {_COLUMNS} FROM sites WHERE key = $1", (key,))[0])


def list_sites(db: Database, after_key: int = 0, limit: int = 2**31 - 1) -> list[Site]:
    """Return sites in key order: by default, all of them."""
    sql = f"SELECT {_COLUMNS} FROM sites WHERE key > $1 AND deleted = 0 ORDER BY key LIMIT $2"
    return [Site(db, *row) for row in db.fetch_all(sql, (after_key, limit))]


def count_sites(db: Database) -> int:
    return int(db.fetch_value("SELECT count(*) FROM sites WHERE deleted = 0"))


def list_deleted_site_keys(db: Database) -> list[int]:
    return db.fetch_column("SELECT key FROM sites WHERE deleted <> 0")


def read_site_statistics(db: Database) -> list[tuple[str, int, int | None]]:
    """Return each site's name, event count and active model's creation time."""
    return db.fetch_all("""SELECT name, events, created FROM sites LEFT JOIN models
                           ON site = key AND number = active_model WHERE deleted = 0""")


def bump_data_revision(site: Site) -> None:
    """Record a change to build inputs, other than a new event or item. Requires a transaction."""
    site.increment_counter("data_revision")


def bump_erasure_revision(site: Site) -> None:
    """Invalidate readers' cached visitors. Requires a transaction."""
    site.increment_counter("erasure_revision")


def upsert_site(db: Database, name: str, changes: dict[str, Any]) -> bool:
    """Merge `changes` into the site's settings, and return whether the site was created."""
    with db.transaction():
        site = find_site(db, name)
        if site is None:
            db.execute("INSERT INTO sites (name) VALUES ($1)", (name,))
        merged = (orjson.loads(site.settings_json) if site else {}) | changes
        settings = {setting: value for setting, value in merged.items() if value is not None}
        db.execute("UPDATE sites SET settings = $1 WHERE name = $2", (encode_json(settings), name))
    return site is None
