"""Storage errors, and their translation from OS and SQLite errors."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_FULL_MESSAGE = "The data directory's disk is full. Free some space, and try again."


class StorageError(Exception):
    """The data directory cannot be read or written. The message is meant for an operator."""


class DatabaseUnavailableError(StorageError):
    """The database server is unreachable. A write in progress may or may not have committed."""


def translate_error(error: OSError | sqlite3.Error, action: str) -> Exception:
    """Return a StorageError, unless the statement is at fault, as in a constraint violation."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return StorageError(_DISK_FULL_MESSAGE)
        return StorageError(f"The data directory cannot be {action}: {error.strerror}.")
    if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
        return error
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return StorageError(_DISK_FULL_MESSAGE)
    return StorageError(f"The database cannot be {action}: {error}.")


@contextmanager
def translate_storage_errors(action: str = "written") -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise translate_error(error, action)  # noqa: B904
