import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from coterie.core.ingestion.logs.bots import is_bot
from coterie.core.ingestion.logs.detection import LOG_FORMATS
from coterie.core.ingestion.logs.requests import memoise
from tests.core.log_lines import (
    BROWSER_AGENT,
    NOON_TIMESTAMP,
    encode_identifier,
    format_log_line,
    get_header_lines,
    parse_log,
)

DAY = NOON_TIMESTAMP // 86_400
REQUESTS_BY_OUTCOME = {
    "kept": [
        *({"target": path} for path in ["/", "/v1.2", "/feedback", "/docs/api/", "/?q=rss"]),
        *({"target": path} for path in ["/countdown/", "/roads/", "/a.css/", "/a?f=b.png"]),
        {"status": 304},
    ],
    "method": [{"method": "POST"}, {"method": "HEAD"}],
    "redirect": [{"status": 301}],
    "error": [{"status": 404}, {"status": 503}, {"status": 101}],
    "no_content": [{"status": 204}],
    "partial": [{"status": 206}],
    "asset": [{"target": path} for path in ["/A.PNG?v=2", "/a.js;jsessionid=1", "/a%2Ecss"]],
    "feed": [{"target": path} for path in ["/blog/feed/", "/a.atom", "/?p=1&feed=rss2"]],
    "advert": [{"target": "/ads/show?zone=1"}],
    "counter": [{"target": "/cgi-bin/Count.cgi?df=a"}, {"target": "/matomo.php?idsite=1"}],
    "api": [{"target": "/api/basket"}],
    "robots": [{"target": "/robots.txt"}],
    "long_url": [{"target": "/" + "a" * 1024}],
}


@pytest.mark.parametrize("format", LOG_FORMATS)
def test_all_formats_are_filtered_identically(format):
    for outcome, requests in REQUESTS_BY_OUTCOME.items():
        log = parse_log(
            [
                *get_header_lines(format),
                *(format_log_line(format, **fields) for fields in requests),
            ],
            format,
        )
        assert +log.counts == {outcome: len(requests)}


def test_listed_bots_are_detected_case_insensitively():
    agents = [agent for crawler in CRAWLER_USER_AGENTS_DATA for agent in crawler["instances"]]
    assert len(agents) > 1000
    assert [agent for agent in agents if not is_bot(agent.swapcase())] == []


@pytest.mark.parametrize("device", ["CUBOT X30", "Panasonic Eluga", "Lightning/6.2", "Pixel 9"])
def test_device_names_are_not_false_positives(device):
    assert not is_bot(f"{BROWSER_AGENT} ({device})")


def test_ignore_paths_and_keep_paths():
    targets = ["/a.pdf", "/b.pdf", "/admin/x", "/café/x?p=1", "/a?print=1", "/a"]
    lines = [format_log_line(target=target) for target in targets]
    lines += [format_log_line(target="/a.pdf", status=404), f"test.example:80 {format_log_line()}"]
    ignored = ("/admin/*", "/café/x", "*?print=*", "test.example/*")
    log = parse_log(lines, keep_paths=("/a.*", "/admin/*"), ignore_paths=ignored)
    assert log.items == ["/a.pdf", "/a"]
    assert log.diagnostics.ignored == {"ignored_path": 4, "asset": 1, "error": 1}


def test_robots_txt_request_only_marks_the_visitor_for_the_day():
    lines = [
        format_log_line(target="/robots.txt", status=404, agent="GOOGLEBOT/2.1"),
        format_log_line(
            target="/robots.txt?x", login="ann", method="HEAD", time=NOON_TIMESTAMP + 86_400
        ),
        format_log_line(),
        format_log_line(agent="GOOGLEBOT/2.1"),
    ]
    log = parse_log(lines)
    assert log.robot_days == {
        ("address", encode_identifier("192.0.2.7"), DAY),
        ("user", "ann", DAY + 1),
    }
    assert +log.counts == {"robots": 2, "bot": 1, "kept": 1}
    lenient = parse_log(lines, keep_bots=True)
    assert (lenient.robot_days, len(lenient.views)) == (set(), 2)


def test_the_visitor_is_the_login_then_the_cookie_then_the_address():
    lines = [
        format_log_line(login="ann lee") + ' "uid=u1"',
        format_log_line() + ' "xuid=u2; uid=u3; y=1"',
        format_log_line() + ' "uid=; xuid=u2"',
        format_log_line(client="::ffff:192.0.2.7"),
        format_log_line(login="198.51.100.1"),
        format_log_line(client="PC7.example", login="pc7.example"),
    ]
    assert parse_log(lines, visitor_cookie="uid").visitors == [
        ("user", "ann lee"),
        ("cookie", "u3"),
        *[("address", "192.0.2.7")] * 2,
        ("address", "198.51.100.1"),
        ("address", "pc7.example"),
    ]


@pytest.mark.parametrize(
    ("client", "forwarded", "visitor"),
    [
        ("127.0.0.1", "203.0.113.9, 192.0.2.7:81, 10.0.0.2", "192.0.2.7"),
        ("10.0.0.1", "192.168.0.7", "192.168.0.7"),
        ("10.0.0.1", "unknown", "10.0.0.1"),
        ("192.0.2.7", "203.0.113.9", "192.0.2.7"),
    ],
)
def test_only_private_proxies_are_trusted(client, forwarded, visitor):
    assert parse_log([f'{format_log_line(client=client)} "{forwarded}"']).visitors == [
        ("address", visitor)
    ]


def test_misconfigured_logs_produce_warnings():
    def get_warnings(lines, **rules):
        return " ".join(parse_log(lines, block_lines=7, **rules).diagnostics.warnings)

    distinct_clients = [format_log_line(client=f"192.0.2.{number}") for number in range(60)]
    assert (
        get_warnings(
            [
                *distinct_clients,
                f"www.a.example {format_log_line()}",
                f"a.example:8443 {format_log_line()}",
            ]
        )
        == ""
    )
    assert "one address" in get_warnings([format_log_line()] * 60 + distinct_clients[:3])
    assert "No page view has" in get_warnings(distinct_clients, visitor_cookie="uid")
    assert "mixes hosts" in get_warnings(
        [f"a.example {format_log_line()}", *distinct_clients, f"b.example {format_log_line()}"]
    )


def test_memoise_bounds_the_key_length_and_the_entry_count(monkeypatch):
    monkeypatch.setattr("coterie.core.ingestion.logs.requests.MAX_CACHE_ENTRIES", 2)
    calls = []
    cached = memoise(calls.append)
    for text in ["a", "a", "b" * 5000, "b" * 5000, "a", "c", "d", "a"]:
        cached(text)
    assert [text[0] for text in calls] == ["a", "b", "b", "c", "d", "a"]
