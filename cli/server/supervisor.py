"""The supervisor, which starts, restarts and stops the web server and the job worker."""

import logging
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import click

from coterie.cli.server import service_log
from coterie.cli.server.web_server import GRACE_SECONDS

# Threaded BLAS in a web worker competes with the other workers for CPU cores.
_SINGLE_THREAD_ENV = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)

POLL_SECONDS = 0.05
# After this uptime a child restarts immediately. Each consecutive earlier exit doubles the backoff.
STABLE_UPTIME_SECONDS = 10
MIN_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 10
# OPEN_MAX on macOS, which reports an infinite hard limit but rejects it as a soft limit.
FALLBACK_DESCRIPTOR_LIMIT = 10_240

log = logging.getLogger(__name__)


class _ChildProcess:
    def __init__(self, arguments: list[str], environment: dict[str, str], fds: list[int]) -> None:
        self.name = arguments[0]
        self._command = [sys.executable, "-P", "-m", "coterie.cli.server.children", *arguments]
        self._environment = environment
        self._pass_fds = fds
        self._backoff_seconds = 0.0
        self._restart_at: float | None = None
        self._start_process()

    def restart_if_exited(self) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._start_process()
        elif (status := self.process.poll()) is not None:
            self._kill_group()
            backoff = min(max(2 * self._backoff_seconds, MIN_BACKOFF_SECONDS), MAX_BACKOFF_SECONDS)
            if now - self._start_time >= STABLE_UPTIME_SECONDS:
                backoff = 0
            self._backoff_seconds, self._restart_at = backoff, now + backoff
            fields = {"process": self.name, "status": status, "restart_seconds": backoff}
            log.error("process ended", extra={"fields": fields})

    def request_stop(self) -> None:
        """Send SIGTERM, and close the pipe, since a running kernel delays the signal handler."""
        self.process.terminate()
        self._close_pipe()

    def wait_or_kill(self, deadline: float) -> None:
        if self._restart_at is None:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(deadline - time.monotonic())
            self._kill_group()

    def _start_process(self) -> None:
        self._start_time = time.monotonic()
        self._restart_at = None
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            env=self._environment,
            pass_fds=self._pass_fds,
            process_group=0,
        )

    def _kill_group(self) -> None:
        """Kill the process group, which includes the workers of a dead gunicorn arbiter."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._close_pipe()

    def _close_pipe(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()


def create_listener(host: str, port: int) -> socket.socket:
    """Create the socket in the supervisor, so that connections queue while a child restarts."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_descriptor_limit() -> None:
    """Raise the soft limit on open files, which the children inherit, to the hard limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    target = max(soft, FALLBACK_DESCRIPTOR_LIMIT) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard))


def run_supervisor(
    listener: socket.socket | None,
    data_directory: Path,
    admin_key: str,
    workers: int,
    runs_jobs: bool = True,
) -> None:
    """Run until SIGINT, SIGTERM or SIGHUP. If `listener` is None, start no web server."""
    service_log.configure_logging()
    _raise_descriptor_limit()
    stop_event = threading.Event()
    for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: stop_event.set())
    environment = os.environ | {"COTERIE_DATA": str(data_directory)}
    web_environment = environment | _SINGLE_THREAD_ENV | {"COTERIE_ADMIN_KEY": admin_key}
    children = [_ChildProcess(["jobs"], environment, [])] if runs_jobs else []
    if listener:
        arguments = ["web", str(listener.fileno()), str(workers)]
        children.append(_ChildProcess(arguments, web_environment, [listener.fileno()]))
    with suppress(OSError):  # Standard output may be a file on a full disk.
        source = f"on {get_listener_url(listener)}" if listener else "for jobs"
        click.echo(f"Coterie is listening {source}")
    while not stop_event.is_set():
        for child in children:
            child.restart_if_exited()
        time.sleep(POLL_SECONDS)
    if listener:
        listener.close()
    for child in children:
        child.request_stop()
    deadline = time.monotonic() + GRACE_SECONDS + 2
    for child in children:
        child.wait_or_kill(deadline)
