"""Several nodes on one PostgreSQL. `--postgres` runs the other suites on them."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException

import pytest

from benchmarks.postgres import PostgresServer, start_node
from benchmarks.processes import list_descendants
from coterie.storage.connection import DATABASE_URL_VARIABLE, open_shared_database, open_store
from coterie.storage.errors import StorageError
from coterie.storage.files import replication
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import models, sites
from tests.client import SiteClient, ValidatingNodes, get_ids, wait_until

ROW_COUNT = 150_000


@pytest.fixture(scope="module")
def server(postgres):
    """A separate server, because a test restarts it."""
    with PostgresServer() as restartable_server:
        yield restartable_server


@pytest.fixture(scope="module")
def nodes(server, tmp_path_factory):
    with ValidatingNodes(tmp_path_factory.mktemp("nodes"), server.create_database()) as running:
        yield running


def create_node_clients(nodes, site):
    return [SiteClient(api, site.name) for api in nodes.api_nodes]


def find_files_containing(nodes, text):
    matches = []
    for node in *nodes.api_nodes, *nodes.job_nodes:
        for path in node.data_directory.rglob("*"):
            with suppress(OSError):
                if text.encode() in path.read_bytes():
                    matches.append(path)
    return matches


def test_a_change_on_one_node_is_visible_in_the_next_request_on_another(nodes):
    first, second = create_node_clients(nodes, SiteClient(nodes))
    first.add_sessions([["a", "b", "c"]] * 3)
    key = first.create_key("read")
    reader = second.copy_with_key(key["key"])
    for number in 1, 2:
        first.run_build()
        assert reader.get("/related", item="a")["model"] == number
    first.post("/models/1/activate")
    first.post("/items", {"id": "b", "hidden": True})
    response = reader.get("/related", item="a")
    assert (response["model"], get_ids(response["items"])) == (1, ["c"])
    first.send("DELETE", f"/keys/{key['id']}")
    reader.expect_error("GET", status=401)


def test_nodes_share_the_hash_key_and_delete_uploads(nodes):
    first, second = create_node_clients(nodes, SiteClient(nodes))
    first.import_file("user,item\n203.0.113.5,a\n")
    assert len(second.get("/user/export", ip="203.0.113.5")["events"]) == 1
    wait_until(lambda: not find_files_containing(nodes, "203.0.113.5"))
    with closing(nodes.open_database()) as db:
        wait_until(lambda: not db.fetch_all("SELECT 1 FROM files WHERE name LIKE 'uploads/%'"))


def test_an_erasure_reaches_every_model_replica(nodes):
    site = SiteClient(nodes)
    site.post(
        "/events", [{"user": user, "item": item} for user in "xy" for item in ("a", "/p-77c1")]
    )
    site.run_build()
    for client in create_node_clients(nodes, site):
        assert get_ids(client.get("/related", item="a")["items"]) == ["/p-77c1"]
    assert len(find_files_containing(nodes, "/p-77c1")) >= 2
    for user in "xy":
        assert site.send("DELETE", "/user", user=user, wait=60).status == 200
    wait_until(lambda: not find_files_containing(nodes, "/p-77c1"))
    clients = create_node_clients(nodes, site)
    assert [client.get("/popular")["model"] for client in clients] == [1, 1]


def test_a_damaged_replica_is_fetched_again(nodes):
    site = SiteClient(nodes)
    site.add_sessions([["a", "b"]] * 2)
    site.run_build()
    with closing(nodes.open_database()) as db:
        site_row = sites.find_site(db, site.name)
        path = replication.fetch_file(db, models.get_model_path(site_row, 1))
        mtime_ns = path.stat().st_mtime_ns
        path.write_bytes(b"")
        os.utime(path, ns=(mtime_ns, mtime_ns))
        assert list(models.load_model(site_row, 1).item_ids) == ["a", "b"]


def test_writers_blocked_on_one_site_do_not_block_other_sites(nodes):
    busy, other = SiteClient(nodes.api_nodes[0]), SiteClient(nodes.api_nodes[0])
    with closing(nodes.open_database()) as db, ThreadPoolExecutor(10) as pool:
        with sites.find_site(db, busy.name).transaction():
            event = {"user": "u", "item": "a"}
            writes = [pool.submit(busy.post, "/events", event) for _ in range(10)]
            wait_until(lambda: db.fetch_all("SELECT 1 FROM pg_locks WHERE NOT granted"))
            assert [other.post("/events", event)["accepted"] for _ in range(20)] == [1] * 20
        assert [write.result()["accepted"] for write in writes] == [1] * 10


def test_a_node_rejects_a_data_directory_with_a_sqlite_database(server, tmp_path, monkeypatch):
    open_database(tmp_path)
    monkeypatch.setenv(DATABASE_URL_VARIABLE, server.create_database())
    with pytest.raises(StorageError, match="has a SQLite database"):
        open_store(tmp_path)


@contextmanager
def write_continuously(nodes, site):
    """Post events in a thread, retrying each on failure. Yields the acknowledged event ids."""
    done, acknowledged = threading.Event(), []

    def post_events():
        for number in itertools.count():
            event = {"user": "live", "item": "a", "id": number}
            while not done.is_set() and number not in acknowledged[-1:]:
                with suppress(OSError, HTTPException):
                    status = nodes.send_unvalidated("POST", f"{site.path}/events", event).status
                    acknowledged.extend(
                        [number] if status == 200 else [] if status == 503 else [status]
                    )
            if done.is_set():
                return

    writer = threading.Thread(target=post_events)
    writer.start()
    try:
        yield acknowledged
    finally:
        done.set()
        writer.join()


def kill_nodes(nodes, server):
    """Kill the job nodes and one API node, and restart each with an empty data directory."""
    for group, role in (nodes.job_nodes, "jobs"), (nodes.api_nodes[1:], "api"):
        for node in group:
            for pid in node.process.pid, *list_descendants(node.process.pid):
                os.kill(pid, signal.SIGKILL)
            node.process.communicate()
            directory = node.data_directory.with_name(f"{node.data_directory.name}-new")
            vars(node).update(vars(start_node(directory, nodes.database_url, role)))


def crash_database(nodes, server):
    server.stop("immediate")
    assert "cannot be reached" in nodes.send("GET", "/readyz").body["detail"]
    assert nodes.send_unvalidated("GET", "/console/sign-in").status == 503
    server.start()


@pytest.mark.parametrize("fault", [kill_nodes, crash_database])
def test_nodes_recover_from_a_fault_under_load_without_data_loss(nodes, server, fault):
    site, imported = SiteClient(nodes), SiteClient(nodes)
    rows = "".join(f"u{n % 9001},i{n % 7},{1_700_000_000 + n}\n" for n in range(ROW_COUNT))
    with write_continuously(nodes, site) as acknowledged:
        job = imported.post("/imports", f"user,item,time\n{rows}".encode())
        wait_until(lambda: acknowledged and imported.get_counts()["events"])
        fault(nodes, server)
        previous_count = len(acknowledged)
        wait_until(lambda: len(acknowledged) > previous_count + 10)
    wait_until(lambda: all(api.send("GET", "/readyz").status == 200 for api in nodes.api_nodes))
    assert acknowledged == list(range(len(acknowledged)))
    stored = [int(event["id"]) for event in site.get("/user/export", user="live")["events"]]
    assert sorted(stored)[: len(acknowledged)] == acknowledged
    assert len(stored) - len(acknowledged) in (0, 1)
    assert imported.get(f"/jobs/{job['id']}", wait=120)["result"]["accepted"] == ROW_COUNT
    assert imported.run_build()["counted"]["events"] == ROW_COUNT
    with closing(nodes.open_database()) as db:
        assert db.fetch_value("SELECT attempt FROM jobs WHERE id = $1", (job["id"],)) == 2


def test_a_bad_url_or_a_newer_format_is_explained_without_the_password(server, tmp_path):
    with pytest.raises(StorageError, match="its URL does not match") as error:
        open_shared_database(tmp_path, "postgres//me:hunter2@host/db")
    assert "hunter2" not in str(error.value)
    url = server.create_database()
    with closing(open_shared_database(tmp_path, url)) as db:
        db.execute("INSERT INTO schema_steps VALUES ('from_the_future')")
    with pytest.raises(StorageError, match="newer Coterie"):
        open_shared_database(tmp_path, url)


def test_the_embedded_service_imports_neither_extra():
    modules = "coterie.cli.main, coterie.api.app, coterie.service.worker.dispatch"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"psycopg", "dask", "distributed"}.isdisjoint(loaded)
