import random
from contextlib import closing

import numpy as np
import pytest

from coterie.core.ingestion.records.events import build_event_batch
from coterie.storage.repositories import staging
from coterie.storage.repositories.event_rows import encode_event_rows, number_repeats


def encode_rows(batch):
    return encode_event_rows(batch, lambda _, names: np.array([int(name) for name in names]), 0, 0)


@pytest.mark.parametrize("visitor_count", [1, 7, 5000])
def test_rows_merged_from_disk_equal_rows_sorted_in_memory(tmp_path, monkeypatch, visitor_count):
    monkeypatch.setattr(staging, "MAX_ROWS_IN_MEMORY", 300)
    rng = random.Random(visitor_count)
    events = [
        {
            "user": str(rng.randint(1, visitor_count)),
            "item": str(rng.randint(1, 3)),
            "time": rng.randint(1, 3),
        }
        for _ in range(4321)
    ]
    batch = build_event_batch(events)
    with closing(staging.EventStaging(tmp_path)) as event_staging:
        for start in range(0, len(events), 777):
            mask = (batch.positions >= start) & (batch.positions < start + 777)
            event_staging.add_batch(batch.select(mask))
        merged = np.concatenate(list(event_staging.iterate_sorted_rows(encode_rows, lambda: None)))
    assert np.array_equal(merged, number_repeats(encode_rows(batch)))
