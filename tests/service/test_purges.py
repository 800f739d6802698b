"""Purges, with the test running each job itself."""

import shutil

import pytest

from coterie.core.communities.membership import get_mined_visitor_keys
from coterie.core.ingestion.records.times import DAY_MS
from coterie.service import clock, events, sites
from coterie.service.fields import validate_input
from coterie.service.imports import import_jobs
from coterie.service.imports.options import ImportOptions
from coterie.service.models.recipes import RecipeSchema
from coterie.service.privacy import erasure, model_redaction, purges, retention
from coterie.service.training import builds
from coterie.service.usage import loading
from coterie.service.worker import dispatch
from coterie.storage.maintenance import expiry, unused_ids
from coterie.storage.repositories import event_imports, id_mapping, jobs, table_rows
from coterie.storage.repositories import events as stored_events
from coterie.storage.repositories.id_mapping import IdKind


@pytest.fixture
def site(db, monkeypatch):
    monkeypatch.setattr(purges, "COOLDOWN_FACTOR", 0)
    return sites.get_site(db, "default")


def run_jobs(db):
    while dispatch.run_next_job(db):
        pass


def enqueue_import(site, text):
    return import_jobs.enqueue_import(site, validate_input(ImportOptions(), {}), [text.encode()])


def is_on_disk(db, text):
    return any(
        text.encode() in path.read_bytes()
        for path in db.data_directory.rglob("*")
        if path.is_file()
    )


def read_all_ids(site):
    return {name for kind in IdKind for name in id_mapping.read_keys_by_id(site, kind)}


def count_events(site):
    count = site.db.fetch_value("SELECT count(*) FROM events")
    assert sites.get_site(site.db, site.name).events == count
    return count


EVENTS_CSV = "user,session,item\n,visit-ada,a\nada-51,visit-ada,b\nbob,visit-bob,c\n"


def test_an_import_queued_before_an_erasure_does_not_restore_the_user(db, site):
    early = erasure.erase_subject(site, user="somebody")
    job = enqueue_import(site, EVENTS_CSV)
    purge = erasure.erase_subject(site, user="ada-51")
    assert early.id < job.id < purge.id
    run_jobs(db)
    result = jobs.get_job(db, job.id).result
    assert (result["accepted"], result["ignored"], result["rows"]) == (1, {"erased": 2}, 3)
    assert count_events(site) == 1
    assert read_all_ids(site) == {"bob", "visit-bob", "c", "view"}
    assert not is_on_disk(db, "ada-51")
    assert not is_on_disk(db, "visit-ada")


def test_a_session_linked_by_one_queued_file_is_skipped_in_the_next(db, site):
    enqueue_import(site, "user,session,item\nada,visit,a\n")
    enqueue_import(site, "session,item\nvisit,b\n")
    erasure.erase_subject(site, user="ada")
    run_jobs(db)
    assert count_events(site) == 0


def test_an_import_that_holds_the_users_key_stores_no_orphan(db, site, monkeypatch):
    intern = id_mapping.intern_ids_in_batches

    def call_and_erase(site, kind, values):
        keys = intern(site, kind, values)
        if kind is IdKind.USER:
            erasure.erase_subject(site, user="ada-51")
        return keys

    monkeypatch.setattr(id_mapping, "intern_ids_in_batches", call_and_erase)
    enqueue_import(site, EVENTS_CSV)
    run_jobs(db)
    assert count_events(site) == 1
    assert not is_on_disk(db, "ada-51")
    assert not is_on_disk(db, "visit-ada")


def test_a_model_that_was_being_built_during_an_erasure_is_purged_too(db, site, monkeypatch):
    fans = [f"fan-{n}" for n in range(12)]
    rows = [(user, item) for user in ("ada-51", *fans) for item in "ab"]
    events.record_events(site, [{"user": user, "item": item} for user, item in rows])
    load = loading.load_build_data

    def call_and_erase(*arguments, **options):
        monkeypatch.setattr(loading, "load_build_data", load)
        loaded = load(*arguments, **options)
        erasure.erase_subject(site, user="ada-51")
        return loaded

    def get_member_keys():
        [(_, model)] = model_redaction.iterate_stored_models(site, [])
        return set(get_mined_visitor_keys(model, 0).tolist())

    monkeypatch.setattr(loading, "load_build_data", call_and_erase)
    builds.enqueue_build(site, validate_input(RecipeSchema(), {}))
    dispatch.run_next_job(db)
    assert len(get_member_keys()) == 13
    run_jobs(db)
    assert get_member_keys() == set(id_mapping.find_keys(site, IdKind.USER, fans).tolist())


def test_what_is_sent_after_an_erasure_is_kept(db, site):
    events.record_events(site, [{"user": "ada-51", "item": "old"}])
    erasure.erase_subject(site, user="ada-51")
    events.record_events(site, [{"user": "ada-51", "item": "new"}])
    enqueue_import(site, f"user,item,time\nada-51,a,{clock.now() // 1000 + 1}\n")
    run_jobs(db)
    exported_events = erasure.export_subject(site, user="ada-51")["events"]
    assert sorted(event["item"] for event in exported_events) == ["a", "new"]


def test_erasures_share_a_purge_that_has_not_begun(db, site):
    queued = [erasure.erase_subject(site, user=f"user-{n}") for n in range(5)]
    dispatch.run_next_job(db)
    assert {jobs.get_job(db, job.id).state for job in queued} == {"succeeded"}


