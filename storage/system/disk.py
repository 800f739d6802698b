"""Disk space and durable writes.

A small reserve file is deleted when the disk is full, so that the database can still be opened and
a job can still record its error.
"""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

from coterie.storage.errors import translate_storage_errors

RESERVE_BYTES = 1 << 20
FSYNC_INTERVAL_BYTES = 4 << 20
_PAGE_BYTES = 4096


def check_writable(directory: Path) -> None:
    with translate_storage_errors(), tempfile.TemporaryFile(dir=directory) as file:
        file.write(bytes(_PAGE_BYTES))


def ensure_reserve(directory: Path) -> None:
    path = directory / "reserve"
    is_complete = path.exists() and path.stat().st_size == RESERVE_BYTES
    if not is_complete and shutil.disk_usage(directory).free > 4 * RESERVE_BYTES:
        # Random bytes, because a compressing file system allocates no space for zeros.
        path.write_bytes(os.urandom(RESERVE_BYTES))


def release_reserve(directory: Path) -> None:
    (directory / "reserve").unlink(missing_ok=True)


def write_with_fsync(file: IO[bytes], content: bytes | memoryview) -> None:
    """Sync every FSYNC_INTERVAL_BYTES, so that no commit waits behind many dirty pages."""
    for start in range(0, len(content), FSYNC_INTERVAL_BYTES):
        interval_index = file.tell() // FSYNC_INTERVAL_BYTES
        file.write(content[start : start + FSYNC_INTERVAL_BYTES])
        if file.tell() // FSYNC_INTERVAL_BYTES > interval_index:
            os.fsync(file.fileno())


def fsync_path(path: Path) -> None:
    """Sync a file's content, or a directory's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
