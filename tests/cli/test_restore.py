"""A backup is verified, and a restore applies the erasures and revocations made after it."""

import re
import shutil
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from coterie.cli.main import main
from coterie.service import clock, events, sites
from coterie.service.privacy import erasure, purges
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.files.secret_files import get_or_create_secret
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import keys, models

USER = "ada-51"
EVENTS = [
    {"user": USER, "session": "visit-51", "item": "a", "time": 1_700_000_000},
    {"session": "visit-51", "item": "b", "time": 1_700_000_001},
    {"user": "bob", "session": "kiosk", "item": "a", "time": 1_700_000_002},
    {"user": "bob", "item": "b", "time": 1_700_000_003},
]


@pytest.fixture(autouse=True)
def disable_purge_delay(monkeypatch):
    monkeypatch.setattr(purges, "COOLDOWN_FACTOR", 0)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "backups").mkdir()
    return create_site(tmp_path / "data")


@pytest.fixture
def backup(site, tmp_path):
    path = tmp_path / "backups" / "monday.zip"
    run_command("backup", path, "--data", site.db.data_directory)
    return path


def create_site(data_directory):
    db = open_database(data_directory)
    get_or_create_secret(db, "admin.key")
    sites.save_site(db, "shop", {})
    site = sites.get_site(db, "shop")
    events.record_events(site, [dict(event) for event in EVENTS])
    with site.transaction():
        for name in "revoked", "valid":
            keys.add_key(site, name, name, name, ["read"], 0)
    return site


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == exit_code, result.output
    return result


def run_jobs(db):
    while dispatch.run_next_job(db):
        pass


def erase_and_revoke(site):
    erasure.erase_subject(site, user=USER)
    erasure.erase_subject(site, session="kiosk")
    keys.delete_key(site, keys.find_key(site.db, "revoked").id)
    run_jobs(site.db)


def run_restore(backup, output_directory, *options):
    result = run_command("restore", backup, "--data", output_directory, *options)
    return open_database(output_directory), result


def get_state(db):
    site = sites.get_site(db, "shop")
    return site.events, [key.name for key in keys.list_keys(site, 0, 10)]


def get_known_until(result):
    return datetime.fromisoformat(re.search(r"known after (\S+)\.", result.stdout)[1]).timestamp()


@pytest.mark.parametrize("source", ["original", "renamed", "moved", "newer_backup"])
def test_later_erasures_and_revocations_are_applied(site, backup, tmp_path, source):
    erased_at = clock.now() / 1000
    erase_and_revoke(site)
    site.db.close()
    data_directory, output_directory, options = site.db.data_directory, site.db.data_directory, []
    if source == "original":
        output_directory = tmp_path / "restored"
    elif source == "renamed":
        data_directory.rename(tmp_path / "data.old")
    elif source == "moved":
        options = ["--original", shutil.move(data_directory, backup.parent / "old")]
    else:
        run_command("backup", backup.with_name("tuesday.zip"), "--data", data_directory)
        shutil.rmtree(data_directory)
    db, result = run_restore(backup, output_directory, *options)
    assert get_state(db) == (1, ["valid"])
    assert "Events erased: 3. Keys revoked: 1." in result.stdout
    assert get_known_until(result) >= erased_at
    assert (
        events.record_events(sites.get_site(db, "shop"), [dict(event) for event in EVENTS])[
            "accepted"
        ]
        == 0
    )
    run_jobs(db)
    for path in output_directory.glob("coterie.db*"):
        assert USER.encode() not in path.read_bytes()


def test_another_installations_changes_are_ignored(site, backup, tmp_path):
    site.db.close()
    shutil.rmtree(site.db.data_directory)
    other = create_site(site.db.data_directory)
    erased_at = clock.now() / 1000
    erase_and_revoke(other)
    sites.delete_site(other)
    run_command("backup", backup.with_name("other.zip"), "--data", other.db.data_directory)
    db, result = run_restore(backup, tmp_path / "restored")
    assert get_state(db) == (4, ["revoked", "valid"])
    assert get_known_until(result) < erased_at


def test_activity_between_an_erasure_and_the_backup_is_restored(site, backup, tmp_path):
    erase_and_revoke(site)
    events.record_events(site, [{"user": USER, "item": "later"}])
    run_command("backup", backup.with_name("tuesday.zip"), "--data", site.db.data_directory)
    db, _ = run_restore(backup.with_name("tuesday.zip"), tmp_path / "restored")
    assert get_state(db) == (2, ["valid"])


def test_a_deleted_site_stays_deleted_unless_it_is_requested(site, backup, tmp_path):
    erase_and_revoke(site)
    run_command("backup", backup.with_name("tuesday.zip"), "--data", site.db.data_directory)
    sites.delete_site(site)
    run_jobs(site.db)
    db, result = run_restore(backup, tmp_path / "restored")
    assert (sites.list_sites(db, 10)["total"], keys.find_key(db, "valid")) == (1, None)
    assert "shop stays deleted" in result.stdout
    db, _ = run_restore(backup, tmp_path / "kept", "--keep-deleted-sites")
    assert get_state(db) == (1, [])


def test_a_replaced_admin_key_stays_replaced(site, backup, tmp_path):
    (site.db.data_directory / "admin.key").unlink()
    expected = get_or_create_secret(site.db, "admin.key")
    db, _ = run_restore(backup, tmp_path / "restored")
    assert get_or_create_secret(db, "admin.key") == expected


def test_unreadable_sources_are_reported_and_the_restore_succeeds(site, backup, tmp_path):
    site.db.close()
    (site.db.data_directory / "coterie.db").write_bytes(b"text" * 2000)
    backup.with_name("tuesday.zip").write_bytes(backup.read_bytes()[:500])
    db, result = run_restore(backup, tmp_path / "restored")
    assert get_state(db) == (4, ["revoked", "valid"])
    assert result.stderr.count("cannot be read") == 2


@pytest.mark.parametrize("corrupt", ["database", "model"])
def test_a_corrupt_backup_does_not_replace_a_valid_one(site, backup, corrupt):
    if corrupt == "model":
        builds.enqueue_build(site, {"activate": True})
        run_jobs(site.db)
        path, offset = models.get_model_path(site, 1), 100
    else:
        page = site.db.fetch_value("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
        path, offset = site.db.data_directory / "coterie.db", (page - 1) * 4096
    site.db.fetch_all("PRAGMA wal_checkpoint(TRUNCATE)")
    site.db.close()
    with closing(path.open("r+b")) as file:
        file.seek(offset)
        file.write(bytes(4096))
    expected = {backup: backup.read_bytes()}
    result = run_command("backup", backup, "--data", site.db.data_directory, exit_code=1)
    assert "failed verification" in result.stderr
    assert corrupt in result.stderr
    assert {path: path.read_bytes() for path in backup.parent.iterdir()} == expected
