import gzip
import socket
import ssl
import subprocess
import time
from types import SimpleNamespace

import pytest

from coterie.core.ingestion.html.hosts import parse_allowlist
from coterie.core.ingestion.html.targets import PageSkippedError, parse_target
from coterie.service.crawler import crawler, http_client
from coterie.service.crawler.crawler import Crawler, FetchDeferredError
from tests.web_server import make_page, make_redirect, make_response, run_web_server


@pytest.fixture
def web_server():
    with run_web_server() as server:
        server.routes["/a"] = make_page("A")
        yield server


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A fake clock that advances only when the crawler sleeps."""
    fake = SimpleNamespace(now=0.0)
    fake.monotonic = lambda: fake.now
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds)
    monkeypatch.setattr(crawler, "time", fake)
    return fake


def create_fetcher(*hosts, scheme="http"):
    """Return a function from a path at the first host to its title, or its skip reason."""
    crawler = Crawler(parse_allowlist(hosts), lambda _: False, 1, 100, lambda: None)

    def fetch_title(path):
        try:
            return crawler.fetch_page(parse_target(f"{scheme}://{hosts[0]}{path}")).title
        except PageSkippedError as error:
            return error.reason

    return fetch_title


def test_the_crawler_sends_its_user_agent_and_uses_no_proxy_or_cookie(web_server, monkeypatch):
    web_server.routes["/b"] = make_response(status=302, Location="/a", Set_Cookie="id=1")
    with run_web_server() as proxy:
        for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
            monkeypatch.setenv(name, f"http://{proxy.host}")
        assert create_fetcher(web_server.host)("/b") == "A"
    assert proxy.paths == []
    assert web_server.headers[-1]["User-Agent"].startswith("CoterieBot/")
    assert "Cookie" not in web_server.headers[-1]


def test_robots_rules_and_delay_apply_to_pages_and_redirects(web_server, clock):
    rules = "\ufeffUser-agent: coteriebot\nDisallow: /*.php$\nCrawl-delay: 7"
    web_server.routes["/robots.txt"] = make_redirect("/rules")
    web_server.routes["/rules"] = make_response(rules, Content_Type="application/octet-stream")
    web_server.routes["/b"] = make_redirect("/x.php")
    assert list(map(create_fetcher(web_server.host), ["/a", "/x.php", "/b"])) == [
        "A",
        "robots",
        "robots",
    ]
    assert web_server.paths == ["/robots.txt", "/rules", "/a", "/b"]
    assert clock.now == pytest.approx(1 + 7 + 7)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_nothing_is_fetched_while_robots_txt_fails(web_server, status):
    web_server.routes["/robots.txt"] = make_response(status=status)
    assert list(map(create_fetcher(web_server.host), ["/a", "/b"])) == ["no_robots"] * 2
    assert web_server.paths == ["/robots.txt"]


def test_redirects_are_checked_and_counted(web_server):
    with run_web_server() as other:
        other.routes["/a"] = make_page("Other")
        named_host = f"localhost:{other.server_port}"
        web_server.routes["/port"] = make_redirect(f"http://{other.host}/a")
        web_server.routes["/name"] = make_redirect(f"http://{named_host}/a")
        web_server.routes["/loop"] = make_redirect("/loop")
        reasons = list(
            map(create_fetcher(web_server.host, named_host), ["/port", "/name", "/loop"])
        )
        assert reasons == ["unlisted_host", "private_address", "redirects"]
        assert other.paths == []
        assert web_server.paths.count("/loop") == crawler.MAX_REDIRECTS + 1
        assert create_fetcher(web_server.host, other.host)("/port") == "Other"
        assert other.paths == ["/robots.txt", "/a"]


def test_a_name_that_resolves_to_loopback_is_refused(web_server):
    assert create_fetcher(f"localhost:{web_server.server_port}")("/a") == "private_address"
    assert web_server.paths == []


def test_a_name_is_resolved_once(web_server, monkeypatch):
    resolved_hosts, resolve = [], socket.getaddrinfo

    def record_and_resolve(host, *arguments, **options):
        resolved_hosts.append(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", record_and_resolve)
    named_host = f"localhost:{web_server.server_port}"
    assert create_fetcher(named_host, web_server.host)("/a") == "A"
    assert resolved_hosts.count("localhost") == 1
    assert web_server.headers[-1]["Host"] == named_host


def test_a_certificate_must_be_trusted_and_match_the_host(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with run_web_server(tls) as web_server:
        web_server.routes["/a"] = make_page("A")
        named_host = f"localhost:{web_server.server_port}"
        assert create_fetcher(named_host, web_server.host, scheme="https")("/a") == "tls"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert create_fetcher(named_host, web_server.host, scheme="https")("/a") == "A"
        assert create_fetcher(web_server.host, scheme="https")("/a") == "tls"


def test_a_busy_host_gets_backoff_and_is_then_deferred(web_server, clock):
    web_server.routes["/wait"] = make_response(status=429, Retry_After="30")
    web_server.routes["/busy"] = make_response(status=503, Retry_After="soon")
    fetch_title = create_fetcher(web_server.host)
    assert list(map(fetch_title, ["/wait", "/busy", "/busy"])) == ["busy"] * 3
    assert clock.now == pytest.approx(1 + 30 + 4)
    with pytest.raises(FetchDeferredError, match="busy"):
        fetch_title("/a")


def test_a_delay_past_the_deadline_defers_the_page(web_server, clock):
    web_server.routes["/robots.txt"] = make_response("User-agent: *\nCrawl-delay: 500")
    with pytest.raises(FetchDeferredError, match="500 seconds"):
        create_fetcher(web_server.host)("/a")
    assert (web_server.paths, clock.now) == (["/robots.txt"], 0)


@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Type: text/plain\r\n\r\n"])
def test_a_slow_response_times_out(web_server, monkeypatch, start):
    def send_slowly(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n" + start)
        while True:
            handler.wfile.write(b"x")
            time.sleep(0.01)

    web_server.routes["/drip"] = send_slowly
    fetch_title = create_fetcher(web_server.host)
    assert fetch_title("/a") == "A"
    monkeypatch.setattr(http_client, "REQUEST_TIMEOUT_SECONDS", 0.2)
    assert fetch_title("/drip") == "timeout"


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        (make_response(gzip.compress(b"<title>Packed"), Content_Encoding="gzip"), "Packed"),
        (make_response(gzip.compress(b" " * (3 << 20)), Content_Encoding="gzip"), "too_large"),
        (make_response(b" " * (3 << 20)), "too_large"),
        (make_response("not gzip", Content_Encoding="gzip"), "unreachable"),
        (make_response("%PDF", Content_Type="application/pdf"), "not_text"),
        (make_response(status=500), "http_error"),
        (make_response(status=302), "http_error"),
        (lambda handler: handler.wfile.write(b"not HTTP\r\n"), "unreachable"),
    ],
)
def test_a_response_yields_a_title_or_a_skip_reason(web_server, route, expected):
    web_server.routes["/b"] = route
    assert create_fetcher(web_server.host)("/b") == expected
