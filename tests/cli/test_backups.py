import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tests.cli.test_commands import run_coterie
from tests.client import SiteClient, ValidatingService, get_ids, wait_until


def test_a_backup_taken_under_load_serves_the_same_responses(isolated_service, tmp_path):
    idle, busy = SiteClient(isolated_service, "quiet"), SiteClient(isolated_service, "busy")
    for site in idle, busy:
        site.add_sessions([["x", "y", "z"], ["x", "y"], ["v", "w"]] * 3)
        site.update_settings(keep_models=1)
        site.run_build()
    idle.import_file('192.0.2.1 - - [20/May/2026:12:00:00 +0000] "GET /a HTTP/1.1" 200 5\n')
    idle.post("/events", [{"user": user, "item": item} for user in "ab" for item in ("/a", "v")])
    idle.run_build()
    queries = {"": {}, "/communities": {}, "/recommendations": {"ip": "192.0.2.1"}}
    responses = [idle.get(route, **query) for route, query in queries.items()]
    assert "/a" not in get_ids(responses[-1]["items"])
    stop, acknowledged = threading.Event(), []

    def create_batch(number):
        return [{"id": f"{number}{item}", "user": f"u{number}", "item": item} for item in "xyz"]

    def write_events():
        for number in count():
            busy.post("/events", create_batch(number))
            acknowledged.append(number)
            if stop.wait(0.005):
                return

    def build_models():
        while not stop.is_set():
            busy.run_build()

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(write_events), pool.submit(build_models)]
        try:
            before = wait_until(lambda: acknowledged.copy())
            backup_result = run_coterie(
                "backup", tmp_path / "backup.zip", data=isolated_service.data_directory
            )
        finally:
            stop.set()
    assert [future.result() for future in futures] == [None, None]
    assert (backup_result.returncode, backup_result.stderr) == (0, "")
    assert run_coterie("restore", tmp_path / "backup.zip", data=tmp_path / "copy").returncode == 0

    with ValidatingService(tmp_path / "copy", workers=1, key=None) as copy:
        assert copy.key == isolated_service.key
        idle, busy = SiteClient(copy, "quiet"), SiteClient(copy, "busy")
        assert [idle.get(route, **query) for route, query in queries.items()] == responses
        batch_count, remainder = divmod(busy.get_counts()["events"] - 21, 3)
        assert (remainder, batch_count >= len(before)) == (0, True)
        busy.post(
            "/events", [event for number in range(batch_count) for event in create_batch(number)]
        )
        assert busy.get_counts()["events"] == 21 + 3 * batch_count
        wait_until(lambda: all(job["finished"] for job in busy.get("/jobs")["jobs"]))
        assert busy.get("/popular")["model"] == busy.get()["active_model"]
        assert "damaged model" not in copy.log_path.read_text()
