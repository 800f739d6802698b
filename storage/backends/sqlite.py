"""The embedded SQLite database: per-thread connections, write locks and checkpoints."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import NO_SITE, WORKER_LOCK_FILE, Database, Dialect
from coterie.storage.errors import StorageError, translate_error, translate_storage_errors
from coterie.storage.system import disk
from coterie.storage.system.locks import is_locked, lock_file, try_lock_file

# The longest that a bulk transaction yields to foreground transactions.
BULK_YIELD_SECONDS = 0.1
DATABASE_FILE = "coterie.db"
BUSY_TIMEOUT_SECONDS = 30
# The threads of one process that may hold or wait for write.lock. Each needs four descriptors.
MAX_WRITER_THREADS = 8
ROWS_PER_STATEMENT = 128
WAL_TIMEOUT_SECONDS = 60
CHECKPOINT_BYTES = 8 << 20
# The job worker makes the checkpoints. A request makes one only if the worker has fallen behind.
LIVE_CHECKPOINT_BYTES = 4 * CHECKPOINT_BYTES

_PRAGMAS = f"""PRAGMA cache_size = -16000; PRAGMA synchronous = NORMAL;
               PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {CHECKPOINT_BYTES}"""
_PARAMETER_NAMES = tuple(map(str, range(1, 65)))
_PLACEHOLDERS = [f"?{name}" for name in _PARAMETER_NAMES]


def bind_parameters(values: Sequence[Any]) -> dict[str, Any]:
    """Key `values` by position, since `sqlite3` treats `$1` as a parameter named "1"."""
    return dict(zip(_PARAMETER_NAMES, values))  # noqa: B905


def has_wal_reset_fix(version: tuple[int, ...]) -> bool:
    """The fix is in SQLite 3.51.3, and was backported to two branches. See sqlite.org/wal.html."""
    is_backported = (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45)
    return version >= (3, 51, 3) or is_backported


class SqliteDatabase(Database):
    """A data directory's database. Each thread connects on first use, so none crosses a fork."""

    is_shared = False
    dialect = Dialect(
        concat="group_concat({})".format,
        json_aggregate="json_group_array({})".format,
        json_array="json_array({})".format,
        text_rows="json_each({})".format,
        skip_locked="",  # There is one writer at a time.
    )

    def __init__(self, data_directory: Path) -> None:
        super().__init__(data_directory)
        self._local = threading.local()
        self._writer_slots = threading.Semaphore(MAX_WRITER_THREADS)
        self._has_wal_reset_fix = has_wal_reset_fix(sqlite3.sqlite_version_info)

    @property
    def connection(self) -> sqlite3.Connection:
        try:
            connection: sqlite3.Connection = self._local.connection
        except AttributeError:
            with translate_storage_errors("opened"):
                try:
                    connection = self._connect()
                except sqlite3.OperationalError:
                    # Even to read, the first connection must write the WAL index to disk.
                    disk.release_reserve(self.data_directory)
                    connection = self._connect()
            self._local.connection = connection
        return connection

    def execute(self, sql: str, values: Sequence[Any] = ()) -> int:
        try:
            if self.connection.in_transaction:
                return self.connection.execute(sql, bind_parameters(values)).rowcount
            with self._guard_wal_reset("checkpoint.lock", shared=True):
                return self.connection.execute(sql, bind_parameters(values)).rowcount
        except sqlite3.DatabaseError as error:
            raise translate_error(error, "used")  # noqa: B904

    def get_last_insert_key(self) -> int:
        return int(self.fetch_value("SELECT last_insert_rowid()"))

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        return self.connection.executemany(sql, map(bind_parameters, rows)).rowcount if rows else 0

    def execute_bulk(self, template: str, rows: Sequence[Sequence[Any]]) -> int:
        return self.connection.executemany(template.format(*_PLACEHOLDERS), rows).rowcount

    def insert_or_ignore(
        self, table: str, site_key: int, columns: Sequence[str], rows: Integers
    ) -> int:
        """Multi-row statements with positional parameters take half the time of single rows."""
        insert = f"INSERT OR IGNORE INTO {table} (site, {', '.join(columns)}) VALUES "
        added_count, split_index = 0, len(rows) - len(rows) % ROWS_PER_STATEMENT
        for part, row_count in (rows[:split_index], ROWS_PER_STATEMENT), (rows[split_index:], 1):
            if len(part):
                sql = insert + ", ".join([f"({site_key}{', ?' * len(columns)})"] * row_count)
                parameters = part.reshape(len(part) // row_count, -1).tolist()
                added_count += self.connection.executemany(sql, parameters).rowcount
        return added_count

    def close(self) -> None:
        """Close the calling thread's connection."""
        self.connection.close()
        del self._local.connection

    def release_thread_connection(self) -> None:
        if hasattr(self._local, "connection") and not self.connection.in_transaction:
            self.close()

    def fetch_all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self.connection.execute(sql, bind_parameters(values)).fetchall()
        except sqlite3.DatabaseError as error:
            raise translate_error(error, "read")  # noqa: B904

    @contextmanager
    def transaction(self, site_key: int = NO_SITE) -> Iterator[None]:
        with (
            self._hold_lock(self._writer_slots),
            translate_storage_errors(),
            lock_file(self.data_directory / "waiting.lock", shared=True),
            self._run_transaction("FULL"),
        ):
            yield
        self._checkpoint_if_over(LIVE_CHECKPOINT_BYTES)

    @contextmanager
    def bulk_transaction(self, site_key: int = NO_SITE) -> Iterator[None]:
        deadline = time.monotonic() + BULK_YIELD_SECONDS
        while self._has_waiting_writer() and time.monotonic() < deadline:
            time.sleep(0.001)
        with translate_storage_errors(), self._run_transaction("NORMAL"):
            yield
        self._checkpoint_if_over(CHECKPOINT_BYTES)

    def has_job_worker(self) -> bool:
        return is_locked(self.data_directory / WORKER_LOCK_FILE)

    def run_maintenance(self, after_job: bool) -> None:
        if after_job:
            with suppress(StorageError):
                self._truncate_wal()
        else:
            self._checkpoint_if_over(CHECKPOINT_BYTES)

    def vacuum(self) -> float:
        """Rewrite the file from its rows.

        `secure_delete` would not do: a page keeps copies of the rows that have moved out of it.
        """
        self._check_vacuum_space()
        try:
            self._checkpoint()
            # The copy is unlinked and has only live rows, but /tmp may be too small for it.
            escaped_path = str(self.data_directory).replace("'", "''")
            self.fetch_all(f"PRAGMA temp_store_directory = '{escaped_path}'")
            # Writers queue for this lock without a timeout, so none of them fails.
            with self._lock_writes():
                start_time = time.monotonic()
                self.execute("PRAGMA synchronous = NORMAL")
                self.execute("VACUUM")
                blocked_seconds = time.monotonic() - start_time
        finally:
            self.fetch_all("PRAGMA temp_store_directory = ''")
        # Until a checkpoint has covered the whole WAL, old pages remain in both files.
        deadline = time.monotonic() + WAL_TIMEOUT_SECONDS
        while not self._truncate_wal():
            if time.monotonic() > deadline:
                raise StorageError(
                    f"WAL checkpoint timed out after {WAL_TIMEOUT_SECONDS} s: a read transaction, "
                    "such as a backup's, is still open. The purge will be retried."
                )
            time.sleep(0.1)
        return blocked_seconds

    def _check_vacuum_space(self) -> None:
        """Fail early, since a full disk during VACUUM would also fail foreground writes."""
        required_bytes = 2.1 * self.fetch_value("""SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size""")
        if (free_bytes := shutil.disk_usage(self.data_directory).free) < required_bytes:
            raise StorageError(
                f"VACUUM needs {required_bytes / 1e6:,.1f} MB of free disk space, but there are "
                f"{free_bytes / 1e6:,.1f} MB. Free some space: the purge will be retried."
            )

    def _truncate_wal(self) -> bool:
        """Truncate the WAL. Returns False instead of waiting for a reader."""
        self._checkpoint()
        with self._lock_writes(), self._guard_wal_reset("checkpoint.lock"):
            self.fetch_all("PRAGMA busy_timeout = 20")
            try:
                return not self.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.fetch_all(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000}")

    def _checkpoint_if_over(self, max_wal_bytes: int) -> None:
        """Replace SQLite's auto-checkpoint, which blocks the other writers during a commit."""
        with suppress(StorageError, OSError):  # The commit succeeded, and the next one retries.
            if (self.data_directory / f"{DATABASE_FILE}-wal").stat().st_size > max_wal_bytes:
                self._checkpoint()

    def _checkpoint(self) -> None:
        with self._guard_wal_reset("write.lock"), self._guard_wal_reset("checkpoint.lock"):
            self.fetch_all("PRAGMA wal_checkpoint(PASSIVE)")

    def _lock_writes(self) -> AbstractContextManager[None]:
        """SQLite's own lock is polled with backoff, which starves a waiter. `flock` queues."""
        return lock_file(self.data_directory / "write.lock")

    def _guard_wal_reset(self, lock: str, shared: bool = False) -> AbstractContextManager[None]:
        """Take `lock` only where a commit during a checkpoint can corrupt the database.

        Transactions hold write.lock, and autocommit statements share checkpoint.lock.
        """
        if self._has_wal_reset_fix:
            return nullcontext()
        return lock_file(self.data_directory / lock, shared)

    def _connect(self) -> sqlite3.Connection:
        path = self.data_directory / DATABASE_FILE
        connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
        try:
            connection.executescript(_PRAGMAS)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _has_waiting_writer(self) -> bool:
        with try_lock_file(self.data_directory / "waiting.lock") as is_free:
            return not is_free

    @contextmanager
    def _run_transaction(self, synchronous: str) -> Iterator[None]:
        with self._lock_writes():
            try:
                self.execute(f"PRAGMA synchronous = {synchronous}")
                self.execute("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")
            finally:
                self.connection.rollback()
