"""Deriving a topic tree from the directories in the items' URLs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from coterie.core.ingestion.urls.normalisation import split_url
from coterie.core.model.schema import TopicPath
from coterie.core.topics.text.documents import capitalise_words

MAX_DEPTH = 4
MIN_DIRECTORY_ITEMS = 2
MAX_SIBLINGS = 20
ROOT_SHARE = 0.9  # A directory with this share of all items is the site's root, not a topic.

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_IGNORED_SEGMENT = re.compile(rf"[\W\d_]*|(?=.*\d)[\da-f-]{{8,}}|[\d_-]*({_MONTH})[\d_-]*")
_CGI_DIRECTORIES = ("cgi-bin", "htbin")
# A hyphen separates words, but is part of a code such as "51-L".
_WORD_SEPARATOR = re.compile(r"[\s_+~]+|(?<=[^\W\d])-(?=[^\W\d])|(?<=[^\W\d]{4})-")
# Abbreviations: "cd" and "sts-71" have no vowel, and "as-201" has too few letters for a word.
_UPPERCASE_CODE = re.compile(r"[b-df-hj-np-tv-xz\d.-]+|[a-z]{1,2}-\d+|\d+-[a-z]")


def split_url_directories(url: str, include_last: bool = False) -> TopicPath:
    """Return the host and directories of `url`, without dates, numeric ids and CGI paths.

    `include_last` adds the final segment, which may be a directory without its trailing slash.
    """
    host, path, _ = split_url(url)
    segments = [unquote(name) for name in (host + path).lower().removeprefix("www.").split("/")]
    segments = segments if include_last else segments[:-1]
    names = takewhile(lambda name: name not in _CGI_DIRECTORIES, segments)
    return tuple(name for name in names if not _IGNORED_SEGMENT.fullmatch(name))


def build_url_topics(urls: Sequence[str]) -> dict[str, TopicPath]:
    """Return the topic path of each eligible directory, keyed by its slash-joined segments."""
    url_paths = filter(None, map(split_url_directories, urls))
    sizes = Counter(path[:depth] for path in url_paths for depth in range(len(path) + 1))
    children: defaultdict[TopicPath, list[TopicPath]] = defaultdict(list)
    for directory in sorted(sizes, key=lambda directory: (-sizes[directory], directory)):
        if directory and sizes[directory] >= MIN_DIRECTORY_ITEMS:
            children[directory[:-1]].append(directory)
    topics: dict[str, TopicPath] = {}

    def add_subtopics(parent: TopicPath, path: TopicPath) -> None:
        if len(path) == MAX_DEPTH:
            return
        # Items of omitted directories go to the parent, so the top level omits none.
        for directory in children[parent][: MAX_SIBLINGS if path else None]:
            # Collapse a directory that has all of its parent's items, or nearly all items.
            if sizes[directory] >= (sizes[parent] if path else ROOT_SHARE * sizes[parent]):
                add_subtopics(directory, path)
            else:
                topics["/".join(directory)] = child_path = (*path, _format_label(directory))
                add_subtopics(directory, child_path)

    add_subtopics((), ())
    return topics if len({path[0] for path in topics.values()}) > 1 else {}


def _format_label(directory: TopicPath) -> str:
    name = directory[-1]
    if len(directory) == 1 and "." in name:
        return name
    words = _WORD_SEPARATOR.split(name)
    words = [word.upper() if _UPPERCASE_CODE.fullmatch(word) else word for word in words]
    return capitalise_words(" ".join(words))
