"""Pure functions only: nothing here is resolved or connected to."""

import pytest

from coterie.core.ingestion.html import content
from coterie.core.ingestion.html.content import extract_content
from coterie.core.ingestion.html.hosts import (
    is_address_allowed,
    parse_allowed_host,
    parse_allowlist,
)
from coterie.core.ingestion.html.targets import (
    PageSkippedError,
    infer_base_target,
    parse_target,
    resolve_item_target,
)

NON_PUBLIC_ADDRESSES = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.169.254 172.16.0.1
192.168.1.1 192.0.0.8 192.0.2.1 192.88.99.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
168.63.129.16 :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 ::ffff:10.0.0.1 ::ffff:8.8.8.8 ::10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1 3fff::1"""
NUMERIC_HOSTS = "2130706433 0x7f000001 0x7f.1 127.1 0177.0.0.1 127.0.0.01 1.2.3.4.5 0"
INVALID_HOSTS = """https://a.example a.example/b *.example a.example:0 a.example:70000 ::1
u@a.example"""


@pytest.mark.parametrize("address", NON_PUBLIC_ADDRESSES.split())
def test_non_public_address_must_be_allowlisted_with_its_port(address):
    entry = f"[{address}]" if ":" in address else address
    assert not is_address_allowed(address, 80, parse_allowlist(["a.example", f"{entry}:81"]))
    assert is_address_allowed(address, 80, parse_allowlist([entry]))


@pytest.mark.parametrize("address", ["93.184.216.34", "100.128.0.1", "2606:4700::1"])
def test_public_address_is_allowed(address):
    assert is_address_allowed(address, 443, [])


@pytest.mark.parametrize(
    "entry", ["", "a b", "é.example", *INVALID_HOSTS.split(), *NUMERIC_HOSTS.split()]
)
def test_invalid_allowlist_entry_is_rejected(entry):
    with pytest.raises(ValueError, match=r"^must "):
        parse_allowed_host(entry)


def test_allowlist_entry_has_explicit_or_default_ports():
    assert parse_allowed_host("WWW.Example.org.") == [
        ("www.example.org", 80),
        ("www.example.org", 443),
    ]
    assert parse_allowed_host("[0:0::1]:8080") == [("[::1]", 8080)]


@pytest.mark.parametrize(
    "url",
    [
        *(f"http://{number}/" for number in NUMERIC_HOSTS.split()),
        *["file:///a", "ftp://a.example/", "http://u:p@a.example/", "http://[", "http://a:b/"],
    ],
)
def test_invalid_url_is_rejected(url):
    with pytest.raises(PageSkippedError) as error:
        parse_target(url, parse_target("http://a.example/"))
    assert error.value.reason == "bad_url"


@pytest.mark.parametrize(
    ("hosts", "item_id", "url", "expected"),
    [
        ("a.example", "/é b?x=1#top", None, "https://a.example/%C3%A9%20b?x=1"),
        ("a.example:8080", "7", "tea/7", "http://a.example:8080/tea/7"),
        ("a.example", "/7", "HTTP://B.example:80", "http://b.example/"),
        ("a.example", "a.example/x", None, "https://a.example/x"),
        ("a.example b.example", "b.example/x?u=http://c", None, "http://b.example/x?u=http://c"),
        ("a.example b.example:443", "b.example/x", None, "https://b.example/x"),
        ("a.example wiki:81", "wiki:81/x", None, "http://wiki:81/x"),
        ("a.example b.example", "/x", None, "no_base_url"),
        ("a.example:81 a.example:82", "/x", None, "no_base_url"),
        ("a.example", "AC/DC", None, "no_url"),
        ("a.example", "a.example", None, "no_url"),
    ],
)
def test_resolve_item_target(hosts, item_id, url, expected):
    allowlist = parse_allowlist(hosts.split())
    try:
        actual = resolve_item_target(item_id, url, infer_base_target(allowlist), allowlist).url
    except PageSkippedError as error:
        actual = error.reason
    assert actual == expected


@pytest.mark.parametrize(
    ("html", "title", "text"),
    [
        ("<title> A &amp;\n B</title><style>p{}</style><p>x<p>y<script>z</script>", "A & B", "x y"),
        ("<header>Shop</header><nav><nav>a</nav>b</nav><h1>Tea</h1><footer>c", "Tea", "Tea"),
        ("<p>Offer</p><main role=main><header>Tea</header><aside>Ad</aside></main>", "", "Tea"),
        ("<p>Offer</p><article>un<b>usual</b></article>", "", "unusual"),
        ("<body hidden><article>a</article><article>b<p hidden>c</article>", "", "a b"),
        ("<frameset></frameset>", "", ""),
    ],
)
def test_extract_title_and_main_text(html, title, text):
    assert extract_content(html.encode(), "text/html") == (title, text)


def test_the_declared_encoding_is_used():
    greek = "Τσάι".encode("iso-8859-7")
    assert extract_content(greek + b" <b>", "Text/Plain; charset=iso-8859-7").text == "Τσάι <b>"
    assert extract_content(b'<meta charset="iso-8859-7">' + greek, "text/html").text == "Τσάι"


def test_long_pages_are_truncated():
    assert extract_content(b"<p>a" + b"<br>" * content.MAX_TAGS + b"b", "text/html").text == "a"
    assert len(extract_content(b"word " * 50_000, "text/plain").text) == content.MAX_TEXT_CHARACTERS
