"""The inputs of a build that do not depend on the training split: items, topics and profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

import numpy as np

from coterie.core.model.recipe import TopicTreeConfig
from coterie.core.model.schema import TopicPath, TopicTree
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.profiles import Interests, UserProfiles, find_interests
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.servable import ServingRule
from coterie.core.preprocessing.trends import compute_trend_scores
from coterie.core.runtime.arrays import Floats, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix
from coterie.core.topics.classification.classifier import EMPTY_CLASSIFIER
from coterie.core.topics.sources import TopicSelection, choose_topics
from coterie.core.topics.text.documents import Document
from coterie.core.topics.text.vectors import find_text_neighbours
from coterie.core.topics.tree import build_topic_tree


@dataclass(frozen=True)
class BuildItems:
    """Every item of a site, sorted by id. Without `documents`, no topic is learned or assigned."""

    keys: Integers
    ids: list[str]
    in_catalogue: Mask
    categories: list[list[TopicPath]]
    documents: Sequence[Document] = ()
    taxonomy: Sequence[TopicPath] = ()
    rule: ServingRule = field(default_factory=ServingRule)
    hidden: Mask | None = None  # items that must not influence the topics


@dataclass(frozen=True)
class BuildInputs:
    """`servable` is indexed by BuildItems. The other fields cover only the servable items."""

    servable: Mask
    item_keys: Integers
    item_ids: list[str]
    topic_selection: TopicSelection
    topics: TopicTree
    text_neighbours: CsrMatrix
    trend_scores: Floats
    interests: Interests
    queries: QueryLog
    user_keys: Integers | None  # users with a profile or a query; None stores no member lists


def prepare_inputs(
    usage: PartitionedDataset[EventLog],
    items: BuildItems,
    servable: Mask,
    profiles: UserProfiles,
    queries: QueryLog,
    tree: TopicTreeConfig,
    progress: Progress,
) -> BuildInputs:
    item_ids = list(compress(items.ids, servable))
    documents = list(compress(items.documents, servable))
    selection = _choose_topics(items, servable, tree, progress.start("topics"))
    topics = build_topic_tree(selection.item_topics, selection.paths)
    neighbours = find_text_neighbours(documents, len(item_ids), progress.start("similar items"))
    return BuildInputs(
        servable=servable,
        item_keys=items.keys[servable],
        item_ids=item_ids,
        topic_selection=selection,
        topics=topics,
        text_neighbours=neighbours,
        trend_scores=compute_trend_scores(usage, servable),
        interests=find_interests(profiles, item_ids, items.in_catalogue[servable], topics),
        queries=queries,
        user_keys=np.union1d(profiles.user, queries.visitor),
    )


def _choose_topics(
    items: BuildItems, servable: Mask, tree: TopicTreeConfig, progress: Progress
) -> TopicSelection:
    """Hidden items contribute no terms. Unless the tree is learned, they keep their categories."""
    visible = servable if items.hidden is None else servable & ~items.hidden
    categories, taxonomy = list(compress(items.categories, visible)), list(items.taxonomy)
    if items.documents:
        documents = list(compress(items.documents, visible))
        selection = choose_topics(
            documents, categories, taxonomy, tree.source, tree.vectors, progress
        )
    else:
        origin: Literal["categories", "taxonomy"] = "taxonomy" if taxonomy else "categories"
        source = origin if taxonomy or any(categories) else None
        selection = TopicSelection(source, taxonomy, categories, EMPTY_CLASSIFIER, 0, [])
    is_learned, visible_topics = selection.source in ("text", "paths"), iter(selection.item_topics)
    item_topics = [
        next(visible_topics) if visible[item] else [] if is_learned else items.categories[item]
        for item in np.flatnonzero(servable).tolist()
    ]
    return selection._replace(item_topics=item_topics)
