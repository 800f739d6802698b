"""A build's events: their columns, login attribution and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask


@dataclass(frozen=True)
class EventLog:
    """Events as parallel arrays, in any order.

    `visitor` and `session` are opaque positive keys. Session 0 means none, and a session equal to
    its visitor has no user, even after logins are resolved. `item` indexes the site's items. `time`
    is in milliseconds, and `arrival` breaks ties. An empty `weight` (otherwise positive) means 1
    for every event, and an empty `from_public_key` means False.
    """

    visitor: Integers
    session: Integers
    item: Indexes
    time: Integers
    arrival: Integers
    weight: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    from_public_key: Mask = field(default_factory=lambda: np.empty(0, np.bool_))

    def select(self, mask: Mask) -> EventLog:
        return EventLog(
            *(column[mask] if len(column) else column for column in vars(self).values())
        )


type EventColumns = Mapping[str, NDArray[Any]]


def find_logins(events: EventColumns) -> dict[str, Integers]:
    """Return each session's first event that has a user, sorted by session key.

    Applying it to the concatenated results of several pages gives the result for all of them.
    """
    session = events["session"]
    rows = np.flatnonzero((session != 0) & (session != events["visitor"]))
    rows = rows[np.lexsort([events[name][rows] for name in ("arrival", "time", "session")])]
    rows = rows[np.diff(session[rows], prepend=0) != 0]
    return {name: events[name][rows] for name in ("visitor", "session", "time", "arrival")}


def resolve_visitors(logins: EventColumns, events: EventColumns) -> Integers:
    """Return each event's visitor, with guests replaced by the users of their `logins`."""
    visitors: Integers = events["visitor"].copy()
    guests = np.flatnonzero(events["session"] == visitors)
    logged_in = guests[np.isin(visitors[guests], logins["session"])]
    visitors[logged_in] = logins["visitor"][logins["session"].searchsorted(visitors[logged_in])]
    return visitors


# Any other type weighs 1, as a view does.
DEFAULT_EVENT_WEIGHTS = MappingProxyType(
    dict.fromkeys(("add_to_cart", "bookmark", "cart", "like", "share", "wishlist"), 2.0)
    | dict.fromkeys(("buy", "order", "purchase"), 3.0)
    | dict.fromkeys(("dislike", "refund", "return"), -1.0)
)


def find_disliked_events(subjects: Integers, weights: Floats) -> Mask:
    """Mark the events, given oldest first, whose subject is currently disliked.

    A negative weight dislikes its subject. Only a later weight above 1 cancels that.
    """
    decisive = np.flatnonzero((weights < 0) | (weights > 1))[::-1]
    distinct_subjects, latest = np.unique(subjects[decisive], return_index=True)
    return np.isin(subjects, distinct_subjects[weights[decisive[latest]] < 0])
