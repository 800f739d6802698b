"""Asynchronous, batched event recording."""

import atexit
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self, Unpack

from coterie_client import batches
from coterie_client.client import Client
from coterie_client.encoding import encode_json
from coterie_client.errors import ApiError, CoterieError, UnsentError
from coterie_client.shapes import Event

log = logging.getLogger("coterie_client")

_INVALID_BODY_STATUSES = (400, 413, 422)


def _log_loss(event: Event, reason: str) -> None:
    log.error("An event was not recorded: %s", reason)


class EventBuffer:
    """A queue that a thread flushes in order, at `size` events and every `seconds`.

    Events stay queued while the service is unreachable. `on_loss` is called for each event that the
    service rejects or that exceeds `capacity`. By default it logs an error.
    """

    _thread: threading.Thread | None

    def __init__(
        self,
        client: Client,
        size: int = 500,
        seconds: float = 1.0,
        capacity: int = 100_000,
        on_loss: Callable[[Event, str], object] = _log_loss,
    ) -> None:
        if min(size, seconds, capacity) <= 0:
            raise ValueError("size, seconds and capacity must be above 0.")
        self._client, self._size, self._seconds = client, size, seconds
        self._capacity, self._on_loss = capacity, on_loss
        self._is_closed = False
        self._reset_state()
        if os.name == "posix":
            # A forked child has no flush thread, and the parent sends the inherited events.
            os.register_at_fork(after_in_child=self._reset_state)
        atexit.register(self.close)

    def add(self, **event: Unpack[Event]) -> None:
        """Queue one event. `time` defaults to the current time."""
        with self._condition:
            if self._is_closed:
                raise CoterieError("The buffer is closed.")
            if event.get("time") is None:
                event["time"] = datetime.now(UTC)
            event = batches.ensure_event_id(event)
            if len(self._queue) < self._capacity:
                self._queue.append(encode_json(event))
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run_flush_loop, daemon=True)
                    self._thread.start()
                if len(self._queue) == self._size:
                    self._condition.notify()
                return
        self._report_loss(event, f"The buffer is full, with {self._capacity:,} events queued.")

    def flush(self) -> None:
        """Send the queued events. If a request raises, its events stay queued."""
        with self._flush_lock:
            remaining_count = len(self._queue)
            while remaining_count > 0 and self._queue:
                with self._condition:
                    batch = next(batches.split_batches(self._queue))
                remaining_count -= len(batch)
                rejected = self._send_batch(batch)
                with self._condition:
                    for _ in batch:
                        self._queue.popleft()
                for entry, reason in rejected:
                    self._report_loss(json.loads(entry), reason)

    def close(self) -> None:
        """Send the queued events, or raise UnsentError with them. Also runs at exit."""
        atexit.unregister(self.close)
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        with self._flush_lock:
            try:
                self.flush()
            except CoterieError as error:
                unsent = json.loads(batches.encode_array(self._queue))
                self._queue.clear()
                raise UnsentError(unsent) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reset_state(self) -> None:
        self._queue: deque[bytes] = deque()
        self._condition = threading.Condition()
        self._flush_lock = threading.RLock()
        self._thread = None

    def _run_flush_loop(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_closed or len(self._queue) >= self._size, self._seconds
                )
                if self._is_closed:
                    return
            try:
                self.flush()
            except Exception as error:
                log.warning("%d events are queued for a retry: %s", len(self._queue), error)
                time.sleep(self._seconds)

    def _send_batch(self, batch: list[bytes]) -> list[tuple[bytes, str]]:
        """Return the rejected events. One fails the whole request, so the others are resent."""
        rejected = []
        while batch:
            try:
                self._client.request(
                    "POST", "/events", batches.encode_array(batch), repeatable=True
                )
                break
            except ApiError as error:
                if error.status not in _INVALID_BODY_STATUSES:
                    raise
                reasons = {
                    item["index"]: f"{item['field'].partition('.')[2]} {item['reason']}"
                    for item in error.errors
                    if "index" in item
                } or dict.fromkeys(range(len(batch)), error.detail)
                rejected += [(batch[index], reason) for index, reason in reasons.items()]
                batch = [entry for index, entry in enumerate(batch) if index not in reasons]
        return rejected

    def _report_loss(self, event: Event, reason: str) -> None:
        try:
            self._on_loss(event, reason)
        except Exception:
            log.exception("on_loss failed for an event that was not recorded: %s", reason)
