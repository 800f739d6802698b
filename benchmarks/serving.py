"""Read throughput against an empty Flask route, and latency while jobs run. Requires wrk."""

import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks import accuracy, goals, live_writes, sites
from benchmarks.load import create_read_key, measure_throughput, run_load_during, serve_empty_route
from benchmarks.measure import get_dataset_directory, print_table
from benchmarks.service_process import ServiceProcess
from benchmarks.sites import SITE

SHARE_GOALS = {"recommendations": 0.4, "assignments": 0.4, "directory": 0.3}
DURATION_SECONDS = 1


def build_request_paths(
    service: ServiceProcess, site: str, directory: Path
) -> dict[str, list[str]]:
    """Return the request paths by route, each for a different visitor."""
    visitors = {
        "items": [{"item": case["items"]} for case, _ in accuracy.read_cases(directory, "session")],
        "user": [case for case, _ in accuracy.read_cases(directory, "user")],
    }
    routes = ["recommendations", "assignments"]
    communities = service.call("GET", f"{site}/communities", limit=1000)["communities"]
    paths = {
        "related": [
            f"related?{urlencode({'item': case['item'][-1]})}" for case in visitors["items"]
        ],
        "communities, 10 a page": ["communities?limit=10"],
        "one community": [f"communities/{community['id']}" for community in communities],
    }
    if service.call("GET", f"{site}/topics")["topics"]:
        routes.append("directory")
        paths["a community's directory"] = [
            f"communities/{community['id']}/directory" for community in communities
        ]
        paths["topics"] = ["topics"]
    personal = {
        f"{route}, by {kind}": [f"{route}?{urlencode(case, doseq=True)}" for case in cases]
        for route in routes
        for kind, cases in visitors.items()
        if cases
    }
    return {
        name: [f"{site}/{path}" for path in route_paths if len(path) < 8000]
        for name, route_paths in (personal | paths).items()
    }


def measure_routes(name: str, empty_url: str) -> list[list[str]]:
    """Compare each route with the mean of the empty route's runs before and after it."""
    rows = []
    with sites.serve_site(name) as service:
        key = create_read_key(service, SITE)
        measure_baseline = partial(measure_throughput, empty_url, ["/"], DURATION_SECONDS / 2, key)
        before = measure_baseline()
        for route, paths in build_request_paths(
            service, SITE, get_dataset_directory() / name
        ).items():
            service.call("GET", paths[0])
            throughput, after = (
                measure_throughput(service.url, paths, DURATION_SECONDS, key),
                measure_baseline(),
            )
            baseline, before = goals.Baseline("Empty route", (before + after) / 2), after
            rates = (
                f"{throughput:,.0f}",
                f"{baseline.value:,.0f}",
                f"{throughput / baseline.value:.2f}",
            )
            rows.append([name, route, *rates])
            if goal := SHARE_GOALS.get(route.partition(",")[0]):
                goals.record_min_ratio(
                    f"Requests a second: {name}, {route}", throughput, goal, baseline
                )
    return rows


def print_routes_table() -> None:
    with serve_empty_route() as url:
        measure_throughput(url, ["/"], 2, "")
        rows = [row for name in accuracy.DATA_SETS for row in measure_routes(name, url)]
    print_table(["Data", "Route", "Requests/s", "Empty route", "Share"], rows)


def print_contention_table(service: ServiceProcess) -> None:
    """Measure retail's reads at full load, and writes to the site that runs the job."""
    paths = build_request_paths(service, SITE, get_dataset_directory() / "retail")[
        "recommendations, by user"
    ]
    key, other_site, content = (
        create_read_key(service, SITE),
        "/v1/sites/busy",
        live_writes.generate_large_csv(),
    )
    service.call("PUT", other_site)
    service.call("GET", paths[0])
    rows, idle = [], None
    for name, site, action in (
        ("idle", other_site, partial(time.sleep, 4)),
        ("a 5M-row import", other_site, partial(service.run_job, f"{other_site}/imports", content)),
        ("a build", SITE, partial(service.run_job, f"{SITE}/builds")),
    ):
        with live_writes.time_live_writes(service, site) as latencies:
            reads = run_load_during(action, service.url, paths, key)
        percentiles = (f"{ms:.0f}" for ms in np.percentile(latencies, [99, 100]))
        rows.append([name, f"{reads.p99_ms:.1f}", reads.failure_count, *percentiles])
        if idle is None:
            idle = goals.Baseline("Idle", reads.p99_ms)
            continue
        goals.record_max_ratio(f"Read p99 during {name}", reads.p99_ms, 3, idle, "ms")
        goals.record_maximum(f"Failed reads during {name}", reads.failure_count, 0)
        goals.record_maximum(
            f"Slowest write during {name}", max(latencies), live_writes.TARGET_MS, "ms"
        )
    print_table(["During", "Read p99, ms", "Failed", "Write p99, ms", "Slowest write, ms"], rows)


def main() -> None:
    print_routes_table()
    with sites.serve_site("retail") as service:
        print_contention_table(service)


if __name__ == "__main__":
    main()
