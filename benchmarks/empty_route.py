"""The throughput baseline: an empty Flask route under Coterie's gunicorn configuration."""

import sys

from flask import Flask

from coterie.cli.server.web_server import WebServer


class _EmptyServer(WebServer):
    def load(self) -> Flask:
        app = Flask("empty")
        app.add_url_rule("/", "empty", lambda: "")
        return app


if __name__ == "__main__":
    _EmptyServer(int(sys.argv[1]), int(sys.argv[2])).run()
