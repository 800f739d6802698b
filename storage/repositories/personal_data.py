"""Finding, reading and deleting the rows of one data subject, in every table that declares them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from coterie.storage.repositories import id_mapping, sites
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site
from coterie.storage.repositories.table_rows import RowFilter, delete_rows, quote_columns
from coterie.storage.tables import EVENTS, KEY_LIST, NAMES, TABLES, Table

VISITOR_KINDS = (IdKind.USER, IdKind.COOKIE, IdKind.ADDRESS, IdKind.SESSION)


class Identifier(NamedTuple):
    """`key` is 0 if the site has no such id."""

    kind: int
    name: str
    key: int


class DataSubject(NamedTuple):
    """`visitors` are the ids that own the subject's events, including anonymous sessions.

    `unknown_ids` were requested and have no key, but may occur in robot days and uploads. With
    `is_session`, the subject is one session with all its events, including signed-in ones.
    """

    unknown_ids: list[Identifier]
    visitors: list[Identifier]
    merged_keys: set[int]
    is_session: bool = False

    @property
    def keys(self) -> list[int]:
        return [visitor.key for visitor in self.visitors]

    @property
    def identifiers(self) -> list[Identifier]:
        return self.unknown_ids + self.visitors


class SubjectEvent(NamedTuple):
    time: int
    arrival: int
    visitor_kind: int
    target_kind: int
    visitor: str
    target: str
    type: str | None
    session: str | None
    id: str | None


def find_subject(site: Site, ids: Mapping[IdKind, str]) -> DataSubject:
    requested = [
        Identifier(kind, name, int(id_mapping.find_keys(site, kind, [name])[0]))
        for kind, name in ids.items()
    ]
    known_keys = [key for _, _, key in requested if key]
    unknown_ids = [identifier for identifier in requested if not identifier.key]
    if list(ids) == [IdKind.SESSION]:
        return DataSubject(unknown_ids, _read_identifiers(site, known_keys), set(), is_session=True)

    def select_keys(column: str, table: str, owner_column: str, keys: list[int]) -> list[int]:
        sql = f'SELECT DISTINCT {column} FROM {table} WHERE site = $1 AND "{owner_column}" IN '
        return site.fetch_column(sql + KEY_LIST, str(keys))

    users = [key for kind, _, key in requested if key and kind != IdKind.SESSION]
    guests = select_keys("visitor", "merges", "user", users)
    sessions = select_keys("session", "events", "visitor", users + guests)
    sessions += select_keys("session", "expired_logins", "user", users + guests)
    visitor_keys = users + guests + _drop_merged_sessions(site, sessions + known_keys, users)
    return DataSubject(unknown_ids, _read_identifiers(site, visitor_keys), set(guests))


def find_session_subject(site: Site, sessions: list[int]) -> DataSubject:
    """Return the anonymous part of an erased user's `sessions`."""
    unmerged_keys = _drop_merged_sessions(site, sessions, [])
    return DataSubject([], _read_identifiers(site, unmerged_keys), set())


def list_visitor_ids(site: Site, kind: IdKind) -> set[str]:
    """Return every id of `kind` that the site stores, with or without a key."""
    ids = set(id_mapping.read_keys_by_id(site, kind))
    for table in TABLES:
        if table.has_subject_name:
            sql = f"SELECT name FROM {table.name} WHERE {table.site_column} = $1 AND kind = $2"
            ids.update(site.fetch_column(sql, kind))
    return ids


def read_events(site: Site, subject: DataSubject) -> list[SubjectEvent]:
    """Return the subject's events, oldest first."""
    kinds = [_build_lookup(EVENTS, column, "kind") for column in ("visitor", "target")]
    ids = [_build_lookup(EVENTS, column) for column in SubjectEvent._fields[4:]]
    rows = read_rows(site, EVENTS, subject, ["time", "arrival", *kinds, *ids])
    return sorted(map(SubjectEvent._make, rows), key=lambda event: (event.time, event.arrival))


