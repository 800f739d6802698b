"""Online backup of a data directory, and unpacking a backup for a restore.

A backup is a zip file of a snapshot of the database, the files that the snapshot references, the
secrets, and a manifest that lists them all.
"""

import os
import re
import resource
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import orjson

from coterie import __version__
from coterie.storage.backends.sqlite import DATABASE_FILE, SqliteDatabase
from coterie.storage.errors import StorageError
from coterie.storage.files import model_file
from coterie.storage.files.secret_files import HASH_KEY, get_or_create_secret
from coterie.storage.maintenance.data_files import list_referenced_paths
from coterie.storage.migrations.schema import check_schema_version, create_version_error
from coterie.storage.system.disk import fsync_path
from coterie.storage.system.locks import lock_file

BACKUP_FORMAT_VERSION = 1
MANIFEST_NAME = "coterie-backup.json"
MAX_WAL_GROWTH_BYTES = 1 << 30
PAGES_PER_STEP = 4096
_SPARE_DESCRIPTORS = 64
_MEMBER_PATTERN = re.compile(r"coterie\.db|[^/]+\.key|models/\d+/\d+\.model|uploads/\w+")
# What zipfile, the manifest and SQLite raise for corrupt content.
DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
    *(KeyError, TypeError, ValueError, sqlite3.DatabaseError),
)


def write_backup(directory: Path, target: Path) -> list[str]:
    """Return the names of the files that the database references and `directory` lacks."""
    directory = directory.absolute()
    try:
        _validate_paths(directory, target)
        with ExitStack() as stack:
            with closing(SqliteDatabase(directory)) as db:
                check_schema_version(db, "The data directory")
                if not (directory / HASH_KEY).exists():  # It identifies the installation.
                    get_or_create_secret(db, HASH_KEY)
                manifest = {
                    "format": BACKUP_FORMAT_VERSION,
                    "coterie": __version__,
                    "created": time.time_ns() // 1_000_000,
                    "directory": str(directory),
                    "inode": directory.stat().st_ino,
                }
                files, missing_names = _open_snapshot_files(db, stack)
                files[DATABASE_FILE] = _copy_database(db, target.parent, stack)
            for path in directory.glob("*.key"):
                files[path.name] = stack.enter_context(path.open("rb"))
            _write_archive(files, manifest | {"files": sorted(files)}, target)
    except (OSError, sqlite3.DatabaseError) as error:
        raise StorageError(f"{directory} was not backed up to {target}: {error}.") from error
    return sorted(missing_names)


@contextmanager
def stage_backup(backup: Path, directory: Path) -> Iterator[Path]:
    """Yield a directory with the verified backup, then move it to `directory`, database last."""
    try:
        _require_empty_directory(directory)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Inside `directory`, which may be a mount point.
        with tempfile.TemporaryDirectory(prefix=".restoring-", dir=directory) as name:
            _unpack_backup(backup, staging := Path(name))
            with closing(SqliteDatabase(staging)) as db:
                check_schema_version(db, "The backup")
            _check_integrity(staging)
            yield staging
            _require_empty_directory(directory, staging.name)
            for path in staging.rglob("*"):
                fsync_path(path)
            for path in sorted(staging.iterdir(), key=lambda path: path.name == DATABASE_FILE):
                path.rename(directory / path.name)
        fsync_path(directory)
    except OSError as error:
        raise StorageError(f"{backup} was not restored to {directory}: {error}.") from error
    except DAMAGE_ERRORS as error:
        reason = f"{backup} is damaged, or is not a backup of Coterie ({error})"
        raise StorageError(f"{reason}. Nothing was restored.") from error


def is_backup(path: Path) -> bool:
    is_zip = path.is_file() and zipfile.is_zipfile(path)
    return is_zip and zipfile.Path(path, MANIFEST_NAME).exists()


def read_manifest(archive: zipfile.ZipFile) -> Any:
    return orjson.loads(archive.read(MANIFEST_NAME))


def _validate_paths(directory: Path, target: Path) -> None:
    if not (directory / DATABASE_FILE).is_file():
        reason = f"it has no {DATABASE_FILE}"
        raise StorageError(f"{directory} is not a data directory: {reason}. Check --data.")
    if target.resolve().is_relative_to(directory.resolve()):
        raise StorageError(f"{target} is inside the data directory. Name a file outside it.")
    if not target.parent.is_dir():
        raise StorageError(f"The directory {target.parent} does not exist. Create it first.")
    if target.exists() and not is_backup(target):
        raise StorageError(f"{target} exists and is not a backup. Name another file.")


def _require_empty_directory(directory: Path, *ignored_names: str) -> None:
    names = {path.name for path in directory.iterdir()} if directory.exists() else set()
    if names := names - {"lost+found", *ignored_names}:
        advice = "Move it away, or restore to another directory with --data."
        raise StorageError(f"{directory} is not empty: it contains {min(names)}. {advice}")


