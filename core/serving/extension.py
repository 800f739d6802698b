"""Adding items and topics to a model, and reassigning items to topics, without a build.

A model is never modified: each function returns a copy that shares the unchanged arrays. Like a
dynamic array, an extended model has spare item slots (key 0, no rows, never visible), so that most
new items renumber no feature. Only the affected rows are recomputed; the others are block-copied.
"""

from collections.abc import Collection, Mapping

import numpy as np

from coterie.core.model.schema import Model, TopicPath, TopicTree
from coterie.core.preprocessing.vocabulary import (
    build_feature_expansion,
    compute_feature_topics,
    select_linked_items,
)
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.sparse.csr import (
    CsrMatrix,
    append_empty_rows,
    compute_offsets,
    create_identity_csr,
    filter_columns,
    replace_rows,
    select_row_top_k,
    stack_rows,
    take_rows,
    union_rows,
)
from coterie.core.topics.tree import add_topic_paths

MIN_SPARE_SLOTS, SPARE_SLOT_FRACTION = 256, 1 / 16


def count_items(model: Model) -> int:
    """Return the number of items, without the spare slots."""
    return int(np.count_nonzero(model.item_keys))


def add_items(model: Model, key_by_id: Mapping[str, int]) -> Model:
    """Put items into the first spare slots, with no usage and no topics."""
    if not key_by_id:
        return model
    start = count_items(model)
    end = start + len(key_by_id)
    if end > len(model.item_ids):
        capacity = end + max(MIN_SPARE_SLOTS, int(end * SPARE_SLOT_FRACTION))
        model = _grow_model(model, capacity, model.topics)
    keys, ids = model.item_keys.copy(), model.item_ids.copy()
    keys[start:end], ids[start:end] = list(key_by_id.values()), key_by_id
    return model._replace(item_keys=keys, item_ids=ids)


def add_topics(model: Model, paths: Collection[TopicPath]) -> tuple[Model, dict[TopicPath, int]]:
    """Append the missing `paths` as empty topics. Also return the topic of each path."""
    if not paths:
        return model, {}
    topics, topic_by_path = add_topic_paths(model.topics, paths)
    new_topics = np.arange(len(model.topics.ids), len(topics.ids))
    model = _grow_model(model, len(model.item_ids), topics)
    return _update_feature_rows(model, len(model.item_ids) + new_topics), topic_by_path


def reassign_topics(model: Model, items: Integers, item_topics: CsrMatrix) -> Model:
    """Assign `items`, in ascending order, to the topics in the rows of `item_topics`."""
    if not len(items):
        return model
    tree, vocabulary = model.topics, model.vocabulary
    ancestors = union_rows(item_topics, tree.ancestors)
    topics = np.union1d(take_rows(tree.item_ancestors, items).columns, ancestors.columns)
    members = _merge_members(model, topics, items, ancestors)
    linked_items = replace_rows(
        vocabulary.linked_items, vocabulary.layout.items + topics, select_linked_items(members)
    )
    model = model._replace(
        topics=tree._replace(
            item_topics=replace_rows(tree.item_topics, items, item_topics.normalise_l1()),
            item_ancestors=replace_rows(tree.item_ancestors, items, ancestors),
        ),
        topic_items=replace_rows(model.topic_items, topics, members),
        vocabulary=vocabulary._replace(linked_items=linked_items),
    )
    is_reassigned = np.zeros(vocabulary.layout.total, np.bool_)
    is_reassigned[items] = True
    return _update_feature_rows(model, np.append(items, find_composites(model, is_reassigned)))


def find_composites(model: Model, is_component: Mask) -> Integers:
    """Return the transitions and interests that have a marked item or topic as a component."""
    starts, columns, _ = model.vocabulary.components
    first_entry = starts[model.vocabulary.layout.get_offset("transitions")]
    entries = first_entry + np.flatnonzero(is_component.take(columns[first_entry:]))
    return np.unique(starts.searchsorted(entries, "right") - 1)


