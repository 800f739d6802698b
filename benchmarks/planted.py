"""How well a default build recovers communities that are planted in synthetic sessions."""

import random
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import goals
from benchmarks.measure import print_table
from benchmarks.service_process import ServiceProcess

SEEDS = range(3)
GOAL = 0.9


def generate_planted_sessions(seed: int) -> tuple[list[set[str]], list[list[str]]]:
    """Return overlapping item groups, and sessions of a subset of a group plus a random item."""
    generator = random.Random(seed)
    items = [f"item-{number}" for number in range(150)]
    groups = [set(generator.sample(items, generator.randint(4, 8))) for _ in range(12)]
    sessions = [
        [item for item in sorted(generator.choice(groups)) if generator.random() < 0.6]
        + generator.sample(items, 1)
        for _ in range(3000)
    ]
    return groups, sessions


def measure_recovery(service: ServiceProcess, seed: int) -> tuple[int, int, float]:
    """Return the planted and mined community counts, and the planted ones' mean best Jaccard."""
    groups, sessions = generate_planted_sessions(seed)
    site = f"/v1/sites/planted-{seed}"
    rows = (f"{number},{item}\n" for number, items in enumerate(sessions) for item in items)
    service.call("PUT", site)
    service.run_job(f"{site}/imports", f"session,item\n{''.join(rows)}".encode())
    service.run_job(f"{site}/builds")
    communities = service.call("GET", f"{site}/communities", limit=1000)["communities"]
    feature_sets = [
        {feature["id"] for feature in community["features"]} for community in communities
    ]
    best_jaccards = [
        max(len(group & mined) / len(group | mined) for mined in feature_sets) for group in groups
    ]
    return len(groups), len(feature_sets), fmean(best_jaccards)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ServiceProcess(Path(temporary_directory) / "data") as service,
    ):
        results = {seed: measure_recovery(service, seed) for seed in SEEDS}
    rows = [[seed, *counts, f"{jaccard:.3f}"] for seed, (*counts, jaccard) in results.items()]
    print_table(["Seed", "Planted", "Found", "Mean best Jaccard"], rows)
    mean = fmean(jaccard for *_, jaccard in results.values())
    goals.record_minimum("Planted communities, mean best Jaccard", mean, GOAL)


if __name__ == "__main__":
    main()
