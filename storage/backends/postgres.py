"""The PostgreSQL backend: a connection pool, per-site advisory locks, and COPY."""

import atexit
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import StrBinaryDumper
from psycopg_pool import ConnectionPool, PoolTimeout

from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import NO_SITE, SHORT_WAIT_SECONDS, Database, Dialect
from coterie.storage.errors import DatabaseUnavailableError, StorageError
from coterie.storage.tables import EVENTS, TABLES

Connection = psycopg.Connection[Any]

POOL_SIZE = 6
# Connections that writers never take.
RESERVED_READERS = 2
CONNECT_TIMEOUT_SECONDS = 5
# Below this row count, INSERT is faster than COPY.
MIN_COPY_ROWS = 50

_SESSION_SETTINGS = """
    -- A writer must see what was committed while it waited for its site's lock.
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '60s';
    -- A node that hangs in a transaction would block its site's writes.
    SET idle_in_transaction_session_timeout = '30s';
    -- Every statement has an index, and a table just imported has no statistics to show that.
    SET enable_seqscan = off;
    SET jit = off;
    SET max_parallel_workers_per_gather = 0
"""
_PLACEHOLDERS = [f"${number}" for number in range(1, 65)]
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"

# The pool logs a warning for every connection that a restart closed.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class PostgresDatabase(Database):
    """A thread borrows a connection for one statement, or for one transaction."""

    is_shared = True
    dialect = Dialect(
        concat="string_agg({}::text, ',')".format,
        json_aggregate="coalesce(array_to_json(array_agg({}))::text, '[]')".format,
        json_array="json_build_array({})::text".format,
        text_rows="json_array_elements_text({}::json) AS texts(value)".format,
        skip_locked="FOR UPDATE SKIP LOCKED",
    )

    def __init__(self, data_directory: Path, url: str, role: str) -> None:
        super().__init__(data_directory)
        self._local = threading.local()
        self._site_locks: dict[int, threading.Lock] = {}
        self._writer_slots = threading.Semaphore(POOL_SIZE - RESERVED_READERS)
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            kwargs={
                "autocommit": True,
                "cursor_factory": psycopg.RawCursor,
                "application_name": f"coterie {role}",
                "client_encoding": "utf8",
                "connect_timeout": CONNECT_TIMEOUT_SECONDS,
                "tcp_user_timeout": 30_000,
            },
            configure=_configure_connection,
            min_size=1,
            max_size=POOL_SIZE,
            timeout=CONNECT_TIMEOUT_SECONDS,
            # Limits the pool's exponential backoff. A new request retries at once.
            reconnect_timeout=1,
            open=True,
        )
        atexit.register(self.close)

    def close(self) -> None:
        self._pool.close()

    def fetch_all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._run_on_connection(
            lambda connection: connection.execute(sql, values).fetchall()
        )

    def execute(self, sql: str, values: Sequence[Any] = ()) -> int:
        return self._run_on_connection(lambda connection: connection.execute(sql, values).rowcount)

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        if not rows:
            return 0
        with self.connection.cursor() as cursor:
            cursor.executemany(sql, rows)
            return cursor.rowcount

    def execute_bulk(self, template: str, rows: Sequence[Sequence[Any]]) -> int:
        return self.execute_many(template.format(*_PLACEHOLDERS), rows)

    def insert_or_ignore(
        self, table: str, site_key: int, columns: Sequence[str], rows: Integers
    ) -> int:
        """COPY cannot skip duplicates, so it fills a temporary table."""
        column_list = ", ".join(columns)
        insert = f"INSERT INTO {table} (site, {column_list})"
        if len(rows) < MIN_COPY_ROWS:
            sql = f"{insert} VALUES ({site_key}{', {}' * len(columns)}) ON CONFLICT DO NOTHING"
            return self.execute_bulk(sql, rows.tolist())
        staging = f"staging_{table}"
        self.connection.execute(
            f"CREATE TEMPORARY TABLE IF NOT EXISTS {staging} ON COMMIT DELETE ROWS "
            f"AS SELECT {column_list} FROM {table} WITH NO DATA"
        )
        with self.connection.cursor().copy(f"COPY {staging} FROM STDIN (FORMAT BINARY)") as copy:
            copy.write(_encode_copy_rows(rows))
        sql = f"{insert} SELECT {site_key}, * FROM {staging} ON CONFLICT DO NOTHING"
        return self.execute(sql)

    @property
    def connection(self) -> Connection:
        """The connection of the calling thread's transaction."""
        connection: Connection = self._local.connection
        return connection

    @contextmanager
    def transaction(self, site_key: int = NO_SITE) -> Iterator[None]:
        """Per process, only one writer of a site waits for its advisory lock with a connection."""
        lock = self._site_locks.setdefault(site_key, threading.Lock())
        with self._hold_lock(lock), self._hold_lock(self._writer_slots), _translate_driver_errors():
            connection = self._run_with_retry(lambda: self._begin_transaction(site_key))
            self._local.connection = connection
            try:
                yield
                connection.execute("COMMIT")
            finally:
                del self._local.connection
                self._pool.putconn(connection)  # Rolls back an uncommitted transaction.

    # Each batch is durable, or a server restart could lose rows that its job has counted.
    bulk_transaction = transaction

    def is_role_connected(self, role: str) -> bool:
        sql = """SELECT 1 FROM pg_stat_activity
                 WHERE datname = current_database() AND application_name = $1 LIMIT 1"""
        return bool(self.fetch_value(sql, (f"coterie {role}",)))

    def has_job_worker(self) -> bool:
        return self.is_role_connected("jobs")

    def vacuum(self) -> float:
        """VACUUM FULL would block every read, and leave the bytes in the write-ahead log anyway."""
        # `events` is large and has only integers.
        tables = [table.name for table in TABLES if table.is_personal and table is not EVENTS]
        self.execute(f"VACUUM (SKIP_LOCKED) names, erasures, jobs, file_parts, {', '.join(tables)}")
        return 0.0

    def _get_connection(self) -> Connection:
        try:
            return self._pool.getconn(timeout=SHORT_WAIT_SECONDS)
        except PoolTimeout:
            with self.long_wait_context():
                return self._pool.getconn()

    def _begin_transaction(self, site_key: int) -> Connection:
        connection = self._get_connection()
        try:
            connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock({site_key})", prepare=False)
        except BaseException:
            self._pool.putconn(connection)
            raise
        return connection

    def _run_on_connection[Result](self, operation: Callable[[Connection], Result]) -> Result:
        def run_on_pooled_connection() -> Result:
            connection = self._get_connection()
            try:
                return operation(connection)
            finally:
                self._pool.putconn(connection)

        with _translate_driver_errors():
            if hasattr(self._local, "connection"):
                return operation(self.connection)
            return self._run_with_retry(run_on_pooled_connection)

    def _run_with_retry[Result](self, operation: Callable[[], Result]) -> Result:
        """Retry once, since a connection that a server restart closed fails only when used."""
        try:
            return operation()
        except psycopg.OperationalError as error:
            if isinstance(error, PoolTimeout) or not _is_connection_lost(error):
                raise
        self._pool.check()
        return operation()


