"""Stereotypes: the attribute values whose frequency increase in a community exceeds alpha.

Paliouras et al. (2002) define frequency increase in section 3.4.1, and stereotypes in section 7.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np

from coterie.core.communities.quality import compute_frequency_increase

MIN_GROUP_SIZE = 10
DEFAULT_ALPHA = 0.15
# A numeric attribute with at most this many distinct values is treated as categorical.
MAX_CATEGORICAL_VALUES = 6
RANGE_QUANTILES = (0.2, 0.4, 0.6, 0.8)

type UserAttributes = Mapping[str, Any]
type _ValueSets = list[set[AttributeValue]]  # one attribute's values, by user


class AttributeValue(NamedTuple):
    """`is_boolean` distinguishes True from 1, which compare equal."""

    raw: str | float
    is_boolean: bool


@dataclass(frozen=True)
class ValueRange:
    """The interval [`low`, `high`). Either bound may be infinite."""

    low: float
    high: float


class Trait(NamedTuple):
    """Computed from counts rounded to tens, so that differencing reveals no smaller group."""

    attribute: str
    value: AttributeValue | ValueRange
    user_count: int
    share: float
    overall_share: float
    frequency_increase: float


class _ValueCount(NamedTuple):
    """Among the users who have an attribute, the counts with and without one value."""

    matching: int
    non_matching: int

    def round_counts(self) -> _ValueCount:
        return _ValueCount(*map(round_to_tens, self))

    @property
    def share(self) -> float:
        return self.matching / max(self.matching + self.non_matching, 1)


def round_to_tens(count: float) -> int:
    return int(count / MIN_GROUP_SIZE + 0.5) * MIN_GROUP_SIZE


def find_stereotype(
    members: Sequence[UserAttributes], population: Sequence[UserAttributes], alpha: float
) -> list[Trait]:
    """Return traits by descending increase. A user who lacks an attribute is ignored for it."""
    overall, traits = _group_by_attribute(population), []
    for attribute, values in _group_by_attribute(members).items():
        if min(len(values), len(overall[attribute])) >= MIN_GROUP_SIZE:
            traits += _find_traits(attribute, values, overall[attribute], alpha)
    traits.sort(key=lambda trait: (-trait.frequency_increase, trait.attribute, str(trait.value)))
    return traits


def _group_by_attribute(users: Iterable[UserAttributes]) -> defaultdict[str, _ValueSets]:
    groups = defaultdict(list)
    for user in users:
        for attribute, raw_value in user.items():
            elements = raw_value if isinstance(raw_value, list) else [raw_value]
            values = {AttributeValue(element, isinstance(element, bool)) for element in elements}
            groups[attribute].append(values)
    return groups


def _find_traits(
    attribute: str, members: _ValueSets, overall: _ValueSets, alpha: float
) -> list[Trait]:
    ranges = _build_ranges(overall)
    overall_counts, traits = _count_values(overall, ranges), []
    for value, count in _count_values(members, ranges).items():
        if count < MIN_GROUP_SIZE:
            continue
        exact = _ValueCount(count, len(members) - count)
        exact_baseline = _ValueCount(overall_counts[value], len(overall) - overall_counts[value])
        rounded, baseline = exact.round_counts(), exact_baseline.round_counts()
        increase = compute_frequency_increase(rounded.share, baseline.share)
        # Rounding alone must not make a value a trait.
        if min(increase, compute_frequency_increase(exact.share, exact_baseline.share)) > alpha:
            shares = rounded.share, baseline.share
            traits.append(Trait(attribute, value, rounded.matching, *shares, increase))
    return list(_drop_overlapping_ranges(traits))


def _to_number(values: set[AttributeValue]) -> float:
    """Return the only value if it is numeric, or else NaN, which is in no range."""
    if len(values) == 1:
        [(raw, is_boolean)] = values
        if not (is_boolean or isinstance(raw, str)):
            return raw
    return math.nan


def _build_ranges(overall: _ValueSets) -> list[ValueRange]:
    """Return every range of consecutive quintiles, or none if the attribute is categorical."""
    numbers = np.array(list(map(_to_number, overall)), np.float64)
    numbers = numbers[~np.isnan(numbers)]
    is_multi_valued = any(len(values) > 1 for values in overall)
    if is_multi_valued or len(np.unique(numbers)) <= MAX_CATEGORICAL_VALUES:
        return []
    quantiles: list[float] = np.quantile(numbers, RANGE_QUANTILES, method="higher").tolist()
    # A quantile is one user's value, so round it to the precision that the spread requires.
    spread = min(quantiles[-1] - quantiles[0] or abs(quantiles[0]) or 1.0, 1e300)
    digits = 1 - math.floor(math.log10(spread))
    bounds = {round(quantile, digits) for quantile in quantiles}
    if len(bounds) == 1:  # Most users share one value; greater values need a separate range.
        bounds |= {bound + 10.0**-digits for bound in bounds}
    return [ValueRange(*pair) for pair in combinations([-math.inf, *sorted(bounds), math.inf], 2)]


def _count_values(
    users: _ValueSets, ranges: list[ValueRange]
) -> Counter[AttributeValue | ValueRange]:
    numbers = np.array([_to_number(values) if ranges else math.nan for values in users])
    counts: Counter[AttributeValue | ValueRange] = Counter()
    counts.update(value for values in compress(users, np.isnan(numbers)) for value in values)
    for interval in ranges:
        counts[interval] = int(((interval.low <= numbers) & (numbers < interval.high)).sum())
    return counts


def _drop_overlapping_ranges(traits: list[Trait]) -> Iterator[Trait]:
    """Of overlapping ranges, keep the one with the greatest frequency increase."""
    selected: list[ValueRange] = []
    for trait in sorted(traits, key=lambda trait: -trait.frequency_increase):
        if isinstance(interval := trait.value, ValueRange):
            if any(interval.low < other.high and other.low < interval.high for other in selected):
                continue
            selected.append(interval)
        yield trait
