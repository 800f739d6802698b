"""Latency of every route, console page and command, for each site size.

`python -m benchmarks.latency 10m` times one site.
"""

import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks import route_requests, sites
from benchmarks.measure import measure_min_seconds, print_table
from benchmarks.service_process import ServiceProcess

SIZES = ("demo", "retail", "wikispeedia", "10m")
REPEATS = 5

Table = defaultdict[str, list[str]]


def time_requests(requests: Iterable[route_requests.NamedRequest], table: Table) -> None:
    """Append each median latency, with the first call's in brackets if it is much higher."""
    for name, send_request in requests:
        first, *later = (1000 * measure_min_seconds(send_request, 1) for _ in range(1 + REPEATS))
        median = statistics.median(later)
        cold = f" ({first:,.0f})" if first > max(3 * median, 50) else ""
        table[name].append(f"{median:,.1f}{cold}")


def time_commands(site: sites.BuiltSite, temporary_directory: Path, table: Table) -> None:
    data_option, backup = ("--data", site.data_directory), temporary_directory / "backup.zip"
    costs = {
        "--help": sites.run_command("--help"),
        "openapi": sites.run_command("openapi"),
        "import, items": site.item_import_cost,
        "import, events": site.event_import_cost,
        "build": site.build_cost,
        "keys list": sites.run_command("keys", "list", *data_option),
        "backup": sites.run_command("backup", *data_option, backup),
        "restore": sites.run_command("restore", "--data", temporary_directory / "data", backup),
    }
    for name, cost in costs.items():
        table[name].append(f"{cost.seconds:.2f}")


def require_all_routes(service: ServiceProcess, timed_routes: Iterable[str]) -> None:
    routes = {
        f"{method.upper()} {path.removeprefix('/v1/sites/{site}')}"
        for path, operations in service.call("GET", "/openapi.json")["paths"].items()
        for method in operations.keys() - {"parameters"}
    }
    if missing := routes - route_requests.UNTIMED_ROUTES - set(timed_routes):
        raise SystemExit(f"route_requests.py has no request for {sorted(missing)}")


def main(sizes: Iterable[str] = SIZES) -> None:
    routes, pages, commands = (Table(list) for _ in range(3))
    with sites.open_cache_directory() as cache_directory:
        for size in sizes:
            with tempfile.TemporaryDirectory() as directory:
                temporary_directory = Path(directory)
                time_commands(
                    sites.get_or_build_site(cache_directory, size), temporary_directory, commands
                )
                # The last API request deletes the site, so the API gets a separate copy.
                shutil.copytree(temporary_directory / "data", temporary_directory / "api-data")
                with ServiceProcess(temporary_directory / "data", workers=1) as service:
                    time_requests(route_requests.iterate_console_requests(service), pages)
                with ServiceProcess(temporary_directory / "api-data", workers=1) as service:
                    time_requests(route_requests.iterate_api_requests(service, 1 + REPEATS), routes)
                    require_all_routes(service, routes)
    for title, table in ("Route, ms", routes), ("Page, ms", pages), ("Command, s", commands):
        print_table([title, *sizes], [[f"`{name.strip()}`", *row] for name, row in table.items()])


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
