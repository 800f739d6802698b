"""Loading by visitor key range, compared with loading the whole site."""

from collections import Counter

import numpy as np
import pytest

from coterie.service.usage import filtering, loading
from coterie.service.users import merges
from coterie.storage.repositories import events
from tests.dask.shop import END_TIMESTAMP


def count_rows(event_log):
    return Counter(zip(*(column.tolist() for column in vars(event_log).values()), strict=True))


@pytest.mark.parametrize(
    ("since", "types"), [(0, None), ((END_TIMESTAMP - 15 * 86_400) * 1000, ["view", "dislike"])]
)
def test_ranges_are_disjoint_and_cover_all_events(shop, monkeypatch, since, types):
    monkeypatch.setattr(events, "PAGE_SIZE", 300)
    monkeypatch.setattr(events, "KEYS_PER_PAGE", 20)
    site = shop.site
    expected = loading.load_build_data(site, since, types)
    assert {"events_of_robots", "events_against_or_weightless"} < set(expected.ignored)
    snapshot, _ = loading.take_snapshot(site, since, types)
    for range_count in 1, 2, 7:
        partitions = [
            loading.read_range(site, snapshot, key_range)
            for key_range in loading.split_visitors(site, range_count)
        ]
        assert len(partitions) == range_count
        assert sum(
            (count_rows(partition.usage) for partition in partitions), Counter()
        ) == count_rows(expected.usage)
        visitors = np.concatenate([np.unique(partition.usage.visitor) for partition in partitions])
        assert len(visitors) == len(set(visitors))
        ignored = sum((partition.ignored for partition in partitions), Counter())
        non_item_events = filtering.concatenate_pages(
            [partition.non_item_events for partition in partitions]
        )
        queries = loading.extract_queries(site, non_item_events, ignored)
        assert sorted(queries.visitor) == sorted(expected.queries.visitor) != []
        assert +ignored == expected.ignored


def test_ranges_have_balanced_event_counts(shop):
    site = shop.site
    sizes = [
        sum(len(page["time"]) for page in events.iterate_event_pages(site, after, until=until))
        for after, until in loading.split_visitors(site, 5)
    ]
    assert sum(sizes) == site.events
    assert max(sizes) < 1.1 * min(sizes)


def test_range_ignores_writes_after_the_snapshot(shop):
    site = shop.site
    snapshot, _ = loading.take_snapshot(site, 0, None)
    key_ranges = list(loading.split_visitors(site, 3))

    def read_ranges():
        partitions = [
            loading.read_range(shop.site, snapshot, key_range) for key_range in key_ranges
        ]
        return [
            (
                count_rows(partition.usage),
                len(partition.non_item_events["target"]),
                partition.ignored,
            )
            for partition in partitions
        ]

    before = read_ranges()
    shop.record_events(
        [{"user": "u10", "session": "s501", "item": "a-new-one", "time": END_TIMESTAMP - 10**7}]
    )
    shop.record_events([{"user": "newcomer", "item": "croissants"}])
    merges.merge_guest(shop.site, "u10", from_session="s506")
    assert read_ranges() == before
