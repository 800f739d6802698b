import json
from zoneinfo import ZoneInfo

import pytest

from coterie.core.ingestion.logs.detection import (
    LOG_FORMATS,
    detect_log_format,
    diagnose_first_line,
)
from coterie.core.ingestion.records.lines import LineBlock
from tests.core.log_lines import (
    NOON_TIMESTAMP,
    W3C_FIELDS,
    PageView,
    encode_identifier,
    format_log_line,
    get_header_lines,
    parse_log,
)

TIMESTAMP = "[31/Mar/2026:12:00:00 +0000]"


@pytest.mark.parametrize("format", LOG_FORMATS)
def test_each_format_is_detected_despite_preamble_and_malformed_line(format):
    lines = [
        "March",
        "",
        *get_header_lines(format),
        format_log_line(format)[:25],
        format_log_line(format, "/a?z=1&b=2"),
    ]
    assert detect_log_format(LineBlock(1, lines)) == format
    log = parse_log(lines, format)
    assert log.views == [
        PageView(
            len(lines), NOON_TIMESTAMP, "/a?b=2&z=1", "address", encode_identifier("192.0.2.7")
        )
    ]
    assert [number for number, _ in log.diagnostics.errors] == [1, len(lines) - 1]


@pytest.mark.parametrize(
    "lines",
    [
        ["user,item,time", "ann,/a,2026-03-31 12:00:00"],
        ["id,text", 'a,"' + format_log_line().replace('"', '""') + '"'],
        ['{"user": "ann", "url": "/a", "status": 200, "ip": "192.0.2.7"}'],
        ['{"id": "a", "url": "/a", "status": "live"}'],
        [json.dumps({"id": "a", "text": format_log_line()})],
        ["#Fields: user item", "ann a"],
    ],
)
def test_events_and_items_are_not_detected_as_logs(lines):
    assert detect_log_format(LineBlock(1, lines)) is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f'{TIMESTAMP} 192.0.2.7 TLSv1.3 "GET / HTTP/1.1" 9', "starts with its [time]"),
        (f'192.0.2.7 {TIMESTAMP} "GET / HTTP/1.1" 200 9', "a client, an identity and a login"),
        (f"192.0.2.7 - - {TIMESTAMP} GET / 200", 'no quoted "request"'),
        ("1774958400.000 9 192.0.2.7", "Squid's other fields"),
        (format_log_line("w3c"), "no #Fields"),
        ('{"ip": "192.0.2.7"}', "URL, status and client"),
        ("192.0.2.7 came by", "has no [time]"),
    ],
)
def test_an_unknown_line_is_described_and_not_quoted(text, problem):
    block = LineBlock(1, ["", text])
    assert detect_log_format(block) is None
    message = diagnose_first_line(block)
    assert message.startswith("Line 2 ") and problem in message and "192" not in message


@pytest.mark.parametrize(
    "text",
    [
        f'shop.example:443 192.0.2.7 - - {TIMESTAMP} "GET /a HTTP/2.0" 200 - "-" "Firefox" 0.1 "x',
        f'Mar 31 12:00:00 web nginx[7]: 192.0.2.7 - - {TIMESTAMP} "GET /a HTTP/1.1" 200 9',
        f'192.0.2.7 ident - {TIMESTAMP} "GET /a" 304 0\r',
        f'192.0.2.7 - "" {TIMESTAMP} "GET http://shop.example/a HTTP/1.1" 200 9',
        rf'192.0.2.7 - - {TIMESTAMP} "GET /a HTTP/1.1" 200 9 "/?\" \"Googlebot" "Fire \"fox\\"',
        f'192.0.2.7 - - {TIMESTAMP} "GET /a HTTP/1.1" 200 9 "/\udcff" "Fire\udcfffox"',
        f'10.0.0.1 - - {TIMESTAMP} "GET /a HTTP/1.1" 200 9 "-" "Firefox" "192.0.2.7"',
        '192.0.2.7 - - [31/mar/2026:06:30:00 -0530] "GET /a HTTP/1.1" 200 9',
        '192.0.2.7 - - [2026-03-31T14:00:00+02:00] "GET /a HTTP/1.1" 200 9',
        '192.0.2.7 - - [31/Mar/2026:21:00:00] "GET /a HTTP/1.1" 200 9',
    ],
)
def test_variants_of_the_common_format(text):
    assert detect_log_format(LineBlock(1, [text])) in ("common", "combined")
    log = parse_log([text], zone=ZoneInfo("Asia/Tokyo"))
    assert log.views == [
        PageView(1, NOON_TIMESTAMP, "/a", "address", encode_identifier("192.0.2.7"))
    ]


