"""Creation, listing, revocation and authentication of a site's API keys."""

import hashlib
import hmac
import secrets
from functools import lru_cache
from typing import Any

from marshmallow import ValidationError, validate, validates_schema

from coterie.service import clock
from coterie.service.errors import ConflictError, NotFoundError
from coterie.service.fields import Json, List, Schema, Text, doc, max_length, one_of
from coterie.service.paging import build_page
from coterie.storage.backends.database import Database
from coterie.storage.files.secret_files import get_or_create_secret
from coterie.storage.repositories import keys
from coterie.storage.repositories.keys import ApiKey
from coterie.storage.repositories.sites import Site

SCOPES = ("read", "write", "build", "public")
MAX_KEYS = 1_000
PUBLIC_PREFIX = "cot_public_"
SECRET_PREFIX = "cot_secret_"
_HINT_LENGTH = len(SECRET_PREFIX) + 4

_KEY_CACHE: dict[str, tuple[tuple[Database, int, int], ApiKey]] = {}


class NewKeySchema(Schema):
    scopes = List(
        Text(validate=one_of(SCOPES)),
        required=True,
        validate=validate.Length(1, len(SCOPES), error="must name {min} to {max} scopes"),
        metadata=doc("Any of read, write and build; or public alone.", ["read", "write"]),
    )
    name = Text(
        load_default="", validate=max_length(200), metadata=doc("Its purpose.", "shop server")
    )

    @validates_schema
    def _validate_public_scope(self, key: Json, **_: Any) -> None:
        if {"public"} < set(key["scopes"]):
            raise ValidationError("cannot have more beside public: anybody can read it", "scopes")


def create_key(site: Site, scopes: list[str], name: str) -> Json:
    """Only this response includes the key and, for a public key, its signing secret."""
    is_public = "public" in scopes
    token = (PUBLIC_PREFIX if is_public else SECRET_PREFIX) + secrets.token_hex(20)
    digest, scopes = hash_key(token), [scope for scope in SCOPES if scope in scopes]
    signing = {"signing_secret": derive_signing_secret(site.db, digest)} if is_public else {}
    with site.transaction():
        if keys.count_keys(site) >= MAX_KEYS:
            raise ConflictError(f"A site may have {MAX_KEYS:,} keys. Revoke one first.")
        key = keys.add_key(site, digest, token[:_HINT_LENGTH], name, scopes, clock.now())
    return _serialise_key(key) | {"key": token} | signing


def list_keys(site: Site, limit: int = MAX_KEYS, cursor: int = 0) -> Json:
    entries = [(key.id, _serialise_key(key)) for key in keys.list_keys(site, cursor, limit + 1)]
    return build_page("keys", entries, limit, keys.count_keys(site))


def revoke_key(site: Site, key_id: int) -> Json:
    key = keys.delete_key(site, key_id)
    if key is None:
        raise NotFoundError(f"The site has no key {key_id}. List its keys to see their ids.")
    return _serialise_key(key)


def hash_key(token: str) -> str:
    """A key is 160 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def authenticate_key(db: Database, token: str, site: Site | None = None) -> ApiKey | None:
    """A key of `site` is cached until that site revokes any key."""
    digest = hash_key(token)
    if site is None:
        return keys.find_key(db, digest)
    state, key = _KEY_CACHE.get(digest, (None, None))
    if state != (db, site.key, site.key_revision):
        key = keys.find_key(db, digest)
        if key and key.site == site.name:
            _KEY_CACHE[digest] = (db, site.key, site.key_revision), key
    return key


@lru_cache(maxsize=1024)
def derive_signing_secret(db: Database, digest: str) -> str:
    """Derived, so that the database alone is not enough to sign a token."""
    secret = get_or_create_secret(db, "signing.key")
    return hmac.digest(secret.encode(), digest.encode(), "sha256").hex()


def _serialise_key(key: ApiKey) -> Json:
    fields = {name: getattr(key, name) for name in ("id", "name", "scopes", "hint")}
    return fields | {"created": clock.format_iso(key.created)}
