"""Validation of a model's array types, shapes and index ranges. Kernels do not check bounds."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from coterie.core.model.schema import Model

# A dimension of None has any length.
type Shape = tuple[int | None, ...]


def validate_model(model: Model) -> None:
    """Raise ValueError, naming the field, if the model's arrays are inconsistent."""
    item_count, topic_count, transition_count, interest_count = layout = model.vocabulary.layout
    feature_count, community_count = layout.total, len(model.communities.ids)
    path_count, term_count = len(model.paths.support), len(model.classifier.terms)

    fields = _Validator(model)
    fields.check_length("item_ids", item_count)
    fields.check_array("item_keys", np.int64, (item_count,))
    fields.check_array("popularity trend_scores", np.float32, (item_count,))
    fields.check_indexes("popular_items", (item_count,), item_count)
    fields.check_matrix("text_neighbours", item_count, item_count)
    fields.check_matrix("neighbours ranker.neighbours", feature_count, item_count)
    fields.check_matrix("topic_items", topic_count, item_count)
    fields.check_matrix("themes", None, community_count)
    fields.check_array("classifier.term_weights", np.float32, (term_count,))
    fields.check_matrix("classifier.centroids", term_count, len(model.classifier.paths))

    # `align_ranker` checks the last axes against the names of the signals.
    fields, ranker = _Validator(model, "ranker."), model.ranker
    fields.check_array("signal_values", np.float32, (ranker.neighbours.starts[item_count], None))
    fields.check_array("item_signal_values", np.float32, (item_count, None))
    fields.check_array("weights", np.float32, (2 if len(ranker.weights) else 0, 2, 2, None))

    fields = _Validator(model, "topics.")
    fields.check_length("ids labels", topic_count)
    fields.check_indexes("parent", (topic_count,), topic_count, minimum=-1)
    fields.check_array("initially_empty", np.bool_, (topic_count,))
    fields.check_matrix("ancestors", topic_count, topic_count)
    fields.check_matrix("item_topics item_ancestors", item_count, topic_count)

    fields = _Validator(model, "vocabulary.")
    fields.check_array("transition_keys", np.int64, (transition_count,))
    fields.check_length("interest_names", interest_count)
    fields.check_array("interest_user_counts popular_interests", np.int64, (interest_count,))
    fields.check_matrix("components", feature_count, item_count + topic_count)
    fields.check_matrix("feature_topics", feature_count, topic_count)
    fields.check_matrix("linked_items", feature_count, item_count)

    fields, shape = _Validator(model, "communities."), (community_count,)
    fields.check_array("size", np.int64, shape)
    fields.check_indexes("mining_index", shape, len(model.mining_results))
    fields.check_indexes("local_index", shape, community_count)
    fields.check_indexes("parent counterpart", shape, community_count, minimum=-1)
    fields.check_array("utility counterpart_jaccard redundancy_weights", np.float32, shape)
    fields.check_array("feature_weights", np.float32, (feature_count,))
    fields.check_matrix("features", community_count, feature_count)
    fields.check_matrix("feature_expansion", feature_count, feature_count)
    fields.check_matrix("inverted_index", feature_count, community_count)
    fields.check_matrix("item_profiles", community_count, item_count)
    fields.check_matrix("topic_profiles", community_count, topic_count)

    fields = _Validator(model, "paths.")
    fields.check_matrix("items", path_count, item_count)
    fields.check_indexes("subpaths", (path_count, 2), path_count, minimum=-1)
    fields.check_array("support visitor_counts", np.int64, (path_count,))
    fields.check_matrix("communities", path_count, community_count)

    for result in model.mining_results:
        fields, node_count = _Validator(result), len(result.hierarchy.size)
        fields.check_array("frequency visitor_keys", np.int64, (None,))
        fields.check_indexes("edges", (len(result.edge_weights), 2), len(result.frequency))
        fields.check_offsets("posting_starts", None, len(result.posting_units))
        fields.check_indexes("posting_units", (None,), len(result.visitor_keys))
        fields.check_matrix("membership_terms", None, len(result.posting_starts) - 1)
        fields.check_array("hierarchy.size hierarchy.square_sums", np.int64, (node_count,))
        fields.check_matrix("hierarchy.children", node_count + 1, node_count)
        fields.check_matrix("hierarchy.feature_counts", None, node_count)


class _Validator(NamedTuple):
    """Each method takes space-separated dotted names of `record`'s fields, without `prefix`."""

    record: object
    prefix: str = ""

    def check_length(self, names: str, expected: int) -> None:
        for name, value in self._get_fields(names):
            if len(value) != expected:
                raise ValueError(f"{name} has length {len(value)}, expected {expected}")

    def check_array(self, names: str, dtype: type, shape: Shape) -> None:
        for name, array in self._get_fields(names):
            if array.dtype != dtype:
                raise ValueError(f"{name} has dtype {array.dtype}, expected {np.dtype(dtype)}")
            pairs = zip(shape, array.shape, strict=False)
            if array.ndim != len(shape) or any(size not in (None, dim) for size, dim in pairs):
                raise ValueError(f"{name} has shape {array.shape}, expected {shape}")

    def check_indexes(self, names: str, shape: Shape, limit: int, minimum: int = 0) -> None:
        self.check_array(names, np.int32, shape)
        for name, array in self._get_fields(names):
            if array.size and not minimum <= array.min() <= array.max() < limit:
                raise ValueError(f"{name} has an index outside [{minimum}, {limit})")

    def check_offsets(self, name: str, row_count: int | None, entry_count: int) -> None:
        self.check_array(name, np.int64, (None if row_count is None else row_count + 1,))
        [(name, starts)] = self._get_fields(name)
        if not len(starts) or starts[0] or starts[-1] != entry_count or (np.diff(starts) < 0).any():
            raise ValueError(f"{name} does not increase from 0 to {entry_count}")

    def check_matrix(self, names: str, row_count: int | None, column_count: int) -> None:
        for name, matrix in self._get_fields(names):
            fields = _Validator(self.record, f"{name}.")
            fields.check_indexes("columns", (None,), column_count)
            fields.check_array("weights", np.float32, matrix.columns.shape)
            fields.check_offsets("starts", row_count, len(matrix.columns))

    def _get_fields(self, names: str) -> list[tuple[str, Any]]:
        paths = [self.prefix + name for name in names.split()]
        return [(path, attrgetter(path)(self.record)) for path in paths]
