"""HTTP transport with connection pooling, and retries for idempotent requests."""

import json
import os
from collections.abc import Iterable
from typing import Any

import urllib3

from coterie_client.errors import ApiError, NoAnswerError
from coterie_client.shapes import Problem

_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
_POOL_SIZE = 32


class Transport:
    def __init__(self, url: str, key: str, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://.")
        self._url, self._timeout = url.rstrip("/"), timeout
        self._headers = {"Authorization": f"Bearer {key.strip()}"}
        self._idempotent_retry = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=_TRANSIENT_STATUSES,
            raise_on_status=False,
            backoff_factor=0.25,
            backoff_jitter=0.25,
            retry_after_max=60,
        )
        # After a connection error nothing was sent, so any request can be retried.
        self._connect_retry = self._idempotent_retry.new(read=0, status=0, other=0)
        self._create_pools()

    def send(
        self, method: str, path: str, body: bytes | Iterable[bytes] | None, repeatable: bool
    ) -> Any:
        # Processes that shared a connection would read each other's responses.
        if self._pid != os.getpid():
            self._create_pools()
        try:
            response = self._pools.request(
                method,
                self._url + path,
                body=body,
                headers=self._headers,
                timeout=self._timeout,
                retries=self._idempotent_retry if repeatable else self._connect_retry,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            # urllib3's own message holds the query string, which may identify a user.
            cause = getattr(error, "reason", error)
            raise NoAnswerError(f"{method} {path.partition('?')[0]}: {cause}") from None
        media_type = response.headers.get("Content-Type", "").partition(";")[0]
        if response.status < 300 and media_type != "text/html":
            return json.loads(response.data) if media_type.endswith("json") else response.data
        problem: Problem = {
            "type": "about:blank",
            "title": response.reason or "",
            "status": response.status,
            "detail": "The answer is not Coterie's. Check the address, and any proxy before it.",
        }
        if media_type == "application/problem+json":
            problem |= json.loads(response.data)
        raise ApiError(problem, response.headers.get("X-Request-Id"))

    def close(self) -> None:
        self._pools.clear()

    def _create_pools(self) -> None:
        self._pools = urllib3.PoolManager(maxsize=_POOL_SIZE)
        self._pid = os.getpid()
