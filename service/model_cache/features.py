"""Translating between feature numbers and the ids, labels and interests of the API."""

from dataclasses import dataclass, field

from coterie.core.model.schema import get_community_features
from coterie.core.preprocessing.vocabulary import TRANSITION_SEPARATOR
from coterie.core.serving.serving_model import ServingModel
from coterie.service.model_cache.overlay import CatalogueOverlay
from coterie.service.model_cache.topic_tree import EditedTopicTree

FEATURES_PER_LABEL = 3
MISCELLANEOUS_LABEL = "Miscellaneous"


@dataclass(frozen=True, slots=True)
class FeatureResolver:
    """The two memo dictionaries are bounded by the model's feature and community counts."""

    overlay: CatalogueOverlay
    tree: EditedTopicTree
    serving_model: ServingModel
    _ids: dict[int, str] = field(default_factory=dict)
    _community_labels: dict[int, str] = field(default_factory=dict)

    def resolve_interest(self, interest: str) -> tuple[int, ...]:
        """Return the item and topics that `interest` names, or else its own feature, if any."""
        overlay, layout = self.overlay, self.overlay.model.vocabulary.layout
        topics = [layout.items + topic for topic in self.tree.glossary.resolve_interest(interest)]
        if interest in overlay.item_by_id:
            return overlay.item_by_id[interest], *topics
        if not topics and interest in overlay.loaded.interest_by_name:
            return (layout.get_offset("interests") + overlay.loaded.interest_by_name[interest],)
        return tuple(topics)

    def get_components(self, feature: int) -> list[int]:
        matrix = self.overlay.model.vocabulary.components
        components: list[int] = matrix.get_row(feature)[0].tolist()
        return components

    def get_id(self, feature: int) -> str:
        model = self.overlay.model
        if feature < len(model.item_ids):
            return model.item_ids[feature]
        if feature not in self._ids:
            kind, index = model.vocabulary.layout.locate_feature(feature)
            if kind == "transitions":
                parts = map(self.get_id, self.get_components(feature))
                self._ids[feature] = TRANSITION_SEPARATOR.join(parts)
            else:
                ids = model.topics.ids if kind == "topics" else model.vocabulary.interest_names
                self._ids[feature] = ids[index]
        return self._ids[feature]

    def get_label(self, feature: int) -> str:
        kind, index = self.overlay.model.vocabulary.layout.locate_feature(feature)
        if kind == "items":
            return self.overlay.metadata[index]["title"] or self.get_id(index)
        if kind == "topics":
            return self.tree.labels[index]
        labels = list(map(self.get_label, self.get_components(feature)))
        if kind == "transitions":
            return TRANSITION_SEPARATOR.join(labels)
        return labels[0] if labels else self.get_id(feature)

    def list_visible(self, community: int) -> list[tuple[int, float]]:
        """Return the visible features of `community` with their weights, strongest first."""
        pairs = zip(*get_community_features(self.overlay.model, community), strict=True)
        return [pair for pair in pairs if self.serving_model.visible_features[pair[0]]]

    def get_community_label(self, community: int) -> str:
        """Name the strongest feature, then those that the fewest other communities have.

        A label is computed here and not in the build, so that it never names a hidden item.
        """
        if community not in self._community_labels:
            if not (features := self.list_visible(community)):
                return MISCELLANEOUS_LABEL
            first, *others = (feature for feature, _ in features)
            starts = self.overlay.model.communities.inverted_index.starts
            others.sort(key=lambda feature: starts[feature + 1] - starts[feature])
            labels = list(dict.fromkeys(map(self.get_label, [first, *others])))
            label, omitted = " · ".join(labels[:FEATURES_PER_LABEL]), labels[FEATURES_PER_LABEL:]
            self._community_labels[community] = f"{label} +{len(omitted)}" if omitted else label
        return self._community_labels[community]
