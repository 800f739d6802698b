"""Loading a site's events by ranges of visitor keys. A local build reads a single range."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.preprocessing.crawlers import filter_crawlers
from coterie.core.preprocessing.events import EventLog, find_logins, resolve_visitors
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.servable import Eligibility, find_servable
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.training.inputs import BuildItems
from coterie.service.key_index import KeyIndex
from coterie.service.settings import get_settings
from coterie.service.usage import filtering
from coterie.service.usage.filtering import EventColumns, EventRules, concatenate_pages, select_rows
from coterie.service.usage.items import load_items
from coterie.storage.repositories import events, id_mapping, sites
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

# Called after each page, with the numbers of events read and selected so far.
type PageCallback = Callable[[int, int], None]


class BuildData[Usage: EventLog | PartitionedDataset[EventLog]](NamedTuple):
    usage: Usage
    items: BuildItems
    queries: QueryLog
    ignored: Counter[str]  # excluded events by reason
    event_count: int


class UsageSnapshot(NamedTuple):
    """The state that all ranges share. Events with `arrival >= next_arrival` are excluded."""

    next_arrival: int
    rules: EventRules
    item_index: KeyIndex


class VisitorRange(NamedTuple):
    """The visitor keys in (after, until]."""

    after: int = 0
    until: int = events.MAX_VISITOR_KEY

    def contains(self, visitors: Integers) -> Mask:
        return (visitors > self.after) & (visitors <= self.until)


class RangeData(NamedTuple):
    usage: EventLog
    non_item_events: EventColumns
    ignored: Counter[str]


def load_build_data(
    site: Site,
    since: int = 0,
    types: Sequence[str] | None = None,
    with_documents: bool = False,
    after_visitor: int = 0,
    on_page: PageCallback | None = None,
) -> BuildData[EventLog]:
    snapshot, items = take_snapshot(site, since, types, with_documents)
    usage, others, ignored = read_range(site, snapshot, VisitorRange(after_visitor), on_page)
    queries = extract_queries(site, others, ignored)
    return BuildData(usage, items, queries, +ignored, len(usage.item))


def load_visitor_counts(
    site: Site, check_cancelled: Callable[[], None]
) -> tuple[BuildItems, Eligibility]:
    """Count each item's visitors, and decide which items are servable, as a build does."""
    usage, items, queries, *_ = load_build_data(site)
    progress = Progress(lambda *_: check_cancelled())
    humans = filter_crawlers(usage, queries, get_settings(site).session_gap_ms, progress)
    return items, find_servable(
        humans.events, humans.sessions, items.ids, items.in_catalogue, items.rule
    )


def take_snapshot(
    site: Site, since: int, types: Sequence[str] | None, with_documents: bool = True
) -> tuple[UsageSnapshot, BuildItems]:
    # Read first, so that the type and the item of every included event are loaded below.
    next_arrival = events.get_next_arrival(site)
    site = sites.get_site_by_key(site.db, site.key)
    items, item_index = load_items(site, with_documents)
    rules = filtering.load_event_rules(site, since, types)
    return UsageSnapshot(next_arrival, rules, item_index), items


def split_visitors(site: Site, count: int) -> Iterator[VisitorRange]:
    """Yield at most `count` ranges with about equal numbers of events."""
    after = 0
    for _ in range(count - 1):
        until = events.find_visitor_at_offset(site, after, site.events // count)
        if until == events.MAX_VISITOR_KEY:
            break
        yield VisitorRange(after, until)
        after = until
    yield VisitorRange(after)


def read_range(
    site: Site, snapshot: UsageSnapshot, visitors: VisitorRange, on_page: PageCallback | None = None
) -> RangeData:
    """Read every event whose visitor, after merges and logins, is in `visitors`."""
    rules, ignored = snapshot.rules, Counter[str]()
    stored_pages = events.iterate_event_pages(site, visitors.after, until=visitors.until)
    pages = _exclude_late(stored_pages, snapshot)
    # Logins attribute a guest's events even where the login's own event is filtered out.
    login_pages: list[EventColumns] = []
    if visitors != VisitorRange():
        pages, login_pages = _resolve_range_boundary(site, snapshot, visitors, list(pages))
    selected_pages, read_count, selected_count = [], 0, 0
    for page in pages:
        page = filtering.drop_placeholders(page, rules.placeholder_keys, ignored)
        login_pages.append(find_logins(page))
        selected_pages.append(filtering.filter_page(page, rules, ignored))
        read_count += len(page["time"])
        selected_count += len(selected_pages[-1]["time"])
        if on_page:
            on_page(read_count, selected_count)
    columns, logins = concatenate_pages(selected_pages), find_logins(concatenate_pages(login_pages))
    usage, others = filtering.build_event_log(columns, logins, rules, snapshot.item_index, ignored)
    return RangeData(usage, others, ignored)


def extract_queries(site: Site, non_item_events: EventColumns, ignored: Counter[str]) -> QueryLog:
    """Return the events whose target is a query, and count the others in `ignored`."""
    if not len(non_item_events["target"]):
        return QueryLog()
    key_by_query = id_mapping.read_keys_by_id(site, IdKind.QUERY)
    query_index = KeyIndex(np.fromiter(key_by_query.values(), np.int64))
    queries = query_index.get_indexes(non_item_events["target"])
    is_query = queries >= 0
    ignored["events_of_deleted_items"] = int(np.count_nonzero(~is_query))
    return QueryLog(non_item_events["visitor"][is_query], queries[is_query], list(key_by_query))


def _resolve_range_boundary(
    site: Site, snapshot: UsageSnapshot, visitors: VisitorRange, pages: list[EventColumns]
) -> tuple[Iterator[EventColumns], list[EventColumns]]:
    """Add the events of guests whose user is in the range, and drop those of the other guests.

    Also returns the logins of all those guests, wherever they are stored.
    """
    rules = snapshot.rules
    guests, users = rules.merges.T
    merged_guests = guests[visitors.contains(users) & ~visitors.contains(guests)]
    pages += _exclude_late(events.iterate_visitor_pages(site, merged_guests), snapshot)
    sessions = np.setdiff1d(np.concatenate([page["session"] for page in pages]), guests)
    outside_sessions = sessions[(sessions != 0) & ~visitors.contains(sessions)]
    pages += _exclude_late(events.iterate_visitor_pages(site, outside_sessions), snapshot)
    guests = np.concatenate([page["session"][page["session"] == page["visitor"]] for page in pages])
    login_pages = [
        find_logins(filtering.drop_placeholders(page, rules.placeholder_keys, Counter()))
        for page in _exclude_late(events.iterate_signed_in_pages(site, np.unique(guests)), snapshot)
    ]
    logins = find_logins(concatenate_pages(login_pages))
    merged_logins = filtering.apply_merges(logins, rules)

    def iterate_own_pages() -> Iterator[EventColumns]:
        while pages:  # Popping frees each page, so that the events are not in memory twice.
            page = pages.pop(0)
            owners = resolve_visitors(merged_logins, filtering.apply_merges(page, rules))
            yield select_rows(page, visitors.contains(owners))

    return iterate_own_pages(), [logins]


def _exclude_late(pages: Iterable[EventColumns], snapshot: UsageSnapshot) -> Iterator[EventColumns]:
    for page in pages:
        is_included = page["arrival"] < snapshot.next_arrival
        yield page if is_included.all() else select_rows(page, is_included)
