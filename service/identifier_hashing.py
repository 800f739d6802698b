"""Keyed hashing of addresses and cookies, before they are stored or looked up."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from coterie.storage.backends.database import Database
from coterie.storage.files.secret_files import HASH_KEY, get_or_create_secret
from coterie.storage.repositories.sites import Site


def create_identifier_hasher(site: Site) -> Callable[[str], str]:
    """Each site has its own key, so that hashes cannot link a visitor across sites."""
    return _create_hasher(site.db, site.key)


@lru_cache(maxsize=1024)
def _create_hasher(db: Database, site_key: int) -> Callable[[str], str]:
    key = hashlib.blake2b(f"{site_key} {get_or_create_secret(db, HASH_KEY)}".encode()).digest()
    keyed_hash = hashlib.blake2b(key=key, digest_size=12)

    def hash_identifier(text: str) -> str:
        digest = keyed_hash.copy()
        digest.update(text.encode(errors="surrogateescape"))
        return digest.hexdigest()

    return hash_identifier
