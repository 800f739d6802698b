"""Text fetched from a site's pages, by item key. A row without text records a failed fetch.

It is separate from the catalogue, where a row would make the page a listed item.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from coterie.storage.repositories.sites import Site, bump_data_revision

PAGE_SIZE = 500


class FetchAttempt(NamedTuple):
    time: int
    has_text: bool


def save_page(site: Site, key: int, title: str | None, text: str | None, now: int) -> None:
    """Requires a transaction."""
    stored = site.db.fetch_all("SELECT title, text FROM pages WHERE key = $1", (key,))
    if (title, text) != (stored[0] if stored else (None, None)):
        bump_data_revision(site)
    sql = """INSERT INTO pages (site, key, fetched, title, text) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (key) DO UPDATE SET fetched = $3, title = $4, text = $5"""
    site.execute(sql, key, now, title, text)


def record_attempt(site: Site, key: int, now: int) -> None:
    """Update the page's fetch time, and keep its text. Requires a transaction."""
    sql = """INSERT INTO pages (site, key, fetched) VALUES ($1, $2, $3)
             ON CONFLICT (key) DO UPDATE SET fetched = $3"""
    site.execute(sql, key, now)


def iterate_pages(site: Site) -> Iterator[tuple[int, str, str]]:
    """Yield each fetched page's key, title and text, in key order. Either string may be empty."""
    return _iterate_rows(site, "title, text", "text IS NOT NULL")


def read_texts(site: Site, keys: list[int]) -> dict[int, tuple[str, str]]:
    """Return (title, text) by key, for those of `keys` that were fetched."""
    sql = """SELECT key, title, text FROM pages
             WHERE key IN (SELECT value FROM json_each($1)) AND text IS NOT NULL"""
    return {key: (title, text) for key, title, text in site.db.fetch_all(sql, (str(keys),))}


def read_titles(site: Site) -> dict[int, str]:
    return dict(_iterate_rows(site, "title", "title <> ''"))


def read_attempts(site: Site) -> dict[int, FetchAttempt]:
    """Return each page's latest fetch attempt."""
    rows = _iterate_rows(site, "fetched, text IS NOT NULL")
    return {key: FetchAttempt(time, bool(has_text)) for key, time, has_text in rows}


def _iterate_rows(site: Site, columns: str, condition: str = "true") -> Iterator[Any]:
    sql = f"""SELECT key, {columns} FROM pages
              WHERE site = $1 AND key > $2 AND {condition} ORDER BY key LIMIT $3"""
    after_key = 0
    while rows := site.fetch_all(sql, after_key, PAGE_SIZE):
        yield from rows
        after_key = rows[-1][0]
