"""SQLite against PostgreSQL on the same machine, on a synthetic site."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import large_site
from benchmarks.load import create_read_key, run_load
from benchmarks.measure import measure_min_seconds, print_table
from benchmarks.postgres import PostgresServer
from benchmarks.service_process import ServiceProcess
from coterie.storage.connection import DATABASE_URL_VARIABLE

EVENT_COUNT, ITEM_COUNT = 1_000_000, 4_000
SITE = "/v1/sites/default"


def _get_database_size(service: ServiceProcess) -> int:
    with closing(service.open_database()) as db:
        if db.is_shared:
            return int(db.fetch_value("SELECT pg_database_size(current_database())"))
        return int(db.fetch_value("PRAGMA page_count") * db.fetch_value("PRAGMA page_size"))


def _measure_backend(
    data_directory: Path, files: tuple[Path, Path], variables: Mapping[str, str]
) -> dict[str, str]:
    with ServiceProcess(data_directory, workers=1, variables=variables) as service:

        def time_post(route: str, body: object = None, **query: object) -> float:
            return measure_min_seconds(lambda: service.call("POST", SITE + route, body, **query), 1)

        time_post("/imports", files[0].read_bytes(), kind="items", wait=600)
        initial_size = _get_database_size(service)
        import_seconds = time_post("/imports", files[1].read_bytes(), wait=600)
        size = _get_database_size(service) - initial_size
        build_seconds = time_post("/builds", wait=600)
        key = create_read_key(service, SITE)
        queries_by_kind = {
            "user": [f"user=u{number}" for number in range(5_000)],
            "items": [f"item=i{number}&item=i{number + 1}" for number in range(ITEM_COUNT - 1)],
        }
        reads = {
            kind: run_load(
                service.url, [f"{SITE}/recommendations?{query}" for query in queries], key=key
            )
            for kind, queries in queries_by_kind.items()
        }
        single_timings = [time_post("/events", {"user": f"u{n}", "item": "i1"}) for n in range(200)]
        batch = [{"user": f"u{n}", "item": "i2"} for n in range(1_000)]
        batch_timings = [time_post("/events", batch) for _ in range(10)]
    return {
        "Import, µs an event": f"{import_seconds / EVENT_COUNT * 1e6:.1f}",
        "Disk, bytes an event": f"{size / EVENT_COUNT:.0f}",
        "Build, µs an event": f"{build_seconds / EVENT_COUNT * 1e6:.1f}",
        **{
            f"Recommendations by {kind}, a second": f"{result.requests_per_second:,.0f}"
            for kind, result in reads.items()
        },
        "Posting one event, ms": f"{np.median(single_timings) * 1000:.1f}",
        "Posting 1,000 events, ms": f"{np.median(batch_timings) * 1000:.0f}",
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, PostgresServer() as server:
        temporary_directory = Path(directory)
        files = large_site.write_dataset(temporary_directory, EVENT_COUNT, ITEM_COUNT)
        embedded = _measure_backend(temporary_directory / "embedded", files, {})
        shared = _measure_backend(
            temporary_directory / "node", files, {DATABASE_URL_VARIABLE: server.create_database()}
        )
    rows = [[name, embedded[name], shared[name]] for name in embedded]
    print_table([f"{EVENT_COUNT:,} events on {ITEM_COUNT:,} items", "SQLite", "PostgreSQL"], rows)


if __name__ == "__main__":
    main()
