"""CPU time of the first read after a catalogue write: `python -m benchmarks.catalogue_writes 1m`.

A worker's snapshot is refreshed by that read or, after a large batch, by the write.
"""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import count, cycle
from pathlib import Path

from benchmarks import sites as benchmark_sites
from benchmarks.measure import print_table
from coterie.service import items, sites
from coterie.service.fields import Json
from coterie.service.model_cache.cache import ModelCache
from coterie.service.model_cache.snapshot import get_public_snapshot
from coterie.service.recommendation import personalise, visitors
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import catalogue

BATCH_SIZE = 4_000
REPEATS, BATCH_REPEATS = 21, 3


def measure_cpu_ms(function: Callable[[], object]) -> float:
    start = time.thread_time()
    function()
    return (time.thread_time() - start) * 1000


def print_write_costs(data_directory: Path) -> None:
    db, cache, numbers = open_database(data_directory), ModelCache(), count()
    listed = catalogue.list_items(sites.get_site(db, "default"), 0, BATCH_SIZE)
    templates = cycle(item for _, item in listed)

    def read(is_public: bool = False) -> None:
        site = sites.get_site(db, "default")
        snapshot = cache.get_snapshot(site)
        snapshot = get_public_snapshot(site, snapshot) if is_public else snapshot
        visitor = visitors.load_visitor(site, snapshot, user="u1")
        options = personalise.RecommendationOptions()
        personalise.get_recommendations(site, snapshot, visitor, options)

    def create_item(field: str) -> Json:
        name, template = f"new{next(numbers)}", next(templates)
        return {"id": name, "url": f"/p/{name}", "title": template["title"], field: template[field]}

    def create_batch() -> list[Json]:
        return [create_item("text") for _ in range(BATCH_SIZE)]

    def edit_item(**fields: object) -> list[Json]:
        return [{"id": next(templates)["id"], **fields}]

    def measure_write(
        create_items: Callable[[], list[Json]], repeats: int, is_idle: bool = False
    ) -> list[str]:
        prefetch = None if is_idle else cache.prefetch_snapshot

        def write() -> None:
            if changes := create_items():
                items.save_items(sites.get_site(db, "default"), changes, prefetch)

        steps = write, read, lambda: read(is_public=True)
        timings = [list(map(measure_cpu_ms, steps)) for _ in range(repeats)]
        return [f"{statistics.median(column):,.2f}" for column in zip(*timings, strict=True)]

    read(is_public=True)
    writes: dict[str, Callable[[], list[Json]]] = {
        "None": list,
        "A price": lambda: edit_item(attributes={"price": next(numbers) + 0.5}),
        "A title": lambda: edit_item(title=f"Renamed {next(numbers)}"),
        "A new item with categories": lambda: [create_item("categories")],
        "A new item with text": lambda: [create_item("text")],
        "Hiding an item": lambda: edit_item(hidden=True),
    }
    rows = [[name, *measure_write(write, REPEATS)] for name, write in writes.items()]
    for suffix, is_idle in ("", False), (", on an idle worker", True):
        timings = measure_write(create_batch, BATCH_REPEATS, is_idle)
        rows.append([f"{BATCH_SIZE:,} new items with text{suffix}", *timings])
    print_table(["Write", "The write, ms", "The next read, ms", "Then a public read, ms"], rows)


def main(name: str = "1m") -> None:
    with benchmark_sites.copy_site(name) as data_directory:
        print_write_costs(data_directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
