"""Detection of credentials and e-mail addresses in the path and the query of a URL."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

MASKED_SEGMENT = "_redacted_"

_SECRET_PREFIX = (
    "access|activation|api|auth|authorization|confirm|confirmation|invitation|invite|licen[cs]e"
    "|login|order|otp|private|recovery|reset|secret|security|session|unsubscribe|verification|verify"
)
_CREDENTIAL_NAME = re.compile(
    r"(?:.*[_.\[-])?(?:secret|pwd|nonce|signature|e-?mail|jwt|otp|hmac|credentials?"
    rf"|(?!order_?code)(?:{_SECRET_PREFIX})[_-]?(?:key|code|hash|secret))\]?"
    r"|.*(?:token|password|passwd|passphrase|passcode)(?:\d|[_-]?(?:hash|confirmation))?\]?"
    r"|pass[12]?|pw|auth|authorization|bearer|sig|csrf|_wpnonce|clientsecret|awsaccesskeyid"
    r"|x-(?:amz|goog)-.*|saml(?:request|response|art)|oauth_.*|oobcode|code_verifier|rp_key"
    r"|(?:client|user|remote)?[_-]?ip|remote_addr",
    re.S,
)
# Also used by ordinary pages, so the value or the rest of the URL decides.
_AMBIGUOUS_NAMES = frozenset({"key", "code", "ticket", "state"})
_ACCOUNT_NAMES = _AMBIGUOUS_NAMES | {
    *("hash", "h", "k", "t", "c", "u", "uid", "pin", "login", "user", "username", "user_id")
}

_AFFIX = "wp|user|users|account|e?mail|forgot|lost|new|set|change|accept|magic|link|confirm|reset"
_ACCOUNT_WORD = (
    r"log[_-]?in|sign[_-]?(?:in|up)|password|reset(?:pass)?|recover|verify|verification|confirm"
    r"|confirmation|activate|activation|unsubscribe|opt[_-]?out|invit(?:e|ations?|es)|o?auth2?|sso"
    r"|callback|magic|token|order-(?:received|pay)"
)
_ACCOUNT_ACTION = (
    rf"(?:(?:{_AFFIX})[_-]?)?(?:{_ACCOUNT_WORD})(?:[_-]?(?:{_AFFIX}))?(?:\.[a-z]{{2,4}})?"
)
_ACCOUNT_SEGMENT = re.compile(rf"/{_ACCOUNT_ACTION}(?=/|\Z)", re.I | re.A)
_ACCOUNT_PARAMETER = re.compile(rf"(?:action|do|mode|task)=(?:rp|{_ACCOUNT_ACTION})", re.I | re.A)

_WORD = re.compile(r"[a-z\d]{8,}", re.I | re.A)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.I | re.A)
_JWT = re.compile(r"(?<![\w-])eyj[\w-]{8,}+\.[\w-]{8,}+\.", re.I | re.A)
_URL_LOGIN = re.compile(r"://[^/@:]*+:[^/@]*+@")
_NESTED_NAME = re.compile(r"[?&;#]([^?&;#=]++)=")
# Not `@user@host`, a fediverse handle; nor `logo@2x.png` or `react@18.2.0-rc.min.js`.
_EMAIL = re.compile(
    r"(?<![\w.+'@-])[\w.+'-]++@(?![\d.]++x[.-]|v?\d++\.\d)(?:[\w-]++\.)+?"
    r"(?!(?:png|jpe?g|gif|svg|webp|avif|js|css|json|html?|php)\b)[^\W\d_]{2,}+(?![^\W_])",
    re.I,
)
_MIN_QUERY_TOKEN_LENGTH = 16
_MAX_ENCODING_DEPTH = 3


def is_credential_name(name: str) -> bool:
    """Whether a query parameter with this lower-case `name` is private whatever its value."""
    return bool(_CREDENTIAL_NAME.fullmatch(name))


def contains_secret(text: str) -> bool:
    """Whether `text` has an e-mail address, a JWT, or a nested URL with a credential."""
    for _ in range(_MAX_ENCODING_DEPTH):
        text = unquote(text)
    if "@" in text and (_EMAIL.search(text) or _URL_LOGIN.search(text)):
        return True
    if "." in text and _JWT.search(text):
        return True
    if any(is_credential_name(name.lower()) for name in _NESTED_NAME.findall(text)):
        return True
    path, _, query = text.partition("?")
    return bool(query) and any(find_credentials(path, query.split("&")))


def find_credentials(path: str, parameters: Sequence[str]) -> Iterator[str]:
    """Yield the `name=value` parameters with an ambiguous name that are credentials in this URL."""
    is_account_page = None
    for parameter in parameters:
        name, _, value = parameter.lower().partition("=")
        if name not in _ACCOUNT_NAMES:
            continue
        if is_account_page is None:
            has_action = any(map(_ACCOUNT_PARAMETER.fullmatch, parameters))
            is_account_page = has_action or bool(_ACCOUNT_SEGMENT.search(path))
        is_ambiguous = name in _AMBIGUOUS_NAMES
        if is_account_page or (is_ambiguous and _contains_token(value, _MIN_QUERY_TOKEN_LENGTH)):
            yield parameter


def mask_path(path: str) -> str:
    """Replace each segment that has a secret, or is a token after a segment like `/reset`."""
    action = _ACCOUNT_SEGMENT.search(path)
    if not (action or "@" in path or "%" in path or ";" in path or "eyj" in path.lower()):
        return path
    first_token_index = path.count("/", 0, action.end()) + 1 if action else len(path)
    return "/".join(
        MASKED_SEGMENT
        if contains_secret(segment)
        or (index >= first_token_index and (_contains_token(segment) or _UUID.search(segment)))
        else segment
        for index, segment in enumerate(path.split("/"))
    )


def _contains_token(text: str, min_length: int = 8) -> bool:
    """Whether a run of `min_length` letters and digits has a digit before a letter.

    That excludes a word followed by a number, such as `windows11`.
    """
    return any(
        len(word) >= min_length and not word.rstrip("0123456789").isalpha() and not word.isdigit()
        for word in _WORD.findall(unquote(text))
    )
