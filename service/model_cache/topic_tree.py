"""A model's topics with the admin's edits and the redacted labels applied."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from coterie.core.model.schema import Model, TopicPath, TopicTree
from coterie.core.preprocessing.profiles import InterestResolver
from coterie.core.runtime.arrays import Mask
from coterie.core.topics import tree
from coterie.service.model_cache.memoization import CacheScope
from coterie.storage.repositories import taxonomy
from coterie.storage.repositories.sites import Site


@dataclass(frozen=True)
class EditedTopicTree:
    topics: TopicTree
    edits: list[tree.TopicEdit]
    edit_by_topic: dict[int, tree.TopicEdit]  # the edits whose topic exists in the model
    redacted_labels: dict[int, str]
    labels: list[str]
    paths: list[TopicPath]
    codes: list[str]
    hidden: Mask
    topic_by_id: dict[str, int]
    cache_scope: CacheScope = field(default_factory=CacheScope)

    @cached_property
    def glossary(self) -> InterestResolver:
        """A resolver without items, whose features are therefore topic indexes."""
        return InterestResolver({}, self.topics)


def build_edited_tree(
    site: Site, model: Model, old: EditedTopicTree | None, redacted_labels: dict[int, str]
) -> EditedTopicTree:
    """Return `old` itself if the edits, the redacted labels and the topic count are unchanged."""
    topics, edits = model.topics, taxonomy.read_edits(site)
    inputs = edits, redacted_labels, len(topics.ids)
    if old and (old.edits, old.redacted_labels, len(old.labels)) == inputs:
        return old
    labels = [redacted_labels.get(topic, label) for topic, label in enumerate(topics.labels)]
    hidden, edit_by_topic = np.zeros(len(labels), np.bool_), {}
    for edit in edits:
        topic = tree.find_edited_topic(model, edit.topic, taxonomy.read_anchors(site, edit))
        if topic is not None:
            edit_by_topic[topic] = edit
    for topic, edit in edit_by_topic.items():
        labels[topic], hidden[topic] = edit.label or labels[topic], edit.hidden
    paths, codes = tree.get_topic_paths(topics, labels), tree.compute_topic_codes(topics)
    hidden = tree.build_subtree_mask(topics, hidden)
    topic_by_id = {topic_id: topic for topic, topic_id in enumerate(topics.ids)}
    return EditedTopicTree(
        topics, edits, edit_by_topic, redacted_labels, labels, paths, codes, hidden, topic_by_id
    )
