import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import coterie_client
from benchmarks.processes import wait_until
from coterie_client import CoterieError, EventBuffer, UnsentError
from tests.clients.test_client import export_item_ids

LONG_INTERVAL_SECONDS = 3600


@pytest.mark.parametrize(("size", "seconds"), [(3, LONG_INTERVAL_SECONDS), (1000, 0.01)])
def test_it_flushes_by_size_and_by_time(client, size, seconds):
    with EventBuffer(client, size, seconds) as buffer:
        for item in "bba":
            buffer.add(user="ada", item=item)
        wait_until(lambda: export_item_ids(client, "ada") == list("bba"))


def test_concurrent_events_survive_stalls_and_dropped_responses(proxied, proxy, client):
    proxy.unblocked.clear()
    proxy.faults += ["drop", "drop", 503, 500, "drop"]
    with EventBuffer(proxied, size=20, seconds=0.01) as buffer:

        def add_events(user):
            for n in range(100):
                buffer.add(user=user, item=99 - n // 2)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(add_events, "abcd"))
        proxy.unblocked.set()
        wait_until(lambda: not proxy.faults)
    for user in "abcd":
        assert export_item_ids(client, user) == [str(99 - n // 2) for n in range(100)]


def test_invalid_and_excess_events_are_reported_and_the_rest_are_sent(client):
    lost = []
    with EventBuffer(
        client, 1000, LONG_INTERVAL_SECONDS, 302, lambda *loss: lost.append(loss)
    ) as buffer:
        buffer.add(user="ada", item="first")
        for _ in range(300):
            buffer.add(item="nobody's")
        buffer.add(user="ada", item="last")
        buffer.add(user="ada", item="surplus")
    assert export_item_ids(client, "ada") == ["first", "last"]
    assert [event["item"] for event, _ in lost] == ["surplus"] + ["nobody's"] * 300
    assert "full" in lost[0][1]
    assert "user is required" in lost[1][1]


def test_close_raises_with_the_unsent_events(proxied, proxy, client):
    buffer = EventBuffer(proxied, seconds=LONG_INTERVAL_SECONDS)
    buffer.add(user="ada", item="x")
    proxy.faults += ["drop", "drop"]
    with pytest.raises(UnsentError) as raised:
        buffer.close()
    assert client.send_events(raised.value.events) == {"accepted": 0, "duplicates": 1}
    with pytest.raises(CoterieError, match="closed"):
        buffer.add(user="ada", item="y")


def test_a_forked_worker_and_its_parent_each_send_their_own_at_exit(service, site, client):
    program = f"""
import os
from coterie_client import Client, EventBuffer
client = Client({service.url!r}, {service.key!r}, {site.name!r})
client.site()
buffer = EventBuffer(client, seconds={LONG_INTERVAL_SECONDS})
buffer.add(user="ada", item="parent")
if os.fork():
    os.wait()
    print(client.site()["counts"]["events"])
else:
    buffer.add(user="ada", item="child")
"""
    directory = Path(coterie_client.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=directory) == b"1\n"
    assert export_item_ids(client, "ada") == ["parent", "child"]
