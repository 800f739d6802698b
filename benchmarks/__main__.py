"""Run all benchmarks, or the named ones, and print the goals: `python -m benchmarks cliques`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import goals, sites
from benchmarks.measure import print_table

BENCHMARK_NAMES = (
    "accuracy",
    "planted",
    "topics",
    "cliques",
    "cobweb",
    "logs",
    "jobs",
    "serving",
    "live_writes",
    "scaling",
    "erasure",
    "comparison",
    "queries",
    "signals",
    "latency",
    "edge_cases",
    "catalogue_writes",
    "backends",
    "partitions",
)


def main(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in BENCHMARK_NAMES]:
        raise SystemExit(
            f"No benchmark is named {unknown[0]}. Choose from {', '.join(BENCHMARK_NAMES)}."
        )
    crashed = []
    with sites.open_cache_directory(), tempfile.NamedTemporaryFile() as goals_file:
        os.environ[goals.GOALS_FILE_VARIABLE] = goals_file.name
        for name in names:
            print(f"## {name}\n", flush=True)
            start = time.monotonic()
            # A subprocess isolates memory measurements and crashes.
            if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
                crashed.append(name)
                goals.record_goal(
                    f"The rest of `{name}`", "crashed", "", "Exits with code 0", False
                )
            print(f"{name} took {time.monotonic() - start:.0f} s.\n", file=sys.stderr)
        rows = list(map(json.loads, Path(goals_file.name).read_text().splitlines()))
    if rows:
        print("## Goals\n")
        print_table(goals.HEADER, rows)
    if crashed:
        raise SystemExit(f"Crashed: {', '.join(crashed)}.")


if __name__ == "__main__":
    main(sys.argv[1:] or BENCHMARK_NAMES)
