"""Jinja filters, which format numbers, times and names."""

from collections.abc import Callable
from datetime import datetime

from coterie.core.communities.registry import METHODS
from coterie.core.model.recipe import MiningConfig
from coterie.service import clock
from coterie.service.communities.results import Community
from coterie.service.fields import Json

_TIME_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def format_number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def format_percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or not share else f"{share:.1%}"


def format_count(count: int, noun: str) -> str:
    plurals = {"child": "children", "community": "communities", "query": "queries"}
    return f"{count:,} {noun if count == 1 else plurals.get(noun, f'{noun}s')}"


def format_age(timestamp: str) -> str:
    seconds = clock.now() / 1000 - datetime.fromisoformat(timestamp).timestamp()
    for unit, unit_seconds in _TIME_UNITS:
        if seconds >= unit_seconds:
            return f"{format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"


def format_mining(mining: Json | MiningConfig | Community) -> str:
    """Describe a mining run, or the one that produced a community: "Cliques of items by user"."""
    fields = mining if isinstance(mining, dict) else vars(mining)
    return f"{METHODS[fields['method']].title} of {fields['based_on']} by {fields['unit']}"


FILTERS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (format_number, format_percent, format_count, format_age, format_mining)
}
FILTERS |= {"format_name": lambda name: name.replace("_", " "), "get_method": METHODS.__getitem__}
