"""PostgreSQL on loopback, and Coterie's nodes on it, for the benchmarks and the tests."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.service_process import HttpResponse, ServiceProcess
from coterie.storage.connection import DATABASE_URL_VARIABLE


def find_postgres_binaries() -> Path | None:
    """Return the directory of the server binaries, which Debian does not put on PATH."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(initdb).resolve().parent if initdb else None


class PostgresServer:
    """A temporary cluster with default settings."""

    def __enter__(self) -> PostgresServer:
        self._directory = Path(tempfile.mkdtemp(prefix="coterie-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self._run_program(
            "initdb",
            "--username=coterie",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("immediate")
        shutil.rmtree(self._directory)

    def start(self) -> None:
        settings = f"-h 127.0.0.1 -p {self._port} -k ''"
        self._run_program("pg_ctl", "start", "-o", settings, "-l", str(self._directory / "log"))

    def stop(self, mode: str) -> None:
        """Stop the server: `mode` "immediate" simulates a crash, and "fast" is a clean stop."""
        self._run_program("pg_ctl", "stop", "-m", mode)

    def create_database(self) -> str:
        """Create an empty database, and return its URL."""
        server, name = f"postgresql://coterie@127.0.0.1:{self._port}", f"db_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run_program(self, program: str, *arguments: str) -> None:
        command = [
            f"{find_postgres_binaries()}/{program}",
            "-D",
            str(self._directory / "data"),
            *arguments,
        ]
        subprocess.run(
            command, check=True, user=self._user, cwd=self._directory, capture_output=True
        )


class MultiNodeService(ServiceProcess):
    """Two round-robin API nodes and two job nodes, each with a separate data directory.

    The inherited attributes are those of the first API node.
    """

    def __init__(self, directory: Path, url: str) -> None:
        self.api_nodes = [start_node(directory / f"api-{n}", url, "api") for n in range(2)]
        self.job_nodes = [start_node(directory / f"jobs-{n}", url, "jobs") for n in range(2)]
        vars(self).update(vars(self.api_nodes[0]))
        self.database_url = url
        self._request_counter = itertools.count()

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for node in *self.api_nodes, *self.job_nodes:
                stack.push(node)

    def send(self, *arguments: Any, **options: Any) -> HttpResponse:
        return self.api_nodes[next(self._request_counter) % 2].send(*arguments, **options)


def start_node(data_directory: Path, url: str, role: str) -> ServiceProcess:
    return ServiceProcess(
        data_directory, workers=1, variables={DATABASE_URL_VARIABLE: url, "COTERIE_ROLE": role}
    )
