"""A synthetic shop of any size: a long tail of items with text, in a taxonomy five levels deep."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import orjson

ITEMS_PER_LEAF = 25
EVENTS_PER_USER = 10
MEAN_SESSION = 5
# Each brand has a thousandth of the catalogue.
BRANDS = 1_000
HEAVY_USER, HEAVY_EVENTS = "heavy", 10_000

_FAN_OUT = (4, 4, 4, 4)
_SYLLABLES = [
    session_start + second for session_start, second in product("bdfgklmnprstvz", "aeiou")
]
_START, _SPAN = 1_735_689_600, 365 * 86_400


def write_dataset(directory: Path, event_count: int, item_count: int) -> tuple[Path, Path]:
    """Write the items file and the events file, and return their paths."""
    paths = directory / "items.jsonl", directory / "events.csv"
    for path, lines in zip(
        paths,
        (_generate_item_lines(item_count), _generate_event_lines(event_count, item_count)),
        strict=True,
    ):
        with path.open("wb") as file:
            file.writelines(lines)
    return paths


def _generate_word(number: int) -> str:
    count = len(_SYLLABLES)
    return "".join(_SYLLABLES[number // count**position % count] for position in range(3))


def _sample_zipf(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Sample integers below `count`, the k-th with probability proportional to about 1/k."""
    ranks: np.ndarray = np.exp(random.random(size) * np.log(count + 1)).astype(np.int64)
    return ranks.clip(1, count) - 1


def _generate_item_lines(count: int) -> Iterator[bytes]:
    random = np.random.default_rng(1)
    for item in range(count):
        nodes = [item // ITEMS_PER_LEAF // size for size in np.cumprod([1, *_FAN_OUT])[::-1]]
        topics = [int(node) * 5 + level for level, node in enumerate(nodes)]
        topic_words = random.choice(topics, 25) * 12 + random.integers(12, size=25) + 5_000
        words = list(
            map(_generate_word, [*topic_words.tolist(), *_sample_zipf(random, 5_000, 25).tolist()])
        )
        line = {
            "id": f"i{item}",
            "title": " ".join(words[:4]).title(),
            "url": f"https://shop.example/p/{item}",
            "text": " ".join(words),
            "categories": [[_generate_word(5_000 + topic * 12).title() for topic in topics]],
            "attributes": {"brand": f"b{random.integers(BRANDS)}", "price": item % 199 + 1},
        }
        yield orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def _generate_event_lines(count: int, item_count: int) -> Iterator[bytes]:
    """Yield CSV in which a session mostly uses one of its user's two favourite leaf topics."""
    random = np.random.default_rng(2)
    leaf_count, user_count = item_count // ITEMS_PER_LEAF, count // EVENTS_PER_USER
    session = np.cumsum(random.random(count) < 1 / MEAN_SESSION)
    session_count = int(session[-1]) + 1
    session_users = random.permutation(
        np.append(
            np.arange(user_count), random.integers(user_count, size=session_count - user_count)
        )
    )
    popularity = 1 / (random.permutation(leaf_count) + 10)
    favourites = random.choice(leaf_count, (user_count, 2), p=popularity / popularity.sum())
    leaf = favourites[session_users, random.integers(2, size=session_count)][session]
    noise = random.random(count)
    leaf = np.where(noise < 0.2, (leaf ^ random.integers(4, size=count)) % leaf_count, leaf)
    leaf = np.where(noise < 0.05, random.integers(leaf_count, size=count), leaf)
    item = leaf * ITEMS_PER_LEAF + _sample_zipf(random, ITEMS_PER_LEAF, count)
    session_start = np.searchsorted(session, session)
    time = _START + session_start * _SPAN // count + 30 * (np.arange(count) - session_start)
    kind = np.where(random.random(count) < 0.03, b"purchase", b"view")
    user = session_users[session]
    yield b"user,item,type,time\n"
    for batch in np.array_split(np.arange(count), count // 100_000 + 1):
        columns = (column[batch].tolist() for column in (user, item, kind, time))
        yield b"".join(b"u%d,i%d,%s,%d\n" % row for row in zip(*columns, strict=True))
    for index in range(0, count, count // HEAVY_EVENTS)[:HEAVY_EVENTS]:
        yield b"%s,i%d,view,%d\n" % (HEAVY_USER.encode(), item[index], time[index])