def _open_snapshot_files(
    db: SqliteDatabase, stack: ExitStack
) -> tuple[dict[str, IO[bytes]], set[str]]:
    """Begin a snapshot, and open the files that it references, so that they outlive deletion.

    A file is deleted only after its row. So a missing file was either deleted just now, and the
    next snapshot does not reference it, or it is lost. Return the files and the lost names.
    """
    previously_missing: set[str] = set()
    while True:
        db.execute("BEGIN")
        paths = list_referenced_paths(db)
        _raise_open_file_limit(len(paths) + _SPARE_DESCRIPTORS)
        names = [path.relative_to(db.data_directory).as_posix() for path in paths]
        with ExitStack() as attempt:
            files: dict[str, IO[bytes]] = {}
            for name, path in zip(names, paths, strict=True):
                with suppress(FileNotFoundError):
                    files[name] = attempt.enter_context(path.open("rb", buffering=0))
            if (missing_names := set(names) - files.keys()) <= previously_missing:
                stack.push(attempt.pop_all())
                return files, missing_names
        previously_missing = missing_names
        db.execute("ROLLBACK")


def _raise_open_file_limit(count: int) -> None:
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard_limit < count:
        raise StorageError(f"This backup must open {count:,} files at once. Raise `ulimit -n`.")
    if 0 <= soft_limit < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard_limit))


def _copy_database(db: SqliteDatabase, directory: Path, stack: ExitStack) -> IO[bytes]:
    """Copy the snapshot to a temporary file in `directory`.

    The WAL grows while the snapshot is open, so the copy is uncompressed, and bulk transactions
    yield to it as they do to a live write.
    """
    wal_path = db.data_directory / f"{DATABASE_FILE}-wal"
    max_wal_bytes = wal_path.stat().st_size + MAX_WAL_GROWTH_BYTES

    def check_wal_size(*_: int) -> None:
        if wal_path.stat().st_size > max_wal_bytes:
            raise StorageError(
                f"The backup was aborted: the write-ahead log grew by {MAX_WAL_GROWTH_BYTES:,} "
                "bytes during the copy. Back up to a faster disk, or under a lower write load."
            )

    # The copy is unlinked at once, so that a killed backup does not leave it behind.
    with tempfile.NamedTemporaryFile(dir=directory, prefix=".coterie-") as temporary:
        file = stack.enter_context(Path(temporary.name).open("rb"))  # noqa: SIM115
        copy = sqlite3.connect(temporary.name)
        copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    with closing(copy), lock_file(db.data_directory / "waiting.lock", shared=True):
        db.connection.backup(copy, pages=PAGES_PER_STEP, progress=check_wal_size)
    return file


def _write_archive(files: Mapping[str, IO[bytes]], manifest: dict[str, Any], target: Path) -> None:
    descriptor, partial_name = tempfile.mkstemp(".partial", f".{target.name}.", target.parent)
    partial_path = Path(partial_name)
    try:
        with (
            os.fdopen(descriptor, "wb") as output,
            zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(MANIFEST_NAME, orjson.dumps(manifest))
            for name, file in files.items():
                with archive.open(name, "w", force_zip64=True) as member, file:
                    shutil.copyfileobj(file, member)
        fsync_path(partial_path)
        _verify_backup(partial_path, target, manifest["directory"])
        partial_path.replace(target)
        fsync_path(target.parent)
    finally:
        partial_path.unlink(missing_ok=True)


def _verify_backup(archive: Path, target: Path, data_directory: str) -> None:
    """Unpack `archive` as a restore does, and check the database and each model file."""
    failure = f"The backup of {data_directory} failed verification, so {target} was not written"
    with tempfile.TemporaryDirectory(".partial", f".{target.name}.", target.parent) as name:
        try:
            _unpack_backup(archive, directory := Path(name))
            _check_integrity(directory)
        except (StorageError, *DAMAGE_ERRORS) as error:
            raise StorageError(f"{failure}: the database is corrupt ({error}).") from error
        corrupt_names = []
        for path in sorted(directory.glob("models/*/*.model")):
            try:
                with suppress(model_file.NewerModelError):
                    model_file.read_model(path)
            except model_file.DamagedModelError:
                corrupt_names.append(str(path.relative_to(directory)))
    if corrupt_names:
        advice = "Delete these corrupt model files and back up again"
        raise StorageError(f"{failure}. {advice}: {', '.join(corrupt_names)}.")


def _unpack_backup(backup: Path, directory: Path) -> None:
    """zipfile checks each member against its CRC-32 as it reads it."""
    with zipfile.ZipFile(backup) as archive:
        manifest = read_manifest(archive)
        if manifest["format"] > BACKUP_FORMAT_VERSION:
            raise create_version_error("The backup")
        for name in manifest["files"]:
            if not _MEMBER_PATTERN.fullmatch(name):
                raise ValueError(f"{name!r} does not belong in a data directory")
            for parent in reversed(Path(name).parents):
                (directory / parent).mkdir(mode=0o700, exist_ok=True)
            (directory / name).touch(mode=0o600)
            archive.extract(name, directory)


def _check_integrity(directory: Path) -> None:
    with closing(SqliteDatabase(directory)) as db:
        if (result := db.fetch_value("PRAGMA integrity_check(1)")) != "ok":
            raise ValueError(result)
