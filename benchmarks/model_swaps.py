"""Continuous reads while models are built, pruned and rolled back."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from benchmarks.service_process import ServiceProcess
from coterie.cli.demo import synthetic

READER_COUNT = 4

_SITE = "/v1/sites/swapped"


def count_read_statuses(service: ServiceProcess, builds: int) -> Counter[int]:
    """Count the reads by HTTP status. Every second build is followed by a rollback."""
    service.call("PUT", _SITE, {"settings": {"keep_models": 2}})
    items = list(synthetic.generate_items())
    service.call("POST", f"{_SITE}/items", items)
    service.call("POST", f"{_SITE}/events", list(synthetic.generate_events(1_768_550_400)))
    service.call("POST", f"{_SITE}/builds", wait=600)
    stop_event = threading.Event()

    def send_reads() -> Counter[int]:
        statuses: Counter[int] = Counter()
        routes = cycle(["recommendations", "related", "assignments", "directory"])
        while not stop_event.is_set():
            query = {"item": items[statuses.total() % len(items)]["id"]}
            statuses[service.send("GET", f"{_SITE}/{next(routes)}", query=query).status] += 1
        return statuses

    with ThreadPoolExecutor(READER_COUNT) as pool:
        readers = [pool.submit(send_reads) for _ in range(READER_COUNT)]
        try:
            for _ in range(builds):
                model_number = service.call("POST", f"{_SITE}/builds", wait=600)["result"]["model"]
                if model_number % 2:
                    service.call("POST", f"{_SITE}/models/{model_number - 1}/activate")
        finally:
            stop_event.set()
    return sum((reader.result() for reader in readers), Counter())
