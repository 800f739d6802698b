import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from coterie_client import Client


class _ProxyHandler(BaseHTTPRequestHandler):
    """Each request takes the next of `faults`: a status, or "drop" to lose its response."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.client_address[1], self.command, self.path))
        self.server.unblocked.wait()
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.send_reply(fault, {"Retry-After": self.server.retry_after}, b"<h1>Busy</h1>")
            return
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        response = upstream.getresponse()
        content = response.read()
        upstream.close()
        if fault == "drop":
            self.close_connection = True
        else:
            self.send_reply(
                response.status, {"Content-Type": response.headers["Content-Type"]}, content
            )

    do_GET = do_POST = do_PUT = do_DELETE = forward_request  # noqa: N815

    def send_reply(self, status, headers, content):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(service):
    with ThreadingHTTPServer(("127.0.0.1", 0), _ProxyHandler) as server:
        server.upstream, server.faults, server.requests, server.retry_after = (
            service.port,
            [],
            [],
            0,
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.unblocked = threading.Event()
        server.unblocked.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.unblocked.set()
        server.shutdown()


@pytest.fixture
def client(service, site):
    with Client(service.url, service.key, site.name) as client:
        yield client


@pytest.fixture
def proxied(proxy, service, site):
    with Client(proxy.url, service.key, site.name, retries=1) as client:
        yield client
