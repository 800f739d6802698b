"""Uploaded files, kept only until their job ends."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coterie.storage.backends.database import Database
from coterie.storage.errors import StorageError, translate_storage_errors
from coterie.storage.files import replication
from coterie.storage.repositories import jobs
from coterie.storage.repositories.sites import Site
from coterie.storage.system.disk import fsync_path, write_with_fsync
from coterie.storage.system.locks import lock_file_pooled, try_lock_file


def get_upload_path(db: Database, upload_name: str) -> Path:
    return db.data_directory / "uploads" / upload_name


def fetch_upload(db: Database, upload_name: str) -> Path:
    return replication.fetch_file(db, get_upload_path(db, upload_name))


@contextmanager
def receive_upload(site: Site, chunks: Iterable[bytes]) -> Iterator[str]:
    """Store an upload, and yield its name in a transaction. It is kept only if that commits."""
    db, chunks, shared_file_id = site.db, iter(chunks), None
    path = get_upload_path(db, secrets.token_hex(16))
    with lock_file_pooled(db.data_directory / "uploads.lock"):
        try:
            _write_chunks(path, chunks)
            shared_file_id = replication.upload_file(db, path)
            with site.transaction():
                replication.commit_upload(db, shared_file_id, path)
                if db.is_shared:
                    path.unlink()
                yield path.name
        except BaseException as error:
            path.unlink(missing_ok=True)
            with suppress(StorageError):
                replication.abort_upload(db, shared_file_id)
            if isinstance(error, StorageError):
                # Drain the body: a client that is disconnected while sending never reads the error.
                for _ in chunks:
                    pass
            raise


def _write_chunks(path: Path, chunks: Iterable[bytes]) -> None:
    """Reopen the file for each chunk, so that a paused upload holds no descriptor for it.

    An OSError from `chunks` is the connection's, and is not translated to a StorageError.
    """
    with translate_storage_errors():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(exist_ok=False)
    for chunk in chunks:
        # Append mode would recreate a deleted file, and so truncate the upload silently.
        with translate_storage_errors(), path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            write_with_fsync(file, chunk)
    with translate_storage_errors():
        fsync_path(path)


def delete_upload(db: Database, upload_name: str | None) -> None:
    if upload_name:
        get_upload_path(db, upload_name).unlink(missing_ok=True)
        replication.delete_shared_file(db, get_upload_path(db, upload_name))


def delete_orphan_uploads(db: Database) -> None:
    """Delete the uploads that a killed process left, unless an upload is in progress."""
    with try_lock_file(db.data_directory / "uploads.lock") as is_free:
        if is_free:
            pending = jobs.list_pending_uploads(db)
            for path in db.data_directory.glob("uploads/*"):
                if path.name not in pending:
                    path.unlink(missing_ok=True)
