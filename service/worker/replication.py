"""Synchronising a node's model and upload files with a shared database."""

import threading
import time
from contextlib import suppress

from coterie.storage.backends.database import Database
from coterie.storage.errors import StorageError
from coterie.storage.files import replication
from coterie.storage.maintenance import data_files
from coterie.storage.repositories import models

SYNC_INTERVAL_SECONDS = 1


def start_replication(db: Database, serves: bool) -> None:
    """Delete orphan files in the background and, if this process `serves`, prefetch models."""

    def sync_files() -> None:
        while True:
            with suppress(StorageError, OSError):  # Requests report it, and the loop retries.
                data_files.delete_local_orphans(db)
                for path in models.list_active_paths(db) if serves else ():
                    if not path.exists():
                        replication.fetch_file(db, path)
            time.sleep(SYNC_INTERVAL_SECONDS)

    if db.is_shared:
        threading.Thread(target=sync_files, daemon=True).start()
