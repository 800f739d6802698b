"""A small synthetic portal: its pages, and visits by readers with overlapping interests."""

import random
import re
from collections.abc import Iterator

from coterie.service.fields import Json

READER_COUNT = 600
_DAY_SECONDS = 86_400

# Page titles by category path.
_PAGES = {
    "Science/Astronomy": (
        "Black holes; Mars rovers; Backyard telescopes; Meteor showers; Exoplanets"
    ),
    "Science/Physics": "Relativity; Quantum basics; Light and lenses; Dark matter",
    "Science/Nature": "Garden birds; Wild mushrooms; Alpine flowers; Bees and pollen",
    "Technology/Programming": "Learning Python; SQL joins; Git in a day; Testing well",
    "Technology/Gadgets": "Home robots; Mirrorless cameras; GPS watches; Tiny computers",
    "Food/Baking": "Sourdough bread; Croissants; Pizza dough; Lemon cake; Rye loaves",
    "Food/Drinks": "Espresso at home; Green tea; Natural wine; Cold brew",
    "Food/Vegetarian": "Lentil curry; Mushroom risotto; Summer salads; Falafel",
    "Travel/Mountains": "Hut to hut in the Alps; Packing light; Reading a map; Winter camping",
    "Travel/Cities": "Lisbon on foot; Rome in three days; Museums of Paris; Night trains",
    "Sport/Running": "First marathon; Trail shoes; Interval training; Eating to run",
    "Sport/Cycling": "Gravel bikes; Fixing a flat; Alpine passes; Bikepacking",
    "Arts/Photography": "Night sky photos; Street photography; Portrait light; Editing raw files",
    "Arts/History": "Ancient Rome; The Silk Road; Renaissance painters; The space race",
}
_INTERESTS = (
    ("Astronomy", "Physics"),
    ("Astronomy", "Photography"),
    ("Programming", "Gadgets"),
    ("Baking", "Drinks"),
    ("Vegetarian", "Running"),
    ("Mountains", "Nature", "Cycling"),
    ("Cities", "History"),
)


def generate_items() -> Iterator[Json]:
    for path, titles in _PAGES.items():
        section, topic = path.split("/")
        for title in titles.split("; "):
            slug = _slugify(title)
            url = f"/{topic.lower()}/{slug}"
            yield {"id": slug, "title": title, "url": url, "categories": [(section, topic)]}


def generate_events(today: int) -> Iterator[Json]:
    """Yield deterministic visits over the 30 days before `today`, which is in Unix seconds."""
    rng = random.Random(2002)
    pages = {path.split("/")[1]: titles.split("; ") for path, titles in _PAGES.items()}
    for reader in range(1, READER_COUNT + 1):
        interests = rng.sample(_INTERESTS, rng.choice([1, 1, 2]))
        for day in rng.sample(range(1, 31), rng.randint(1, 4)):
            time = today - day * _DAY_SECONDS + rng.randrange(_DAY_SECONDS // 2)
            topics = rng.choice(interests)
            for _ in range(rng.randint(2, 6)):
                topic = rng.choice(list(pages) if rng.random() < 0.1 else topics)
                time += rng.randint(20, 400)
                item = _slugify(rng.choice(pages[topic]))
                yield {"user": f"reader-{reader}", "item": item, "time": time}


def _slugify(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())