def test_an_id_that_is_interned_during_a_sweep_is_kept(db, site):
    events.record_events(site, [{"user": "ada-51", "item": item} for item in ("reused", "unused")])
    erasure.erase_subject(site, user="ada-51")
    with unused_ids.track_interned_ids(site):
        unused = unused_ids.find_unused_keys(site, lambda: None)
        events.record_events(site, [{"user": "bob", "item": "reused"}])
        unused_ids.delete_unused_ids(site, unused, lambda: None)
    assert read_all_ids(site) == {"bob", "reused", "view"}


@pytest.mark.embedded
def test_a_purge_on_a_full_disk_fails_and_is_retried(db, site, monkeypatch):
    events.record_events(site, [{"user": "ada-51", "item": "a"}])
    job = erasure.erase_subject(site, user="ada-51")
    with monkeypatch.context() as patch:
        full_disk = shutil.disk_usage(db.data_directory)._replace(free=1000)
        patch.setattr(shutil, "disk_usage", lambda _: full_disk)
        run_jobs(db)
    assert "Free some space" in jobs.get_job(db, job.id).error
    retention.enqueue_due_purges(db)
    assert jobs.count_jobs(site) == 1
    monkeypatch.setattr(retention, "RETRY_MS", -1000)
    for _ in range(2):
        retention.enqueue_due_purges(db)
        run_jobs(db)
    assert [job.state for job in jobs.list_jobs(site, 100, 100)] == ["succeeded", "failed"]
    assert not is_on_disk(db, "ada-51")


@pytest.mark.embedded
def test_a_purge_that_dies_before_rewriting_the_database_is_completed(db, site, monkeypatch):
    events.record_events(site, [{"user": "ada-51", "item": "a"}])
    job = erasure.erase_subject(site, user="ada-51")

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(db, "vacuum", interrupt)
        run_jobs(db)
    assert is_on_disk(db, "ada-51")
    run_jobs(db)
    assert jobs.get_job(db, job.id).state == "succeeded"
    assert not is_on_disk(db, "ada-51")


def test_old_events_expire_with_their_ids_after_each_import(db, site, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_PER_BATCH", 7)
    now = clock.now() // 1000
    rows = [f"regular,item-{age},{now - age * 86_400 - 43_200}\n" for age in range(60)]
    text = "user,item,time\n" + "".join(rows) + f"gone,item-0,{now - 99 * 86_400}\n"
    enqueue_import(site, text)
    retention.enqueue_due_purges(db)
    run_jobs(db)
    assert count_events(site) == 61
    sites.save_site(db, "default", {"retention_days": 30})
    for _ in range(2):
        retention.enqueue_due_purges(db)
        run_jobs(db)
        assert count_events(site) == 30
        assert read_all_ids(site) == {"regular", "view", *(f"item-{age}" for age in range(30))}
        assert jobs.list_jobs(site, 100, 1)[0].result["stall_seconds"] == 0
        retention.enqueue_due_purges(db)
        assert not dispatch.run_next_job(db)
        enqueue_import(site, text)
        run_jobs(db)
    retention.enqueue_due_purges(db)
    run_jobs(db)
    monkeypatch.setattr(clock, "now", lambda: now * 1000 + 2 * DAY_MS)
    retention.enqueue_due_purges(db)
    run_jobs(db)
    assert count_events(site) == 28


def test_what_a_slow_request_writes_to_a_deleted_site_is_removed_too(db, site, monkeypatch):
    monkeypatch.setattr(table_rows, "ROWS_PER_DELETE", 2)
    enqueue_import(site, EVENTS_CSV)
    run_jobs(db)
    sites.delete_site(site)
    run_jobs(db)
    retention.enqueue_due_purges(db)
    assert not dispatch.run_next_job(db)
    enqueue_import(site, EVENTS_CSV)
    run_jobs(db)
    retention.enqueue_due_purges(db)
    run_jobs(db)
    assert not any(len(page["time"]) for page in stored_events.iterate_event_pages(site))
    assert not is_on_disk(db, "ada-51")
    assert not is_on_disk(db, "visit-ada")


def test_a_write_during_site_deletion_is_deleted_too(db, site, monkeypatch):
    enqueue_import(site, EVENTS_CSV)
    run_jobs(db)
    delete_in_batches = table_rows.delete_in_batches

    def delete_and_write(site, table, *arguments):
        row_count = delete_in_batches(site, table, *arguments)
        if table.name == "events":
            monkeypatch.setattr(table_rows, "delete_in_batches", delete_in_batches)
            events.record_events(site, [{"user": "ada-51", "item": "a"}])
        return row_count

    monkeypatch.setattr(table_rows, "delete_in_batches", delete_and_write)
    sites.delete_site(site)
    run_jobs(db)
    retention.enqueue_due_purges(db)
    run_jobs(db)
    assert db.fetch_value("SELECT count(*) FROM events") == 0


def test_robot_days_expire_although_no_event_does(db, site):
    sites.save_site(db, "default", {"retention_days": 30})
    today = clock.now() // DAY_MS
    for day in today, today - 40:
        event_imports.add_robot_days(site, 1, [("address", "hash", day)])
        retention.enqueue_due_purges(db)
        run_jobs(db)
    assert db.fetch_all("SELECT day FROM robot_days") == [(today,)]
