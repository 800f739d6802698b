"""Classifiers of requests. Each returns the reason to ignore a request, or "" for a page."""

import re

from coterie.core.ingestion.urls.normalisation import normalise_host, normalise_path

ROBOTS_REASON = "robots"
ASSET_REASON = "asset"

_EXTENSIONS_BY_ASSET_TYPE = {
    "image": "apng avif bmp cur gif heic ico jfif jpe jpeg jpg jxl png svg svgz tif tiff webp xbm "
    "xpm",
    "resource": "cjs class css eot htc js json less map mjs otf swf ttf wasm webmanifest woff "
    "woff2",
    "media": "aac aif aiff au avi flac flv m3u8 m4a m4s m4v mid mkv mov mp3 mp4 mpd mpe mpeg mpg "
    "oga ogg ogv opus qt ra ram rm ts vtt wav webm wma wmv",
    "download": "7z apk bin bz2 cab crl crt csv dat deb dll dmg doc docx eps epub exe gem gz hqx "
    "ics img iso jar log msi odp ods odt pdf pkg ppt pptx ps rar rpm rtf tar tgz war whl xls xlsx "
    "xml xsl xz z zip zst",
}
_ASSET_EXTENSIONS = frozenset(" ".join(_EXTENSIONS_BY_ASSET_TYPE.values()).split())

_SCRIPT_SUFFIX = r"\.(?:cgi|pl|php|exe|aspx?)"
_IGNORED_PATHS = re.compile(
    r"/(?:(?P<feed>(?:feeds?|rss2?|atom)(?:/|\.(?:xml|php|json|aspx?))?$|feeds?/(?:atom|rss2?)\b"
    r"|feeds/posts/|index\.xml$)"
    r"|(?P<advert>(?:ads|adserver?|adverts|adframe|adclick|adview|pagead|gampad|openx)[/.])"
    rf"|(?P<counter>(?:(?:hit|www|nph-)?count(?:er)?|pixel|beacon|piwik|matomo){_SCRIPT_SUFFIX}"
    r"|(?:cgi-bin|htbin)/(?:nph-)?count(?:er)?\b|(?:__utm\.gif|[gjr]/collect|gen(?:erate)?_204)$)"
    r"|(?P<api>(?:admin-ajax|wp-cron|xmlrpc)\.php$|(?<=^/)(?:api|wp-json|graphql)(?:/|$))"
    r"|(?P<asset>(?:ads|app-ads|humans|security)\.txt$|(?:\.well-known|_next|cdn-cgi)/"
    r"|(?:web|script)resource\.axd$))"
)
_FEED_EXTENSIONS = ("rss", "atom", "rdf")
_FEED_QUERY = re.compile(
    r"(?:^|[&;])(?:(?:feed|format|flav|flavou?r|output|type|alt|view)=(?:rss|atom|rdf|feed)[\d.]*"
    r"|feed=comments-\w+|rss|atom)(?:&|$)",
    re.I,
)
_IGNORED_HOSTS = re.compile(
    r"(?P<advert>^(?:ad|ads|adserver|adservice|pagead\d?)\.[^.]++\.|(?:^|\.)(?:doubleclick"
    r"|googlesyndication|googleadservices|adnxs|amazon-adsystem|criteo|taboola|outbrain|pubmatic"
    r"|rubiconproject|adsrvr)\.\w++$)"
    r"|(?P<counter>(?:^|\.)(?:google-analytics|googletagmanager|scorecardresearch|quantserve"
    r"|statcounter|chartbeat|hotjar|omtrdc|2o7)\.\w++$)"
    r"|(?P<api>^api\.[^.]++\.)"
)
_HTML_TYPES = ("text/html", "application/xhtml")


def classify_method(method: str) -> str:
    return "" if method == "GET" else "method"


def classify_status(status: str) -> str:
    """Raise ValueError for an invalid `status`. Both "-" and 0 mean that no response was sent."""
    if status != "-" and not (status.isascii() and status.isdecimal() and len(status) <= 3):
        raise ValueError("is not a number of three digits")
    if status in ("204", "205"):
        return "no_content"
    if status == "206":
        return "partial"
    if status == "304" or "200" <= status.zfill(3) < "300":
        return ""
    return "redirect" if "300" <= status.zfill(3) < "400" else "error"


def classify_path(path: str) -> str:
    path = normalise_path(path, fold_case=True)
    if path == "/robots.txt":
        return ROBOTS_REASON
    if match := _IGNORED_PATHS.search(path):
        return match.lastgroup or ""
    _, dot, extension = path.rpartition("/")[2].partition(";")[0].rpartition(".")
    if dot and extension in _FEED_EXTENSIONS:
        return "feed"
    return ASSET_REASON if dot and extension in _ASSET_EXTENSIONS else ""


def classify_query(query: str) -> str:
    return "feed" if _FEED_QUERY.search(query) else ""


def classify_host(host: str) -> str:
    """Classify a host in a proxy log, which includes third-party hosts."""
    match = _IGNORED_HOSTS.search(normalise_host(host))
    return (match and match.lastgroup) or ""


def classify_content_type(content_type: str) -> str:
    """Classify by media type. For plain text or no type, only the path decides."""
    media_type = content_type.lower()
    if "/" not in media_type or media_type.startswith((*_HTML_TYPES, "text/plain")):
        return ""
    is_feed = media_type.startswith(("application/rss", "application/atom"))
    return "feed" if is_feed else ASSET_REASON
