"""Serving edge cases on a large synthetic site: `python -m benchmarks.edge_cases 1m`.

Requires wrk.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from benchmarks import large_site, sites
from benchmarks.load import measure_throughput, run_load, run_load_during
from benchmarks.measure import print_table
from benchmarks.service_process import ADMIN_KEY, ServiceProcess
from benchmarks.sites import SITE
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import models
from coterie.storage.repositories import sites as stored_sites

DURATION_SECONDS = 3
REPEATS = 15
EDITS_PER_SECOND = 10
SMALL_SITE_COUNT = 200
RANKING_DEPTH = 1_000

_READ_PATHS = [f"{SITE}/recommendations?user=u{user}" for user in range(20_000)]
_BRAND_FILTER = {"brand": "b7"}


def measure_ms(send_request: Callable[[], object]) -> float:
    start = time.perf_counter()
    send_request()
    return (time.perf_counter() - start) * 1000


def time_cold_and_warm(name: str, send_request: Callable[[], object]) -> list[str]:
    first, *later = (measure_ms(send_request) for _ in range(1 + REPEATS))
    return [name, f"{first:,.1f}", f"{statistics.median(later):,.1f}"]


def create_last_page_request(
    service: ServiceProcess, route: str, limit: int
) -> Callable[[], object]:
    """Follow the cursors to the last page, and return a function that requests it."""
    send_request = partial(service.call, "GET", SITE + route, limit=limit)
    while cursor := send_request()["next"]:
        send_request = partial(send_request, cursor=cursor)
    return partial(send_request, limit=10)


def print_requests_table(service: ServiceProcess) -> None:
    get = partial(service.call, "GET")
    recommend = partial(get, f"{SITE}/recommendations", user="u1")
    rows = [time_cold_and_warm("Recommendations, after a start", recommend)]
    for route in "recommendations", "assignments", "directory":
        heavy = partial(get, f"{SITE}/{route}", user=large_site.HEAVY_USER)
        rows.append(time_cold_and_warm(f"{large_site.HEAVY_EVENTS:,} events: {route}", heavy))
    topic = get(f"{SITE}/items", limit=1)["items"][0]["categories"][0][:3]
    community = get(f"{SITE}/communities", limit=1)["communities"][0]["id"]
    cursor = recommend(limit=RANKING_DEPTH)["next"]
    requests: dict[str, Callable[[], object]] = {
        "A filter that 0.1% pass": partial(recommend, filter=json.dumps(_BRAND_FILTER)),
        "A topic filter": partial(recommend, topic=" > ".join(topic)),
        "A boost": partial(recommend, boost=json.dumps({"filter": _BRAND_FILTER, "by": 3})),
        f"A ranking after {RANKING_DEPTH:,} items": partial(recommend, cursor=cursor),
        "The last page of items": create_last_page_request(service, "/items", 1000),
        "The last page of communities": create_last_page_request(service, "/communities", 1000),
        "The last page of members": create_last_page_request(
            service, f"/communities/{community}/members", 1000
        ),
        "The site's counts": partial(get, SITE),
    }
    rows += [time_cold_and_warm(name, send_request) for name, send_request in requests.items()]
    service.call("POST", f"{SITE}/models/2/activate")
    rows.append(time_cold_and_warm("Recommendations, after a swap", recommend))
    print_table(["Request", "First, ms", "Later, ms"], rows)


def print_edits_table(service: ServiceProcess) -> None:
    categories = service.call("GET", f"{SITE}/items", limit=1)["items"][0]["categories"]
    edits: dict[str, Callable[[int], dict[str, Any]]] = {
        "A price": lambda n: {"id": f"i{n}", "attributes": {"price": n + 0.5}},
        "A title": lambda n: {"id": f"i{n}", "title": f"Renamed {n}"},
        "Hiding": lambda n: {"id": f"i{n}", "hidden": True},
        "A new item": lambda n: {"id": f"new{n}", "title": "New", "categories": categories},
    }

    def send_edits(edit: Callable[[int], dict[str, Any]]) -> None:
        start = time.monotonic()
        for index in count():
            if time.monotonic() > start + DURATION_SECONDS:
                return
            service.call("POST", f"{SITE}/items", edit(index))
            time.sleep(max(0, start + (index + 1) / EDITS_PER_SECOND - time.monotonic()))

    run_load(service.url, _READ_PATHS, 1)
    loads = {"None": run_load(service.url, _READ_PATHS, DURATION_SECONDS)}
    for name, edit in edits.items():
        loads[name] = run_load_during(
            partial(send_edits, edit), service.url, _READ_PATHS, ADMIN_KEY
        )
    print_table(
        [f"{EDITS_PER_SECOND} edits a second", "Reads/s", "Read p99, ms", "Failed"],
        [
            [
                name,
                f"{result.requests_per_second:,.0f}",
                f"{result.p99_ms:.1f}",
                result.failure_count,
            ]
            for name, result in loads.items()
        ],
    )


def list_web_workers(service: ServiceProcess) -> list[psutil.Process]:
    """Return the children of gunicorn's master, which is a child of `coterie serve`."""
    children = psutil.Process(service.process.pid).children()
    return [worker for child in children for worker in child.children()]


