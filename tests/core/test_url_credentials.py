"""Credentials and e-mail addresses in the URL normal form."""

import random

import pytest

from coterie.core.ingestion.urls.normalisation import UrlRules, is_private_url, normalise_url

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.c2ln"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/wp-login.php?action=rp&key=S3cr3t&login=ada", "/wp-login.php?action=rp"),
        ("/index.php?action=resetpass&key=S3cr3t", "/index.php?action=resetpass"),
        ("/oauth/callback?code=abc&state=xyz", "/oauth/callback"),
        ("/checkout/order-received/7/?key=wc_order_Ab", "/checkout/order-received/7/"),
        ("/p?id=7&key=9f86d081884c7d659a2feaa0", "/p?id=7"),
        ("/p?id=7&reset_key=a&activationCode=b&apiToken=c&user%5Bpassword%5D=d", "/p?id=7"),
        (f"/p?id=7&data={JWT}", "/p?id=7"),
        ("/p?id=7&to=ada@example.com", "/p?id=7"),
        ("/p?id=7&q=mail+ada%2Bnews%40example.co.uk", "/p?id=7"),
        ("/p?id=7&ada%40example.com", "/p?id=7"),
        ("/p?id=7&next=%2Fu%2Fada%2540example.com", "/p?id=7"),
        ("/p?id=7&next=%2Fa%3Ftoken%3Dabc", "/p?id=7"),
        ("/p?id=7&next=%2Fwp-login.php%3Fkey%3Dabc", "/p?id=7"),
        ("/p?id=7&feed=ftp://ada:pw@localhost/", "/p?id=7"),
        ("/unsubscribe/ada@example.com", "/unsubscribe/_redacted_"),
        ("/u/ada%40163.com/posts", "/u/_redacted_/posts"),
        ("/u/ada%2540example%252Ecom", "/u/_redacted_"),
        ("/u/josé@exämple.de.html", "/u/_redacted_"),
        ("/reset-password/9f86d081884c", "/reset-password/_redacted_"),
        ("/en/invite/123e4567-e89b-12d3-a456-426614174000/", "/en/invite/_redacted_/"),
        (f"/share/{JWT}", "/share/_redacted_"),
        ("/files/a;token=abc", "/files/_redacted_"),
    ],
)
def test_normal_form_drops_secrets(url, expected):
    assert normalise_url(url, UrlRules(), False) == expected
    assert is_private_url(url, UrlRules())
    assert is_private_url(expected, UrlRules()) == ("_redacted_" in expected)


@pytest.mark.parametrize(
    "url",
    [
        "/?s=green+tea",
        "/scales?key=C-major",
        "/browse?key=PROJ-1234",
        "/errors?code=E1234&state=TX",
        "/p?key=123e4567-e89b-12d3-a456-426614174000",
        "/commit?hash=9f86d081884c7d659a2feaa0",
        "/search?author=ada&keyword=tea&monkey=1&postcode=N1",
        "/@handle",
        "/@handle.bsky.social/posts",
        "/@ada@mastodon.social",
        "/img/logo@2x",
        "/img/logo@2x.png",
        "/img/logo@dark.png",
        "/npm/react@18.2.0-rc.min.js",
        "/maps/@52.37,4.89,14z",
        "/help/reset/windows11",
        "/blog/how-to-reset-a-router/9f86d081884c",
    ],
)
def test_normal_form_keeps_ordinary_pages(url):
    assert normalise_url(url, UrlRules(), False) == url
    assert not is_private_url(url, UrlRules())


@pytest.mark.parametrize(
    ("item_id", "expected"),
    [
        ("/callback#access_token=abc&expires_in=60", True),
        ("/#/reset-password/9f86d081884c", True),
        ("/#!/unsubscribe/ada@example.com", True),
        ("reset.php?token=abc", True),
        ("/manual#password", False),
        ("/#/products/7?colour=red", False),
        ("Who moved my cheese?", False),
        ("Forgot? Password", False),
    ],
)
def test_fragments_and_relative_urls_are_checked_for_secrets(item_id, expected):
    assert is_private_url(item_id, UrlRules()) == expected


def test_keep_parameters_keeps_a_name_but_no_email_address():
    rules = UrlRules(keep_parameters=("key", "q"))
    assert normalise_url("/login?key=a&q=ada@example.com", rules, False) == "/login?key=a"


@pytest.mark.parametrize("fold_case", [False, True])
def test_normal_form_with_secrets_is_idempotent(fold_case):
    fragments = [
        *"//?&=@.;+",
        "%40",
        "%25",
        "ada",
        "a.com",
        "/reset",
        "key=",
        "A1b2c3d4",
        JWT,
        "..",
    ]
    generator, rules = random.Random(1), UrlRules(fold_case=fold_case)
    for _ in range(5000):
        url = "".join(generator.choices(fragments, k=generator.randrange(12)))
        normalised = normalise_url(url, rules, False)
        assert normalise_url(normalised, rules, False) == normalised, url
