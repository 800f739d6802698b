"""Import of a Combined log over HTTP, against GoAccess parsing the same file."""

import gzip
import random
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from ipaddress import IPv4Address
from itertools import count, islice
from pathlib import Path

from benchmarks import goals
from benchmarks.jobs import RUN_COUNT, time_import
from benchmarks.measure import get_dataset_directory, measure_min_seconds, print_table
from benchmarks.service_process import ServiceProcess

LINE_COUNT = 500_000
LINES_PER_SECOND = 1.5
SHARE_WITH_NEW_QUERY = 0.3
START_TIMESTAMP = 1_767_225_600

_LINE = re.compile(r'(\S+) - - \[.*?\] "(\S+) (\S+) (.*)')


def generate_log_lines(sample: list[str]) -> Iterator[str]:
    """Repeat `sample` indefinitely, with new client addresses, timestamps and query strings."""
    generator = random.Random(0)
    requests = [match.groups() for match in map(_LINE.fullmatch, sample) if match]
    timestamp = float(START_TIMESTAMP)
    for _ in count():
        addresses = {client: str(IPv4Address(generator.getrandbits(32))) for client, *_ in requests}
        for client, method, target, suffix in requests:
            timestamp += generator.expovariate(LINES_PER_SECOND)
            time = f"{datetime.fromtimestamp(timestamp, UTC):%d/%b/%Y:%H:%M:%S %z}"
            if generator.random() < SHARE_WITH_NEW_QUERY:
                name = generator.choice(["id", "page", "q", "utm_campaign", "v"])
                target += f"{'&' if '?' in target else '?'}{name}={generator.randrange(1_000_000)}"
            yield f'{addresses[client]} - - [{time}] "{method} {target} {suffix}\n'


def time_goaccess(log_path: Path) -> float:
    command = [
        "goaccess",
        str(log_path),
        "--log-format=COMBINED",
        "-o",
        str(log_path.with_suffix(".json")),
    ]
    return measure_min_seconds(partial(subprocess.run, command, check=True, capture_output=True), 1)


def main() -> None:
    if not shutil.which("goaccess"):
        raise SystemExit("Install GoAccess, the baseline of this benchmark.")
    with gzip.open(get_dataset_directory() / "logs" / "blog-combined.log.gz", "rt") as file:
        sample = file.read().splitlines()
    content = "".join(islice(generate_log_lines(sample), LINE_COUNT)).encode()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ServiceProcess(Path(temporary_directory) / "data") as service,
    ):
        log_path = Path(temporary_directory) / "access.log"
        log_path.write_bytes(content)
        timings = [
            (time_import(service, f"/v1/sites/run-{run}", content), time_goaccess(log_path))
            for run in range(RUN_COUNT)
        ]
    seconds, goaccess_seconds = map(min, zip(*timings, strict=True))
    goaccess = goals.Baseline("GoAccess", LINE_COUNT / goaccess_seconds)
    goals.record_min_ratio("Combined log lines stored a second", LINE_COUNT / seconds, 2, goaccess)
    print_table(
        ["Combined log", "Import, lines/s", "GoAccess, lines/s", "Times its speed"],
        [
            [
                f"{LINE_COUNT:,} lines",
                f"{LINE_COUNT / seconds:,.0f}",
                f"{LINE_COUNT / goaccess_seconds:,.0f}",
                f"{goaccess_seconds / seconds:.1f}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
