"""Slow clients of a single web worker on loopback."""

import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from coterie.storage.system.locks import lock_file
from tests.client import SiteClient, ValidatingService

CLIENT_COUNT = 64
CLIENT_TIMEOUT_SECONDS = 30
HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ValidatingService(tmp_path_factory.mktemp("slow") / "data", workers=1) as running:
        yield running


@pytest.fixture
def connect(service):
    with ExitStack() as stack:

        def open_connection(data):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.settimeout(CLIENT_TIMEOUT_SECONDS + 15)
            connection.connect(("127.0.0.1", service.port))
            connection.sendall(data)
            return connection

        yield open_connection


def format_post(site, route, header, key=None):
    return (
        f"POST {site.path}{route} HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {key or site.service.key}\r\n{header}\r\n\r\n"
    ).encode()


def read_response(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def assert_responsive(connect, site):
    event = b'{"user": "ada", "item": "kettle"}'
    write = format_post(site, "/events", f"Content-Length: {len(event)}") + event
    for request in HEALTH_REQUEST + b"\r\n", write:
        connection = connect(request)
        connection.settimeout(4)
        assert read_response(connection)[0] < 300


@pytest.mark.parametrize(
    "data", [b"", HEALTH_REQUEST + b"Connection: close\r\n\r\n"], ids=["idle", "never_closed"]
)
def test_open_connections_do_not_stall_the_worker(connect, site, data):
    for _ in range(CLIENT_COUNT):
        connect(data)
    assert_responsive(connect, site)


def test_unread_request_bodies_do_not_stall_the_worker(connect, site):
    request = format_post(site, "/events", "Content-Length: 100", key="wrong") + b"{"
    connections = [connect(request) for _ in range(CLIENT_COUNT)]
    assert_responsive(connect, site)
    assert {read_response(connection)[0] for connection in connections} == {401}


def test_paused_requests_can_resume(connect, site):
    head = format_post(site, "/events", "Content-Length: 27") + b'{"user": "u", '
    connections = [connect(head) for _ in range(CLIENT_COUNT)]
    assert_responsive(connect, SiteClient(site.service))
    for index, connection in enumerate(connections):
        connection.sendall(b'"item": "%02d"}' % index)
    assert all(read_response(connection)[0] < 300 for connection in connections)
    assert site.get_counts()["events"] == CLIENT_COUNT


def test_writes_that_wait_for_the_lock_do_not_delay_reads(connect, site):
    """A purge holds write.lock for as long as it rewrites the database."""
    head = format_post(site, "/events", "Content-Length: 27")
    with lock_file(site.service.data_directory / "write.lock"):
        writers = [
            connect(head + b'{"user": "u", "item": "%02d"}' % n) for n in range(CLIENT_COUNT)
        ]
        reader = connect(format_post(site, "/recommendations", "Content-Length: 2") + b"{}")
        reader.settimeout(5)
        assert read_response(reader)[0] == 200
    assert all(read_response(connection)[0] < 300 for connection in writers)
    assert site.get_counts()["events"] == CLIENT_COUNT


def test_paused_clients_time_out_and_a_steady_upload_succeeds(connect, site):
    """One test, so that all cases share one CLIENT_TIMEOUT_SECONDS wait."""
    public_key = site.create_key("public")["key"]
    partial_body = format_post(site, "/events", "Content-Length: 100", public_key) + b"{"
    paused = [connect(data) for data in (HEALTH_REQUEST, partial_body) * CLIENT_COUNT]
    paused.append(connect(format_post(site, "/imports", "Content-Length: 100") + b"user,item\n"))
    # Together, these responses exceed a socket's send buffer.
    downloads = b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 64
    non_readers = [connect(downloads) for _ in range(CLIENT_COUNT)]
    trickling = connect(HEALTH_REQUEST + b"X-Padding: ")
    chunks = [b"user,item\n"] + [
        b"".join(b"user%d,item%d\n" % (second, index) for index in range(200))
        for second in range(CLIENT_TIMEOUT_SECONDS + 4)
    ]
    length = f"Content-Length: {sum(map(len, chunks))}"
    upload = connect(format_post(site, "/imports?wait=40", length))

    def send_slowly():
        for second, chunk in enumerate(chunks):
            upload.sendall(chunk)
            if second < CLIENT_TIMEOUT_SECONDS - 5:
                trickling.sendall(b"x")
            time.sleep(1)

    with ThreadPoolExecutor(1) as executor:
        sending = executor.submit(send_slowly)
        time.sleep(10)
        assert_responsive(connect, site)
        sending.result()
    trickling.settimeout(10)
    for connection in *paused, trickling:
        status, problem = read_response(connection)
        assert (status, problem["status"]) == (408, 408)
    assert read_response(upload)[1]["state"] == "succeeded"
    assert site.get_counts()["events"] == 200 * (len(chunks) - 1) + 1
    assert non_readers[0].recv(12) == b"HTTP/1.1 200"
    assert '"level":"error"' not in site.service.log_path.read_text()


@pytest.mark.parametrize("route", ["/events", "/imports"])
@pytest.mark.parametrize(
    "body", [b"zz\r\n", b"2\r\n{}xx0\r\n\r\n", b"2;\x01\r\n{}\r\n", b"2\r\n{}\r\n0\r\nbad\r\n\r\n"]
)
def test_a_malformed_chunk_is_a_bad_request(connect, site, route, body):
    request = format_post(site, route, "Transfer-Encoding: chunked") + body
    status, problem = read_response(connect(request))
    assert status == 400
    assert "chunked encoding" in problem["detail"]
    assert site.get("/jobs")["total"] == 0
