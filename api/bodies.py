"""Size-limited reading of request bodies, regardless of Content-Type."""

from collections.abc import Iterator
from typing import Any

import orjson
from flask import Request
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

MAX_JSON_BYTES = 16 << 20
MAX_UPLOAD_BYTES = 20 << 30
_CHUNK_BYTES = 1 << 18


def _read_chunks(request: Request, max_bytes: int, remedy: str) -> Iterator[bytes]:
    """Yield the body's chunks. Raise if it is truncated or exceeds `max_bytes`."""
    expected, received = request.content_length, 0
    while max(received, expected or 0) <= max_bytes:
        try:
            chunk = request.stream.read(_CHUNK_BYTES) if received != expected else b""
        except OSError:
            raise BadRequest("The body was truncated and not stored. Send it again.") from None
        if not chunk:
            if received < (expected or 0):
                raise BadRequest(f"The body ended after {received:,} of {expected:,} bytes.")
            return
        received += len(chunk)
        yield chunk
    size = f"{max_bytes >> 20:,} MB" if max_bytes >> 20 else f"{max_bytes >> 10} KB"
    raise RequestEntityTooLarge(f"The body is larger than {size}. {remedy}")


def stream_upload(request: Request) -> Iterator[bytes]:
    return _read_chunks(request, MAX_UPLOAD_BYTES, "Compress it, or split it.")


def read_json_body(request: Request, max_bytes: int = MAX_JSON_BYTES) -> Any:
    """Parse the body as JSON. An empty body is equivalent to {}."""
    body = b"".join(_read_chunks(request, max_bytes, "Split it, or upload it to /imports."))
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf")) if body.strip() else {}
    except orjson.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise BadRequest(f"The body is not JSON: {error.msg} at {position}.") from None
