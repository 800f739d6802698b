import pytest

from coterie.service import clock
from coterie.service.imports import import_jobs, undo
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.repositories import (
    event_imports,
    events,
    id_mapping,
    jobs,
    sites,
    suppressions,
)

ROW_COUNT = 3000
LOG = "".join(
    f'192.0.2.{index % 200} - - [01/Mar/2026:10:00:00 +0000] "GET {path} HTTP/1.1" 200 5\n'
    for index, path in enumerate(["/robots.txt", *(f"/page-{n}" for n in range(ROW_COUNT))])
).encode()


class KilledError(BaseException):
    pass


def start_import(site, content=LOG):
    return import_jobs.enqueue_import(site, {"kind": "events"}, [content])


def call_on_second_insert(monkeypatch, action):
    insert, calls = events.insert_event_rows, []

    def insert_and_count(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            action()
        return insert(*arguments)

    monkeypatch.setattr(events, "insert_event_rows", insert_and_count)


def raise_error(error):
    raise error


def assert_is_empty(site):
    assert site.db.fetch_value("SELECT count(*) FROM events") == 0
    assert site.db.fetch_value("SELECT count(*) FROM robot_days") == 0
    assert sites.get_site_by_key(site.db, site.key).events == 0
    assert id_mapping.count_ids(site) == (0, 0)


def run_after_kill(db):
    db.execute("UPDATE jobs SET lease_until = 0")
    assert dispatch.run_next_job(db)


@pytest.fixture
def site(db):
    return sites.find_site(db, "default")


def test_a_failed_import_leaves_nothing(db, site, monkeypatch):
    job = start_import(site)
    call_on_second_insert(monkeypatch, lambda: raise_error(MemoryError))
    dispatch.run_next_job(db)
    assert jobs.find_job(site, job.id).state == "failed"
    assert_is_empty(site)


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_a_killed_import_ends_with_all_rows_or_none(db, site, monkeypatch, is_cancelled):
    job = start_import(site)
    call_on_second_insert(monkeypatch, lambda: raise_error(KilledError))
    with pytest.raises(KilledError):
        dispatch.run_next_job(db)
    assert 0 < sites.get_site_by_key(db, site.key).events < ROW_COUNT
    if not is_cancelled:
        run_after_kill(db)
        result = jobs.find_job(site, job.id).result
        assert (result["accepted"], result["duplicates"]) == (ROW_COUNT, 0)
        return
    jobs.cancel_job(db, job, clock.now())
    with monkeypatch.context() as patch:
        patch.setattr(event_imports, "remove_robot_days", lambda *_: raise_error(KilledError))
        with pytest.raises(KilledError):
            run_after_kill(db)
    run_after_kill(db)
    assert jobs.find_job(site, job.id).state == "cancelled"
    assert_is_empty(site)


def test_a_robot_mark_is_removed_with_its_last_import(db, site):
    imported = [start_import(site), start_import(site)]
    while dispatch.run_next_job(db):
        pass
    for job, expected_count in zip(imported, (1, 0), strict=True):
        undo.start_undo(site, jobs.find_job(site, job.id))
        dispatch.run_next_job(db)
        assert db.fetch_value("SELECT count(*) FROM robot_days") == expected_count
    assert_is_empty(site)


def test_files_that_an_earlier_release_imported_are_recognised(db, site):
    text = b"user,item\na,x\nb,y\n"
    start_import(site, text)
    dispatch.run_next_job(db)
    db.execute(
        "INSERT INTO event_files "
        "SELECT site, digest, first_arrival, received, end_arrival FROM event_imports"
    )
    db.execute("DELETE FROM event_imports")
    for content, expected in (text, (0, 2)), (text + b"c,z\n", (1, 2)):
        job = start_import(site, content)
        dispatch.run_next_job(db)
        result = jobs.find_job(site, job.id).result
        assert (result["accepted"], result["duplicates"]) == expected


def test_an_interrupted_undo_still_suppresses_the_imported_items(db, site, monkeypatch):
    job = start_import(site, b"user,item\na,x\nb,x\na,y\nb,y\n")
    dispatch.run_next_job(db)
    builds.enqueue_build(sites.find_site(db, "default"), {"activate": True})
    dispatch.run_next_job(db)
    undo.start_undo(site, jobs.find_job(site, job.id))
    with monkeypatch.context() as patch:
        patch.setattr(event_imports, "remove_robot_days", lambda *_: raise_error(KilledError))
        with pytest.raises(KilledError):
            dispatch.run_next_job(db)
    run_after_kill(db)
    assert len(suppressions.read_suppressed_since(site, 0, 1)) == 2
    assert_is_empty(site)
