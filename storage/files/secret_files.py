"""Secrets that are generated on first use, in files that only their owner can read."""

import os
import secrets

from coterie.storage.backends.database import Database
from coterie.storage.errors import translate_storage_errors
from coterie.storage.system.locks import lock_file

# The key of identifier hashes and tombstones.
HASH_KEY = "hash.key"


def get_or_create_secret(db: Database, name: str) -> str:
    """With a shared database, the first node generates the secret, and the files are replicas."""
    path = db.data_directory / name
    with translate_storage_errors(), lock_file(db.data_directory / "secrets.lock"):
        path.touch(mode=0o600)
        file_secret = path.read_text().strip()
        secret = file_secret or secrets.token_urlsafe(32)
        if db.is_shared:
            db.execute("INSERT INTO secrets VALUES ($1, $2) ON CONFLICT DO NOTHING", (name, secret))
            secret = db.fetch_value("SELECT value FROM secrets WHERE name = $1", (name,))
        if secret != file_secret:
            with path.open("w") as file:
                print(secret, file=file, flush=True)
                os.fsync(file.fileno())
        return secret
