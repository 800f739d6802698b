"""`coterie move`: copying an embedded data directory into an empty PostgreSQL database."""

from collections.abc import Callable

from coterie.storage.backends.postgres import PostgresDatabase
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.errors import StorageError
from coterie.storage.files import replication
from coterie.storage.maintenance.data_files import list_referenced_paths
from coterie.storage.repositories.table_rows import quote_columns
from coterie.storage.tables import TABLES


def copy_database(
    source: SqliteDatabase, target: PostgresDatabase, report_count: Callable[[str, int], None]
) -> None:
    """Copy atomically, blocking writes to `source`. Both must have the same data directory."""
    table_names = ", ".join(table.name for table in TABLES)
    with source.transaction(), target.transaction():
        target.execute(f"LOCK TABLE {table_names}")
        _require_empty(target)
        sequences = dict(source.fetch_all("SELECT name, seq FROM sqlite_sequence"))
        for table in TABLES:
            report_count(table.name, _copy_table(source, target, table.name))
            if last_key := sequences.get(table.name):
                sql = "SELECT setval(pg_get_serial_sequence($1, $2), $3)"
                target.fetch_all(sql, (table.name, *table.primary_key, last_key))
        target.execute("DELETE FROM secrets")
        for path in source.data_directory.glob("*.key"):
            secret = path.read_text().strip()
            target.execute("INSERT INTO secrets VALUES ($1, $2)", (path.name, secret))
        referenced_paths = list_referenced_paths(source)
        paths = [path for path in referenced_paths if path.exists()]
        if missing_count := len(referenced_paths) - len(paths):
            report_count("files missing from the data directory, and so not moved", missing_count)
        for path in paths:
            replication.commit_upload(target, replication.upload_file(target, path), path)
        report_count("files", len(paths))
    target.execute(f"ANALYZE {table_names}")


def _require_empty(target: PostgresDatabase) -> None:
    """A node that was merely started creates only the site `default` and its secrets."""
    sql = """SELECT EXISTS (SELECT 1 FROM names) OR EXISTS (SELECT 1 FROM jobs)
             OR EXISTS (SELECT 1 FROM keys)
             OR EXISTS (SELECT 1 FROM sites WHERE name <> 'default' OR settings <> '{}')"""
    if target.fetch_value(sql):
        raise StorageError("The database already holds data. Name an empty one.")
    if target.is_role_connected("api") or target.is_role_connected("jobs"):
        raise StorageError("Stop the nodes that use the database: they would keep its old secrets.")


def _copy_table(source: SqliteDatabase, target: PostgresDatabase, table_name: str) -> int:
    target.execute(f"DELETE FROM {table_name}")
    order = " ORDER BY rowid" if table_name == "topic_edits" else ""
    rows = source.connection.execute(f"SELECT * FROM {table_name}{order}")
    columns = quote_columns(column for column, *_ in rows.description)
    cursor = target.connection.cursor()
    with cursor.copy(f"COPY {table_name} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    return cursor.rowcount
