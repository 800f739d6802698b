"""Removing crawlers' events before any other step of a build."""

from dataclasses import replace
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np

from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.sessions import Sessions, split_indexed_sessions, split_sessions
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset, to_partitioned
from coterie.core.runtime.progress import Progress
from coterie.core.runtime.quantiles import OrderStatistics

# A crawler exceeds both limits, since on some sites, such as for music, all users have many events.
MAX_VISITOR_EVENTS = 10_000
MAX_MEDIAN_MULTIPLE = 100


class CrawlerFilterResult(NamedTuple):
    """The remaining events, and the report's entries for those removed."""

    events: PartitionedDataset[EventLog]
    sessions: PartitionedDataset[Sessions]
    queries: QueryLog
    ignored: dict[str, int]
    warnings: list[str]


class _SessionActivity(NamedTuple):
    """A partition's sessions. `event_counts` is what each one compares with the event limit."""

    sessions: Sessions
    event_indexes: Integers
    overlong: Mask
    event_counts: Integers


class _FilterRules(NamedTuple):
    drop_overlong: bool
    max_events: float


def filter_crawlers(
    usage: EventLog | PartitionedDataset[EventLog],
    queries: QueryLog,
    gap_ms: int,
    progress: Progress,
) -> CrawlerFilterResult:
    """Drop overlong sessions and overactive visitors, unless no session would remain."""
    partitions: PartitionedDataset[EventLog] = to_partitioned(usage)
    activity = partitions.map(_measure_activity, gap_ms, progress)
    rules = _choose_rules(activity)
    overlong, crawled_counts, overactive = zip(
        *activity.map_collect(_summarise_crawlers, rules), strict=True
    )
    searchers, query_counts = np.unique(queries.visitor, return_counts=True)
    max_queries = _compute_event_limit(float(np.median(query_counts)) if len(searchers) else 0.0)
    crawlers = np.union1d(np.concatenate(overactive), searchers[query_counts > max_queries])
    is_human = ~np.isin(queries.visitor, crawlers)
    counts = {
        "overlong_sessions": sum(overlong),
        "overactive_visitors": len(crawlers),
        "events_of_crawlers": sum(crawled_counts) + int(np.count_nonzero(~is_human)),
    }
    if any(crawled_counts):
        partitions = partitions.map(_drop_crawler_events, activity, rules)
        del activity
        sessions = partitions.map(split_sessions, gap_ms, progress)
    else:
        sessions = activity.map(attrgetter("sessions"))
    queries = replace(queries, visitor=queries.visitor[is_human], query=queries.query[is_human])
    ignored = {name: count for name, count in counts.items() if count}
    warnings = [_format_warning(ignored)] if ignored else []
    return CrawlerFilterResult(partitions, sessions, queries, ignored, warnings)


def _measure_activity(usage: EventLog, gap_ms: int, progress: Progress) -> _SessionActivity:
    sessions, events = split_indexed_sessions(usage, gap_ms, progress)
    lengths = np.diff(sessions.starts)
    # Sessions with ids are counted separately, as shops record all guests under one user.
    has_session_id = usage.session[events[sessions.starts[:-1]]] != 0
    implicit_counts = np.bincount(sessions.visitor, lengths * ~has_session_id).astype(np.int64)
    event_counts = np.where(has_session_id, lengths, implicit_counts[sessions.visitor])
    return _SessionActivity(sessions, events, _find_overlong_sessions(sessions), event_counts)


def _choose_rules(activity: PartitionedDataset[_SessionActivity]) -> _FilterRules:
    """Disable a rule that would leave no session."""
    drop_overlong = activity.map_reduce(_count_kept_sessions, add, _FilterRules(True, np.inf)) > 0
    median = OrderStatistics(activity.map(_count_visitor_events)).compute_median()
    rules = _FilterRules(drop_overlong, _compute_event_limit(median))
    has_sessions = activity.map_reduce(_count_kept_sessions, add, rules) > 0
    return rules if has_sessions else _FilterRules(drop_overlong, np.inf)


def _count_visitor_events(activity: _SessionActivity) -> Integers:
    return np.sort(np.diff(activity.sessions.visitor_starts))


def _find_crawler_sessions(activity: _SessionActivity, rules: _FilterRules) -> Mask:
    return activity.overlong & rules.drop_overlong | (activity.event_counts > rules.max_events)


def _count_kept_sessions(activity: _SessionActivity, rules: _FilterRules) -> int:
    return int(np.count_nonzero(~_find_crawler_sessions(activity, rules)))


def _summarise_crawlers(
    activity: _SessionActivity, rules: _FilterRules
) -> tuple[int, int, Integers]:
    """Return the counts of overlong sessions and crawler events, and overactive visitors' keys."""
    sessions = activity.sessions
    overactive = np.unique(sessions.visitor[activity.event_counts > rules.max_events])
    events = int(np.diff(sessions.starts)[_find_crawler_sessions(activity, rules)].sum())
    overlong_count = int(activity.overlong.sum()) * rules.drop_overlong
    return overlong_count, events, sessions.visitor_keys[overactive]


def _drop_crawler_events(
    usage: EventLog, activity: _SessionActivity, rules: _FilterRules
) -> EventLog:
    is_human = np.ones(len(activity.event_indexes), np.bool_)
    is_human[activity.event_indexes] = np.repeat(
        ~_find_crawler_sessions(activity, rules), np.diff(activity.sessions.starts)
    )
    return usage if is_human.all() else usage.select(is_human)


def _find_overlong_sessions(sessions: Sessions) -> Mask:
    starts = sessions.starts
    overlong: Mask = np.diff(starts) > MAX_UNIT_ITEMS
    for session in np.flatnonzero(overlong):
        items = sessions.items[starts[session] : starts[session + 1]]
        overlong[session] = len(np.unique(items)) > MAX_UNIT_ITEMS
    return overlong


def _compute_event_limit(median: float) -> float:
    return max(MAX_VISITOR_EVENTS, MAX_MEDIAN_MULTIPLE * median)


def _format_warning(ignored: dict[str, int]) -> str:
    descriptions = {
        "overlong_sessions": f"Sessions with more than {MAX_UNIT_ITEMS:,} different items",
        "overactive_visitors": (
            f"Visitors with more than {MAX_VISITOR_EVENTS:,} events, and "
            f"{MAX_MEDIAN_MULTIPLE} times as many as the median visitor"
        ),
    }
    details = " ".join(
        f"{rule}: {ignored[name]:,}." for name, rule in descriptions.items() if name in ignored
    )
    return (
        f"The build left out {ignored['events_of_crawlers']:,} events of likely crawlers. {details}"
    )
