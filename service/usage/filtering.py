"""Selecting and weighting a build's events, and attributing them to visitors."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie.core.ingestion.records.times import DAY_MS, MAX_CLOCK_SKEW_MS
from coterie.core.preprocessing.events import EventLog, find_disliked_events, resolve_visitors
from coterie.core.runtime.arrays import Integers, Mask
from coterie.service import clock
from coterie.service.key_index import KeyIndex
from coterie.service.usage.weights import TypeWeights, get_type_weights
from coterie.storage.repositories import event_imports, id_mapping, users
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

type EventColumns = dict[str, NDArray[Any]]


class EventRules(NamedTuple):
    """Which events count, and with what weight. `merges` has (guest key, user key) rows."""

    since: int
    type_keys: Integers | None
    robot_days: Integers
    weights: TypeWeights
    merges: Integers
    placeholder_keys: Integers
    latest_time: int


def load_event_rules(site: Site, since: int, types: Sequence[str] | None) -> EventRules:
    return EventRules(
        since,
        None if types is None else id_mapping.find_keys(site, IdKind.TYPE, types),
        _encode_visitor_days(*event_imports.read_robot_days(site)),
        get_type_weights(site),
        np.array(users.read_merges(site) if site.merges else (), np.int64).reshape(-1, 2),
        id_mapping.find_placeholders(site),
        clock.now() + MAX_CLOCK_SKEW_MS,
    )


def drop_placeholders(page: EventColumns, keys: Integers, ignored: Counter[str]) -> EventColumns:
    """Drop the events of placeholder visitors, and clear placeholder sessions in the others."""
    if not len(keys):
        return page
    is_placeholder = np.isin(page["visitor"], keys)
    ignored["events_of_placeholders"] += int(np.count_nonzero(is_placeholder))
    page = select_rows(page, ~is_placeholder)
    page["session"][np.isin(page["session"], keys)] = 0
    return page


def filter_page(page: EventColumns, rules: EventRules, ignored: Counter[str]) -> EventColumns:
    """Apply `rules`, counting dropped events in `ignored`. Types are replaced by weights."""
    exclusions = {"events_before_since": page["time"] < rules.since}
    exclusions["events_in_the_future"] = page["time"] > rules.latest_time
    if len(rules.robot_days):
        days = _encode_visitor_days(page["visitor"], page["time"] // DAY_MS)
        exclusions["events_of_robots"] = np.isin(days, rules.robot_days)
    if rules.type_keys is not None:
        exclusions["events_of_other_types"] = ~np.isin(page["type"], rules.type_keys)
    is_included = np.ones(len(page["time"]), np.bool_)
    for reason, is_excluded in exclusions.items():
        ignored[reason] += int(np.count_nonzero(is_included & is_excluded))
        is_included &= ~is_excluded
    page = select_rows(page, is_included)
    page["from_public_key"] = page["from_public_key"].astype(np.bool_)
    type_keys = page.pop("type")
    if not rules.weights.is_uniform:
        page["weight"] = rules.weights.get_weights(type_keys)
    return page


def build_event_log(
    columns: EventColumns,
    logins: EventColumns,
    rules: EventRules,
    item_index: KeyIndex,
    ignored: Counter[str],
) -> tuple[EventLog, EventColumns]:
    """Return the item events, and the visitors and targets of the others. Consumes `columns`."""
    targets = columns.pop("target")
    columns["item"] = item_index.get_indexes(targets)
    has_item = columns["item"] >= 0
    logins = apply_merges(logins, rules)
    others = apply_merges({key: columns[key][~has_item] for key in ("visitor", "session")}, rules)
    others = {"visitor": resolve_visitors(logins, others), "target": targets[~has_item]}
    _filter_in_place(columns, has_item)
    columns |= apply_merges(columns, rules)
    if "weight" in columns:
        is_positive = _find_positive_events(columns)
        ignored["events_against_or_weightless"] = int(np.count_nonzero(~is_positive))
        _filter_in_place(columns, is_positive)
    columns["visitor"] = resolve_visitors(logins, columns)
    return EventLog(**columns), others


def apply_merges(events: EventColumns, rules: EventRules) -> EventColumns:
    """Replace each merged guest by its user."""
    if not len(rules.merges):
        return events
    guest_keys, user_keys = rules.merges.T
    indexes = KeyIndex(guest_keys).get_indexes(events["visitor"])
    return events | {"visitor": np.where(indexes < 0, events["visitor"], user_keys[indexes])}


def concatenate_pages(pages: list[EventColumns]) -> EventColumns:
    """Empties the pages, so that only one column is in memory twice."""
    return {name: np.concatenate([page.pop(name) for page in pages]) for name in list(pages[0])}


def select_rows(page: EventColumns, rows: Mask | Integers) -> EventColumns:
    return {name: column[rows] for name, column in page.items()}


def _filter_in_place(columns: EventColumns, mask: Mask) -> None:
    for name in () if mask.all() else columns:
        columns[name] = columns[name][mask]


def _find_positive_events(events: EventColumns) -> Mask:
    """Exclude events of weight 0, and those whose visitor currently dislikes the item."""
    weights, item_count = events["weight"], int(events["item"].max(initial=0)) + 1
    pairs = events["visitor"] * item_count + events["item"]
    rows = np.flatnonzero(np.isin(pairs, pairs[weights < 0]))
    rows = rows[np.lexsort((events["arrival"][rows], events["time"][rows]))]
    is_positive: Mask = weights > 0
    is_positive[rows[find_disliked_events(pairs[rows], weights[rows])]] = False
    return is_positive


def _encode_visitor_days(visitors: Integers, days: Integers) -> Integers:
    return visitors * 100_000 + days
