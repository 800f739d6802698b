"""API key authentication, and the access policies of routes and console pages."""

import hmac
from typing import NamedTuple

from flask import request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from coterie.api.context import get_context
from coterie.service import keys
from coterie.storage.repositories.keys import ApiKey
from coterie.storage.repositories.sites import Site


class AccessPolicy(NamedTuple):
    """Accepts the admin key, which is passed as None, and site keys with any one of `scopes`."""

    scopes: frozenset[str] = frozenset()
    requires_key: bool = True
    accepts_metrics_key: bool = False

    def allows(self, key: ApiKey | None) -> bool:
        return key is None or not self.scopes.isdisjoint(key.scopes)

    def check_key(self, key: ApiKey | None, site_name: str | None) -> None:
        """Raise Forbidden if `key` lacks the scope, or belongs to a site other than `site_name`."""
        if key and not self.allows(key):
            scopes = " and ".join(key.scopes)
            raise Forbidden(f"A key with the scope {scopes} does not allow this. {self.describe()}")
        if key and site_name not in (None, key.site):
            raise Forbidden(f"This key is valid only for the site {key.site!r}.")

    def describe(self) -> str:
        if not self.scopes:
            return "This route takes the admin key."
        return f"This route takes the admin key, or the scope {' or '.join(sorted(self.scopes))}."


ANONYMOUS = AccessPolicy(requires_key=False)
ADMIN = AccessPolicy()
METRICS = AccessPolicy(accepts_metrics_key=True)
READ = AccessPolicy(frozenset({"read"}))
WRITE = AccessPolicy(frozenset({"write"}))
BUILD = AccessPolicy(frozenset({"build"}))
# A key that can start a job can also poll it and cancel it.
READ_JOBS = AccessPolicy(frozenset({"read", "write", "build"}))
CANCEL_JOBS = AccessPolicy(frozenset({"write", "build"}))
PUBLIC_READ = AccessPolicy(frozenset({"read", "public"}))
PUBLIC_WRITE = AccessPolicy(frozenset({"write", "public"}))


def get_bearer_token() -> str:
    scheme, _, token = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    return str(token.strip()) if scheme.lower() == "bearer" else ""


def _matches_secret(token: str, secret: str) -> bool:
    # WSGI decodes header bytes as Latin-1.
    return bool(secret) and hmac.compare_digest(token.encode("latin-1"), secret.encode())


def authorise_request(access: AccessPolicy, site: Site | None) -> ApiKey | None:
    """Return the request's site key, or None for an admin, metrics or anonymous request."""
    token, context = get_bearer_token(), get_context()
    if not access.requires_key or _matches_secret(token, context.admin_key):
        return None
    if access.accepts_metrics_key and _matches_secret(token, context.metrics_key):
        return None
    key = keys.authenticate_key(context.db, token, site) if token else None
    if key is None:
        raise create_auth_error(
            f"The key is {'wrong or revoked' if token else 'missing'}. Send `Authorization: Bearer "
            "KEY`, with a site's key, COTERIE_ADMIN_KEY, or admin.key from the data directory."
        )
    # No key matches the empty name, so a site key cannot tell whether another site exists.
    access.check_key(key, site.name if site else "")
    return key


def create_auth_error(detail: str) -> Unauthorized:
    return Unauthorized(detail, www_authenticate=WWWAuthenticate("bearer"))
