"""Removing from COBWEB's result any link between two features that only one visitor supports."""

import numpy as np

from coterie.core.model.schema import CobwebHierarchy
from coterie.core.preprocessing import support
from coterie.core.preprocessing.support import VisitorIndex, count_common_visitors
from coterie.core.preprocessing.units import Units
from coterie.core.runtime.arrays import Mask
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import NO_PROGRESS, Progress, split_by_cost
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix


def filter_descriptions(features: CsrMatrix, index: VisitorIndex, progress: Progress) -> CsrMatrix:
    """Drop each feature that has one visitor, or exactly one in common with a stronger feature.

    Each row of `features` must be sorted by descending weight.
    """
    counts = count_common_visitors(features.columns, features.columns, index, index, NO_PROGRESS)
    features = features.filter_entries(counts >= support.MIN_LINK_VISITORS)
    row_starts = features.starts[features.get_row_indexes()]
    ranks = np.arange(len(row_starts)) - row_starts
    is_safe = np.ones(len(ranks), np.bool_)
    for start, end in split_by_cost(ranks, support.LINKS_PER_BLOCK, progress):
        weaker = np.repeat(np.arange(start, end), ranks[start:end])
        stronger = csr.concatenate_ranges(row_starts[start:end], ranks[start:end])
        pairs = features.columns[weaker], features.columns[stronger]
        is_safe[weaker[count_common_visitors(*pairs, index, index, NO_PROGRESS) == 1]] = False
    return features.filter_entries(is_safe)


def filter_hierarchy(
    hierarchy: CobwebHierarchy,
    descriptions: CsrMatrix,
    in_cut: Mask,
    units: PartitionedDataset[Units],
    postings: PartitionedDataset[CsrMatrix],
    index: VisitorIndex,
) -> CobwebHierarchy:
    """Zero a feature's count in an assignable node unless two of its typical members have it.

    A typical member has a unit in the node that contains a feature of its description.
    """
    counts = hierarchy.feature_counts
    assignable = in_cut & (np.diff(descriptions.starts) > 0)
    members = units.map(_index_typical_members, postings, descriptions)
    is_supported = support.find_supported_links(counts, index, members, NO_PROGRESS)
    weights = counts.weights * (is_supported | ~assignable[counts.columns])
    return hierarchy._replace(feature_counts=counts._replace(weights=weights))


def _index_typical_members(units: Units, postings: CsrMatrix, descriptions: CsrMatrix) -> CsrMatrix:
    unit_count, feature_count = units.features.shape
    unit_nodes = np.full(unit_count, -1, np.int64)
    unit_nodes[postings.columns] = postings.get_row_indexes()
    entries = csr.from_scipy(units.features)
    entry_units = entries.get_row_indexes()
    entry_keys = unit_nodes[entry_units] * feature_count + entries.columns
    description_keys = descriptions.get_row_indexes() * feature_count + descriptions.columns
    typical = entry_units[np.isin(entry_keys, description_keys)]
    shape = unit_count, len(descriptions.starts) - 1
    unit_matrix = csr.build_indicator_matrix(typical, unit_nodes[typical], shape)
    return support.index_visitors(unit_matrix, units)
