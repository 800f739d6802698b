"""Long-running checks: 100 kills, model swaps under load, and writes during a large import."""

import tempfile
from pathlib import Path

import click

from benchmarks import live_writes, model_swaps
from benchmarks.crash_recovery import CrashTrial
from benchmarks.measure import print_table
from benchmarks.service_process import ServiceProcess

BUILD_COUNT = 50


@click.command()
@click.option("--kills", default=100)
@click.option("--seed", default=1)
def main(kills: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        trial = CrashTrial(Path(temporary_directory) / "killed", seed)
        trial.run_kills(kills)
        print_table(["Under kill -9", "Count"], sorted(trial.counts.items()))
        violations = trial.violations
        with ServiceProcess(Path(temporary_directory) / "swapped") as service:
            statuses = model_swaps.count_read_statuses(service, BUILD_COUNT)
        print_table([f"Status, over {BUILD_COUNT} builds", "Reads"], sorted(statuses.items()))
        if statuses.keys() != {200}:
            violations.append("a read failed while models were swapped")
    if (max_latency_ms := live_writes.main()) >= live_writes.TARGET_MS:
        violations.append(f"a live write took {max_latency_ms:.0f} ms during the import")
    if violations:
        raise click.ClickException("\n".join(violations))


if __name__ == "__main__":
    main()
