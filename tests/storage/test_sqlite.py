import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from coterie.service.model_cache.cache import ModelCache
from coterie.service.readiness import ReadinessProbe
from coterie.storage.backends.sqlite import SqliteDatabase, has_wal_reset_fix
from coterie.storage.errors import StorageError
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import sites
from coterie.storage.system.locks import lock_file

pytestmark = pytest.mark.embedded


def test_concurrent_opens_migrate_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda _: sites.count_sites(open_database(tmp_path / "data")), range(8))
    assert list(counts) == [1] * 8


def test_only_the_owner_can_read_the_data(db):
    assert stat.S_IMODE(db.data_directory.stat().st_mode) == 0o700
    modes = {stat.S_IMODE(path.stat().st_mode) for path in db.data_directory.glob("*.db*")}
    assert modes == {0o600}


def test_a_newer_format_is_refused(db):
    db.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('coterie', 'later')")
    with pytest.raises(StorageError, match="newer Coterie"):
        open_database(db.data_directory)


def test_a_damaged_database_is_refused(tmp_path):
    (tmp_path / "coterie.db").write_text("not a database" * 100)
    with pytest.raises(StorageError, match="cannot be opened"):
        open_database(tmp_path)


def test_a_damaged_page_is_a_storage_error_and_makes_a_worker_unready(db):
    assert ReadinessProbe(db, ModelCache()).find_faults(kernels_loaded=True) == []
    page = db.fetch_value("SELECT rootpage FROM sqlite_master WHERE name = 'sites'")
    page_size = db.fetch_value("PRAGMA page_size")
    db.connection.close()
    with (db.data_directory / "coterie.db").open("r+b") as file:
        file.seek((page - 1) * page_size)
        file.write(b"\xff" * page_size)
    probe = ReadinessProbe(SqliteDatabase(db.data_directory), ModelCache())
    kernel_fault, database_fault = probe.find_faults(kernels_loaded=False)
    assert "kernels" in kernel_fault and "database cannot be read" in database_fault


def test_a_constraint_violation_rolls_back_the_transaction(db):
    with pytest.raises(sqlite3.IntegrityError), db.transaction():
        db.execute("INSERT INTO sites (name) VALUES ('a')")
        db.execute("INSERT INTO sites (name) VALUES ('a')")
    assert sites.count_sites(db) == 1


def test_batches_cover_every_row_once(db):
    rows = list(range(12_345))
    assert [row for batch in db.iterate_batches(len(rows)) for row in rows[batch]] == rows


def test_versions_with_the_wal_reset_fix_are_recognised():
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    affected = [(3, 40, 1), (3, 44, 5), (3, 46, 1), (3, 50, 6), (3, 51, 2)]
    assert list(filter(has_wal_reset_fix, fixed + affected)) == fixed


@pytest.mark.parametrize(("version", "is_serialised"), [((3, 40, 1), True), ((3, 51, 3), False)])
def test_checkpoints_exclude_commits_on_an_affected_sqlite(
    tmp_path, monkeypatch, version, is_serialised
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr("coterie.storage.backends.sqlite.CHECKPOINT_BYTES", 0)
    db = open_database(tmp_path)
    timeout = 0.3 if is_serialised else 30
    with ThreadPoolExecutor(1) as pool:
        with db.transaction():
            checkpoint = pool.submit(db.run_maintenance, after_job=False)
            assert bool(wait([checkpoint], timeout).not_done) == is_serialised
        checkpoint.result()
        with lock_file(tmp_path / "checkpoint.lock"):
            autocommit = pool.submit(db.execute, "UPDATE sites SET events = 0")
            assert bool(wait([autocommit], timeout).not_done) == is_serialised
        assert autocommit.result() == 1