def _merge_members(
    model: Model, topics: Indexes, items: Integers, ancestors: CsrMatrix
) -> CsrMatrix:
    """Return the `topic_items` rows of `topics`, with `items` moved to their new `ancestors`."""
    is_unmoved = np.ones(len(model.item_ids), np.bool_)
    is_unmoved[items] = False
    old = filter_columns(take_rows(model.topic_items, topics), is_unmoved)
    rows = topics.searchsorted(ancestors.columns)
    order = rows.argsort()
    columns = np.insert(
        old.columns, old.starts[rows[order]], items[ancestors.get_row_indexes()[order]]
    )
    starts = old.starts + compute_offsets(np.bincount(rows, minlength=len(topics)))
    return select_row_top_k(CsrMatrix(starts, columns, model.popularity.take(columns)))


def _update_feature_rows(model: Model, features: Integers) -> Model:
    """Recompute the rows of `features`, in ascending order, that depend on the topic tree."""
    vocabulary, communities = model.vocabulary, model.communities
    topics = compute_feature_topics(vocabulary, model.topics, features)
    vocabulary = vocabulary._replace(
        feature_topics=replace_rows(vocabulary.feature_topics, features, topics)
    )
    expansion = build_feature_expansion(vocabulary, communities.feature_weights, features)
    expansion = replace_rows(communities.feature_expansion, features, expansion)
    return model._replace(
        vocabulary=vocabulary, communities=communities._replace(feature_expansion=expansion)
    )


def _grow_model(model: Model, item_capacity: int, topics: TopicTree) -> Model:
    """Renumber the features to make room for `item_capacity` items and for `topics`."""
    vocabulary, communities, ranker = model.vocabulary, model.communities, model.ranker
    old = vocabulary.layout
    new = old._replace(items=item_capacity, topics=len(topics.ids))
    slot_count, first_composite = new.items - old.items, old.get_offset("transitions")
    gaps = np.repeat([old.items, first_composite], [slot_count, new.topics - old.topics])
    renumbered = np.delete(np.arange(new.total, dtype=np.int32), gaps + np.arange(len(gaps)))

    def insert_rows(matrix: CsrMatrix) -> CsrMatrix:
        return matrix._replace(starts=np.insert(matrix.starts, gaps, matrix.starts[gaps]))

    def renumber_columns(matrix: CsrMatrix) -> CsrMatrix:
        return matrix._replace(columns=renumbered[matrix.columns])

    composites = vocabulary.components.slice_rows(slice(first_composite, old.total))
    source, target = np.divmod(vocabulary.transition_keys, max(old.items, 1))
    return model._replace(
        item_keys=np.pad(model.item_keys, (0, slot_count)),
        item_ids=model.item_ids + [""] * slot_count,
        popularity=np.pad(model.popularity, (0, slot_count)),
        popular_items=np.append(model.popular_items, np.arange(old.items, new.items, dtype="i4")),
        trend_scores=np.pad(model.trend_scores, (0, slot_count)),
        text_neighbours=append_empty_rows(model.text_neighbours, slot_count),
        neighbours=insert_rows(model.neighbours),
        ranker=ranker._replace(
            neighbours=insert_rows(ranker.neighbours),
            item_signal_values=np.pad(ranker.item_signal_values, ((0, slot_count), (0, 0))),
        ),
        topics=topics._replace(
            item_topics=append_empty_rows(topics.item_topics, slot_count),
            item_ancestors=append_empty_rows(topics.item_ancestors, slot_count),
        ),
        topic_items=append_empty_rows(model.topic_items, new.topics - old.topics),
        vocabulary=vocabulary._replace(
            layout=new,
            transition_keys=source * new.items + target,
            components=stack_rows(
                [create_identity_csr(new.items + new.topics), renumber_columns(composites)]
            ),
            feature_topics=insert_rows(vocabulary.feature_topics),
            linked_items=insert_rows(vocabulary.linked_items),
        ),
        communities=communities._replace(
            features=renumber_columns(communities.features),
            feature_expansion=insert_rows(renumber_columns(communities.feature_expansion)),
            inverted_index=insert_rows(communities.inverted_index),
            feature_weights=np.insert(communities.feature_weights, gaps, 0),
        ),
    )
