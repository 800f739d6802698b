"""Console sessions and CSRF tokens, in a signed cookie that never contains the API key."""

import hmac
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from flask import Flask, current_app, request, session, url_for
from flask.sessions import SecureCookieSessionInterface, SessionMixin
from flask.wrappers import Request
from werkzeug.exceptions import Forbidden

from coterie.api.auth.access import READ
from coterie.api.context import get_context
from coterie.service import clock, keys
from coterie.storage.errors import StorageError
from coterie.storage.files.secret_files import get_or_create_secret
from coterie.storage.repositories.keys import ApiKey, find_key, is_session_revoked, revoke_session

MAX_FORM_BYTES = 1 << 20
SESSION_LIFETIME = timedelta(hours=12)


class Operator(NamedTuple):
    """The signed-in user. `key` is None for the admin."""

    key: ApiKey | None


class _ConsoleSessionInterface(SecureCookieSessionInterface):
    def open_session(self, app: Flask, request: Request) -> SessionMixin | None:  # type: ignore[override]
        """Skip the cookie for API requests, for which Flask also calls this."""
        if not request.path.startswith("/console"):
            return None
        with suppress(StorageError):  # No error handler runs here. The page retries the call.
            load_secret()
        return super().open_session(app, request)

    def get_cookie_path(self, app: Flask) -> str:
        return url_for("console.show_home").rstrip("/")

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"


def configure_sessions(app: Flask) -> None:
    app.session_interface = _ConsoleSessionInterface()
    app.config.update(
        SESSION_COOKIE_NAME="coterie",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
    )


def load_secret() -> None:
    """Set the cookie secret. It includes the admin key, so changing that ends all sessions.

    Backups omit `console.secret`, so a restore cannot revive a session that was revoked later.
    """
    if not current_app.secret_key:
        secret = get_or_create_secret(get_context().db, "console.secret")
        current_app.secret_key = secret + get_context().admin_key


def sign_in(key_text: str) -> bool:
    is_admin = hmac.compare_digest(key_text.encode(), get_context().admin_key.encode())
    key = None if is_admin else keys.authenticate_key(get_context().db, key_text)
    if not is_admin and not (key and READ.allows(key)):
        return False
    session.clear()
    session["key"] = key.digest if key else "admin"
    session["id"] = secrets.token_urlsafe(16)
    # The cookie's own timestamp is renewed whenever the session changes.
    session["expires"] = clock.now() + SESSION_LIFETIME // timedelta(milliseconds=1)
    return True


def sign_out() -> None:
    revoke_session(get_context().db, session["id"], session["expires"], clock.now())
    session.clear()


def get_operator() -> Operator | None:
    """Look the key up on each request, so that revoking it ends its sessions."""
    db = get_context().db
    if session.get("expires", 0) <= clock.now() or is_session_revoked(db, session["id"]):
        return None
    if session["key"] == "admin":
        return Operator(None)
    key = find_key(db, session["key"])
    return Operator(key) if key else None


def get_csrf_token() -> str:
    if "csrf" not in session:
        session["csrf"] = secrets.token_urlsafe(24)
    return str(session["csrf"])


def check_csrf() -> None:
    """Compare the CSRF token: a header for uploads, and otherwise a form field."""
    if not (token := request.headers.get("X-CSRF-Token")):
        request.max_content_length = request.max_form_memory_size = MAX_FORM_BYTES
        token = request.form.get("csrf", "")
    if not hmac.compare_digest(token.encode(), get_csrf_token().encode()):
        raise Forbidden("The form is out of date, or came from another site. Reload it.")
