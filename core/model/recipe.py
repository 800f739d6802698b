"""The configuration of a build, and its validation against the available data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from coterie.core.model.features import FeatureKind


class MiningKey(NamedTuple):
    """The fields of a `MiningConfig` that identify it across models."""

    method: str
    based_on: str
    unit: str


@dataclass(frozen=True)
class MiningConfig:
    """The parameters of one community mining run. A value of None is chosen from the data."""

    method: str = "cliques"  # a key of `communities.registry.METHODS`
    based_on: Literal["items", "transitions", "topics"] = "items"
    unit: Literal["session", "user", "profile", "query"] = "session"
    threshold: float | None = None
    min_support: int | None = None
    # An ancestor topic counts once per unit ("presence") or once per descendant topic ("sum").
    rollup: Literal["presence", "sum"] = "presence"
    min_frequency: int | None = None  # of a transition
    level: int | None = None  # COBWEB only
    alpha: float | None = None  # COBWEB only
    topic_level: int | None = None  # replaces topics by their ancestors at it, instead of `rollup`

    @property
    def key(self) -> MiningKey:
        return MiningKey(self.method, self.based_on, self.unit)

    @property
    def is_event_based(self) -> bool:
        return self.unit in ("session", "user")

    @property
    def allows_single_visitor(self) -> bool:
        """Whether one visitor's evidence may link two features."""
        return self.min_support == 1

    @property
    def kind(self) -> FeatureKind:
        """The kind of feature that is mined. A profile's items are its declared interests."""
        return "interests" if (self.unit, self.based_on) == ("profile", "items") else self.based_on


@dataclass(frozen=True)
class TopicTreeConfig:
    """The source of the topic tree. `vectors` applies to topics that are learned from text."""

    source: Literal["auto", "categories", "text", "paths"] = "auto"
    vectors: Literal["tfidf", "binary"] = "tfidf"


class BuildError(Exception):
    """A recipe that the data cannot satisfy. The message gives the cause and the remedy."""


def allows_single_visitor_signals(minings: Sequence[MiningConfig]) -> bool:
    """Item-to-item signals are shared by all minings of events, so any of them can opt out."""
    return any(mining.is_event_based and mining.allows_single_visitor for mining in minings)


def resolve_minings(
    minings: Sequence[MiningConfig] | None,
    event_count: int,
    profile_count: int,
    query_count: int,
    topic_count: int,
) -> Sequence[MiningConfig]:
    """Return `minings`, or the automatic ones if None. Raise BuildError if one has no data."""
    if minings is None:
        by_query = MiningConfig(based_on="topics", unit="query")
        has_data = {
            MiningConfig(): event_count,
            MiningConfig(based_on="topics"): event_count and topic_count,
            MiningConfig(unit="profile"): profile_count,
            replace(by_query, topic_level=1): query_count and topic_count,
        }
        minings = [mining for mining, count in has_data.items() if count]
        minings = minings or [by_query if query_count else MiningConfig()]
    units = {mining.unit for mining in minings}
    if not event_count and any(mining.is_event_based for mining in minings):
        raise BuildError(
            "There are no events with items to build from. Send or import some, or widen the "
            "recipe's `since` and `types`."
        )
    if not profile_count and "profile" in units:
        raise BuildError("No user has a profile to mine. PUT /profile declares a user's interests.")
    if not query_count and "query" in units:
        raise BuildError("There are no queries to mine. Send events that have a `query`.")
    if not topic_count and any(mining.based_on == "topics" for mining in minings):
        raise BuildError(
            "Communities of topics or queries need a topic tree, and the site gives none. Import a "
            "taxonomy, or give items `categories`, text or URLs."
        )
    return minings