def test_request_may_contain_quotes_spaces_and_invalid_bytes():
    targets = [r"/a\" 200 b", '/a"b', "/a b", "/\udce9"]
    items = ["/a%22%20200%20b", "/a%22b", "/a%20b", "/%E9"]
    assert parse_log([format_log_line(target=target) for target in targets]).items == items


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (format_log_line()[:-1], "never closed"),
        (format_log_line()[:55] + format_log_line(client="pc7.example"), 'no whole "request"'),
        (format_log_line().replace("31/Mar", "31/Apr"), "time has no date"),
        (format_log_line().replace("12:00:00", "25:00:00"), "time has no time of day"),
        (format_log_line().replace("+0000", "+9900"), "time has no offset"),
        (format_log_line().replace("2026", "1926"), "between 1970 and 2200"),
        (format_log_line(status="2x0"), "status is not a number"),
        (format_log_line(target="a"), "neither a path nor a URL"),
        (format_log_line(client="-"), "no client address"),
        (format_log_line(login="a\udcff"), "login name has bytes"),
        (format_log_line(login="a" * 1025), "login name must be at most"),
    ],
)
def test_only_the_malformed_line_is_rejected(text, reason):
    log = parse_log([format_log_line(), text, format_log_line()])
    [(number, message)] = log.diagnostics.errors
    assert (number, len(log.views)) == (2, 2) and reason in message


def test_squid_keeps_the_host_and_filters_by_content_type():
    page = format_log_line("squid", "http://News.example/a")
    lines = [page, f"{page} text/html", f"{page} -", f"{page} image/png"]
    lines += [
        format_log_line("squid", f"http://{host}/a")
        for host in ("x.doubleclick.net", "ads.b.example")
    ]
    lines += [format_log_line("squid", "news.example:443", method="CONNECT")]
    log = parse_log(lines, "squid")
    assert log.items == ["news.example/a"] * 3
    assert log.diagnostics.ignored == {"asset": 1, "advert": 2, "method": 1}


def test_w3c_directives_apply_until_replaced():
    lines = [
        "#Version: 1.0",
        "#GMT-Offset: -0800",
        "#Date: 31-Mar-2026 00:00:00",
        "#Fields: cs(User-Agent) time c-ip cs-method cs-uri-stem cs-uri-query sc-status",
        '"Fire ""fox"" 1"   04:00:00.5 192.0.2.7 GET /c#.html p=1 200',
        "Firefox 04:00:00 192.0.2.7 GET /a 200",
        "#Version: 1.0",
        W3C_FIELDS,
        format_log_line("w3c"),
    ]
    log = parse_log(lines, "w3c", block_lines=2, zone=ZoneInfo("Asia/Tokyo"))
    assert [view[1:3] for view in log.views] == [
        (NOON_TIMESTAMP + 0.5, "/c%23.html?p=1"),
        (NOON_TIMESTAMP, "/a"),
    ]
    assert log.diagnostics.errors == [(6, "has 6 fields where #Fields names 7")]


def test_cloudfront_has_tabs_and_encodes_twice():
    fields = "date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(User-Agent)"
    row = "2026-03-31\t12:00:00\tAMS1\t192.0.2.7\tGET\t/a%2520b\t200\t{}\tx=1;%2520uid=u7"
    agents = ["Fire fox", "Screaming%20Frog%20SEO", "My%2520Monitor", "My+Monitor"]
    lines = [f"#Fields: {fields} cs(Cookie)", *map(row.format, agents)]
    log = parse_log(lines, "w3c", visitor_cookie="uid", bot_agents=("my monitor", "frog seo"))
    assert (log.items, log.visitors) == (["/a%20b"], [("cookie", "u7")])
    assert log.diagnostics.ignored == {"bot": 3}


@pytest.mark.parametrize(
    "record",
    [
        {
            "msec": f"{NOON_TIMESTAMP}.000",
            "request_method": "GET",
            "request_uri": "/a?p=1",
            "uri": "/x.php",
        },
        {"time_iso8601": "2026-03-31T13:00:00+01:00", "uri": "/a", "args": "p=1", "id": "7"},
        {"@timestamp": NOON_TIMESTAMP * 1000, "request": "GET /a?p=1 HTTP/3.0", "remote_user": ""},
    ],
)
def test_nginx_may_log_any_of_its_variables(record):
    text = json.dumps({**record, "remote_addr": "192.0.2.7", "status": 200, "cookie_uid": "u7"})
    assert detect_log_format(LineBlock(1, [text])) == "nginx_json"
    log = parse_log([text], "nginx_json", visitor_cookie="uid")
    assert log.views == [PageView(1, NOON_TIMESTAMP, "/a?p=1", "cookie", encode_identifier("u7"))]


def test_caddy_uses_client_ip_and_ignores_server_messages():
    record = json.loads(format_log_line("caddy_json"))
    record["request"]["client_ip"] = "198.51.100.1"
    image = {**record, "resp_headers": {"Content-Type": ["image/png"]}}
    server_message = {"level": "info", "ts": NOON_TIMESTAMP, "msg": "serving"}
    lines = list(map(json.dumps, [*[server_message] * 20, record, image]))
    assert detect_log_format(LineBlock(1, lines)) == "caddy_json"
    log = parse_log(lines, "caddy_json")
    assert log.visitors == [("address", "198.51.100.1")]
    assert log.diagnostics.ignored == {"not_a_request": 20, "asset": 1}
