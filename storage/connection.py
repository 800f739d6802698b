"""Selecting and opening the configured database backend."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from coterie.storage.backends.database import Database
from coterie.storage.backends.sqlite import DATABASE_FILE
from coterie.storage.errors import StorageError
from coterie.storage.migrations.schema import open_database

if TYPE_CHECKING:
    from coterie.storage.backends.postgres import PostgresDatabase

DATABASE_URL_VARIABLE = "COTERIE_DATABASE_URL"


def get_database_url() -> str:
    """Read the URL from the environment: a command line would expose its password."""
    return os.environ.get(DATABASE_URL_VARIABLE, "").strip()


def open_store(directory: Path, role: str = "command") -> Database:
    """Open PostgreSQL if its URL is set, or else the data directory's SQLite database."""
    _ensure_temporary_directory(directory)
    if not get_database_url():
        return open_database(directory)
    # A node treats its directory's models and secrets as replicas, and would overwrite them.
    if (directory / DATABASE_FILE).exists():
        raise StorageError(
            f"{directory} has a SQLite database, but {DATABASE_URL_VARIABLE} is set. Use another "
            "--data for this node. `coterie move` copies the data into PostgreSQL."
        )
    return open_shared_database(directory, get_database_url(), role)


def open_shared_database(directory: Path, url: str, role: str = "command") -> PostgresDatabase:
    try:
        from coterie.storage.migrations.postgres import open_postgres
    except ImportError as error:
        message = f"{DATABASE_URL_VARIABLE} needs the extra `postgres`: pip install '.[postgres]'."
        raise StorageError(message) from error
    return open_postgres(directory, url, role)


def _ensure_temporary_directory(data_directory: Path) -> None:
    """On a read-only root file system, keep temporary files in the data directory.

    TMPDIR also reaches SQLite's temporary files and the child processes.
    """
    if not os.access(os.environ.get("TMPDIR") or "/tmp", os.W_OK):
        tempfile.tempdir = os.environ["TMPDIR"] = str(data_directory.absolute())
