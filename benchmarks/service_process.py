"""A `coterie serve` subprocess on a free port, for benchmarks and tests."""

import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from coterie.storage.backends.database import Database
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.connection import DATABASE_URL_VARIABLE, open_shared_database

ADMIN_KEY = "a-key-for-this-run"


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: Any


class ServiceProcess:
    """Logs to `log_path`. If `ready`, the constructor waits until /readyz returns 200."""

    def __init__(
        self,
        data_directory: Path,
        workers: int = 2,
        key: str | None = ADMIN_KEY,
        ready: bool = True,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.data_directory, self.log_path = data_directory, data_directory.with_suffix(".log")
        environment = {k: v for k, v in os.environ.items() if not k.startswith("COTERIE_")}
        self.environment = dict(variables or {})
        environment |= self.environment
        options = ["--data", str(data_directory), "--port", "0", "--workers", str(workers)]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "coterie.cli", "serve", *options],
                env=environment | ({"COTERIE_ADMIN_KEY": key} if key else {}),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        line = next(line for line in self.process.stdout or () if "listening" in line)
        if "http" not in line:
            return  # A job node has no HTTP port.
        self.port = int(line.rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = key or (data_directory / "admin.key").read_text().strip()
        deadline = time.monotonic() + 240
        while ready and self.send("GET", "/readyz").status != 200 and time.monotonic() < deadline:
            time.sleep(0.1)

    def __enter__(self) -> ServiceProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate(timeout=30)

    def open_database(self) -> Database:
        """Open a separate connection to the service's database."""
        url = self.environment.get(DATABASE_URL_VARIABLE)
        return (
            open_shared_database(self.data_directory, url)
            if url
            else SqliteDatabase(self.data_directory)
        )

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HttpResponse:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            request_headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
            connection.request(method, target, content, request_headers)
            response = connection.getresponse()
            payload = response.read()
            is_json = response.headers.get_content_type().endswith("json")
            parsed = json.loads(payload or "null") if is_json else payload or None
            return HttpResponse(response.status, response.headers, parsed)
        finally:
            connection.close()

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        response = self.send(method, path, body, query)
        if response.status >= 300:
            raise RuntimeError(f"{method} {path} returned {response.status}: {response.body}")
        return response.body

    def run_job(self, path: str, body: object = None, **query: object) -> Any:
        """Run a job and return its result. Raise if it fails, so that a failure is never timed."""
        job = self.call("POST", path, body, wait=600, **query)
        if job["state"] != "succeeded":
            raise RuntimeError(f"POST {path} did not succeed: {job}")
        return job["result"]
