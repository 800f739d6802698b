"""A client connection with I/O timeouts, which gunicorn's threaded worker lacks."""

import errno
import select
import socket
import time
from collections.abc import Buffer

from werkzeug.exceptions import RequestTimeout

from coterie.cli.server.thread_pool import ElasticThreadPool

CLIENT_TIMEOUT_SECONDS = 30
MIN_BYTES_PER_SECOND = 500
# The total time that one request may wait for its client before its thread is detached.
MAX_POOLED_WAIT_SECONDS = 0.01


class ClientSocket:
    """The part of the socket interface that gunicorn uses, over a non-blocking socket.

    Each request has a wait budget of CLIENT_TIMEOUT_SECONDS. Waiting for the client consumes it,
    and every MIN_BYTES_PER_SECOND bytes transferred restore one second. So a steady transfer of
    any size succeeds, and one that pauses or stays below that rate times out.
    """

    def __init__(self, connection: socket.socket, pool: ElasticThreadPool) -> None:
        connection.setblocking(False)
        self._socket, self._pool = connection, pool
        self._timeout: float | None = None
        self.fileno, self.shutdown = connection.fileno, connection.shutdown
        self.close = connection.close
        self.reset_wait_budget()

    def reset_wait_budget(self) -> None:
        self._budget_seconds: float = CLIENT_TIMEOUT_SECONDS
        self._pooled_wait_seconds = MAX_POOLED_WAIT_SECONDS

    def setblocking(self, _: bool) -> None:
        """`recv` and `sendall` always block, and gunicorn's event loop calls neither."""

    def gettimeout(self) -> float | None:
        return self._timeout

    def settimeout(self, seconds: float | None) -> None:
        """gunicorn sets one to discard unread input after the response. It replaces the budget."""
        self._timeout = seconds

    def recv(self, size: int) -> bytes:
        while True:
            try:
                data = self._socket.recv(size)
            except BlockingIOError:
                if self._timeout is not None:
                    if not self._wait_for_event(select.POLLIN, self._timeout):
                        raise TimeoutError from None
                elif self._budget_seconds > 0:
                    self._wait_for_event(select.POLLIN, self._budget_seconds)
                else:
                    raise RequestTimeout(
                        f"The request paused for {CLIENT_TIMEOUT_SECONDS} s, or arrived at under "
                        f"{MIN_BYTES_PER_SECOND} bytes per second. Nothing was stored."
                    ) from None
            else:
                self._restore_budget(len(data))
                return data

    def sendall(self, data: Buffer) -> None:
        remaining = memoryview(data)
        while remaining:
            try:
                byte_count = self._socket.send(remaining)
            except BlockingIOError:
                if self._budget_seconds <= 0:
                    raise OSError(errno.EPIPE, "The client stopped reading the response.") from None
                self._wait_for_event(select.POLLOUT, self._budget_seconds)
            else:
                self._restore_budget(byte_count)
                remaining = remaining[byte_count:]

    # gunicorn writes `100 Continue` with `send`, and ignores the result.
    send = sendall

    def _restore_budget(self, byte_count: int) -> None:
        restored = self._budget_seconds + byte_count / MIN_BYTES_PER_SECOND
        self._budget_seconds = min(restored, CLIENT_TIMEOUT_SECONDS)

    def _wait_for_event(self, event: int, timeout_seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._socket, event)
        start_time = time.monotonic()
        is_ready = self._pooled_wait_seconds > 0 and poller.poll(self._pooled_wait_seconds * 1000)
        end_time = time.monotonic()
        if not is_ready:
            with self._pool.detach_thread():
                is_ready = poller.poll(timeout_seconds * 1000)
                end_time = time.monotonic()
        self._pooled_wait_seconds -= end_time - start_time
        self._budget_seconds -= end_time - start_time
        return bool(is_ready)
