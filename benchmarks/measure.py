"""Shared benchmark functions: data sets, timing, memory, NDCG and tables."""

import csv
import gzip
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

_RANK_DISCOUNTS = [1 / math.log2(rank + 2) for rank in range(10)]


def get_dataset_directory() -> Path:
    directory = os.environ.get("COTERIE_TEST_DATA")
    if not directory:
        raise SystemExit("Set COTERIE_TEST_DATA to the directory of public data sets.")
    return Path(directory)


def read_events(path: Path) -> Iterator[dict[str, str]]:
    with gzip.open(path, "rt", newline="") as file:
        yield from csv.DictReader(file)


def run_in_subprocess[Value](function: Callable[..., Value], *arguments: object) -> Value:
    """Call `function` in a new process, so that its peak memory excludes the caller's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def read_memory_mb(field: str, process: int | str = "self") -> float:
    """Return a field of /proc/PID/status in MB. `VmHWM` is the peak resident size."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def measure_min_seconds(function: Callable[[], object], run_count: int = 3) -> float:
    timings = []
    for _ in range(run_count):
        start = time.perf_counter()
        function()
        timings.append(time.perf_counter() - start)
    return min(timings)


def compute_ndcg(ranked: Sequence[str], expected: Sequence[str]) -> float:
    """NDCG@10 of one ranking."""
    hits = [rank for rank, item in enumerate(ranked[:10]) if item in expected]
    return sum(_RANK_DISCOUNTS[rank] for rank in hits) / sum(_RANK_DISCOUNTS[: len(expected)])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
