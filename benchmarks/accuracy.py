"""Accuracy on the public data sets, over HTTP with default settings, against baselines."""

import gzip
import json
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from benchmarks import goals, sites
from benchmarks.measure import compute_ndcg, get_dataset_directory, print_table, read_events
from benchmarks.service_process import ServiceProcess

type Json = dict[str, Any]

DATA_SETS = ("msweb", "retail", "wikispeedia")
COMMUNITY_GOALS = {"msweb": 0.49, "retail": 0.125, "wikispeedia": 0.23}
DIRECTORY_NODES = 20


def import_and_build(service: ServiceProcess, directory: Path) -> str:
    """Import a data set into a new site, build it, and return the site's URL path."""
    site = f"/v1/sites/{directory.name}-{uuid.uuid4().hex[:6]}"
    service.call("PUT", site)
    for kind, name in ("items", "items.jsonl.gz"), ("events", "events.csv.gz"):
        if (directory / name).exists():
            service.run_job(f"{site}/imports", (directory / name).read_bytes(), kind=kind)
    service.run_job(f"{site}/builds")
    return site


def read_cases(directory: Path, kind: str) -> list[tuple[Json, list[str]]]:
    """Return (visitor, expected items) for each test case."""
    path = directory / f"{kind}_cases.jsonl"
    cases = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [(case, case.pop("expected")) for case in cases]


def read_catalogue(directory: Path) -> list[Json]:
    with gzip.open(directory / "items.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def measure_ndcg(
    service: ServiceProcess, site: str, cases: Sequence[tuple[Json, list[str]]], strategy: str
) -> float:
    scores = []
    for visitor, expected in cases:
        response = service.call("POST", f"{site}/recommendations", visitor | {"strategy": strategy})
        scores.append(compute_ndcg([item["id"] for item in response["items"]], expected))
    return sum(scores) / len(scores)


def evaluate_directory(
    service: ServiceProcess, site: str, directory: Path, strategy: str
) -> tuple[float, float]:
    """Return the hit rate of the next item's topic, and the share of nodes replaced per click."""

    def get_shown_paths(items: list[str]) -> set[tuple[str, ...]]:
        body = {"items": items, "strategy": strategy, "items_per_topic": 0}
        return set(_iterate_paths(service.call("POST", f"{site}/directory", body)["topics"]))

    topics_by_item = {item["id"]: item["categories"] for item in read_catalogue(directory)}
    hits, churn = [], []
    for visitor, expected in read_cases(directory, "session"):
        shown_paths = get_shown_paths(visitor["items"])
        hits.append(any(tuple(path) in shown_paths for path in topics_by_item[expected[0]]))
        churn.append(
            len(shown_paths - get_shown_paths(visitor["items"] + expected)) / len(shown_paths)
        )
    return sum(hits) / len(hits), sum(churn) / len(churn)


def evaluate_popular_topics(directory: Path) -> float:
    """Return the hit rate of a fixed directory of the most popular topics."""
    topics_by_item = {
        item["id"]: list(map(tuple, item["categories"])) for item in read_catalogue(directory)
    }
    events = read_events(directory / "events.csv.gz")
    topic_counts = Counter(
        path for event in events for path in topics_by_item.get(event["item"], ())
    )
    shown: set[tuple[str, ...]] = set()
    for path, _ in topic_counts.most_common():
        if len(extended := shown | _get_prefixes(path)) <= DIRECTORY_NODES:
            shown = extended
    expected_paths = (
        topics_by_item[expected[0]] for _, expected in read_cases(directory, "session")
    )
    return fmean(not shown.isdisjoint(paths) for paths in expected_paths)


def _get_prefixes(path: Sequence[str]) -> set[tuple[str, ...]]:
    return {tuple(path[: depth + 1]) for depth in range(len(path))}


def _iterate_paths(topics: Sequence[Json]) -> Iterator[tuple[str, ...]]:
    for topic in topics:
        yield from _get_prefixes(topic["path"])
        yield from _iterate_paths(topic["children"])


def _evaluate_tasks(name: str) -> Iterator[tuple[str, dict[str, float], float, float]]:
    """Yield each task's kind, and the NDCG of the baselines, `community` and `blend`."""
    # Imported lazily: tests use this module without the baselines' libraries.
    from benchmarks.baselines import evaluate_baselines

    directory = get_dataset_directory() / name
    with sites.serve_site(name) as service:
        for kind in "session", "user":
            if cases := read_cases(directory, kind):
                community = measure_ndcg(service, sites.SITE, cases, "community")
                blend = measure_ndcg(service, sites.SITE, cases, "blend")
                yield kind, evaluate_baselines(directory, cases), community, blend


def print_ranking_table() -> None:
    rows, blend_scores, best_scores = [], [], []
    for name in DATA_SETS:
        for kind, baselines, community, blend in _evaluate_tasks(name):
            task, best = (
                f"{name}, {kind}s",
                goals.Baseline(*max(baselines.items(), key=lambda p: p[1])),
            )
            rows.append(
                [task, *(f"{score:.3f}" for score in (*baselines.values(), community, blend))]
            )
            blend_scores.append(blend)
            best_scores.append(best.value)
            goals.record_min_ratio(f"NDCG@10 of `blend`: {task}", blend, 1, best)
            if kind == "session":
                metric, reference = (
                    f"NDCG@10 of `community`: {task}",
                    f"Popular: {baselines['Popular']:.3f}",
                )
                goals.record_minimum(metric, community, COMMUNITY_GOALS[name], reference=reference)
    print_table(["NDCG@10", *baselines, "community", "blend"], rows)
    mean_score, best = (
        geometric_mean(blend_scores),
        goals.Baseline("Each task's best", geometric_mean(best_scores)),
    )
    ratio = mean_score / best.value
    print(f"In the geometric mean, `blend` scores {ratio:.3f} times the best baseline.\n")
    goals.record_min_ratio("NDCG@10 of `blend`: geometric mean", mean_score, 1.08, best)


def print_directory_table() -> None:
    directory = get_dataset_directory() / "wikispeedia"
    popular = evaluate_popular_topics(directory)
    rows, reference = (
        [["Most popular topics", f"{popular:.3f}", "0%"]],
        f"Most popular: {popular:.3f}",
    )
    with sites.serve_site(directory.name) as service:
        for strategy, goal in ("community", 0.75), ("blend", 0.88):
            hits, churn = evaluate_directory(service, sites.SITE, directory, strategy)
            rows.append([strategy, f"{hits:.3f}", f"{churn:.1%}"])
            metric = f"Directory by `{strategy}`"
            goals.record_minimum(f"{metric}: holds the next topic", hits, goal, reference=reference)
            if strategy == "community":
                goals.record_maximum(f"{metric}: nodes replaced per click", 100 * churn, 15, "%")
    print_table(["Wikispeedia's directory", "Holds the next topic", "Replaced per click"], rows)


def main() -> None:
    print_ranking_table()
    print_directory_table()


if __name__ == "__main__":
    main()
