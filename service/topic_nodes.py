"""Conversion of a directory to nested topic nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from coterie.core.directory.selection import Directory, build_full_directory
from coterie.service import notes
from coterie.service.fields import doc
from coterie.service.model_cache.overlay import ItemSummary
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import ModelResult


@dataclass(frozen=True)
class TreeOptions:
    items_per_topic: int = 5
    topic: str | None = None  # the id of the only top-level node
    collapse: bool = False


@dataclass
class TopicNode:
    id: str
    label: Annotated[str, doc("The last element of `path`.", "Tea")]
    path: Annotated[Sequence[str], doc("The labels from the root.", ["Drinks", "Tea"])]
    code: Annotated[str, doc("Its position in this model's tree.", "1.4.8")]
    score: Annotated[float, doc("Its share of the interest.", 0.31)]
    item_count: Annotated[int, doc("Visible items at or below it.", 12)]
    items: list[ItemSummary]
    children: list[TopicNode]
    via: Annotated[Sequence[str], doc("With `collapse`, the labels skipped.")] = field(
        default=(), init=False
    )


@dataclass
class Tree(ModelResult):
    topics: list[TopicNode]


def describe_topic_tree(snapshot: ServingSnapshot, options: TreeOptions) -> Tree:
    directory = build_full_directory(snapshot.serving_model, options.items_per_topic)
    return build_tree(snapshot, directory, options)


def build_tree(snapshot: ServingSnapshot, directory: Directory, options: TreeOptions) -> Tree:
    topics = build_topic_nodes(snapshot, directory, options)
    return Tree(snapshot.number, topics, note=None if topics else notes.explain_no_topics(snapshot))


def build_topic_nodes(
    snapshot: ServingSnapshot, directory: Directory, options: TreeOptions
) -> list[TopicNode]:
    """Return the top-level nodes: none if `directory` lacks `options.topic`."""
    ids, get_summary = snapshot.model.topics.ids, snapshot.overlay.metadata.__getitem__
    labels, paths, codes = snapshot.tree.labels, snapshot.tree.paths, snapshot.tree.codes
    parents = snapshot.model.topics.parent.take(directory.topics).tolist()
    counts = snapshot.serving_model.topic_item_counts.take(directory.topics).tolist()
    children: dict[int, list[TopicNode]] = {-1: []}
    for topic, parent, count, score, items in zip(
        directory.topics, parents, counts, directory.scores, directory.items, strict=True
    ):
        names = ids[topic], labels[topic], paths[topic], codes[topic]
        summaries = list(map(get_summary, items))
        node = TopicNode(*names, score, count, summaries, children.setdefault(topic, []))
        children.setdefault(parent, []).append(node)
    if options.topic is None:
        return _collapse_chains(children[-1]) if options.collapse else children[-1]
    root = snapshot.find_topic(options.topic)
    siblings = children.get(int(snapshot.model.topics.parent[root]), [])
    roots = [node for node in siblings if node.id == ids[root]]
    if roots and options.collapse:
        roots[0].children = _collapse_chains(roots[0].children)
    return roots


def _collapse_chains(siblings: list[TopicNode]) -> list[TopicNode]:
    """Replace each chain of only children with its last node, which is modified in place."""
    collapsed = []
    for node in siblings:
        skipped_labels = []
        while len(node.children) == 1:
            skipped_labels.append(node.label)
            node = node.children[0]
        node.via, node.children = skipped_labels, _collapse_chains(node.children)
        collapsed.append(node)
    return collapsed
