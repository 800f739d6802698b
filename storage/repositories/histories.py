"""One visitor's latest events, under any of their ids, oldest first."""

from functools import lru_cache

import numpy as np

from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

MAX_EVENTS = 50_000

_TARGET_KIND = "coalesce((SELECT kind FROM names WHERE key = target), -1)"
_NEWEST_FIRST = "ORDER BY time DESC, arrival DESC"


def read_history(
    site: Site, visitor_ids: dict[IdKind, str], columns: tuple[str, ...], items_only: bool
) -> tuple[dict[str, Integers], bool]:
    """Return `columns` (of target, type, session and time), and whether MAX_EVENTS was reached."""
    events = _build_events_sql(tuple(visitor_ids), site.merges > 0, columns)
    source = f"({events} {_NEWEST_FIRST} LIMIT {MAX_EVENTS}) AS history"
    selected = (*columns, _TARGET_KIND) if items_only else columns
    newest_first = site.fetch_arrays(selected, source, *visitor_ids.values())
    arrays = [array[::-1].copy() for array in newest_first]
    is_truncated = len(arrays[0]) == MAX_EVENTS
    if items_only:
        is_item = arrays.pop() == int(IdKind.ITEM)
        arrays = [array[is_item] for array in arrays]
    return dict(zip(columns, arrays, strict=True)), is_truncated


def read_summary(site: Site, visitor_ids: dict[IdKind, str]) -> dict[str, Integers]:
    """Return the latest time of each (target, type), oldest first. Scans the whole history."""
    columns = ("target", "type", "time", "arrival")
    events = _build_events_sql(tuple(visitor_ids), site.merges > 0, columns)
    source = f"""(SELECT target, type, max(time) AS time, max(arrival) AS arrival
                  FROM ({events}) AS history GROUP BY target, type) AS summary"""
    target, type_key, time, arrival = site.fetch_arrays(columns, source, *visitor_ids.values())
    order = np.lexsort((arrival, time))
    return {"target": target[order], "type": type_key[order], "time": time[order]}


def read_latest_queries(site: Site, visitor_ids: dict[IdKind, str], limit: int) -> list[str]:
    events = _build_events_sql(tuple(visitor_ids), site.merges > 0, ("target", "time", "arrival"))
    sql = f"""SELECT name FROM ({events}) AS history JOIN names ON key = target
              WHERE kind = {int(IdKind.QUERY)} {_NEWEST_FIRST} LIMIT {limit}"""
    return site.fetch_column(sql, *visitor_ids.values())


@lru_cache(maxsize=256)
def _build_events_sql(kinds: tuple[IdKind, ...], has_merges: bool, columns: tuple[str, ...]) -> str:
    """Build a SELECT whose parameters are the site's key, and then an id of each of `kinds`."""
    filters = []
    for number, kind in enumerate(kinds, 2):
        key = f"(SELECT key FROM names WHERE site = $1 AND kind = {int(kind)} AND name = ${number})"
        filters.append(f"site = $1 AND visitor = {key}")
        if kind is IdKind.SESSION:
            filters.append(f"session = {key} AND session <> 0 AND session <> visitor")
        elif kind is IdKind.USER and has_merges:
            merged_visitors = f'SELECT visitor FROM merges WHERE site = $1 AND "user" = {key}'
            filters.append(f"site = $1 AND visitor IN ({merged_visitors})")
    # A UNION needs its sort columns, which also keep distinct events apart.
    fields = ", ".join(dict.fromkeys([*columns, "time", "arrival"] if filters[1:] else columns))
    return " UNION ".join(f"SELECT {fields} FROM events WHERE {where}" for where in filters)
