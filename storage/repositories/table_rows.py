"""Deletion and pagination for any declared table. In each condition, $1 is the site's key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from coterie.storage.repositories.sites import Site
from coterie.storage.tables import Table

ROWS_PER_DELETE = 2_000

# A SQL condition and its parameters.
type RowFilter = tuple[str, Sequence[Any]]


def quote_columns(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def delete_rows(site: Site, table: Table, condition: str, values: Sequence[Any]) -> int:
    """Return the row count, and update the site's counter. Requires a transaction."""
    row_count = site.db.execute(f"DELETE FROM {table.name} WHERE {condition}", values)
    if row_count and table.has_site_counter:
        site.increment_counter(table.name, -row_count)
    return row_count


def delete_in_batches(
    site: Site, table: Table, row_filter: RowFilter, check_cancelled: Callable[[], None]
) -> int:
    """Delete the matching rows in short transactions, and return their count."""
    (condition, values), key = row_filter, quote_columns(table.primary_key)
    batch = f"SELECT {key} FROM {table.name} WHERE {condition} LIMIT {ROWS_PER_DELETE}"
    total_count, row_count = 0, ROWS_PER_DELETE
    while row_count == ROWS_PER_DELETE:
        check_cancelled()
        with site.bulk_transaction():
            row_count = delete_rows(site, table, f"({key}) IN ({batch})", values)
        total_count += row_count
    return total_count


def iterate_key_ranges(
    site: Site, table: Table, columns: Sequence[str], row_count: int
) -> Iterator[RowFilter]:
    """Split a site's rows into ranges of about `row_count`, by a prefix of `row_key`."""
    key = quote_columns(columns)

    def add_bound(row_filter: RowFilter, operator: str, bound: Sequence[Any]) -> RowFilter:
        condition, values = row_filter
        parameters = ", ".join(f"${len(values) + 1 + index}" for index in range(len(bound)))
        return f"{condition} AND ({key}) {operator} ({parameters})", (*values, *bound)

    site_rows: RowFilter = f"{table.site_column} = $1", (site.key,)
    remaining = site_rows
    sql = f"SELECT {key} FROM {table.name} WHERE {{}} ORDER BY {key} LIMIT 1 OFFSET {row_count}"
    while bounds := site.db.fetch_all(sql.format(remaining[0]), remaining[1]):
        yield add_bound(remaining, "<=", bounds[0])
        remaining = add_bound(site_rows, ">", bounds[0])
    yield remaining
