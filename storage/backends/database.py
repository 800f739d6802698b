"""The database interface that SQLite and PostgreSQL implement.

Both receive each statement unchanged. Parameters are `$1`, `$2` and so on, and the column `"user"`
is quoted, since PostgreSQL reserves the word. Two SQLite functions are available, because a
migration defines them in PostgreSQL: `json_each` for an array of integers, and `json_extract` for
an integer or a boolean. Any other non-standard syntax comes from `Database.dialect`.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from coterie.core.runtime.arrays import Integers
from coterie.storage.system.locks import lock_file

BULK_BATCH_SECONDS = 0.02
# A longer wait for a lock or a connection continues inside `Database.long_wait_context`.
SHORT_WAIT_SECONDS = 0.1
NO_SITE = 0
WORKER_LOCK_FILE = "worker.lock"


def encode_json(value: Any) -> str:
    return orjson.dumps(value).decode()


@dataclass(frozen=True, eq=False)
class Dialect:
    """The SQL fragments that differ by backend. Each callable takes a SQL expression."""

    # Aggregates: comma-separated text, NULL for no rows; and the text of a JSON array.
    concat: Callable[[str], str]
    json_aggregate: Callable[[str], str]
    # The text of a JSON array of comma-separated expressions.
    json_array: Callable[[str], str]
    # A FROM item with the column `value`, for a JSON array of strings.
    text_rows: Callable[[str], str]
    # The locking clause of a SELECT whose rows the transaction will claim.
    skip_locked: str


@lru_cache(maxsize=512)
def _build_concat_sql(dialect: Dialect, columns: tuple[str, ...], source: str) -> str:
    return f"SELECT {', '.join(map(dialect.concat, columns))} FROM {source}"


class Database(ABC):
    """`data_directory` is local. If the database `is_shared` by nodes, it holds only replicas."""

    is_shared: bool
    dialect: Dialect

    def __init__(self, data_directory: Path) -> None:
        self.data_directory = data_directory
        # A web worker replaces it, so that waiting requests do not occupy its thread pool.
        self.long_wait_context: Callable[[], AbstractContextManager[None]] = nullcontext

    @abstractmethod
    def close(self) -> None: ...

    def release_thread_connection(self) -> None:  # noqa: B027
        """Close the calling thread's connection, if it has an idle one. It reconnects on use."""

    @abstractmethod
    def fetch_all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]: ...

    def fetch_column(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return [value for (value,) in self.fetch_all(sql, values)]

    def fetch_value(self, sql: str, values: Sequence[Any] = ()) -> Any:
        rows = self.fetch_all(sql, values)
        return rows[0][0] if rows else None

    def fetch_arrays(
        self, columns: tuple[str, ...], source: str, values: Sequence[Any] = ()
    ) -> list[Integers]:
        """Run `SELECT columns FROM source`, and return an array per column, without its NULLs.

        Each column is transferred as one string, which is much faster than fetching rows.
        """
        [texts] = self.fetch_all(_build_concat_sql(self.dialect, columns, source), values)
        return [np.fromstring(text or "", np.int64, sep=",") for text in texts]

    @abstractmethod
    def execute(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Return the number of changed rows. Outside a transaction, the statement autocommits."""

    def get_last_insert_key(self) -> int | None:
        """Return the key of the transaction's last inserted row, if the backend reports it."""
        return None

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Return the number of changed rows. Requires a transaction."""

    @abstractmethod
    def execute_bulk(self, template: str, rows: Sequence[Sequence[Any]]) -> int:
        """`execute_many` for imports. The backend fills the `str.format` fields of `template` with
        its positional placeholders, which saves SQLite a dictionary per row.
        """

    @abstractmethod
    def insert_or_ignore(
        self, table: str, site_key: int, columns: Sequence[str], rows: Integers
    ) -> int:
        """Bulk insert `rows`, and return the number that were new. Requires a transaction."""

    @abstractmethod
    def transaction(self, site_key: int = NO_SITE) -> AbstractContextManager[None]:
        """A durable foreground transaction, serialised with the site's other transactions."""

    @abstractmethod
    def bulk_transaction(self, site_key: int = NO_SITE) -> AbstractContextManager[None]:
        """A job's short, low-priority transaction. The next `transaction` makes it durable."""

    @abstractmethod
    def has_job_worker(self) -> bool: ...

    def run_maintenance(self, after_job: bool) -> None:  # noqa: B027
        """Run any checkpoints in the job worker, so that no request has to."""

    @abstractmethod
    def vacuum(self) -> float:
        """Remove the bytes of deleted rows, and return the seconds that writers were blocked."""

    @contextmanager
    def _hold_lock(self, lock: threading.Lock | threading.Semaphore) -> Iterator[None]:
        if not lock.acquire(timeout=SHORT_WAIT_SECONDS):
            with self.long_wait_context():
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def hold_worker_lock(self) -> AbstractContextManager[None]:
        """Block until no other job worker uses `data_directory`."""
        return lock_file(self.data_directory / WORKER_LOCK_FILE)

    def iterate_batches(self, row_count: int) -> Iterator[slice]:
        """Slice `row_count` rows, so that the loop's body takes about BULK_BATCH_SECONDS."""
        start, size = 0, 500
        while start < row_count:
            start_time = time.monotonic()
            yield slice(start, min(start + size, row_count))
            start += size
            scale = BULK_BATCH_SECONDS / max(time.monotonic() - start_time, 1e-4)
            size = max(50, int(size * min(scale, 2)))
