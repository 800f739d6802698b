"""Reading what an installation erased and revoked after a backup was taken.

The sources are newer backups and the original data directory. A source belongs to the same
installation if it has the same `hash.key`, which is random and never changes.
"""

import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from coterie.storage.backends.sqlite import DATABASE_FILE, SqliteDatabase
from coterie.storage.files.secret_files import HASH_KEY
from coterie.storage.maintenance import backups

type Secrets = dict[str, bytes]


class Snapshot(NamedTuple):
    """The state of a backup or a data directory at `time`, in Unix milliseconds.

    `tombstones` has erasure times by site key and digest. It is None for a schema without them.
    `api_keys` has the id and the site key by digest. `sites` says whether each site is deleted.
    """

    path: Path
    time: int
    secrets: Secrets
    tombstones: dict[int, dict[str, int]] | None
    api_keys: dict[str, tuple[int, int]]
    last_key_id: int
    sites: dict[int, bool]

    def has_revoked(self, digest: str, key_id: int) -> bool:
        return key_id <= self.last_key_id and digest not in self.api_keys

    def is_same_installation(self, secrets: Secrets) -> bool:
        return HASH_KEY in secrets and secrets[HASH_KEY] == self.secrets.get(HASH_KEY)


def read_snapshots(
    backup: Path, staging: Path, originals: Sequence[Path]
) -> tuple[Snapshot, list[Snapshot], list[str]]:
    """Return the snapshot of `backup`, the later ones, oldest first, and warnings for the rest.

    `staging` has the unpacked content of `backup`.
    """
    with ZipFile(backup) as archive:
        manifest = backups.read_manifest(archive)
        restored = _read_snapshot(staging, backup, *_read_time_and_secrets(archive))
    snapshots, warnings = list[Snapshot](), list[str]()
    directories = [*originals, *_find_original(manifest, staging.parent)]
    siblings = [path for path in _list_directory(backup.parent) if not path.is_dir()]
    for path in dict.fromkeys(path.resolve() for path in [*directories, *siblings]):
        try:
            if path.is_dir():
                snapshot = _read_directory(path, restored)
            else:
                snapshot = _read_backup(path, restored, staging)
        except (OSError, *backups.DAMAGE_ERRORS) as error:
            warnings.append(f"{path} cannot be read ({error}), so its erasures are not applied.")
            continue
        if snapshot:
            snapshots.append(snapshot)
        elif path in map(Path.resolve, originals):
            warnings.append(f"{path} is not a data directory of the backup's installation.")
    return restored, sorted(snapshots, key=lambda snapshot: snapshot.time), warnings


def reserve_site_keys(directory: Path, later: Sequence[Snapshot]) -> None:
    """Keep new sites from reusing the site keys of `later`, which another restore would confuse."""
    with closing(SqliteDatabase(directory)) as db:
        sql = "UPDATE sqlite_sequence SET seq = $1 WHERE name = 'sites' AND seq < $1"
        db.fetch_all(sql, (max(key for snapshot in later for key in snapshot.sites),))


def _find_original(manifest: dict[str, Any], output_directory: Path) -> Iterator[Path]:
    """Yield the recorded path, and its inode beside that path or the output, if it was renamed."""
    if "directory" not in manifest:
        return
    yield (recorded_path := Path(manifest["directory"]))
    for path in *_list_directory(recorded_path.parent), *_list_directory(output_directory.parent):
        with suppress(OSError):
            if path.stat().st_ino == manifest["inode"]:
                yield path


def _list_directory(directory: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(directory.iterdir())
    return []


def _read_directory(directory: Path, restored: Snapshot) -> Snapshot | None:
    # Unlike `glob`, `iterdir` raises for a directory that cannot be read.
    paths = [path for path in directory.iterdir() if path.suffix == ".key"]
    secrets = {path.name: secret for path in paths if (secret := path.read_bytes().strip())}
    if not restored.is_same_installation(secrets):
        return None
    # Opening the database can create an empty write-ahead log, which is no write.
    stats = [path.stat() for path in directory.glob("coterie.db*") if path.suffix != ".db-shm"]
    time = max(stat.st_mtime_ns for stat in stats if stat.st_size) // 1_000_000
    return _read_snapshot(directory, directory, time, secrets, "ro")


def _read_backup(path: Path, restored: Snapshot, staging: Path) -> Snapshot | None:
    if path.suffix == ".zip":
        ZipFile(path).close()  # Raises for a truncated backup, which `is_backup` would ignore.
    if not backups.is_backup(path):
        return None
    with ZipFile(path) as archive:
        time, secrets = _read_time_and_secrets(archive)
        if time <= restored.time or not restored.is_same_installation(secrets):
            return None
        with tempfile.TemporaryDirectory(dir=staging) as directory:
            archive.extract(DATABASE_FILE, directory)
            return _read_snapshot(Path(directory), path, time, secrets)


def _read_time_and_secrets(archive: ZipFile) -> tuple[int, Secrets]:
    """A manifest without `created` was written at its own modification time, in local time."""
    modified = datetime(*archive.getinfo(backups.MANIFEST_NAME).date_time).astimezone()
    time = backups.read_manifest(archive).get("created") or modified.timestamp() * 1000
    names = [name for name in archive.namelist() if name.endswith(".key")]
    return int(time), {name: secret for name in names if (secret := archive.read(name).strip())}


def _read_snapshot(
    directory: Path, path: Path, time: int, secrets: Secrets, mode: str = "rw"
) -> Snapshot:
    """Read the database in `directory`, in any released schema, without migrating it."""
    uri = f"{(directory / DATABASE_FILE).absolute().as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        execute = connection.execute
        execute("BEGIN")
        tables = {name for (name,) in execute("SELECT name FROM sqlite_master")}
        tombstones: dict[int, dict[str, int]] | None = None
        if "tombstones" in tables:
            tombstones = defaultdict(dict)
            for site, digest, erased in execute("SELECT site, digest, erased_at FROM tombstones"):
                tombstones[site][digest] = erased
        keys = execute("SELECT digest, id, site FROM keys") if "keys" in tables else ()
        api_keys = {digest: (key_id, site) for digest, key_id, site in keys}
        last_key_id = dict(execute("SELECT name, seq FROM sqlite_sequence")).get("keys", 0)
        sites = dict(execute(f"SELECT key, {'deleted' if 'erasures' in tables else 0} FROM sites"))
    return Snapshot(path, time, secrets, tombstones, api_keys, last_key_id, sites)