def read_records(site: Site, table: Table, subject: DataSubject) -> list[dict[str, Any]]:
    """Return the `export_columns` of the subject's rows, with each key replaced by its id."""
    columns, key_columns = table.export_columns or (), table.id_columns + table.cascade_columns
    expressions = [
        _build_lookup(table, column) if column in key_columns else f'"{column}"'
        for column in columns
    ]
    rows = read_rows(site, table, subject, expressions)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def read_rows(site: Site, table: Table, subject: DataSubject, expressions: list[str]) -> list[Any]:
    """Evaluate SQL `expressions` once for each of the subject's rows, in primary key order."""
    select_list = ", ".join([quote_columns(table.primary_key), *expressions])
    sql, rows = f"SELECT {select_list} FROM {table.name} WHERE ", set[Any]()
    for condition, values in _build_filters(site, table, subject):
        rows.update(site.db.fetch_all(sql + condition, values))
    return [row[len(table.primary_key) :] for row in sorted(rows)]


def delete_subject(site: Site, subject: DataSubject) -> dict[str, int]:
    """Delete the subject's rows, and return the counts of `erased`. Requires a transaction.

    The visitors' ids are deleted too, so a visitor who returns is new to every model. Session ids
    may be shared, and are left to the sweep of unused ids.
    """
    row_counts = _delete_rows(site, subject)
    condition = f"{NAMES.build_key_condition('key')} AND kind <> {int(IdKind.SESSION)}"
    visitor_count = id_mapping.delete_ids(site, condition, (site.key, str(subject.keys)))
    if visitor_count or any(row_counts.values()):
        sites.bump_erasure_revision(site)
        sites.bump_data_revision(site)
    return {"visitors": visitor_count} | {
        table.erased_field or table.name: row_count
        for table, row_count in row_counts.items()
        if table.erased_field is not None
    }


def delete_named_rows(site: Site, identifiers: Iterable[Identifier]) -> None:
    """Delete these visitors' rows in the tables with `has_subject_name`. Requires a transaction."""
    _delete_rows(site, DataSubject(list(identifiers), [], set()))


def _delete_rows(site: Site, subject: DataSubject) -> dict[Table, int]:
    return {
        table: sum(delete_rows(site, table, *rows) for rows in _build_filters(site, table, subject))
        for table in TABLES
        if table.is_personal
    }


def _build_filters(site: Site, table: Table, subject: DataSubject) -> list[RowFilter]:
    """Return filters whose union is the subject's rows. Each can use an index."""
    if table.has_subject_name:
        condition = f"{table.site_column} = $1 AND kind = $2 AND name = $3"
        return [(condition, (site.key, kind, name)) for kind, name, _ in subject.identifiers]
    conditions = list(map(table.build_key_condition, table.subject_columns))
    if subject.is_session and (session := table.session_column):
        # SQLite uses the partial index `events_by_session` only if the query repeats its terms.
        is_signed_in = f'"{session}" <> 0 AND "{session}" <> "{table.subject_columns[0]}"'
        conditions.append(f"{table.build_key_condition(session)} AND {is_signed_in}")
    return [(condition, (site.key, str(subject.keys))) for condition in conditions]


def _build_lookup(table: Table, column: str, field: str = "name") -> str:
    return f'(SELECT {field} FROM names WHERE key = {table.name}."{column}")'


def _drop_merged_sessions(site: Site, sessions: list[int], users: list[int]) -> list[int]:
    """Return `sessions` without those that were merged into anybody but `users`."""
    sql = f'SELECT visitor, "user" FROM merges WHERE +site = $1 AND visitor IN {KEY_LIST}'
    merges = site.fetch_all(sql, str(sessions))
    return list(set(sessions) - {session for session, user in merges if user not in users})


def _read_identifiers(site: Site, keys: list[int]) -> list[Identifier]:
    sql = f"SELECT kind, name, key FROM names WHERE {NAMES.build_key_condition('key')} ORDER BY key"
    return list(map(Identifier._make, site.fetch_all(sql, str(keys))))
