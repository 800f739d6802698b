"""Write latency while 5,000,000 synthetic rows are imported into the same site."""

import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks import goals
from benchmarks.measure import print_table
from benchmarks.service_process import ServiceProcess
from benchmarks.sites import SITE

ROW_COUNT = 5_000_000
TARGET_MS = 100


def generate_large_csv() -> bytes:
    random = np.random.default_rng(1)
    users, items = (
        random.integers(ROW_COUNT // 10, size=ROW_COUNT),
        random.integers(20_000, size=ROW_COUNT),
    )
    rows = zip(users.tolist(), items.tolist(), range(1_700_000_000, 2**31), strict=False)
    return b"user,item,time\n" + b"".join(b"u%d,i%d,%d\n" % row for row in rows)


@contextmanager
def time_live_writes(
    service: ServiceProcess, site: str, interval_seconds: float = 0.02
) -> Iterator[list[float]]:
    """Post events while the block runs, and yield their latencies in ms. Raise if one fails."""
    stop_event, latencies = threading.Event(), list[float]()

    def post_events() -> None:
        while not (latencies and stop_event.wait(interval_seconds)):
            start = time.perf_counter()
            service.call("POST", f"{site}/events", {"user": f"live{len(latencies)}", "item": "i1"})
            latencies.append((time.perf_counter() - start) * 1000)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(post_events)
        try:
            yield latencies
        finally:
            stop_event.set()
        writer.result()


def main() -> float:
    """Print the table, and return the maximum write latency in ms."""
    content = generate_large_csv()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ServiceProcess(Path(temporary_directory) / "data", workers=1) as service,
        time_live_writes(service, SITE) as latencies,
    ):
        start = time.perf_counter()
        result = service.run_job(f"{SITE}/imports", content)
        counts = f"{result['accepted']:,}", f"{time.perf_counter() - start:.0f}"
    timings = [f"{ms:.0f}" for ms in np.percentile(latencies, [50, 99, 100])]
    header = ["Rows", "Import, s", "Writes", "Median, ms", "p99, ms", "Slowest, ms"]
    print_table(header, [[*counts, len(latencies), *timings]])
    goals.record_maximum(
        "Slowest write during a 5M-row import, no reads", max(latencies), TARGET_MS, "ms"
    )
    return max(latencies)


if __name__ == "__main__":
    main()
