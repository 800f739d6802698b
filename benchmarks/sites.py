"""Built sites that the benchmarks share, from the demo to ten million events.

They are cached in COTERIE_BENCHMARK_DIR, if it is set, so that each is built only once.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from benchmarks import large_site
from benchmarks.measure import get_dataset_directory, read_events, run_in_subprocess
from benchmarks.service_process import ServiceProcess
from coterie.cli.demo import synthetic

CACHE_DIRECTORY_VARIABLE = "COTERIE_BENCHMARK_DIR"
SITE = "/v1/sites/default"
# (event count, item count)
SYNTHETIC_SIZES = {
    "4k-items": (400_000, 4_000),
    "1m": (1_000_000, 100_000),
    "10m": (10_000_000, 100_000),
}
_DEMO_END_TIMESTAMP = 1_768_550_400


class ResourceUsage(NamedTuple):
    seconds: float
    peak_mb: float


class BuiltSite(NamedTuple):
    """A data directory whose site `default` was imported and built by the CLI."""

    data_directory: Path
    item_import_cost: ResourceUsage
    event_import_cost: ResourceUsage
    build_cost: ResourceUsage


@contextmanager
def open_cache_directory() -> Iterator[Path]:
    """Yield COTERIE_BENCHMARK_DIR, set to a temporary directory for the block if it is unset."""
    if configured := os.environ.get(CACHE_DIRECTORY_VARIABLE):
        yield Path(configured)
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            os.environ[CACHE_DIRECTORY_VARIABLE] = temporary_directory
            try:
                yield Path(temporary_directory)
            finally:
                del os.environ[CACHE_DIRECTORY_VARIABLE]


def run_command(*arguments: object) -> ResourceUsage:
    """Run `coterie`, and return its duration and peak memory."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "coterie.cli", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ResourceUsage(time.perf_counter() - start, usage.ru_maxrss / 1024)


def get_or_build_site(cache_directory: Path, name: str) -> BuiltSite:
    data_directory, costs_path = (
        cache_directory / name / "data",
        cache_directory / name / "costs.json",
    )
    if not costs_path.exists():
        costs_path.write_bytes(
            orjson.dumps(list(map(list, run_in_subprocess(_build_site, data_directory, name))))
        )
    return BuiltSite(
        data_directory, *map(ResourceUsage._make, orjson.loads(costs_path.read_bytes()))
    )


@contextmanager
def copy_site(name: str) -> Iterator[Path]:
    """Yield a temporary copy of a built site's data directory."""
    with (
        open_cache_directory() as cache_directory,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        yield shutil.copytree(
            get_or_build_site(cache_directory, name).data_directory,
            Path(temporary_directory) / "data",
        )


@contextmanager
def serve_site(name: str, workers: int = 1) -> Iterator[ServiceProcess]:
    with copy_site(name) as data_directory, ServiceProcess(data_directory, workers) as service:
        yield service


def iterate_site_events(cache_directory: Path, name: str) -> Iterator[dict[str, Any]]:
    """Yield the events that were imported into the site."""
    get_or_build_site(cache_directory, name)
    if name in SYNTHETIC_SIZES:
        with (cache_directory / name / "events.csv").open() as file:
            yield from csv.DictReader(file)
    elif name == "demo":
        yield from synthetic.generate_events(_DEMO_END_TIMESTAMP)
    else:
        yield from read_events(get_dataset_directory() / name / "events.csv.gz")


def _build_site(data_directory: Path, name: str) -> list[ResourceUsage]:
    items, events = _prepare_input_files(data_directory.parent, name)
    # Data from an interrupted run would turn the imported rows into duplicates.
    shutil.rmtree(data_directory, ignore_errors=True)
    import_command = ("import", "--data", data_directory)
    return [
        run_command(*import_command, "--kind", "items", items)
        if items.exists()
        else ResourceUsage(0, 0),
        run_command(*import_command, events),
        run_command("build", "--data", data_directory),
    ]


def _prepare_input_files(directory: Path, name: str) -> tuple[Path, Path]:
    directory.mkdir(parents=True, exist_ok=True)
    if name in SYNTHETIC_SIZES:
        return large_site.write_dataset(directory, *SYNTHETIC_SIZES[name])
    if name != "demo":
        return (
            get_dataset_directory() / name / "items.jsonl.gz",
            get_dataset_directory() / name / "events.csv.gz",
        )
    paths = directory / "items.jsonl", directory / "events.jsonl"
    for path, rows in zip(
        paths,
        (synthetic.generate_items(), synthetic.generate_events(_DEMO_END_TIMESTAMP)),
        strict=True,
    ):
        path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return paths
