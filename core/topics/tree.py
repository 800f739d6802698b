"""The topic tree, the assignment of items to it, and an admin's edits of its topics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from coterie.core.model.schema import Model, TopicPath, TopicTree
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.runtime.hashing import hash_strings
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, lists_to_csr, stack_rows

# The minimum Jaccard similarity between an edited topic's items and those of its successor.
MIN_TOPIC_JACCARD = 0.4


class TopicEdit(NamedTuple):
    topic: str  # the id of the topic when it was first edited
    label: str | None
    hidden: bool


def build_topic_tree(
    item_paths: Sequence[Sequence[TopicPath]], extra_paths: Iterable[TopicPath] = ()
) -> TopicTree:
    """Build the tree of all given paths, with siblings in label order."""
    empty = csr.create_empty_csr(0)
    topics = TopicTree([], [], np.empty(0, np.int32), empty, empty, empty, np.empty(0, bool))
    topics, index_by_path = add_topic_paths(topics, set(extra_paths).union(*item_paths))
    rows = [sorted({index_by_path[path] for path in paths if path}) for paths in item_paths]
    topics = assign_item_topics(topics, lists_to_csr(rows))
    item_counts = np.bincount(topics.item_ancestors.columns, minlength=len(index_by_path))
    return topics._replace(initially_empty=item_counts == 0)


def add_topic_paths(
    topics: TopicTree, paths: Iterable[TopicPath]
) -> tuple[TopicTree, dict[TopicPath, int]]:
    """Append the missing `paths`. Return the tree, and the index of each path and its prefixes."""
    ids = {path: f"t{hash_strings(*path):016x}" for path in include_ancestors(paths)}
    index_by_id = {topic_id: index for index, topic_id in enumerate(topics.ids)}
    new_paths = [path for path in ids if ids[path] not in index_by_id]
    indexes = {path: index_by_id.setdefault(ids[path], len(index_by_id)) for path in ids}
    ancestors = [[indexes[prefix] for prefix in include_ancestors([path])] for path in new_paths]
    parents = np.array([indexes.get(path[:-1], -1) for path in new_paths], np.int32)
    return topics._replace(
        ids=topics.ids + [ids[path] for path in new_paths],
        labels=topics.labels + [path[-1] for path in new_paths],
        parent=np.concatenate([topics.parent, parents]),
        ancestors=stack_rows([topics.ancestors, lists_to_csr(ancestors)]),
        initially_empty=np.pad(topics.initially_empty, (0, len(new_paths))),
    ), indexes


def assign_item_topics(topics: TopicTree, assigned: CsrMatrix) -> TopicTree:
    closure = csr.union_rows(assigned, topics.ancestors)
    return topics._replace(item_topics=assigned.normalise_l1(), item_ancestors=closure)


def rank_topic_items(topics: TopicTree, popularity: Floats) -> CsrMatrix:
    """Return the items in each topic's subtree, in descending order of popularity."""
    topic_items = topics.item_ancestors.transpose(len(topics.ids))
    return csr.select_row_top_k(topic_items._replace(weights=popularity[topic_items.columns]))


def build_subtree_mask(topics: TopicTree, is_root: Mask) -> Mask:
    return ~topics.ancestors.is_row_subset(~is_root)


def get_level_ancestors(topics: TopicTree, level: int) -> Indexes:
    """Return each topic's ancestor at `level` (1 is the top), or itself if it is shallower."""
    starts, path, _ = topics.ancestors
    return path.take(np.minimum(starts[:-1] + level, starts[1:]) - 1)


def get_topic_paths(topics: TopicTree, labels: Sequence[str] | None = None) -> list[TopicPath]:
    paths: list[TopicPath] = []
    for parent, label in zip(topics.parent.tolist(), labels or topics.labels, strict=True):
        paths.append((*(paths[parent] if parent >= 0 else ()), label))
    return paths


def compute_topic_codes(topics: TopicTree) -> list[str]:
    """Number topics as Pierrakos et al. do: 1.4.8 is the 8th child of the root's 4th child."""
    codes: list[str] = []
    child_counts = Counter[int]()
    for parent in topics.parent.tolist():
        child_counts[parent] += 1
        codes.append(f"{codes[parent] if parent >= 0 else 1}.{child_counts[parent]}")
    return codes


def include_ancestors(paths: Iterable[TopicPath]) -> list[TopicPath]:
    """Return the distinct non-empty prefixes of `paths`, sorted, so parents precede children."""
    return sorted({path[: depth + 1] for path in set(paths) for depth in range(len(path))})


def get_anchor_keys(model: Model, topic: int) -> Integers:
    """Return the item keys that identify a learned topic, whose id can change with each build."""
    items = model.topic_items.get_row(topic)[0]
    return model.item_keys[items if model.metadata.topic_source == "text" else items[:0]]


def find_edited_topic(model: Model, topic_id: str, anchors: Integers) -> int | None:
    if not len(anchors) or model.metadata.topic_source != "text":
        return model.topics.ids.index(topic_id) if topic_id in model.topics.ids else None
    is_anchor, rows = np.isin(model.item_keys, anchors), model.topic_items
    shared = np.diff(rows.filter_entries(is_anchor[rows.columns]).starts)
    # Keys increase over time, so items with greater keys did not exist at the time of the edit.
    sizes = np.diff(rows.filter_entries(model.item_keys[rows.columns] <= anchors.max()).starts)
    jaccard = shared / np.maximum(sizes + is_anchor.sum() - shared, 1)
    return int(jaccard.argmax()) if jaccard.max() >= MIN_TOPIC_JACCARD else None
