"""The gunicorn application, and its worker and logger classes."""

import errno
import logging
import os
import resource
import selectors
import shutil
import socket
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import psutil
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.http.errors import LimitRequestHeaders, LimitRequestLine, ParseException
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker
from werkzeug.exceptions import RequestTimeout

from coterie.cli.server.client_socket import ClientSocket
from coterie.cli.server.thread_pool import ElasticThreadPool
from coterie.storage.connection import open_store

THREAD_COUNT = 16
# The limit on requests that wait for a job, which leaves threads for other requests.
MAX_WAITING_REQUESTS = THREAD_COUNT * 3 // 4
GRACE_SECONDS = 10
KEEPALIVE_SECONDS = 30
MAX_REQUEST_LINE = 8190
MAX_CONNECTIONS = 1000
ACCEPT_RETRY_SECONDS = 0.05

_PARSE_ERROR_RESPONSES = {
    LimitRequestLine: (414, f"The URL is over {MAX_REQUEST_LINE:,} bytes. Use POST and a body."),
    LimitRequestHeaders: (431, "The headers are too many or too long."),
}

log = logging.getLogger(__name__)


class WebServer(BaseApplication):  # type: ignore[misc]
    """A subclass's `load` runs in each worker, after the fork."""

    def __init__(self, listener_fd: int, workers: int, **settings: Any) -> None:
        self._settings = {
            "bind": f"fd://{listener_fd}",
            "workers": workers,
            "worker_class": "gthread",
            "threads": THREAD_COUNT,
            "keepalive": KEEPALIVE_SECONDS,
            "timeout": 120,
            "graceful_timeout": GRACE_SECONDS,
            "limit_request_line": MAX_REQUEST_LINE,
            "control_socket_disable": True,
            # gunicorn's warnings contain the client's IP address.
            "loglevel": "error",
        } | settings
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)


class CoterieServer(WebServer):
    def __init__(self, listener_fd: int, workers: int) -> None:
        from coterie.api.rate_limits import RateLimiter

        # Prefer tmpfs: writing to a memory-mapped file on a full disk raises SIGBUS.
        tmpfs = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        metrics_directory = _create_metrics_directory(Path(tmpfs or tempfile.gettempdir()))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        self._rate_limiter = RateLimiter()
        self.shutdown_event = threading.Event()
        super().__init__(
            listener_fd,
            workers,
            worker_class=_Worker,
            # A waiting request holds only its socket. The other half is for running requests.
            worker_connections=min(MAX_CONNECTIONS, descriptor_limit // 2),
            # It would bypass the timeouts of ClientSocket.
            sendfile=False,
            logger_class=_Logger,
            worker_tmp_dir=tmpfs,
            on_exit=lambda _: shutil.rmtree(metrics_directory, ignore_errors=True),
        )

    def load(self) -> Any:
        from coterie.api.app import create_app
        from coterie.api.context import AppContext
        from coterie.api.problems import build_problem
        from coterie.cli.demo import portal
        from coterie.service.model_cache.cache import ModelCache
        from coterie.service.readiness import ReadinessProbe
        from coterie.service.worker import replication, warm_up

        db = self.db = open_store(Path(os.environ["COTERIE_DATA"]), "api")
        replication.start_replication(db, serves=True)
        model_cache = ModelCache()
        context = AppContext(
            db,
            admin_key=os.environ["COTERIE_ADMIN_KEY"],
            metrics_key=os.environ.get("COTERIE_METRICS_KEY", "").strip(),
            rate_limiter=self._rate_limiter,
            wait_slots=threading.Semaphore(MAX_WAITING_REQUESTS),
            kernels_loaded=warm_up.start_warm_up(db),
            shutdown_event=self.shutdown_event,
            model_cache=model_cache,
            readiness_probe=ReadinessProbe(db, model_cache),
        )
        app = create_app(context)
        # gunicorn parses a chunked body while the route reads it.
        detail = "The body's chunked encoding is malformed. Nothing was stored."
        app.register_error_handler(ParseException, lambda _: build_problem(400, detail))
        if key := os.environ.get(portal.KEY_VARIABLE):
            app.register_blueprint(portal.create_blueprint(key))
        return app


def _create_metrics_directory(parent: Path) -> str:
    """Create a directory for Prometheus counters, and delete those of dead processes."""
    for directory in parent.glob("coterie-counters-*-*"):
        pid = directory.name.split("-")[2]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(directory, ignore_errors=True)
    return tempfile.mkdtemp(prefix=f"coterie-counters-{os.getpid()}-", dir=parent)


class _Worker(ThreadWorker):  # type: ignore[misc]
    """A gthread worker in which no wait for a client blocks the event loop or a pool thread.

    This class is the only use of gunicorn's internals. There is no setting or hook for client
    timeouts or for the format of protocol errors; without it, THREAD_COUNT slow clients stall
    a worker. tests/cli/test_slow_clients.py detects an incompatible gunicorn release.
    """

    def get_thread_pool(self) -> ElasticThreadPool:
        return ElasticThreadPool(self.cfg.threads, lambda: self.app.db.release_thread_connection())

    def run(self) -> None:
        self.app.db.long_wait_context = self.tpool.detach_thread
        super().run()

    def accept(self, listener: socket.socket) -> None:
        """A new connection waits in the event loop for its first byte, as a keep-alive one does."""
        try:
            accepted, address = listener.accept()
        except BlockingIOError, ConnectionAbortedError:
            return
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                raise
            # The connection stays in the backlog until a descriptor is free.
            time.sleep(ACCEPT_RETRY_SECONDS)
            return
        client = ClientSocket(accepted, self.tpool)
        connection = TConn(self.cfg, client, address, listener.getsockname())
        connection.data_ready = True
        connection.set_timeout()
        self.nr_conns += 1
        self.keepalived_conns.append(connection)
        on_readable = partial(self.on_client_socket_readable, connection)
        self.poller.register(client, selectors.EVENT_READ, on_readable)

    def handle(self, connection: TConn) -> bool:
        """Close on the request's thread: gunicorn would wait for the client in its event loop."""
        connection.sock.reset_wait_budget()
        keep_alive: bool = super().handle(connection)
        if not keep_alive:
            close_graceful(connection.sock)
        return keep_alive

    def handle_exit(self, signal_number: int, frame: FrameType | None) -> None:
        self.app.shutdown_event.set()
        super().handle_exit(signal_number, frame)

    def handle_error(self, _: Any, client: ClientSocket, __: Any, error: Exception) -> None:
        """Send problem details. gunicorn would send HTML and log the query string."""
        from coterie.api.problems import MEDIA_TYPE, build_problem

        if isinstance(error, ParseException):
            default = 400, "The request is not valid HTTP."
            response = build_problem(*_PARSE_ERROR_RESPONSES.get(type(error), default))
        elif isinstance(error, RequestTimeout):
            response = build_problem(408, str(error.description))
        else:
            log.error("A request crashed outside its route.", exc_info=error)
            response = build_problem(500, "Internal error. The service log has the details.")
        head = (
            f"HTTP/1.1 {response.status}\r\nConnection: close\r\nContent-Type: {MEDIA_TYPE}\r\n"
            f"Content-Length: {response.content_length}\r\n\r\n"
        )
        with suppress(OSError):
            client.sendall(head.encode() + response.data)


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Use the root logger's handler. `logconfig_dict` would also enable the access log."""
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True
