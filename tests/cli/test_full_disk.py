import gzip
import subprocess
from contextlib import suppress

import pytest

from benchmarks.processes import list_descendants
from coterie.service import sites
from coterie.service.jobs import queue
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.migrations.schema import open_database
from coterie.storage.system import disk
from tests.client import SiteClient, ValidatingService, wait_until

DISK_FULL_MESSAGE = "disk is full"


@pytest.fixture
def data_directory(tmp_path):
    """A data directory on a separate 16 MB file system."""
    directory = tmp_path / "data"
    directory.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", directory]
    mounted = subprocess.run(command, capture_output=True, text=True, check=False)
    if mounted.returncode:
        pytest.skip(f"a tmpfs cannot be mounted: {mounted.stderr.strip()}")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def fill_disk(data_directory, free_bytes=0):
    with (data_directory / "filler").open("ab", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1 << 16))
        file.truncate(file.tell() - free_bytes)


def write_until_full(site):
    """Return the number of events acknowledged first, since the WAL file may have free space."""
    batch = [{"user": "w", "item": "x"}] * 200
    for batch_count in range(1000):
        response = site.send("POST", "/events", batch)
        if response.status != 200:
            assert response.status == 503 and DISK_FULL_MESSAGE in response.body["detail"]
            return batch_count * len(batch)
    pytest.fail("the disk never filled")


def test_a_full_disk_refuses_writes_serves_reads_and_recovers(data_directory):
    with ValidatingService(data_directory, workers=1) as service:
        site = SiteClient(service, "full")
        site.add_sessions([["x", "y"]] * 2)
        site.run_build()
        pids = list_descendants(service.process.pid)

        fill_disk(data_directory, free_bytes=300_000)
        rows = "".join(f"u{n % 50},i{n % 7}\n" for n in range(200_000))
        compressed = gzip.compress(f"user,item\n{rows}".encode())
        assert DISK_FULL_MESSAGE in site.expect_error("POST", "/imports", compressed, wait=60)

        fill_disk(data_directory)
        assert DISK_FULL_MESSAGE in site.expect_error(
            "POST", "/imports", bytes(20 << 20), status=503
        )
        event_count = 4 + write_until_full(site)
        assert DISK_FULL_MESSAGE in service.send("GET", "/readyz").body["detail"]
        assert site.get("/related", item="x")["items"][0]["id"] == "y"
        assert not list(data_directory.glob("uploads/*"))

        (data_directory / "filler").unlink()
        assert service.send("GET", "/readyz").status == 200
        assert site.get_counts()["events"] == event_count
        assert site.import_file(b"user,item\na,x\n")["accepted"] == 1
        assert list_descendants(service.process.pid) == pids


def test_a_job_records_its_error_on_a_full_disk(data_directory, monkeypatch):
    db = open_database(data_directory)
    disk.ensure_reserve(data_directory)
    site = sites.get_site(db, "default")
    job = builds.enqueue_build(site, {"activate": True})

    def overflow_disk(_):
        db.run_maintenance(after_job=True)
        fill_disk(data_directory)
        (data_directory / "more").write_bytes(bytes(1 << 16))

    monkeypatch.setitem(dispatch._JOB_HANDLERS, "build", overflow_disk)
    dispatch.run_next_job(db)
    assert DISK_FULL_MESSAGE in queue.get_job(site, job.id).error
    assert not (data_directory / "reserve").exists()


def test_a_service_started_on_a_full_disk_serves_reads_and_recovers(data_directory):
    with ValidatingService(data_directory, workers=1) as service:
        site = SiteClient(service, "full")
        site.add_sessions([["x", "y"]] * 2)
        site.run_build()
    # The last connection to close deletes the WAL and its index, which must then be recreated.
    open_database(data_directory).connection.close()
    assert not (data_directory / "coterie.db-shm").exists()
    fill_disk(data_directory)
    with ValidatingService(data_directory, workers=1, ready=False) as service:
        site.service = service
        assert site.get("/related", item="x")["items"][0]["id"] == "y"
        fill_disk(data_directory)
        event_count = 4 + write_until_full(site)
        (data_directory / "filler").unlink()
        wait_until(lambda: service.send("GET", "/readyz").status == 200)
        assert site.run_build()["number"] == 2
        assert site.get_counts()["events"] == event_count
    assert "process ended" not in service.log_path.read_text()