def print_memory_table(data_directory: Path, model_path: Path) -> None:
    rows = []
    for worker_count in 2, 4:
        with ServiceProcess(data_directory, worker_count) as service:
            # A connection is bound to one worker, so reaching all workers takes several rounds.
            for _ in range(12):
                if (
                    len(_filter_by_mapped_file(list_web_workers(service), model_path))
                    < worker_count
                ):
                    run_load(service.url, _READ_PATHS, 1)
            run_load(service.url, _READ_PATHS, DURATION_SECONDS)
            memory = [
                usage.memory_full_info()
                for usage in _filter_by_mapped_file(list_web_workers(service), model_path)
            ]
        sizes = [
            [usage.uss for usage in memory],
            [usage.pss for usage in memory],
            [model_path.stat().st_size],
        ]
        rows.append(
            [worker_count, *(", ".join(f"{n / 2**20:.0f}" for n in column) for column in sizes)]
        )
    print_table(["Web workers", "USS of each, MB", "PSS of each, MB", "Model file, MB"], rows)


def _filter_by_mapped_file(workers: Sequence[psutil.Process], file: Path) -> list[psutil.Process]:
    return [
        worker
        for worker in workers
        if str(file) in (region.path for region in worker.memory_maps())
    ]


def print_no_model_table(data_directory: Path) -> None:
    db = open_database(data_directory)
    with db.transaction():
        db.execute("UPDATE sites SET active_model = NULL")
    with ServiceProcess(data_directory, workers=1) as service:
        recommend = partial(service.call, "GET", f"{SITE}/recommendations", user="u1")
        rows = [time_cold_and_warm("Recommendations", recommend)]
        service.call("POST", f"{SITE}/events", {"user": "u1", "item": "i1"})
        rows.append(time_cold_and_warm("The same after an event", recommend))
    print_table(["With no model", "First, ms", "Later, ms"], rows)


def print_small_sites_table() -> None:
    """Measure one worker that serves many sites of 50 items and 500 events."""
    events = [{"user": f"u{n // 5}", "item": f"i{n // 5 % 10 * 5 + n * n % 7}"} for n in range(500)]
    site_paths = [f"/v1/sites/small{index}" for index in range(SMALL_SITE_COUNT)]
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ServiceProcess(Path(temporary_directory) / "data", 1) as service,
    ):
        for site in site_paths:
            service.call("PUT", site)
            service.call("POST", f"{site}/events", events)
            job = service.call("POST", f"{site}/builds", {})
        service.call("GET", f"{site_paths[-1]}/jobs/{job['id']}", wait=600)
        [worker], rows = list_web_workers(service), []
        for requested_sites in site_paths[:1], site_paths:
            paths = [
                f"{site}/recommendations?user=u{user}"
                for user in range(100)
                for site in requested_sites
            ]
            for path in paths[: len(requested_sites)]:
                if service.call("GET", path)["model"] is None:
                    raise SystemExit(f"No model answered {path}.")
            throughput, memory = (
                measure_throughput(service.url, paths, DURATION_SECONDS, ADMIN_KEY),
                worker.memory_full_info(),
            )
            rows.append([len(requested_sites), f"{throughput:,.0f}", f"{memory.uss / 2**20:.0f}"])
    print_table(["Small sites asked", "Requests/s", "The worker's USS, MB"], rows)


def publish_model_copy(data_directory: Path) -> Path:
    """Publish a copy of model 1, to swap to without a build, and return its path."""
    site = stored_sites.list_sites(open_database(data_directory), 0, 1)[0]
    [record] = models.list_models(site, 2, 1)
    with models.write_draft(site, models.load_model(site, 1), 0, 0) as draft, site.transaction():
        return models.get_model_path(
            site, models.publish_model(site, draft, record.report, record.created)
        )


def main(name: str = "10m") -> None:
    with sites.copy_site(name) as data_directory:
        print_memory_table(data_directory, publish_model_copy(data_directory).with_stem("1"))
        with ServiceProcess(data_directory, workers=1) as service:
            print_requests_table(service)
            print_edits_table(service)
        print_no_model_table(data_directory)
    print_small_sites_table()


if __name__ == "__main__":
    main(*sys.argv[1:])
