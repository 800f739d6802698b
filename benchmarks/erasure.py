"""Export, erasure, retention and site deletion in a large database, with concurrent writes."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.live_writes import time_live_writes
from benchmarks.service_process import ServiceProcess

SITE, OTHER_SITE = "/v1/sites/large", "/v1/sites/default"
HEAVY_USER, HEAVY_EVENTS = "erased-6b1f9c", 100_000
DAY_SECONDS = 86_400


def generate_events_csv(event_count: int) -> bytes:
    """Return 400 days of events: 20 per user on average, and HEAVY_EVENTS for HEAVY_USER."""
    random = np.random.default_rng(0)
    users = [
        f"user-{user}"
        for user in random.integers(event_count // 20, size=event_count - HEAVY_EVENTS)
    ]
    users += [HEAVY_USER] * HEAVY_EVENTS
    items = random.integers(20_000, size=event_count).tolist()
    times = (int(time.time()) - random.integers(400 * DAY_SECONDS, size=event_count)).tolist()
    rows = map("{},item-{},{}\n".format, users, items, times, strict=True)
    return ("user,item,time\n" + "".join(rows)).encode()


@contextmanager
def time_with_live_writes(service: ServiceProcess, label: str) -> Iterator[None]:
    """Print the block's duration and the write latencies. Exit if a write fails or is lost."""
    initial_count, start = service.call("GET", OTHER_SITE)["counts"]["events"], time.monotonic()
    with time_live_writes(service, OTHER_SITE, interval_seconds=0.005) as latencies:
        yield
    seconds = time.monotonic() - start
    if service.call("GET", OTHER_SITE)["counts"]["events"] != initial_count + len(latencies):
        raise SystemExit(f"{label}: a live write was lost.")
    p99, maximum = np.quantile(latencies, [0.99, 1])
    print(f"| {label} | {seconds:.1f} s | {p99:.0f} ms | {maximum:.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    event_count = parser.parse_args().events
    with (
        tempfile.TemporaryDirectory() as directory,
        ServiceProcess(Path(directory) / "data") as service,
    ):
        service.call("PUT", SITE)
        service.run_job(f"{SITE}/imports", generate_events_csv(event_count))
        print(
            "A database of "
            f"{(service.data_directory / 'coterie.db').stat().st_size / 1e6:.0f} MB.\n"
        )
        print("| Step | Time | Live write, p99 | Longest |\n|---|---|---|---|")
        with time_with_live_writes(service, "Export"):
            service.call("GET", f"{SITE}/user/export", user=HEAVY_USER)
        with time_with_live_writes(service, "Erase and purge"):
            job = service.call("DELETE", f"{SITE}/user", user=HEAVY_USER, wait=600)
        files = (path for path in service.data_directory.rglob("*") if path.is_file())
        if any(HEAVY_USER.encode() in path.read_bytes() for path in files):
            raise SystemExit("The erased id is still on disk.")
        service.call("PUT", SITE, {"settings": {"retention_days": 300}})
        while (latest_job := service.call("GET", f"{SITE}/jobs")["jobs"][0])["id"] == job["id"] or (
            latest_job["state"] == "queued"
        ):
            time.sleep(0.02)
        with time_with_live_writes(service, "Expire a quarter of the events"):
            service.call("GET", f"{SITE}/jobs/{latest_job['id']}", wait=600)
        with time_with_live_writes(service, "Delete the site"):
            service.call("DELETE", SITE, wait=600)
        print(f"\nThe erasure's rewrite blocked writers for {job['result']['stall_seconds']} s.\n")


if __name__ == "__main__":
    main()
