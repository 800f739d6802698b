"""Bringing a PostgreSQL database up to date: the embedded schema's own steps, and a few more."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from coterie.storage.backends import dialect
from coterie.storage.backends.postgres import CONNECT_TIMEOUT_SECONDS, PostgresDatabase
from coterie.storage.errors import StorageError, translate_storage_errors
from coterie.storage.migrations.schema import MIGRATION_SCRIPTS, create_version_error

# What the embedded store keeps as files, and the order of edits, which SQLite's rowid gives there.
_SHARING = """
CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    size INTEGER NOT NULL,
    created INTEGER NOT NULL
);
CREATE TABLE file_parts (
    file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
    start INTEGER NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (file, start)
);
ALTER TABLE file_parts ALTER content SET STORAGE EXTERNAL;
ALTER TABLE topic_edits ADD COLUMN rowid INTEGER GENERATED ALWAYS AS IDENTITY
"""
# An entry of an index cannot hold a long list, nor does it end in the row's key as SQLite's does.
# With statistics by site, the planner takes a new site for empty, and plans for a single row.
_PLANNING = """
ALTER TABLE chosen_communities DROP CONSTRAINT chosen_communities_site_id_features_key;
CREATE INDEX chosen_by_id ON chosen_communities (site, id);
DROP INDEX items_by_site, pages_by_site;
CREATE INDEX items_by_site ON items (site, key);
CREATE INDEX pages_by_site ON pages (site, key);
""" + "".join(
    f"ALTER TABLE {table} ALTER site SET STATISTICS 0;"
    for table in ("names", "events", "items", "aliases", "merges", "robot_days", "interests")
)
_POSTGRES_SCRIPTS = MIGRATION_SCRIPTS | {"sharing": _SHARING, "planning": _PLANNING}


def open_postgres(folder: Path, url: str, role: str) -> PostgresDatabase:
    _apply_migrations(url)
    with translate_storage_errors("made"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return PostgresDatabase(folder.absolute(), url, role)


def _execute(cursor: psycopg.RawCursor[Any], sql: str, values: Sequence[Any]) -> list[Any]:
    cursor.execute(dialect.translate_statement(sql), values)
    return cursor.fetchall() if cursor.description else []


def _apply_migrations(url: str) -> None:
    """In one transaction, and one node at a time."""
    try:
        with psycopg.connect(url, connect_timeout=CONNECT_TIMEOUT_SECONDS) as connection:
            # A node must see the steps that were applied while it waited for the lock.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            if connection.info.parameter_status("server_encoding") != "UTF8":
                raise StorageError("Make the database with the encoding UTF8.")
            connection.execute("SELECT pg_advisory_xact_lock(-1)")
            connection.execute("CREATE TABLE IF NOT EXISTS schema_steps (name TEXT PRIMARY KEY)")
            applied = {name for (name,) in connection.execute("SELECT name FROM schema_steps")}
            if applied - _POSTGRES_SCRIPTS.keys():
                raise create_version_error("The database")
            for name in (name for name in _POSTGRES_SCRIPTS if name not in applied):
                if isinstance(step := _POSTGRES_SCRIPTS[name], str):
                    connection.execute(dialect.translate_schema(step))
                else:
                    step(partial(_execute, psycopg.RawCursor(connection)))
                connection.execute("INSERT INTO schema_steps VALUES (%s)", [name])
    except psycopg.ProgrammingError as error:
        # The complaint about a malformed URL quotes it, password and all.
        reason = error.diag.message_primary or "its URL is not like postgresql://USER@HOST/NAME"
        raise StorageError(f"The database cannot be opened: {reason}.") from None
    except psycopg.Error as error:
        raise StorageError(f"The database cannot be opened: {error}") from error
