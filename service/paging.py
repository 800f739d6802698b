"""Cursor pagination. A cursor holds the position of the last entry that was returned."""

from collections.abc import Sequence

from coterie.core.runtime.arrays import Integers
from coterie.service.fields import Json

MAX_CURSOR = 2**62


def build_page(key: str, entries: Sequence[tuple[object, Json]], limit: int, total: int) -> Json:
    """`entries` are (position, entry) pairs: `limit + 1` of them if another page follows."""
    cursor = str(entries[limit - 1][0]) if len(entries) > limit else None
    return {key: [entry for _, entry in entries[:limit]], "total": total, "next": cursor}


def slice_page[Entry](
    entries: Sequence[Entry], model: int | None, limit: int, after: int
) -> tuple[Sequence[Entry], str | None]:
    """Return the page that follows index `after`, and the next page's cursor.

    The cursor includes `model`, so that a rebuild cannot shift the pages.
    """
    end = after + 1 + limit
    return entries[after + 1 : end], f"{model}.{end - 1}" if end < len(entries) else None


def slice_keyset_page(
    sorted_keys: Integers, model: int | None, limit: int, after: int
) -> tuple[list[int], str | None]:
    """As `slice_page`, but `after` is a key, so an insertion or deletion shifts no page."""
    remaining = sorted_keys[sorted_keys.searchsorted(after, "right") :]
    keys = remaining[:limit].tolist()
    return keys, f"{model}.{keys[-1]}" if len(remaining) > limit else None
