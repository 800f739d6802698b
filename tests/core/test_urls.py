import random
import re
from urllib.parse import unquote

import pytest

from coterie.core.ingestion.records.ids import normalise_address
from coterie.core.ingestion.urls.normalisation import UrlRules, is_glob_match, normalise_url

URL_FRAGMENTS = [
    *"/./?&=#%+;:@ \\[]aZ1\u00e9\u0130\u03a3\udcff\ud800\0\n",
    *["..", "%2F", "%2e", "%25", "%3B", "%20", "%C3", "%a9", "\\xc3", "amp;", "http://", ":80"],
    *[":81", "index.html", "INDEX.HTM", ";jsessionid=", "utm_x", "1.2.3.4", "1.", "::", "f:1"],
]


@pytest.mark.parametrize(
    ("normalised", "variants"),
    [
        ("/", ["", "/index.html", "https://shop.example", "/a/..", "/../?", "//"]),
        ("/caf%C3%A9", ["/café", "/caf%c3%a9", r"/caf\xc3\xa9", "/caf\udcc3\udca9", "/%63afé#x"]),
        ("/caf%E9", ["/caf\udce9", r"/caf\xE9"]),
        ("/a/b/", ["/a/./c/../b/", "/a//b/index.htm", "/a/b/;JSESSIONID=1F", "/a/b/c/%2e%2E"]),
        ("/a/b", ["a/b", "http://ann:secret@shop.example:8080/a/b;jsessionid=1?sid=2"]),
        ("/a%2Fb%20c%25%22", ['/a%2fb c%"', r"/a%2Fb%20c%25\""]),
        ("/?a=1&b=x+y", ["/?b=x%20y&a=1", "/?a=1&amp;b=x y&&", "/?%61=1&b=x+y&UTM_Source=z"]),
        ("/p?id=7", ["/p?id=7&access_token=t&password=p&PHPSESSID=s&gclid=g&_=1&email=e"]),
        ("/p?id=7", ["/p?id=7&from=192.0.2.7", "/p?id=7&u=%2F%3Fa%3D2001%253Adb8%253A%253A1"]),
        ("/whois/x.x.x.x", ["/whois/192.0.2.7", "/whois/2001:db8::7", "/whois/192%2E0.2.7"]),
        ("/std::vector/v1.2.3?at=10:30:00", []),
    ],
)
def test_url_variants_have_one_normal_form(normalised, variants):
    assert {normalise_url(url, UrlRules(), False) for url in [normalised, *variants]} == {
        normalised
    }


def test_host_is_normalised():
    urls = ["http://News.example:80/a", "HTTPS://ann@news.example.:443/a", "news.example/a"]
    assert {normalise_url(url, UrlRules(), True) for url in urls} == {"news.example/a"}
    assert normalise_url("http://news.example:81?a", UrlRules(), True) == "news.example:81/?a"
    assert normalise_url("http://[2001:db8::7]/a", UrlRules(), True) == "x.x.x.x/a"
    assert normalise_url("/a", UrlRules(), True) == "/a"


@pytest.mark.parametrize(
    ("rules", "normalised"),
    [
        (UrlRules(), "/%C3%89t%C3%A9?ID=A&sort=up"),
        (UrlRules(keep_parameters=("id", "sid")), "/%C3%89t%C3%A9?ID=A&sid=1"),
        (UrlRules(keep_parameters=()), "/%C3%89t%C3%A9"),
        (UrlRules(drop_parameters=("Sort",)), "/%C3%89t%C3%A9?ID=A"),
        (UrlRules(fold_case=True), "/%C3%A9t%C3%A9?id=a&sort=up"),
    ],
)
def test_rules_choose_parameters_and_case(rules, normalised):
    assert normalise_url("/Été?sort=up&sid=1&ID=A", rules, False) == normalised


@pytest.mark.parametrize("keep_host", [False, True])
@pytest.mark.parametrize("fold_case", [False, True])
def test_normal_form_is_idempotent_and_has_no_ip_address(keep_host, fold_case):
    rng, rules = random.Random(1), UrlRules(fold_case=fold_case)
    for _ in range(8000):
        url = "".join(rng.choices(URL_FRAGMENTS, k=rng.randrange(12)))
        normalised = normalise_url(url, rules, keep_host)
        assert normalise_url(normalised, rules, keep_host) == normalised, ascii(url)
        assert normalised.isascii() and normalised.isprintable()
        assert not re.search(r"(?<!\d)1\.2\.3\.4(?!\d)", unquote(normalised)), ascii(url)


@pytest.mark.parametrize(
    ("address", "variants"),
    [
        ("192.0.2.7", [" 192.0.2.7", "192.0.2.7:5123", "::FFFF:192.0.2.7", "192.000.002.007"]),
        ("192.0.2.7", ["[::ffff:c000:207]:80", "\0\0\x00192.0.2.7"]),
        ("2001:db8::7", ["2001:0DB8:0:0:0:0:0:7", "[2001:db8::7]:443", "2001:db8::7%eth0"]),
        ("pc7.example", ["PC7.Example.", "pc7.example:80"]),
    ],
)
def test_address_variants_have_one_normal_form(address, variants):
    assert set(map(normalise_address, [address, *variants])) == {address}


def test_a_glob_has_one_wildcard_and_never_backtracks():
    assert is_glob_match("/a/*/c*", "/a/b/b/c")
    assert is_glob_match("/a?[b]", "/a?[b]")
    assert not is_glob_match("/a?", "/ab")
    assert not is_glob_match("/ab*ba", "/aba")
    assert not is_glob_match("*a" * 50 + "*b", "a" * 100_000)
