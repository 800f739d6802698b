"""User tokens, which authenticate a signed-in user in requests with a public key."""

import base64
import hmac
import time

from coterie_client.encoding import encode_json, is_missing_id
from coterie_client.shapes import Id

MAX_SECONDS = 3600


def user_token(signing_secret: str, user: Id, seconds: int = 900) -> str:
    """Return a JWT for `user`, valid with the public key that `signing_secret` belongs to."""
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError(f"A token lasts from 1 to {MAX_SECONDS:,} seconds.")
    if is_missing_id(user):
        raise ValueError(f"A token needs a user, and {user!r} is no id. Give a guest none.")
    claims = {"sub": str(user), "exp": int(time.time()) + seconds}
    header = {"alg": "HS256", "typ": "JWT"}
    message = b".".join(_encode_base64(encode_json(part)) for part in (header, claims))
    signature = hmac.digest(signing_secret.encode(), message, "sha256")
    return (message + b"." + _encode_base64(signature)).decode()


def _encode_base64(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content).rstrip(b"=")
