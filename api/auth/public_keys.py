"""Restrictions on public keys, which are untrusted because any visitor can copy one from a page."""

from dataclasses import dataclass

import jwt
import orjson
from flask import g, request
from werkzeug.exceptions import Forbidden, RequestEntityTooLarge

from coterie.api.auth.access import create_auth_error
from coterie.core.ingestion.records.ids import is_placeholder
from coterie.core.ingestion.records.times import DAY_MS, parse_time
from coterie.service import clock, keys
from coterie.service.fields import Json
from coterie.service.settings import get_settings
from coterie.service.users import merges
from coterie.storage.repositories.keys import ApiKey
from coterie.storage.repositories.sites import Site

TOKEN_HEADER = "Coterie-User-Token"
MAX_TOKEN_SECONDS = 3600
CLOCK_SKEW_SECONDS = 60
MAX_BODY_BYTES = 256 << 10
MAX_COUNT = 100
# Without it, a browser could use an event id first and make the server's event a duplicate.
EVENT_ID_PREFIX = "public:"

_SIZE_OPTIONS = ("limit", "max_topics", "items_per_topic")
_FORBIDDEN_OPTIONS = {
    "session": "read a session's history. Pass its `items`",
    "ip": "read an address's history. Pass its `items`",
    "model": "choose the model",
}


@dataclass(frozen=True)
class PublicKeyPolicy:
    """The restrictions on one request. `user` is the subject of its user token, if any."""

    site: Site
    user: str | None

    def restrict_input(self, data: Json | list[Json]) -> None:
        """Raise on forbidden input, and prefix event ids in place. A list is a batch of events."""
        if isinstance(data, dict):
            self._check_options(data)
            return
        if len(data) > MAX_COUNT:
            raise RequestEntityTooLarge(f"A public key may send {MAX_COUNT} events at a time.")
        for session in {event.get("session") for event in data}:
            if session and not merges.can_use_session(self.site, session, self.user):
                raise Forbidden("`session` belongs to a user. Send their token, or a new session.")
        for event in data:
            self._restrict_event(event)

    def redact_response(self, payload: bytes) -> bytes:
        """Remove the item attributes that `public_attributes` omits from a JSON response body."""
        if b'"attributes":' not in payload:
            return payload
        body = orjson.loads(payload)
        allowed = get_settings(self.site).public_attributes
        for item in body.get("items", ()):
            if attributes := item.get("attributes"):
                item["attributes"] = {
                    name: attributes[name] for name in allowed if name in attributes
                }
        return orjson.dumps(body)

    def _check_options(self, options: Json) -> None:
        self._check_user(options)
        for name, action in _FORBIDDEN_OPTIONS.items():
            if options.get(name):
                raise Forbidden(f"A public key cannot {action}.")
        for name in _SIZE_OPTIONS:
            if options.get(name, 0) > MAX_COUNT:
                raise Forbidden(f"With a public key, `{name}` is at most {MAX_COUNT}.")
        if "text" in options.get("item_fields", ()):
            raise Forbidden("A public key cannot read items' text.")
        allowed = get_settings(self.site).public_attributes
        for rule in options, *options.get("boost", ()):
            for name in rule.get("filter", ()):
                if name not in allowed:
                    raise Forbidden(f"The setting public_attributes does not list {name!r}.")

    def _restrict_event(self, event: Json) -> None:
        self._check_user(event)
        if event.get("id"):
            event["id"] = EVENT_ID_PREFIX + event["id"]
        time, zone = event.get("time"), get_settings(self.site).zone
        if time is not None and abs(parse_time(time, zone) - clock.now()) > DAY_MS:
            raise Forbidden("With a public key, `time` must be within a day of now. Omit it.")

    def _check_user(self, data: Json) -> None:
        if data.get("user") and data["user"] != self.user:
            raise Forbidden(
                f"A public key can name a user only with that user's token in {TOKEN_HEADER}."
            )


def is_public_request() -> bool:
    return "has_public_key" in g


def create_public_policy(site: Site, key: ApiKey) -> PublicKeyPolicy:
    g.has_public_key = True
    if not (token := request.headers.get(TOKEN_HEADER)):
        return PublicKeyPolicy(site, None)
    secret = keys.derive_signing_secret(site.db, key.digest)
    return PublicKeyPolicy(site, _verify_user_token(token, secret))


def _verify_user_token(token: str, secret: str) -> str | None:
    """Return the token's `sub`, or None if that is a placeholder, which denotes a guest."""
    try:
        key = jwt.Key.from_secret(secret, "HS256")
        claims = jwt.decode(
            token, key, ["HS256"], {"require": ["sub", "exp"]}, leeway=CLOCK_SKEW_SECONDS
        )
    except jwt.InvalidTokenError as error:
        raise create_auth_error(
            f"The user's token is refused: {error}. It must be a JWT with `sub` and `exp`, signed "
            "by HS256 with this key's signing secret."
        ) from None
    if int(claims["exp"]) > clock.now() / 1000 + MAX_TOKEN_SECONDS + CLOCK_SKEW_SECONDS:
        raise create_auth_error("The user's token must expire within an hour. `exp` is in seconds.")
    return None if is_placeholder(user := str(claims["sub"])) else user
