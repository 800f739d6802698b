"""The model files and uploads that the database references, and the sweep of all others."""

from pathlib import Path

from coterie.storage.backends.database import Database
from coterie.storage.files import replication
from coterie.storage.repositories import jobs, models, uploads


def list_referenced_paths(db: Database) -> list[Path]:
    pending = [uploads.get_upload_path(db, name) for name in jobs.list_pending_uploads(db) if name]
    return models.list_model_paths(db) + pending


def delete_orphan_files(db: Database) -> None:
    """Delete unreferenced files from the data directory and from a shared database."""
    replication.delete_unreferenced_files(db)
    delete_local_orphans(db)


def delete_local_orphans(db: Database) -> None:
    """Delete unreferenced files from the data directory. It is safe while jobs run."""
    uploads.delete_orphan_uploads(db)
    replication.delete_partial_downloads(db)
    for site_key in {int(path.parent.name) for path in find_orphan_model_files(db)}:
        # A build installs its file before it commits the row, so check again under the site's lock.
        with db.transaction(site_key):
            for path in find_orphan_model_files(db, str(site_key)):
                path.unlink(missing_ok=True)


def find_orphan_model_files(db: Database, site_pattern: str = "*") -> list[Path]:
    """Return the files of models that have no row, stale replicas, and dead attempts' drafts."""
    # The directory is listed first: a draft is written only after its attempt is committed.
    root = db.data_directory / "models"
    paths = [path for path in root.glob(f"{site_pattern}/*") if path.parent.name.isdecimal()]
    model_paths = set(models.list_model_paths(db))
    current_paths = replication.select_current_replicas(db, model_paths.intersection(paths))
    attempts = db.fetch_all("SELECT site, id, attempt FROM jobs WHERE finished IS NULL")
    referenced_paths = {
        ".model": current_paths,
        ".damaged": {path.with_suffix(".damaged") for path in model_paths},
        ".draft": {root / f"{site}/{job}-{attempt}.draft" for site, job, attempt in attempts},
    }
    return [path for path in paths if path not in referenced_paths.get(path.suffix, {path})]
