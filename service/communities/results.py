"""The result type that communities and themes share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from coterie.core.model.schema import get_mining_result
from coterie.service.fields import doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import CommunityReference, MiningFields, ModelPage


@dataclass
class Feature:
    id: Annotated[str, doc('An item, a topic, an interest or "a -> b".', "tea-earl-grey")]
    label: Annotated[str, doc("Its title.", "Earl Grey")]
    weight: Annotated[float, doc("How characteristic it is of the community.", 0.6)]


@dataclass
class Counterpart(CommunityReference):
    """The most similar community that another method found."""

    overlap: Annotated[float, doc("The Jaccard index of their features.", 0.6)]


@dataclass
class Community(MiningFields):
    """A theme lacks the last three fields."""

    id: Annotated[str, doc("Stable across builds that find the same features.")]
    label: Annotated[str, doc("The leading features.", "Earl Grey · Teapot")]
    size: Annotated[int, doc("The number of units that match it.", 412)]
    parent: Annotated[str | None, doc("A clique's theme, or the parent node.")]
    children: Annotated[list[str], doc("Empty for a clique.")]
    features: list[Feature]
    miscellaneous: Annotated[bool, doc("It has no features.")] = field(default=False, init=False)
    category_utility: Annotated[float | None, doc("COBWEB only.")] = field(default=None, init=False)
    best_match: Counterpart | None = field(default=None, init=False)


@dataclass
class CommunityList(ModelPage):
    communities: list[Community]


@dataclass
class ThemeList(ModelPage):
    themes: list[Community]


def build_community(
    snapshot: ServingSnapshot, community: int, weighted_features: Iterable[tuple[int, float]]
) -> Community:
    """Return a result with these features, and no parent or children."""
    communities = snapshot.model.communities
    label = snapshot.features.get_community_label(community)
    features = [
        Feature(snapshot.features.get_id(feature), snapshot.features.get_label(feature), weight)
        for feature, weight in weighted_features
    ]
    key, size = get_mining_result(snapshot.model, community).config.key, communities.size[community]
    return Community(*key, communities.ids[community], label, int(size), None, [], features)