def _is_connection_lost(error: psycopg.Error) -> bool:
    """Return whether the connection broke, or the server is shutting down or starting."""
    return not error.sqlstate or error.sqlstate.startswith(("08", "57P", "25P03"))


def _configure_connection(connection: Connection) -> None:
    """Give each parameter a fixed type, so that a statement is prepared only once."""
    for python_type in int, bool:
        connection.adapters.register_dumper(python_type, Int8BinaryDumper)
    connection.adapters.register_dumper(str, StrBinaryDumper)
    connection.execute(_SESSION_SETTINGS)


def _encode_copy_rows(rows: Integers) -> bytes:
    """Encode COPY's binary format: per row, a field count, then each field's length and bytes."""
    field = np.dtype([("length", ">i4"), ("value", ">i8")])
    packed = np.empty(len(rows), [("count", ">i2"), ("fields", field, rows.shape[1:])])
    packed["count"], packed["fields"]["length"], packed["fields"]["value"] = rows.shape[1], 8, rows
    return _COPY_HEADER + packed.tobytes() + _COPY_TRAILER


@contextmanager
def _translate_driver_errors() -> Iterator[None]:
    """Replace the driver's message, which may reveal the server's address to API callers."""
    try:
        yield
    except (psycopg.OperationalError, psycopg.InternalError) as error:
        if _is_connection_lost(error):
            message = "The database cannot be reached. Try again shortly."
            raise DatabaseUnavailableError(message) from error
        raise StorageError(f"The database cannot be used: {error.diag.message_primary}.") from error
