"""Imports against a plain `executemany`, and builds against scipy's co-occurrence product."""

import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import accuracy, goals, sites
from benchmarks.graphs import read_session_matrix
from benchmarks.measure import get_dataset_directory, measure_min_seconds, print_table
from benchmarks.service_process import ServiceProcess
from coterie.storage.migrations.schema import open_database

RUN_COUNT = 2


def time_import(service: ServiceProcess, site: str, content: bytes) -> float:
    service.call("PUT", site)
    return measure_min_seconds(lambda: service.run_job(f"{site}/imports", content), 1)


def time_executemany(data_directory: Path, site: str, run_count: int) -> tuple[int, float]:
    """Return the site's row count, and the time to insert its sorted rows into an empty table."""
    with closing(open_database(data_directory).connection) as connection:
        sql = "SELECT * FROM events WHERE site = (SELECT key FROM sites WHERE name = ?)"
        rows = connection.execute(sql, [site.rpartition("/")[2]]).fetchall()
    insert = f"INSERT INTO events VALUES ({', '.join('?' * len(rows[0]))})"
    timings = []
    for _ in range(run_count):
        with tempfile.TemporaryDirectory() as temporary_directory:
            db = open_database(Path(temporary_directory))
            start = time.perf_counter()
            with db.transaction():
                db.connection.executemany(insert, rows)
            timings.append(time.perf_counter() - start)
    return len(rows), min(timings)


def compare_import(name: str) -> list[str]:
    content = (get_dataset_directory() / name / "events.csv.gz").read_bytes()
    # msnbc is large enough for one run to give a stable timing.
    run_count = 1 if name == "msnbc" else RUN_COUNT
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ServiceProcess(Path(temporary_directory) / "data") as service,
    ):
        seconds = min(
            time_import(service, f"/v1/sites/run-{run}", content) for run in range(run_count)
        )
        row_count, baseline_seconds = time_executemany(
            service.data_directory, "/v1/sites/run-0", run_count
        )
    baseline = goals.Baseline("executemany", row_count / baseline_seconds)
    goals.record_min_ratio(f"CSV rows stored a second: {name}", row_count / seconds, 0.5, baseline)
    return [
        name,
        f"{row_count:,}",
        f"{seconds:.2f}",
        f"{baseline_seconds:.2f}",
        f"{baseline_seconds / seconds:.2f}",
    ]


def compare_build(name: str) -> list[str]:
    with sites.serve_site(name) as service:
        seconds = measure_min_seconds(partial(service.run_job, f"{sites.SITE}/builds"), RUN_COUNT)
    matrix = read_session_matrix(get_dataset_directory() / name / "events.csv.gz")
    product = goals.Baseline(
        "scipy's co-occurrence product", measure_min_seconds(lambda: matrix.T @ matrix)
    )
    goals.record_max_ratio(f"A default build of {name}", seconds, 50, product, "s")
    return [name, f"{seconds:.2f}", f"{product.value:.3f}", f"{seconds / product.value:.0f}"]


def main() -> None:
    imports = [compare_import(name) for name in (*accuracy.DATA_SETS, "msnbc")]
    print_table(["CSV", "Rows", "Import, s", "executemany, s", "Share of its speed"], imports)
    print_table(
        ["Data", "Default build, s", "Product, s", "Times as long"], [compare_build("retail")]
    )


if __name__ == "__main__":
    main()
