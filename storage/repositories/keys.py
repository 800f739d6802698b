"""Credentials: the digests of API keys, and revoked console sessions.

Only signing out writes a session's row, so the console stays readable on a full disk.
"""

from typing import Any, NamedTuple

from coterie.storage.backends.database import Database
from coterie.storage.repositories.sites import Site


class ApiKey(NamedTuple):
    """`site` is the site's name, and `hint` the key's first characters."""

    id: int
    site: str
    digest: str
    hint: str
    name: str
    created: int
    scopes: list[str]

    @property
    def is_public(self) -> bool:
        return "public" in self.scopes


def add_key(site: Site, digest: str, hint: str, name: str, scopes: list[str], now: int) -> ApiKey:
    """Requires a transaction."""
    sql = """INSERT INTO keys (site, digest, hint, name, scopes, created)
             VALUES ($1, $2, $3, $4, $5, $6)"""
    site.execute(sql, digest, hint, name, " ".join(scopes), now)
    return _select_keys(site.db, "digest = $1", digest)[0]


def find_key(db: Database, digest: str) -> ApiKey | None:
    return next(iter(_select_keys(db, "digest = $1", digest)), None)


def list_keys(site: Site, after_id: int, limit: int) -> list[ApiKey]:
    where = "site = $1 AND id > $2 ORDER BY id LIMIT $3"
    return _select_keys(site.db, where, site.key, after_id, limit)


def count_keys(site: Site) -> int:
    return int(site.fetch_value("SELECT count(*) FROM keys WHERE site = $1"))


def delete_key(site: Site, key_id: int) -> ApiKey | None:
    with site.transaction():
        keys = _select_keys(site.db, "site = $1 AND id = $2", site.key, key_id)
        site.execute("DELETE FROM keys WHERE site = $1 AND id = $2", key_id)
        site.increment_counter("key_revision")
    return next(iter(keys), None)


def _select_keys(db: Database, where: str, *values: Any) -> list[ApiKey]:
    sql = f"""SELECT id, sites.name, digest, hint, keys.name, created, scopes
              FROM keys JOIN sites ON sites.key = site WHERE {where}"""
    return [ApiKey._make([*row, scopes.split()]) for *row, scopes in db.fetch_all(sql, values)]


def revoke_session(db: Database, session_id: str, expires: int, now: int) -> None:
    """Record a console session as revoked, until its cookie expires."""
    with db.transaction():
        db.execute("DELETE FROM revoked_sessions WHERE expires < $1", (now,))
        sql = "INSERT INTO revoked_sessions VALUES ($1, $2) ON CONFLICT DO NOTHING"
        db.execute(sql, (session_id, expires))


def is_session_revoked(db: Database, session_id: str) -> bool:
    return bool(db.fetch_value("SELECT 1 FROM revoked_sessions WHERE id = $1", (session_id,)))
