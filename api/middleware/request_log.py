"""Request ids, and the per-request records behind the access log and the metrics."""

import atexit
import logging
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import request

FLUSH_SECONDS = 0.1
# Beyond this many unflushed records, as when the log's reader stalls, the oldest are dropped.
MAX_BACKLOG = 100_000

_REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_PROBE_ROUTES = frozenset({"/healthz", "/readyz", "/metrics"})

log = logging.getLogger(__name__)


@dataclass(slots=True)
class RequestRecord:
    """Only `id` can come from the client: `route` is the URL rule, not the requested path."""

    id: str
    method: str
    route: str | None = None
    site: str | None = None
    key_id: int | None = None
    status: int = 500
    duration_seconds: float = 0.0
    finished_at: float = 0.0
    fallback: bool | None = None


def get_request_record() -> RequestRecord:
    record: RequestRecord = request.environ["coterie.request_record"]
    return record


class RequestLogMiddleware:
    """WSGI middleware. A thread flushes the records in batches, so no request waits for a write."""

    def __init__(
        self, app: WSGIApplication, record_metrics: Callable[[Sequence[RequestRecord]], None]
    ) -> None:
        self._app, self._record_metrics = app, record_metrics
        self._records: deque[RequestRecord] = deque(maxlen=MAX_BACKLOG)
        self._flush_lock = threading.Lock()
        threading.Thread(target=self._run_flush_loop, daemon=True).start()
        atexit.register(self._flush_records)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request_id, method = environ.get("HTTP_X_REQUEST_ID"), environ["REQUEST_METHOD"]
        if not (request_id and _REQUEST_ID_PATTERN.fullmatch(request_id)):
            request_id = f"{random.getrandbits(64):016x}"
        record = RequestRecord(request_id, method if method in _METHODS else "OTHER")
        environ["coterie.request_record"] = record

        def add_request_id(status: str, headers: list[tuple[str, str]], *args: Any) -> Any:
            record.status = int(status[:3])
            return start_response(status, [*headers, ("X-Request-Id", record.id)], *args)

        start_time = time.perf_counter()
        try:
            return self._app(environ, add_request_id)
        finally:
            record.duration_seconds = time.perf_counter() - start_time
            record.finished_at = time.time()
            self._records.append(record)

    def _run_flush_loop(self) -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            self._flush_records()

    def _flush_records(self) -> None:
        with self._flush_lock:
            if batch := [self._records.popleft() for _ in range(len(self._records))]:
                self._record_metrics(batch)
                for record in batch:
                    _log_request(record)


def _log_request(record: RequestRecord) -> None:
    if record.route in _PROBE_ROUTES and record.status == 200:
        return
    # A 503 from /readyz is normal during start-up.
    level = logging.ERROR if record.status >= 500 and record.route != "/readyz" else logging.INFO
    fields = {
        "time": datetime.fromtimestamp(record.finished_at, UTC),
        "request": record.id,
        "method": record.method,
        "route": record.route,
        "site": record.site,
        "key": record.key_id,
        "status": record.status,
        "ms": round(record.duration_seconds * 1000, 2),
    }
    log.log(level, "request", extra={"fields": fields})
