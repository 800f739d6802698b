"""Cost as events and items grow, and resource usage at five site sizes. Requires wrk."""

from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from benchmarks import goals, sites
from benchmarks.load import create_read_key, measure_throughput
from benchmarks.measure import print_table, read_memory_mb
from benchmarks.processes import list_children
from benchmarks.sites import SITE

SIZES = ("demo", "retail", "wikispeedia", "1m", "10m")
ROUTES = ("recommendations", "assignments", "directory")
ROUNDS = 2


def build_visitor_queries(cache_directory: Path, name: str) -> dict[str, list[str]]:
    """Return query strings for the site's first users: by user id, and by their first items."""
    items_by_user: dict[str, list[str]] = {}
    for event in islice(sites.iterate_site_events(cache_directory, name), 50_000):
        items_by_user.setdefault(event["user"], []).append(event["item"])
    items_by_user.pop("", None)
    return {
        "user": [urlencode({"user": user}) for user in items_by_user],
        "items": [urlencode({"item": items[:5]}, doseq=True) for items in items_by_user.values()],
    }


def measure_site(cache_directory: Path, name: str) -> dict[str, str]:
    site = sites.get_or_build_site(cache_directory, name)
    paths = [
        f"{SITE}/recommendations?{query}"
        for query in build_visitor_queries(cache_directory, name)["user"]
    ]
    with sites.serve_site(name) as service:
        counts, key = service.call("GET", SITE)["counts"], create_read_key(service, SITE)
        service.call("GET", paths[0])
        throughput = max(measure_throughput(service.url, paths, 1, key) for _ in range(ROUNDS))
        (master,) = list_children(service.process.pid, "children web")
        (worker,) = list_children(master)
        # The model is a mapped file, which all the workers share.
        private_mb = read_memory_mb("RssAnon", worker)
    return {
        **{kind.title(): f"{counts[kind]:,}" for kind in ("events", "users", "items")},
        "Database, MB": _format_disk_usage(site.data_directory, "coterie.db"),
        "Model, MB": _format_disk_usage(site.data_directory, "*.model"),
        "Import, s": f"{site.item_import_cost.seconds + site.event_import_cost.seconds:.1f}",
        "Build, s": f"{site.build_cost.seconds:.1f}",
        "Build's peak memory, MB": f"{site.build_cost.peak_mb:,.0f}",
        "Web worker's private memory, MB": f"{private_mb:,.0f}",
        "Recommendations a second, per worker": f"{throughput:,.0f}",
    }


def _format_disk_usage(data_directory: Path, pattern: str) -> str:
    return f"{sum(path.stat().st_size for path in data_directory.rglob(pattern)) / 2**20:,.1f}"


def compare_requests(cache_directory: Path) -> None:
    """Alternate between the two sites, so that machine noise affects both equally."""
    names, rows = ("4k-items", "1m"), []
    site_queries = [build_visitor_queries(cache_directory, name) for name in names]
    with sites.serve_site(names[0]) as small_service, sites.serve_site(names[1]) as large_service:
        keys = {
            service: create_read_key(service, SITE) for service in (small_service, large_service)
        }
        for route, kind in ((route, kind) for route in ROUTES for kind in site_queries[0]):
            max_throughput = dict.fromkeys(keys, 0.0)
            for service, queries in [
                (small_service, site_queries[0]),
                (large_service, site_queries[1]),
            ] * ROUNDS:
                paths = [f"{SITE}/{route}?{query}" for query in queries[kind]]
                service.call("GET", paths[0])
                max_throughput[service] = max(
                    max_throughput[service],
                    measure_throughput(service.url, paths, 0.7, keys[service]),
                )
            small, large = (
                1000 / max_throughput[small_service],
                1000 / max_throughput[large_service],
            )
            request, baseline = f"{route}, by {kind}", goals.Baseline("On 4,000", small)
            rows.append([request, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}"])
            goals.record_max_ratio(f"On 100,000 items: {request}", large, 1.5, baseline, "ms")
    print_table(["Request", "4,000 items, ms", "100,000 items, ms", "Times as long"], rows)


def compare_jobs(cache_directory: Path) -> None:
    small, large = (
        sites.get_or_build_site(cache_directory, "1m"),
        sites.get_or_build_site(cache_directory, "10m"),
    )
    rows = []
    for job, small_cost, large_cost in (
        ("Import", small.event_import_cost, large.event_import_cost),
        ("Build", small.build_cost, large.build_cost),
    ):
        seconds = (small_cost.seconds, large_cost.seconds, large_cost.seconds / small_cost.seconds)
        rows.append([job, *(f"{value:.1f}" for value in seconds)])
        baseline = goals.Baseline("1M events", small_cost.seconds)
        goals.record_max_ratio(f"{job} of 10M events", large_cost.seconds, 12, baseline, "s")
    goals.record_maximum(
        "Build of 10M events on 100,000 items, peak", large.build_cost.peak_mb, 4096, "MB"
    )
    print_table(["On 100,000 items", "1M events, s", "10M events, s", "Times as long"], rows)


def main() -> None:
    with sites.open_cache_directory() as cache_directory:
        compare_requests(cache_directory)
        compare_jobs(cache_directory)
        columns = [measure_site(cache_directory, name) for name in SIZES]
    print_table(
        ["Sizing", *SIZES], [[row, *(column[row] for column in columns)] for row in columns[0]]
    )


if __name__ == "__main__":
    main()
