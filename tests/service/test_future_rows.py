from datetime import UTC, datetime

import pytest

from coterie.core.ingestion.records.events import build_event_batch
from coterie.service import clock
from coterie.service.imports import import_jobs
from coterie.service.usage import loading
from coterie.service.worker import dispatch
from coterie.storage.repositories import events, jobs, sites


@pytest.mark.parametrize(("last_date", "expected"), [("13/01/2026", 0), ("01/13/2026", 1)])
def test_the_files_date_order_decides_what_is_in_the_future(db, monkeypatch, last_date, expected):
    now = int(datetime(2026, 6, 1, tzinfo=UTC).timestamp() * 1000)
    monkeypatch.setattr(clock, "now", lambda: now)
    site = sites.find_site(db, "default")
    text = f"user,item,time\na,x,12/01/2026\nb,x,{last_date}\n"
    job = import_jobs.enqueue_import(site, {"kind": "events"}, [text.encode()])
    dispatch.run_next_job(db)
    result = jobs.find_job(site, job.id).result
    assert (result["accepted"], result["rejected"]) == (2 - expected, expected)


def test_builds_skip_future_events_that_an_earlier_release_stored(db):
    site, now = sites.find_site(db, "default"), clock.now()
    stored = [{"user": "a", "item": "x", "type": "view", "time": time} for time in (now, 2 * now)]
    with site.transaction():
        events.add_events(site, build_event_batch(stored), now)
    loaded = loading.load_build_data(site)
    assert loaded.usage.time.tolist() == [now]
    assert loaded.ignored["events_in_the_future"] == 1
