"""The migration step that decodes the escaped login names of imported logs.

It runs on the schema of its position in `MIGRATION_SCRIPTS`, so it uses no repository.
"""

from collections.abc import Callable, Sequence
from typing import Any

import orjson

from coterie.core.ingestion.logs.visitors import decode_login

type Execute = Callable[[str, Sequence[Any]], list[Any]]

_LOG_FORMATS = ("common", "combined", "squid", "w3c", "nginx_json", "caddy_json")
# Kind 1 is users.
_ESCAPED = "kind = 1 AND name <> replace(replace(name, '%', ''), '\\', '')"
_EVENT = "site = $1 AND visitor = $2 AND (time, target, type, session) = ($3, $4, $5, $6)"


def decode_logins(execute: Execute) -> None:
    """Decode the user ids that have an event from a log. Any other id is literal."""
    for (site,) in execute("SELECT key FROM sites WHERE deleted = 0", ()):
        if not (log_ranges := _find_log_ranges(execute, site)):
            continue
        # A decoded name is shorter, so one that is itself escaped has been renamed by then.
        sql = f"SELECT key, name FROM names WHERE site = $1 AND {_ESCAPED} ORDER BY length(name), 1"
        for key, name in execute(sql, (site,)):
            decoded = decode_login(name)
            if decoded != name and _has_event_in(execute, site, key, log_ranges):
                _rename_user(execute, site, key, decoded)
        _decode_robot_days(execute, site)


def _find_log_ranges(execute: Execute, site: int) -> list[tuple[int, int]]:
    """Return the first and last arrival number of each log. A site runs one job at a time."""
    files = execute(
        """SELECT first_arrival, result FROM event_files JOIN jobs USING (site)
           WHERE site = $1 AND kind = 'import' AND result IS NOT NULL
           AND received BETWEEN started AND finished""",
        (site,),
    )
    results = [(first_arrival, orjson.loads(result)) for first_arrival, result in files]
    return [
        (first_arrival, first_arrival + result["rows"])
        for first_arrival, result in results
        if result.get("format") in _LOG_FORMATS
    ]


def _has_event_in(execute: Execute, site: int, user: int, ranges: list[tuple[int, int]]) -> bool:
    sql = "SELECT arrival FROM events WHERE site = $1 AND visitor = $2 AND session = 0"
    arrivals = execute(sql, (site, user))
    return any(first <= arrival <= last for (arrival,) in arrivals for first, last in ranges)


def _rename_user(execute: Execute, site: int, key: int, name: str) -> None:
    sql = "SELECT key FROM names WHERE site = $1 AND kind = 1 AND name = $2"
    if existing := execute(sql, (site, name)):
        _move_events(execute, site, key, existing[0][0])
        _merge_user(execute, site, key, existing[0][0])
    else:
        execute("UPDATE names SET name = $1 WHERE key = $2", (name, key))


def _move_events(execute: Execute, site: int, source: int, target: int) -> None:
    """Move events to `target`, so that they are duplicates when the log is imported again."""
    sql = "SELECT time, target, type, session, repeat FROM events WHERE site = $1 AND visitor = $2"
    for *event, repeat in execute(f"{sql} ORDER BY 1, 2, 3, 4, 5", (site, source)):
        [(last_repeat,)] = execute(
            f"SELECT coalesce(max(repeat), -1) FROM events WHERE {_EVENT} AND repeat >= 0",
            (site, target, *event),
        )
        execute(
            f"UPDATE events SET visitor = $8, repeat = $9 WHERE {_EVENT} AND repeat = $7",
            (site, source, *event, repeat, target, repeat if repeat < 0 else last_repeat + 1),
        )


def _merge_user(execute: Execute, site: int, source: int, target: int) -> None:
    """`source` stays as a merged guest, so that export and erasure reach its rows in models."""
    for table, column in ("interests", '"user"'), ("choices", '"user"'), ("users", "key"):
        execute(
            f"""UPDATE {table} SET {column} = $3 WHERE site = $1 AND {column} = $2
                AND NOT EXISTS (SELECT 1 FROM {table} WHERE site = $1 AND {column} = $3)""",
            (site, source, target),
        )
    owners = dict(
        execute('SELECT visitor, "user" FROM merges WHERE visitor IN ($1, $2)', (source, target))
    )
    if source not in owners:
        guest, user = source, owners.get(target, target)
    else:
        # Two spellings that were merged into different users leave those users apart.
        guest, user = target, target if target in owners else owners[source]
    if guest != user:
        execute(
            'UPDATE merges SET "user" = $1 WHERE site = $2 AND "user" = $3', (user, site, guest)
        )
        execute("INSERT INTO merges VALUES ($1, $2, $3)", (guest, site, user))
    execute(
        """UPDATE sites SET merges = merges + $1, data_revision = data_revision + 1,
               choice_revision = choice_revision + 1 WHERE key = $2""",
        (int(guest != user), site),
    )


def _decode_robot_days(execute: Execute, site: int) -> None:
    """Decode every escaped user id, since all robot days come from logs."""
    sql = f"DELETE FROM robot_days WHERE site = $1 AND {_ESCAPED} RETURNING name, day"
    for name, day in execute(sql, (site,)):
        execute(
            "INSERT INTO robot_days (site, kind, name, day) VALUES ($1, 1, $2, $3) "
            "ON CONFLICT DO NOTHING",
            (site, decode_login(name), day),
        )
