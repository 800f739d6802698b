"""Trend scores: items with more recent visitors than their history predicts."""

import math
from operator import add

import numpy as np

from coterie.core.ingestion.records.times import DAY_MS
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.transitions import count_distinct_by_group
from coterie.core.runtime.arrays import Floats, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.quantiles import OrderStatistics

WINDOW_MS = 7 * DAY_MS
PAST_WINDOWS = 4


def compute_trend_scores(usage: PartitionedDataset[EventLog], servable: Mask) -> Floats:
    """Return each servable item's excess of recent visitors, in standard deviations, or 0.

    The window is the last week of the data, or the last fifth of a shorter span. Items with one
    recent visitor, and data without times, score 0.
    """
    times = OrderStatistics(usage.map(_sort_event_times))
    if not times.count:
        return np.zeros(np.count_nonzero(servable), np.float32)
    # A few events with wrong clocks must not move the end.
    end_time = times.find_value(math.ceil(0.999 * (times.count - 1)))
    window_ms = max(min(WINDOW_MS, (end_time - times.minimum) // (PAST_WINDOWS + 1)), 1)
    del times
    counts = usage.map_reduce(_count_window_visitors, add, end_time, window_ms, len(servable))
    recent, past = counts[:, servable]
    expected = (recent + past) * recent.sum() / max(recent.sum() + past.sum(), 1)
    excess = np.where(recent > 1, recent - expected, 0) / np.sqrt(expected + 1)
    return np.asarray(np.maximum(excess, 0), np.float32)


def _sort_event_times(usage: EventLog) -> Integers:
    return np.sort(usage.time)


def _count_window_visitors(
    usage: EventLog, end_time: int, window_ms: int, item_count: int
) -> Integers:
    """Count each item's visitors in the last window, and in the PAST_WINDOWS before it."""
    age = np.maximum(end_time - usage.time, 0) // window_ms
    counts = []
    for in_window in age == 0, (age > 0) & (age <= PAST_WINDOWS):
        visitors = np.unique(usage.visitor[in_window], return_inverse=True)[1].astype(np.int32)
        counts.append(count_distinct_by_group(usage.item[in_window], visitors, item_count))
    return np.stack(counts)
