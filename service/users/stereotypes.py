"""A community's stereotype, from samples of its members and of all users."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np

from coterie.core.analysis import stereotypes
from coterie.core.analysis.stereotypes import DEFAULT_ALPHA, MIN_GROUP_SIZE
from coterie.core.runtime.arrays import Integers
from coterie.service.communities.browse import find_community
from coterie.service.fields import Json, doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import ModelResult
from coterie.service.users.members import get_members, get_population_keys, isin_sorted
from coterie.storage.repositories import users
from coterie.storage.repositories.sites import Site

MAX_TRAITS = 100
# Sampling stops at whichever limit it reaches first: users looked up, or attribute values read.
SAMPLE_USERS = 20_000
SAMPLE_VALUES = 50_000
USERS_PER_READ = 250

TOO_FEW_MEMBERS = (
    f"A stereotype needs {MIN_GROUP_SIZE} members with attributes. POST /users writes them."
)
NO_TRAITS = f"No value that {MIN_GROUP_SIZE} members hold stands out. A lower `alpha` admits more."

Range = TypedDict("Range", {"from": float | None, "below": float | None})


@dataclass
class Trait:
    attribute: Annotated[str, doc("The attribute's name.", "country")]
    value: Annotated[Any, doc("Null for a range.", "GR")]
    range: Range | None
    holders: Annotated[int, doc("Members with this value, rounded to tens.", 40)]
    share: Annotated[float, doc("Of members with the attribute.", 0.8)]
    overall_share: Annotated[float, doc("Of all users with the attribute.", 0.2)]
    fi: Annotated[float, doc("Frequency increase: the difference of their squares.", 0.6)]


@dataclass
class Stereotype(ModelResult):
    alpha: Annotated[float, doc("The FI that each trait exceeds.", 0.15)]
    sampled: Annotated[bool, doc("The figures are estimates.", False)]
    traits: list[Trait]


def describe_stereotype(
    site: Site, snapshot: ServingSnapshot, community_id: str, alpha: float = DEFAULT_ALPHA
) -> Stereotype:
    community = find_community(snapshot, community_id)
    members, joined = get_members(snapshot, site, community)
    mined = get_population_keys(site, snapshot, community)
    population = np.concatenate([mined, joined[~isin_sorted(joined, mined)]])
    member_sample, member_scale = _sample_attributes(site, members)
    population_sample, population_scale = _sample_attributes(site, population)
    ranked = stereotypes.find_stereotype(member_sample, population_sample, alpha)
    traits = [_describe_trait(trait, member_scale) for trait in ranked[:MAX_TRAITS]]
    note = None if traits else TOO_FEW_MEMBERS if len(member_sample) < MIN_GROUP_SIZE else NO_TRAITS
    is_sampled = max(member_scale, population_scale) > 1
    return Stereotype(snapshot.number, alpha, is_sampled, traits, note=note)


def _sample_attributes(site: Site, keys: Integers) -> tuple[list[Json], float]:
    """Return the attributes of a deterministic sample of `keys`, and 1 / the sampling rate."""
    shuffled = np.random.default_rng(0).choice(keys, min(len(keys), SAMPLE_USERS), replace=False)
    sample: list[Json] = []
    user_count = value_count = 0
    while user_count < len(shuffled) and value_count < SAMPLE_VALUES:
        batch = shuffled[user_count : user_count + USERS_PER_READ]
        rows = users.read_attributes(site, batch)
        sample += rows
        user_count += len(batch)
        values = (value for row in rows for value in row.values())
        value_count += sum(len(value) if isinstance(value, list) else 1 for value in values)
    return sample, len(keys) / max(user_count, 1)


def _describe_trait(trait: stereotypes.Trait, scale: float) -> Trait:
    holder_count = stereotypes.round_to_tens(trait.user_count * scale)
    figures = holder_count, trait.share, trait.overall_share, trait.frequency_increase
    if not isinstance(trait.value, stereotypes.ValueRange):
        return Trait(trait.attribute, trait.value.raw, None, *figures)
    low, high = (end if math.isfinite(end) else None for end in (trait.value.low, trait.value.high))
    return Trait(trait.attribute, None, {"from": low, "below": high}, *figures)
