"""Erased people stay erased when their earlier events are sent again."""

import pytest

from coterie.service import clock, events, sites
from coterie.service.fields import validate_input
from coterie.service.imports import import_jobs
from coterie.service.imports.options import ImportOptions
from coterie.service.privacy import erasure, purges
from coterie.service.worker import dispatch
from coterie.storage.files import text_files
from coterie.storage.repositories import id_mapping, jobs
from coterie.storage.repositories.id_mapping import IdKind

USER = "ada-51"


@pytest.fixture(autouse=True)
def disable_purge_delay(monkeypatch):
    monkeypatch.setattr(purges, "COOLDOWN_FACTOR", 0)


def get_site(db):
    return sites.get_site(db, "default")


def run_jobs(db):
    while dispatch.run_next_job(db):
        pass


def import_text(db, text, **options):
    job = import_jobs.enqueue_import(
        get_site(db), validate_input(ImportOptions(), options), [text.encode()]
    )
    run_jobs(db)
    job = jobs.get_job(db, job.id)
    assert job.state == "succeeded", job.error
    return job.result


def post_events(db, *records):
    return events.record_events(get_site(db), [dict(event) for event in records])["accepted"]


def erase_person(db, **identifiers):
    job = erasure.erase_subject(get_site(db), **identifiers)
    run_jobs(db)
    return jobs.get_job(db, job.id).result["erased"]


def get_items(db, **identifiers):
    return [
        event["item"] for event in erasure.export_subject(get_site(db), **identifiers)["events"]
    ]


def is_stored(db, text):
    if db.is_shared:
        return any(
            text in name
            for kind in IdKind
            for name in id_mapping.read_keys_by_id(get_site(db), kind)
        )
    files = (path for path in db.data_directory.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


def format_log_line(login, path="/a", address="192.0.2.1"):
    return f'{address} - {login} [01/Jul/2026:00:00:01 +0000] "GET {path} HTTP/1.0" 200 5\n'


def test_erasures_that_share_a_purge_report_their_own_counts(db):
    post_events(db, {"user": USER, "item": "a"}, {"user": USER, "item": "b"})
    queued = [
        erasure.erase_subject(get_site(db), user=user) for user in ("nobody", USER, "unknown")
    ]
    dispatch.run_next_job(db)
    finished = [jobs.get_job(db, job.id) for job in queued]
    assert {job.state for job in finished} == {"succeeded"}
    first, second, third = (job.result["erased"] for job in finished)
    assert (second["events"], second["visitors"]) == (2, 1)
    assert first == third == dict.fromkeys(second, 0)


@pytest.mark.parametrize(
    "text",
    [
        f"user,item,time\n{USER},a,2026-01-01\n{USER},b,2026-01-02\nbob,a,2026-01-01\n",
        f"user,item\n{USER},a\n{USER},b\nbob,a\n",
        f"user,session,item\n,visit-51,a\n{USER},visit-51,b\nbob,visit-b,a\n",
        format_log_line(USER) * 2 + format_log_line(USER, "/robots.txt") + format_log_line("bob"),
    ],
    ids=["with_times", "without_times", "with_sessions", "log"],
)
@pytest.mark.parametrize("was_imported", [True, False])
def test_an_old_file_does_not_restore_an_erased_user(db, text, was_imported):
    if was_imported:
        import_text(db, text)
    assert erase_person(db, user=USER)["events"] == 2 * was_imported
    for options in {"dry_run": True}, {}:
        result = import_text(db, text, **options)
        assert result["ignored"]["erased"] == 2
        assert result["accepted"] + result["duplicates"] == 1
    assert get_site(db).events == 1
    assert not is_stored(db, USER)
    assert not is_stored(db, "visit-51")


def test_a_login_in_a_later_batch_or_an_earlier_file_erases_its_session(db, monkeypatch):
    erase_person(db, user=USER)
    monkeypatch.setattr(text_files, "CHUNK_CHARACTERS", 4096)
    filler_count = 2000
    filler = "bob,visit-b,a\n" * filler_count
    result = import_text(db, f"user,session,item\n,visit-51,a\n{filler}{USER},visit-51,b\n")
    assert (result["accepted"], result["ignored"]) == (filler_count, {"erased": 2})
    assert import_text(db, "session,item\nvisit-51,c\n")["ignored"] == {"erased": 1}


def test_an_erased_address_is_skipped_in_logs(db):
    log = format_log_line("-") + format_log_line("-", address="192.0.2.2")
    erase_person(db, ip="192.0.2.1")
    assert import_text(db, log)["ignored"] == {"erased": 1}
    assert (get_items(db, ip="192.0.2.1"), get_items(db, ip="192.0.2.2")) == ([], ["/a"])


def test_retries_are_skipped_and_later_activity_is_accepted(db):
    now = clock.now() // 1000
    earlier = [
        {"user": USER, "item": "old", "time": now - 3600},
        {"user": USER, "item": "same-second", "time": now},
        {"user": USER, "item": "clock-ahead", "time": now + 30},
        {"user": USER, "item": "no-time", "id": "event-1"},
    ]
    assert post_events(db, *earlier) == 4
    erase_person(db, user=USER)
    assert post_events(db, *earlier) == 0
    assert not is_stored(db, USER)
    later = [
        {"user": USER, "item": "no-id"},
        {"user": USER, "item": "new-id", "id": "event-2"},
        {"user": USER, "item": "new-time", "time": clock.now() // 1000 + 1},
    ]
    assert post_events(db, *earlier, *later) == 3
    assert sorted(get_items(db, user=USER)) == ["new-id", "new-time", "no-id"]


@pytest.mark.parametrize(
    ("identifiers", "expected"), [({"user": USER}, ["b"]), ({"session": "kiosk"}, [])]
)
def test_another_users_events_are_skipped_only_in_a_session_erased_whole(db, identifiers, expected):
    post_events(db, {"user": USER, "session": "kiosk", "item": "a"})
    erase_person(db, **identifiers)
    import_text(db, "user,session,item\nbob,kiosk,b\n,kiosk,c\n")
    assert get_items(db, session="kiosk") == expected


def test_tombstones_apply_to_one_site(db):
    erase_person(db, user=USER)
    sites.save_site(db, "other", {})
    event = {"user": USER, "item": "a", "time": 1_700_000_000}
    assert events.record_events(sites.get_site(db, "other"), [event])["accepted"] == 1


def test_a_request_that_began_before_an_erasure_stores_no_earlier_event(db):
    site_before_erasure = get_site(db)
    erase_person(db, user=USER)
    batch = [{"user": user, "item": "a", "time": "2026-01-01"} for user in (USER, "bob")]
    assert events.record_events(site_before_erasure, batch)["accepted"] == 1
    assert not is_stored(db, USER)
