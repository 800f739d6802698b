"""HTTP load from wrk, on this machine's loopback address."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.service_process import ADMIN_KEY, ServiceProcess

CONNECTIONS = 8

_SCRIPT = """
local requests, index = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", path, {Authorization = "Bearer " .. arguments[2]})
  end
end
function request()
  index = index % #requests + 1
  return requests[index]
end
function done(summary, latency)
  local errors = summary.errors
  print(string.format("[%f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e3, errors.status + errors.read + errors.write + errors.timeout))
end
"""


class LoadResult(NamedTuple):
    requests_per_second: float
    p99_ms: float
    failure_count: int


def create_read_key(service: ServiceProcess, site: str) -> str:
    """Create a key with the `read` scope, as a production caller would use."""
    return str(service.call("POST", f"{site}/keys", {"scopes": ["read"]})["key"])


def run_load(
    url: str, paths: Sequence[str], seconds: float = 3, key: str = ADMIN_KEY
) -> LoadResult:
    return run_load_during(lambda: time.sleep(seconds), url, paths, key)


def run_load_during(
    action: Callable[[], object], url: str, paths: Sequence[str], key: str
) -> LoadResult:
    """Request `paths` round-robin at maximum rate until `action` returns."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        script, paths_file = (
            Path(temporary_directory) / "load.lua",
            Path(temporary_directory) / "paths",
        )
        script.write_text(_SCRIPT)
        paths_file.write_text("\n".join(paths))
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d1h", "-s", str(script), url]
        with subprocess.Popen(
            [*command, "--", str(paths_file), key], stdout=subprocess.PIPE
        ) as wrk:
            try:
                action()
            finally:
                wrk.send_signal(signal.SIGINT)
                output = wrk.communicate()[0]
    return LoadResult(*json.loads(output.splitlines()[-1]))


def measure_throughput(url: str, paths: Sequence[str], seconds: float, key: str) -> float:
    """Return requests per second. Exit if any request fails."""
    result = run_load(url, paths, seconds, key)
    if result.failure_count:
        raise SystemExit(f"{result.failure_count} requests like {paths[0]} failed.")
    return result.requests_per_second


@contextmanager
def serve_empty_route(workers: int = 1) -> Iterator[str]:
    """Yield the URL. One worker is the default: several share keep-alive connections unevenly."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = ["benchmarks.empty_route", str(listener.fileno()), str(workers)]
        server = subprocess.Popen([sys.executable, "-m", *arguments], pass_fds=[listener.fileno()])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.terminate()
            server.wait()
