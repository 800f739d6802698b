import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.processes import list_children, list_descendants, list_processes
from coterie.cli.server.web_server import THREAD_COUNT
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.repositories import jobs
from tests.client import SiteClient, ValidatingService, wait_until


def find_log_entries(service, message):
    lines = service.log_path.read_text().splitlines()
    return [line for line in map(json.loads, lines) if line["message"] == message]


def test_the_admin_key_and_the_data_survive_a_restart(isolated_service):
    assert stat.S_IMODE((isolated_service.data_directory / "admin.key").stat().st_mode) == 0o600
    SiteClient(isolated_service, "kept").add_sessions([["x", "y"]] * 2)
    SiteClient(isolated_service, "kept").run_build()
    isolated_service.process.terminate()
    assert isolated_service.process.wait() == 0
    with ValidatingService(isolated_service.data_directory, workers=1, key=None) as restarted:
        assert restarted.key == isolated_service.key
        assert SiteClient(restarted, "kept").get_feature_sets() == {frozenset("xy")}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_supervisor(isolated_service, signal_number):
    pids = list_descendants(isolated_service.process.pid)
    assert len(pids) == 3
    isolated_service.process.send_signal(signal_number)
    wait_until(lambda: not list_processes().keys() & pids)


def test_a_killed_web_server_is_restarted(isolated_service):
    (arbiter,) = list_children(isolated_service.process.pid, "children web")
    workers = list_children(arbiter)
    os.kill(arbiter, signal.SIGKILL)
    wait_until(lambda: not list_processes().keys() & workers)
    assert isolated_service.send("GET", "/healthz").status == 200


def test_an_import_resumes_after_a_stop_and_after_a_kill(isolated_service):
    site = SiteClient(isolated_service)
    rows = "".join(
        f"u{n % 9001},i{n % 7},{1_700_000_000 + n % 3 if n % 3 else ''}\n" for n in range(900_000)
    )
    job = site.post("/imports", f"user,item,time\n{rows}".encode())
    for signal_number in signal.SIGTERM, signal.SIGKILL:
        before = site.get_counts()["events"]
        wait_until(lambda: site.get_counts()["events"] > before)  # noqa: B023
        (worker,) = list_children(isolated_service.process.pid, "children jobs")
        os.kill(worker, signal_number)
        wait_until(lambda: worker not in list_processes())  # noqa: B023
        assert site.get_counts()["events"] < 900_000
    result = site.get(f"/jobs/{job['id']}", wait=120)["result"]
    assert (result["accepted"], result["duplicates"]) == (900_000, 0)
    assert site.run_build()["counted"]["events"] == 900_000
    assert jobs.get_job(SqliteDatabase(isolated_service.data_directory), job["id"]).attempt == 2
    assert [line["status"] for line in find_log_entries(isolated_service, "process ended")] == [
        0,
        -9,
    ]


def test_restarts_back_off_exponentially(isolated_service):
    for _ in range(4):
        (worker,) = wait_until(lambda: list_children(isolated_service.process.pid, "children jobs"))
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: worker not in list_processes())  # noqa: B023
        wait_until(lambda: not SqliteDatabase(isolated_service.data_directory).has_job_worker())
        assert isolated_service.send("GET", "/readyz").status == 200
    wait_until(lambda: len(find_log_entries(isolated_service, "process ended")) == 4)
    delays = [
        line["restart_seconds"] for line in find_log_entries(isolated_service, "process ended")
    ]
    assert 0 < delays[1] < delays[2] < delays[3]


def test_a_second_service_shares_the_directory_and_takes_over_the_jobs(isolated_service):
    wait_until(lambda: SqliteDatabase(isolated_service.data_directory).has_job_worker())
    with ValidatingService(isolated_service.data_directory, workers=1, key=None) as second:
        site = SiteClient(second)
        site.add_sessions([["x", "y"]] * 2)
        assert SiteClient(isolated_service, site.name).get_counts()["events"] == 4
        isolated_service.process.terminate()
        assert isolated_service.process.wait() == 0
        assert site.run_build()["number"] == 1


def test_waiting_requests_do_not_exhaust_the_thread_pool(isolated_service):
    site = SiteClient(isolated_service)
    (worker,) = list_children(isolated_service.process.pid, "children jobs")
    os.kill(worker, signal.SIGSTOP)
    with ThreadPoolExecutor(2 * THREAD_COUNT) as pool:
        try:
            job = site.post("/imports", b"user,item\na,b\n")
            futures = [
                pool.submit(site.send, "GET", f"/jobs/{job['id']}", wait=120)
                for _ in range(2 * THREAD_COUNT)
            ]
            wait_until(lambda: sum(future.done() for future in futures) > THREAD_COUNT)
            assert isolated_service.send("GET", "/healthz").status == 200
        finally:
            os.kill(worker, signal.SIGCONT)
    assert {future.result().status for future in futures} == {200, 202}


def test_shutdown_completes_waiting_requests(isolated_service):
    site = SiteClient(isolated_service)
    (worker,) = list_children(isolated_service.process.pid, "children jobs")
    os.kill(worker, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            future = pool.submit(site.send, "POST", "/builds", wait=120)
            wait_until(lambda: site.get("/jobs")["total"])
            isolated_service.process.terminate()
            assert future.result().status == 202
        finally:
            os.kill(worker, signal.SIGCONT)
