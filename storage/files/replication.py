"""Replication of uploads and model files between nodes, through a shared database.

A file's name is its path in the data directory. A replica is current if its mtime encodes the
stored file's id and creation time. With the embedded database, every function here is a no-op.
"""

import os
import time
from functools import partial
from pathlib import Path

from coterie.storage.backends.database import Database
from coterie.storage.errors import translate_storage_errors
from coterie.storage.system.locks import lock_file, try_lock_file

CHUNK_BYTES = 4 << 20
# An uncommitted upload is deleted after this time.
UPLOAD_TIMEOUT_SECONDS = 6 * 3600


def upload_file(db: Database, path: Path) -> int | None:
    """Store a file in short statements, and return its id. `commit_upload` gives it its name."""
    if not db.is_shared:
        return None
    created = int(time.time())
    with translate_storage_errors("read"), path.open("rb") as file:
        sql = "INSERT INTO files (size, created) VALUES ($1, $2) RETURNING id"
        file_id: int = db.fetch_value(sql, (path.stat().st_size, created))
        for index, chunk in enumerate(iter(partial(file.read, CHUNK_BYTES), b"")):
            sql = "INSERT INTO file_parts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
            db.execute(sql, (file_id, index * CHUNK_BYTES, chunk))
        os.utime(path, ns=(_compute_mtime_ns(file_id, created),) * 2)
    return file_id


def commit_upload(db: Database, file_id: int | None, path: Path) -> None:
    """Make the upload `file_id` the content of `path`. Requires a transaction."""
    if file_id is not None:
        delete_shared_file(db, path)
        db.execute("UPDATE files SET name = $1 WHERE id = $2", (_get_name(db, path), file_id))


def abort_upload(db: Database, file_id: int | None) -> None:
    """Delete the upload `file_id`, unless it was committed."""
    if file_id is not None:
        db.execute("DELETE FROM files WHERE id = $1 AND name IS NULL", (file_id,))


def delete_shared_file(db: Database, path: Path) -> None:
    if db.is_shared:
        db.execute("DELETE FROM files WHERE name = $1", (_get_name(db, path),))


def fetch_file(db: Database, path: Path) -> Path:
    """Download `path` if the database has it and the local replica is stale or missing."""
    if not db.is_shared:
        return path
    # A node downloads one model and one upload at a time.
    partial_path = db.data_directory / f"{Path(_get_name(db, path)).parts[0]}.arriving"
    sql, values = "SELECT id, created, size FROM files WHERE name = $1", (_get_name(db, path),)
    with translate_storage_errors():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_file(partial_path.with_suffix(".fetching.lock")):
            # The loop repeats if the file is replaced during the download.
            while (rows := db.fetch_all(sql, values)) and not _is_current(path, *rows[0][:2]):
                _download_file(db, partial_path, path, *rows[0])
    return path


def select_current_replicas(db: Database, paths: set[Path]) -> set[Path]:
    """Return `paths` without those that were deleted or replaced in a shared database."""
    if not db.is_shared:
        return paths
    rows = db.fetch_all("SELECT name, id, created FROM files WHERE name IS NOT NULL")
    versions = {db.data_directory / name: version for name, *version in rows}
    return {path for path in paths & versions.keys() if _is_current(path, *versions[path])}


def delete_partial_downloads(db: Database) -> None:
    for path in db.data_directory.glob("*.arriving"):
        with try_lock_file(path.with_suffix(".fetching.lock")) as is_abandoned:
            if is_abandoned:
                path.unlink(missing_ok=True)


def delete_unreferenced_files(db: Database) -> None:
    """Delete the shared files that no model or unfinished job references."""
    if db.is_shared:
        sql = """DELETE FROM files WHERE (name IS NOT NULL OR created < $1) AND NOT EXISTS (
                   SELECT 1 FROM models WHERE name = 'models/' || site || '/' || number || '.model'
                 ) AND NOT EXISTS (
                   SELECT 1 FROM jobs WHERE finished IS NULL AND name = 'uploads/' || upload)"""
        db.execute(sql, (int(time.time()) - UPLOAD_TIMEOUT_SECONDS,))


def _download_file(
    db: Database, partial_path: Path, path: Path, file_id: int, created: int, size: int
) -> None:
    try:
        with partial_path.open("wb") as file:
            for start in range(0, size, CHUNK_BYTES):
                sql = "SELECT content FROM file_parts WHERE file = $1 AND start = $2"
                file.write(db.fetch_value(sql, (file_id, start)) or b"")
            file.flush()
            os.fsync(file.fileno())
        if db.fetch_value("SELECT 1 FROM files WHERE id = $1", (file_id,)):
            os.utime(partial_path, ns=(_compute_mtime_ns(file_id, created),) * 2)
            partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _compute_mtime_ns(file_id: int, created: int) -> int:
    """`file_id` distinguishes files that were stored in the same second."""
    return created * 10**9 + file_id % 10**6 * 1000


def _is_current(path: Path, file_id: int, created: int) -> bool:
    try:
        return path.stat().st_mtime_ns == _compute_mtime_ns(file_id, created)
    except FileNotFoundError:
        return False


def _get_name(db: Database, path: Path) -> str:
    return path.relative_to(db.data_directory).as_posix()
