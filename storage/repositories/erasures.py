"""Erasure records: plain ids until a purge has removed their bytes, and permanent tombstones.

An import queued before an erasure may store its rows after it, and skips the ids in `erasures`.
A tombstone is the keyed digest of an erased id, with the time of its latest erasure.
"""

from collections.abc import Collection, Mapping

import numpy as np

from coterie.core.runtime.arrays import Integers
from coterie.storage.backends.database import encode_json
from coterie.storage.repositories import personal_data
from coterie.storage.repositories.event_rows import SESSION, VISITOR
from coterie.storage.repositories.personal_data import DataSubject, Identifier
from coterie.storage.repositories.sites import Site

# Greater than `last_import` of every tombstone.
ALL_IMPORTS = 2**62
_COMPLETABLE = "site = $1 AND last_import < $2 AND id <= $3"


def get_last_pending_import(site: Site) -> int:
    sql = "SELECT max(id) FROM jobs WHERE site = $1 AND finished IS NULL AND kind = 'import'"
    return int(site.fetch_value(sql) or 0)


def add_erasure(site: Site, subject: DataSubject, last_import: int) -> int:
    """Add a row per identifier, and return the last row's id. Requires a transaction."""
    sql = """INSERT INTO erasures (site, last_import, kind, name, key, whole_session)
             VALUES ($1, $2, $3, $4, $5, $6)"""
    site.execute_many(sql, [(last_import, *row, subject.is_session) for row in subject.identifiers])
    return int(site.fetch_value("SELECT max(id) FROM erasures WHERE site = $1") or 0)


def drop_erased_rows(site: Site, import_id: int, rows: Integers) -> Integers:
    """Return an import's event `rows` without those of subjects erased since it was queued.

    Also erases their sessions that only `rows` reveal. Requires a transaction.
    """
    # An id that the import has interned since its erasure has a second key.
    columns = ("erasures.key", "coalesce(names.key, 0)", "whole_session", "last_import")
    source = (
        "erasures LEFT JOIN names USING (site, kind, name) WHERE site = $1 AND last_import >= $2"
    )
    *key_columns, whole_session, last_imports = site.fetch_arrays(columns, source, import_id)
    if not len(last_imports):
        return rows
    keys = np.column_stack(key_columns)
    is_erased = np.isin(rows[:, VISITOR], keys)
    session_keys = np.setdiff1d(rows[is_erased, SESSION], np.append(keys, 0))
    guests = personal_data.find_session_subject(site, session_keys.tolist())
    if guests.visitors:
        personal_data.delete_subject(site, guests)
        add_erasure(site, guests, int(last_imports.max()))
        is_erased |= np.isin(rows[:, VISITOR], guests.keys)
    is_erased |= np.isin(rows[:, SESSION], np.setdiff1d(keys[whole_session == 1], 0))
    return rows.compress(~is_erased, axis=0)


def find_latest_erasure(site: Site, purge_id: int) -> int | None:
    """Return the last erasure that the purge can complete: one that no later import needs."""
    sql = "SELECT max(id) FROM erasures WHERE site = $1 AND last_import < $2"
    with site.transaction():  # Waits for an uncommitted erasure that was assigned to this purge.
        erasure_id: int | None = site.fetch_value(sql, purge_id)
    return erasure_id


def clear_erased_ids(site: Site, purge_id: int, last_erasure: int) -> None:
    """Clear the ids. The rows remain, to show after a crash that a vacuum is still needed."""
    with site.transaction():
        # An import may have added robot days for them since.
        sql = f"SELECT kind, name, key FROM erasures WHERE {_COMPLETABLE} AND last_import > 0"
        identifiers = map(Identifier._make, site.fetch_all(sql, purge_id, last_erasure))
        personal_data.delete_named_rows(site, identifiers)
        site.execute(
            f"UPDATE erasures SET name = NULL WHERE {_COMPLETABLE}", purge_id, last_erasure
        )


def complete_erasures(site: Site, purge_id: int, last_erasure: int) -> set[int]:
    """Return the ids of the completed erasures. Requires a transaction."""
    sql = f"DELETE FROM erasures WHERE {_COMPLETABLE} RETURNING id"
    return set(site.fetch_column(sql, purge_id, last_erasure))


def add_tombstones(site: Site, erasure_times: Mapping[str, int], last_import: int = 0) -> None:
    """`last_import` is the newest unfinished import. Requires a transaction."""
    sql = """INSERT INTO tombstones VALUES ($1, $2, $3, $4) ON CONFLICT (site, digest) DO UPDATE
             SET erased_at = $3, last_import = $4 WHERE $3 >= tombstones.erased_at"""
    site.execute_many(sql, [(digest, time, last_import) for digest, time in erasure_times.items()])


def has_tombstones(site: Site) -> bool:
    return bool(site.fetch_value("SELECT 1 FROM tombstones WHERE site = $1 LIMIT 1"))


def find_tombstones(
    site: Site, digests: Collection[str], import_id: int = ALL_IMPORTS
) -> dict[str, int]:
    """Return erasure times by digest, for erasures made before import `import_id` was queued."""
    sql = f"""SELECT digest, erased_at FROM tombstones WHERE site = $1 AND last_import < $2
              AND digest IN (SELECT value FROM {site.db.dialect.text_rows("$3")})"""
    return dict(site.fetch_all(sql, import_id, encode_json(list(digests))))
