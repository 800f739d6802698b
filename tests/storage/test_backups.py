import zipfile

import orjson
import pytest

from coterie.service import events, sites
from coterie.service.imports import import_jobs
from coterie.service.privacy.restore_replay import restore_backup
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.errors import StorageError
from coterie.storage.files import model_file
from coterie.storage.files.secret_files import get_or_create_secret
from coterie.storage.maintenance import backups
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import models

pytestmark = pytest.mark.embedded


def run_build(db):
    builds.enqueue_build(sites.get_site(db, "default"), {"activate": True})
    dispatch.run_next_job(db)


@pytest.fixture
def site(db):
    sites.save_site(db, "default", {"keep_models": 1})
    events.record_events(
        sites.get_site(db, "default"),
        [{"user": user, "item": item} for user in "ab" for item in "xy"],
    )
    run_build(db)
    return sites.get_site(db, "default")


@pytest.fixture
def backup_path(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "backup.zip"


def restore_site(backup_path):
    restore_backup(backup_path, backup_path.parent / "restored")
    return sites.get_site(open_database(backup_path.parent / "restored"), "default")


def call_before(monkeypatch, module, name, action):
    """Call `action` once, just before the first call of `module.name`."""
    function = getattr(module, name)

    def call_action_first(*arguments, **options):
        monkeypatch.setattr(module, name, function)
        action()
        return function(*arguments, **options)

    monkeypatch.setattr(module, name, call_action_first)


def rewrite_members(backup_path, changes):
    with zipfile.ZipFile(backup_path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(backup_path, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def test_secrets_and_unfinished_imports_are_restored_with_private_permissions(site, backup_path):
    secrets = {name: get_or_create_secret(site.db, name) for name in ("hash.key", "other.key")}
    import_jobs.enqueue_import(site, {"kind": "events"}, [b"user,item\nc,x\n"])
    assert backups.write_backup(site.db.data_directory, backup_path) == []
    assert list(backup_path.parent.iterdir()) == [backup_path]
    restore_backup(backup_path, backup_path.parent / "restored")
    assert {path.stat().st_mode & 0o77 for path in backup_path.parent.rglob("*")} == {0}
    db = open_database(backup_path.parent / "restored")
    assert {name: get_or_create_secret(db, name) for name in secrets} == secrets
    assert dispatch.run_next_job(db)
    assert sites.get_site(db, "default").events == 5


@pytest.mark.parametrize(
    ("step", "model_number"), [("_raise_open_file_limit", 2), ("_copy_database", 1)]
)
def test_a_backup_has_its_active_model_despite_concurrent_pruning(
    site, backup_path, monkeypatch, step, model_number
):
    call_before(monkeypatch, backups, step, lambda: run_build(site.db))
    assert backups.write_backup(site.db.data_directory, backup_path) == []
    assert not models.get_model_path(site, 1).exists()
    restored_site = restore_site(backup_path)
    assert restored_site.active_model == model_number
    assert model_file.read_model(models.get_model_path(restored_site, model_number)).item_ids == [
        "x",
        "y",
    ]


def test_a_missing_model_is_reported_and_the_events_are_backed_up(site, backup_path):
    models.get_model_path(site, 1).unlink()
    assert backups.write_backup(site.db.data_directory, backup_path) == ["models/1/1.model"]
    assert restore_site(backup_path).events == 4


def test_wal_growth_aborts_a_backup_and_keeps_the_previous_one(site, backup_path, monkeypatch):
    backups.write_backup(site.db.data_directory, backup_path)
    earlier_content = backup_path.read_bytes()
    monkeypatch.setattr(backups, "MAX_WAL_GROWTH_BYTES", 1000)
    call_before(
        monkeypatch,
        backups,
        "lock_file",
        lambda: events.record_events(site, [{"user": "c", "item": "x"}]),
    )
    with pytest.raises(StorageError, match="faster disk"):
        backups.write_backup(site.db.data_directory, backup_path)
    assert {path: path.read_bytes() for path in backup_path.parent.iterdir()} == {
        backup_path: earlier_content
    }
    backups.write_backup(site.db.data_directory, backup_path)
    assert restore_site(backup_path).events == 5


def test_invalid_paths_are_refused_and_unchanged(site, backup_path, tmp_path):
    with pytest.raises(StorageError, match="not a data directory"):
        backups.write_backup(tmp_path / "dtaa", backup_path)
    assert not (tmp_path / "dtaa").exists()
    with pytest.raises(StorageError, match="inside the data directory"):
        backups.write_backup(site.db.data_directory, site.db.data_directory / "backup.zip")
    backup_path.write_text("notes")
    with pytest.raises(StorageError, match="not a backup"):
        backups.write_backup(site.db.data_directory, backup_path)
    assert backup_path.read_text() == "notes"
    with pytest.raises(StorageError, match="not empty"):
        restore_backup(backup_path, site.db.data_directory)


def test_a_damaged_backup_restores_nothing_or_all_that_was_saved(site, backup_path, tmp_path):
    def read_files(directory):
        return {
            path.relative_to(directory): path.read_bytes()
            for path in directory.rglob("*")
            if path.is_file()
        }

    backups.write_backup(site.db.data_directory, backup_path)
    restore_backup(backup_path, tmp_path / "intact")
    intact, expected_files, refused_count = (
        backup_path.read_bytes(),
        read_files(tmp_path / "intact"),
        0,
    )
    offsets = {*range(0, len(intact), 499), *range(len(intact) - 220, len(intact), 5)}
    for offset in offsets:
        backup_path.write_bytes(
            intact[:offset] + bytes([intact[offset] ^ 0x41]) + intact[offset + 1 :]
        )
        try:
            restore_backup(backup_path, tmp_path / str(offset))
        except StorageError:
            refused_count += 1
            assert list((tmp_path / str(offset)).iterdir()) == []
        else:
            assert read_files(tmp_path / str(offset)) == expected_files
    assert refused_count > len(offsets) / 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models/1/1.model": None}, "is damaged"),
        ({backups.MANIFEST_NAME: None}, "not a backup"),
        ({backups.MANIFEST_NAME: b'{"format": 2}'}, "newer Coterie"),
        ({backups.DATABASE_FILE: b"text" * 2000}, "not a database"),
    ],
)
def test_an_incomplete_or_newer_backup_is_refused(site, backup_path, changes, message):
    backups.write_backup(site.db.data_directory, backup_path)
    rewrite_members(backup_path, changes)
    with pytest.raises(StorageError, match=message):
        restore_site(backup_path)
    assert list(backup_path.parent.glob("restored/*")) == []


def test_a_backup_of_a_newer_database_is_refused(site, backup_path, monkeypatch):
    site.db.execute("UPDATE _sqlite_migrations SET name = 'later' WHERE name = 'first_schema'")
    with monkeypatch.context() as patch:
        patch.setattr(backups, "check_schema_version", lambda *_: None)
        backups.write_backup(site.db.data_directory, backup_path)
    with pytest.raises(StorageError, match="The backup was written by a newer Coterie"):
        restore_site(backup_path)


@pytest.mark.parametrize("name", ["../../out.key", "{}/out.key", "uploads/../../../out.key"])
def test_no_member_is_written_outside_the_directory(site, backup_path, name):
    name = name.format(backup_path.parent)
    backups.write_backup(site.db.data_directory, backup_path)
    rewrite_members(
        backup_path,
        {name: b"x", backups.MANIFEST_NAME: orjson.dumps({"format": 1, "files": [name]})},
    )
    with pytest.raises(StorageError, match="does not belong"):
        restore_site(backup_path)
    assert list(backup_path.parent.rglob("out.key")) == []
