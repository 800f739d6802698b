"""Case-insensitive detection of bots by user agent."""

import re
from collections import defaultdict
from functools import cache
from importlib.metadata import files

import orjson

# Some of the list's patterns take quadratic time, and no browser's agent is this long.
MAX_AGENT_LENGTH = 1000

_PREFIX_LENGTH = 3
_LITERAL_PATTERN = re.compile(r"(?:[^\\\[\](){}|*+?^$.]|\\\W){3,}")
# For bots that are not in the list. Cubot is a phone manufacturer.
_GENERIC_BOT_PATTERNS = (r"bot(?<!cubot)\b", "crawl", "spider", "https?://", "feed", r"rss\b")
# Names of devices and browsers that match the list's `Sonic` and `NING/` after case folding.
_FALSE_POSITIVES = re.compile("panasonic|viewsonic|lightning/")


def is_bot(agent: str, extra_words: tuple[str, ...] = ()) -> bool:
    text = _normalise_agent(agent[:MAX_AGENT_LENGTH])
    if any(word and _normalise_agent(word) in text for word in extra_words):
        return True
    text = _FALSE_POSITIVES.sub("", text)
    literals_by_prefix, regexes = _load_patterns()
    prefixes = literals_by_prefix.keys() & {text[i : i + _PREFIX_LENGTH] for i in range(len(text))}
    has_literal = any(word in text for prefix in prefixes for word in literals_by_prefix[prefix])
    return has_literal or any(regex.search(text) for regex in regexes)


def _normalise_agent(text: str) -> str:
    """Fold case, and treat a plus as a space, since W3C logs encode a space as a plus."""
    return text.lower().replace("+", " ")


@cache
def _load_patterns() -> tuple[dict[str, list[str]], list[re.Pattern[str]]]:
    """Return the literal patterns, which are most of them, indexed by prefix, and the regexes."""
    literals, regexes = defaultdict(list), list(_GENERIC_BOT_PATTERNS)
    # Importing the package would read its list in the locale's encoding, which may be ASCII.
    package_files = files("crawler-user-agents") or ()
    list_file = next(file for file in package_files if file.name == "crawler-user-agents.json")
    for crawler in orjson.loads(list_file.read_text(encoding="utf-8")):
        pattern = crawler["pattern"]
        if _LITERAL_PATTERN.fullmatch(pattern):
            word = _normalise_agent(re.sub(r"\\(.)", r"\1", pattern))
            literals[word[:_PREFIX_LENGTH]].append(word)
        else:
            # An escape keeps its case: \S is not \s.
            regexes.append(re.sub(r"(?<!\\)[A-Z]", lambda letter: letter[0].lower(), pattern))
    return dict(literals), list(map(re.compile, regexes))
