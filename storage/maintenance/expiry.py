"""Retention: deleting old rows from each table that declares a time column.

`events` has no index on time, so it is scanned, and the site's row keeps a lower bound of its
times: `oldest_scanned` is the oldest that the last scan kept, and `oldest_added` the oldest stored
since that scan began.
"""

from collections.abc import Callable, Iterator

from coterie.storage.repositories import sites, table_rows
from coterie.storage.repositories.sites import Site
from coterie.storage.repositories.table_rows import RowFilter
from coterie.storage.tables import EVENTS, TABLES, Table

ROWS_PER_BATCH = 5_000

_MAX_TIME = 2**62


def may_have_rows_before(site: Site, time: int) -> bool:
    sql = "SELECT oldest_scanned < $2 OR oldest_added < $2 FROM sites WHERE key = $1"
    return bool(site.fetch_value(sql, time)) or any(
        site.db.fetch_value(f"SELECT 1 FROM {table.name} WHERE {condition} LIMIT 1", values)
        for table, (condition, values) in _iterate_indexed_filters(site, time)
    )


def count_events_before(site: Site, time: int) -> int:
    return sum(
        site.db.fetch_value(f"SELECT count(*) FROM events WHERE {rows} AND time < {cutoff}", values)
        for rows, cutoff, values in _iterate_event_ranges(site, time)
    )


def delete_rows_before(
    site: Site, time: int, check_cancelled: Callable[[], None]
) -> tuple[int, int]:
    """Return the number of deleted events, and the oldest time left for `finish_expiry_scan`."""
    sql = """UPDATE sites SET oldest_added = $2, oldest_scanned =
             CASE WHEN oldest_added < oldest_scanned THEN oldest_added ELSE oldest_scanned END
             WHERE key = $1"""
    with site.transaction():
        site.execute(sql, _MAX_TIME)
    event_count, oldest_time = 0, _MAX_TIME
    for key_range, cutoff, values in _iterate_event_ranges(site, time):
        check_cancelled()
        sql = f"""SELECT count(*) FILTER (WHERE time < {cutoff}),
                  min(time) FILTER (WHERE time >= {cutoff}) FROM events WHERE {key_range}"""
        [(expired_count, min_time)] = site.db.fetch_all(sql, values)
        if expired_count:
            event_count += _delete_events(site, key_range, cutoff, values)
        oldest_time = min(oldest_time, _MAX_TIME if min_time is None else min_time)
    for table, row_filter in _iterate_indexed_filters(site, time):
        if table_rows.delete_in_batches(site, table, row_filter, check_cancelled):
            with site.transaction():
                sites.bump_data_revision(site)
    sql = """DELETE FROM expired_logins WHERE site = $1 AND NOT EXISTS (
             SELECT 1 FROM events WHERE events.site = $1 AND visitor = expired_logins.session)"""
    with site.bulk_transaction():
        site.execute(sql)
    return event_count, oldest_time


def finish_expiry_scan(site: Site, oldest_time: int) -> None:
    """Requires a transaction. The ids that the scan left unused must already be deleted."""
    site.execute("UPDATE sites SET oldest_scanned = $2 WHERE key = $1", oldest_time)


def _iterate_indexed_filters(site: Site, time: int) -> Iterator[tuple[Table, RowFilter]]:
    """Yield each table that has an index on its time column, with its rows before `time`."""
    for table in TABLES:
        if table.time_column and table is not EVENTS:
            condition = f'{table.site_column} = $1 AND "{table.time_column}" < $2'
            yield table, (condition, (site.key, time // table.time_unit_ms))


def _iterate_event_ranges(site: Site, time: int) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yield each key range's condition, the placeholder of `time`, and the parameters of both."""
    key_ranges = table_rows.iterate_key_ranges(site, EVENTS, EVENTS.row_key, ROWS_PER_BATCH)
    for condition, values in key_ranges:
        yield condition, f"${len(values) + 1}", (*values, time)


def _delete_events(site: Site, key_range: str, cutoff: str, values: tuple[int, ...]) -> int:
    # Keep the link from a user to the anonymous events of their session, for export and erasure.
    sql = f"""INSERT INTO expired_logins SELECT DISTINCT site, session, visitor FROM events
              WHERE {key_range} AND time < {cutoff} AND session <> 0 AND session <> visitor
              AND EXISTS (SELECT 1 FROM events AS anonymous WHERE anonymous.site = events.site
                          AND anonymous.visitor = events.session AND anonymous.time >= {cutoff})
              ON CONFLICT DO NOTHING"""
    with site.bulk_transaction():
        site.db.execute(sql, values)
        sites.bump_data_revision(site)
        return table_rows.delete_rows(site, EVENTS, f"{key_range} AND time < {cutoff}", values)
