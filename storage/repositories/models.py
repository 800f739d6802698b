"""A site's numbered, immutable models. Each has a row with its report, and a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from coterie.core.model.schema import Model
from coterie.storage.backends.database import Database, encode_json
from coterie.storage.files import model_file, replication
from coterie.storage.repositories.sites import Site
from coterie.storage.system.disk import fsync_path

type FileVersion = tuple[int, int, int] | None

_REJECTED = "json_extract(report, '$.rejected') IS NOT NULL"
_ACTIVATED = f"json_extract(report, '$.recipe.activate') = 1 AND NOT ({_REJECTED})"


class ModelDraft(NamedTuple):
    path: Path
    shared_file_id: int | None


class ModelRecord(NamedTuple):
    number: int
    created: int
    report: dict[str, Any]


class SiteState(NamedTuple):
    """A site's counters at the start of a build. Any change to the build's inputs changes one."""

    events: int
    merges: int
    catalogue_revision: int
    data_revision: int
    settings_json: str


def get_site_state(site: Site) -> SiteState:
    return SiteState._make(getattr(site, name) for name in SiteState._fields)


def list_states_since_active(site: Site) -> list[SiteState]:
    """Return the recorded states of the active model, and of later ones activated when built."""
    sql = f"""SELECT built_from FROM models WHERE site = $1 AND number >= $2 AND built_from <> ''
              AND (number = $2 OR ({_ACTIVATED}))"""
    return [SiteState(**orjson.loads(text)) for text in site.fetch_column(sql, site.active_model)]


def get_rejected_inputs(site: Site) -> dict[int, SiteState]:
    """Return, by model number, the states of the models that were rejected as collapsed."""
    rows = site.fetch_all(f"SELECT number, built_from FROM models WHERE site = $1 AND {_REJECTED}")
    return {number: SiteState(**orjson.loads(text)) for number, text in rows}


def get_model_path(site: Site, number: int) -> Path:
    return Path(_format_model_path(site.db, site.key, number))


def get_file_version(site: Site, number: int) -> FileVersion:
    """Return the file's inode, size and mtime, or None if it is missing. Runs on every request."""
    try:
        status = os.stat(_format_model_path(site.db, site.key, number))  # noqa: PTH116
    except OSError:
        path = replication.fetch_file(site.db, get_model_path(site, number))
        return get_file_version(site, number) if path.exists() else None
    return status.st_ino, status.st_size, status.st_mtime_ns


def list_model_paths(db: Database) -> list[Path]:
    rows = db.fetch_all("SELECT site, number FROM models")
    return [Path(_format_model_path(db, *row)) for row in rows]


def list_active_paths(db: Database) -> list[Path]:
    rows = db.fetch_all("SELECT key, active_model FROM sites WHERE active_model IS NOT NULL")
    return [Path(_format_model_path(db, *row)) for row in rows]


def load_model(site: Site, number: int) -> Model:
    path = get_model_path(site, number)
    try:
        return model_file.read_model(replication.fetch_file(site.db, path))
    except model_file.DamagedModelError:
        if not site.db.is_shared:
            raise
    path.unlink(missing_ok=True)  # The damage may be limited to this node's replica.
    return model_file.read_model(replication.fetch_file(site.db, path))


@contextmanager
def write_draft(site: Site, model: Model, job_id: int, attempt: int) -> Iterator[ModelDraft]:
    """Write a model that has no number yet. It is deleted unless the block installs it."""
    path, shared_file_id = _create_model_directory(site) / f"{job_id}-{attempt}.draft", None
    try:
        model_file.write_model(path, model)
        shared_file_id = replication.upload_file(site.db, path)
        yield ModelDraft(path, shared_file_id)
    finally:
        path.unlink(missing_ok=True)
        replication.abort_upload(site.db, shared_file_id)


def install_draft(site: Site, draft: ModelDraft, number: int) -> None:
    """Make `draft` the file of model `number`. Requires a transaction."""
    replication.commit_upload(site.db, draft.shared_file_id, get_model_path(site, number))
    draft.path.replace(get_model_path(site, number))
    fsync_path(draft.path.parent)


