"""Builds on a two-worker Dask cluster, by partition count, against the embedded build."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import large_site, sites
from benchmarks.cluster import DaskCluster
from benchmarks.measure import get_dataset_directory, print_table, read_memory_mb, run_in_subprocess
from coterie.service import sites as stored_sites
from coterie.service.models import registry
from coterie.service.training.cluster_usage import PARTITIONS_VARIABLE, SCHEDULER_VARIABLE
from coterie.storage.migrations.schema import open_database

# Partitioning reduces only the memory that is proportional to events. Memory that depends on items
# is a lower bound, which the smaller site shows.
EVENT_COUNTS, ITEM_COUNT = (2_000_000, 8_000_000), 4_000
PARTITION_COUNTS = 2, 8
PUBLIC_SET, PUBLIC_PARTITION_COUNT = "msweb", 4


class BuildResult(NamedTuple):
    """`worker_mb` is the maximum of the workers' peak memory."""

    cost: sites.ResourceUsage
    worker_mb: float | None
    communities: list[str]
    report: dict[str, Any]

    @property
    def ndcg(self) -> float:
        return self.report["quality"]["sessions"]["blend"]["ndcg"]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        DaskCluster(Path(temporary_directory) / "cluster") as cluster,
    ):
        # First, so that the workers have loaded the kernels before their memory is measured.
        _print_accuracy_table(Path(temporary_directory) / "public", cluster)
        for event_count in EVENT_COUNTS:
            _print_memory_table(Path(temporary_directory), cluster, event_count)


def _print_accuracy_table(data_directory: Path, cluster: DaskCluster) -> None:
    directory = get_dataset_directory() / PUBLIC_SET
    _import_files(data_directory, directory / "items.jsonl.gz", directory / "events.csv.gz")
    embedded, distributed = (
        _measure_build(data_directory),
        _measure_build(data_directory, cluster, PUBLIC_PARTITION_COUNT),
    )
    is_equal = distributed.communities == embedded.communities
    print_table(
        [PUBLIC_SET, "Communities", "The same ones", "Held-out NDCG@10"],
        [
            ["Embedded", len(embedded.communities), "", embedded.ndcg],
            [
                f"Dask, {PUBLIC_PARTITION_COUNT} parts",
                len(distributed.communities),
                _format_flag(is_equal),
                distributed.ndcg,
            ],
        ],
    )


def _print_memory_table(temporary_directory: Path, cluster: DaskCluster, event_count: int) -> None:
    data_directory = temporary_directory / f"generated-{event_count}"
    _import_files(
        data_directory,
        *run_in_subprocess(large_site.write_dataset, temporary_directory, event_count, ITEM_COUNT),
    )
    idle_mb = max(read_memory_mb("VmRSS", worker.pid) for worker in cluster.workers)
    embedded = _measure_build(data_directory)
    builds = {"Embedded": embedded} | {
        f"Dask, {n} parts": _measure_build(data_directory, cluster, n) for n in PARTITION_COUNTS
    }
    print(f"A synthetic shop of {event_count:,} events and {ITEM_COUNT:,} items.", end=" ")
    print(f"An idle worker uses {idle_mb:.0f} MB.\n")
    print_table(
        [
            "Build",
            "Seconds",
            "Driver's peak, MB",
            "A worker's peak, MB",
            "Same communities",
            "NDCG",
        ],
        [
            [
                name,
                f"{result.report['seconds']:.1f}",
                f"{result.cost.peak_mb:.0f}",
                f"{result.worker_mb:.0f}" if result.worker_mb else "",
                _format_flag(result.communities == embedded.communities),
                result.ndcg,
            ]
            for name, result in builds.items()
        ],
    )


def _import_files(data_directory: Path, items: Path, events: Path) -> None:
    sites.run_command("import", "--data", data_directory, "--kind", "items", items)
    sites.run_command("import", "--data", data_directory, events)


def _measure_build(
    data_directory: Path, cluster: DaskCluster | None = None, partition_count: int = 0
) -> BuildResult:
    pids = [worker.pid for worker in cluster.workers] if cluster else []
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets VmHWM.
    cost = run_in_subprocess(
        _run_build, data_directory, cluster.address if cluster else "", partition_count
    )
    site = stored_sites.get_site(open_database(data_directory), "default")
    return BuildResult(
        cost,
        max((read_memory_mb("VmHWM", pid) for pid in pids), default=None),
        list(registry.load_model(site, site.active_model).communities.ids),
        registry.describe_model(site, site.active_model),
    )


def _run_build(data_directory: Path, address: str, partition_count: int) -> sites.ResourceUsage:
    os.environ.update({SCHEDULER_VARIABLE: address, PARTITIONS_VARIABLE: str(partition_count)})
    return sites.run_command("build", "--data", data_directory)


def _format_flag(value: bool) -> str:
    return "yes" if value else "NO"


if __name__ == "__main__":
    main()
