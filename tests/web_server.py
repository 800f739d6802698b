"""An HTTP server on loopback that records request paths and headers."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_response(body=b"", status=200, **headers):
    body = body.encode() if isinstance(body, str) else body

    def send(handler):
        handler.send_response(status)
        for name, value in ({"Content_Type": "text/html"} | headers).items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return send


def make_page(title):
    return make_response(f"<title>{title}</title><nav>Menu</nav><p>About {title}")


def make_redirect(location):
    return make_response(status=302, Location=location)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.headers.append(self.headers)
        with suppress(OSError):
            self.server.routes.get(self.path, make_response(status=404))(self)

    def log_message(self, *_):
        pass


@contextmanager
def run_web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.routes, server.paths, server.headers = {}, [], []
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