def delete_model_file(site: Site, number: int) -> None:
    replication.delete_shared_file(site.db, get_model_path(site, number))
    get_model_path(site, number).unlink(missing_ok=True)


def get_next_number(site: Site) -> int:
    return int(site.fetch_value("SELECT last_model + 1 FROM sites WHERE key = $1"))


def publish_model(site: Site, draft: ModelDraft, report: dict[str, Any], now: int) -> int:
    """Install `draft` under the next model number, and return it. Requires a transaction.

    `site` must have been looked up at the start of the build.
    """
    number = site.increment_counter("last_model")
    sql = """INSERT INTO models (site, number, created, report, built_from)
             VALUES ($1, $2, $3, $4, $5)"""
    site.execute(sql, number, now, encode_json(report), encode_json(get_site_state(site)._asdict()))
    install_draft(site, draft, number)
    return number


def activate_model(site: Site, number: int) -> None:
    """Requires a transaction."""
    site.execute("UPDATE sites SET active_model = $2 WHERE key = $1", number)


def clear_rejection(site: Site, record: ModelRecord) -> None:
    """Remove `rejected` from a model's report. Requires a transaction."""
    if "rejected" in record.report:
        report = {name: value for name, value in record.report.items() if name != "rejected"}
        sql = "UPDATE models SET report = $3 WHERE site = $1 AND number = $2"
        site.execute(sql, record.number, encode_json(report))


def mark_damaged(site: Site, number: int) -> bool:
    """Create a marker file, which needs no write lock. Returns False if it already exists."""
    _create_model_directory(site)
    try:
        _get_marker_path(site, number).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def clear_damaged_mark(site: Site, number: int) -> None:
    _get_marker_path(site, number).unlink(missing_ok=True)


def is_marked_damaged(site: Site, number: int) -> bool:
    return _get_marker_path(site, number).exists()


def prune_models(site: Site, keep_count: int) -> None:
    """Keep the active model, the newest rejected one, and the newest `keep_count` of the rest.

    Requires a transaction.
    """
    sql = f"""DELETE FROM models WHERE site = $1
        AND number <> (SELECT coalesce(active_model, 0) FROM sites WHERE key = $1)
        AND number <> (SELECT coalesce(max(number), 0) FROM models WHERE site = $1 AND {_REJECTED})
        AND number NOT IN (SELECT number FROM models WHERE site = $1 AND NOT ({_REJECTED})
                           ORDER BY number DESC LIMIT $2)"""
    site.execute(sql, keep_count)


def list_models(site: Site, before_number: int, limit: int) -> list[ModelRecord]:
    sql = """SELECT number, created, report FROM models WHERE site = $1 AND number < $2
             ORDER BY number DESC LIMIT $3"""
    rows = site.fetch_all(sql, before_number, limit)
    return [ModelRecord(number, created, orjson.loads(report)) for number, created, report in rows]


def find_model(site: Site, number: int) -> ModelRecord | None:
    records = list_models(site, number + 1, 1)
    return records[0] if records and records[0].number == number else None


def list_activated_before(site: Site, number: int) -> list[int]:
    """Return the numbers of earlier models that were activated when built, newest first."""
    sql = f"SELECT number FROM models WHERE site = $1 AND number < $2 AND {_ACTIVATED}"
    return site.fetch_column(f"{sql} ORDER BY number DESC", number)


def count_models(site: Site) -> int:
    return int(site.fetch_value("SELECT count(*) FROM models WHERE site = $1"))


def _get_marker_path(site: Site, number: int) -> Path:
    return get_model_path(site, number).with_suffix(".damaged")


def _create_model_directory(site: Site) -> Path:
    directory = get_model_path(site, 0).parent
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def _format_model_path(db: Database, site_key: int, number: int) -> str:
    """Return a string, since constructing a `Path` is slower than the `stat` call."""
    return f"{db.data_directory}/models/{site_key}/{number}.model"
