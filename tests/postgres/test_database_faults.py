"""A PostgreSQL server that is down, or that has a stricter default isolation level."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from benchmarks.postgres import PostgresServer, start_node
from coterie.storage.backends.postgres import CONNECT_TIMEOUT_SECONDS
from coterie.storage.connection import open_shared_database
from tests.client import SiteClient


@pytest.mark.parametrize("isolation_level", ["repeatable read", "serializable"])
def test_queued_writes_succeed_under_any_default_isolation(postgres, tmp_path, isolation_level):
    url = postgres.create_database()
    with psycopg.connect(url, autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(
            f"ALTER DATABASE {name} SET default_transaction_isolation = '{isolation_level}'"
        )

    def run_node(index):
        with closing(open_shared_database(tmp_path / str(index), url)) as db:
            for _ in range(10):
                with db.transaction():
                    db.execute("UPDATE vacuums SET next_after = next_after + 1")
                    time.sleep(0.005)

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(run_node, range(3)))
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT next_after FROM vacuums").fetchone() == (30,)


def test_requests_in_an_outage_fail_after_one_timeout_and_do_not_queue(postgres, tmp_path):
    with (
        PostgresServer() as server,
        start_node(tmp_path / "api", server.create_database(), "api") as api,
    ):
        site, origin = SiteClient(api), "https://shop.example"
        site.update_settings(allowed_origins=[origin])
        headers = {"Origin": origin, "Authorization": f"Bearer {site.create_key('public')['key']}"}
        server.stop("immediate")
        try:
            for method in "GET", "OPTIONS":
                start_time = time.monotonic()
                assert api.send(method, f"{site.path}/popular", headers=headers).status == 503
                assert time.monotonic() - start_time < 2 * CONNECT_TIMEOUT_SECONDS
            with ThreadPoolExecutor(64) as executor:
                reads = [executor.submit(site.send, "GET", "/popular") for _ in range(64)]
                time.sleep(1)
                assert api.send("GET", "/healthz").status == 200
                assert not any(read.done() for read in reads)
            assert {read.result().status for read in reads} == {503}
        finally:
            server.start()
