"""Collecting the distinct rows of all partitions, since COBWEB is sequential."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from coterie.core.communities.cobweb.descent import classify_unit
from coterie.core.model.schema import CobwebHierarchy
from coterie.core.preprocessing.units import Units, hash_rows
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.hashing import Hashes
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.sparse.csr import CsrMatrix, build_indicator_matrix, from_scipy

MAX_SAMPLE_ROWS = 1_000_000


class RowSample(NamedTuple):
    """The distinct rows with the MAX_SAMPLE_ROWS lowest hashes, sorted by hash."""

    hashes: Hashes
    rows: csr_array
    multiplicities: Integers
    min_visitor_keys: Integers
    max_visitor_keys: Integers


def sample_rows(units: PartitionedDataset[Units]) -> RowSample:
    return units.map_reduce(_sample_partition, _merge_samples)


def _sample_partition(units: Units) -> RowSample:
    keys, features = units.visitor_keys[units.visitor], units.features
    return _deduplicate(RowSample(hash_rows(features), features, np.ones_like(keys), keys, keys))


def _merge_samples(first: RowSample, second: RowSample) -> RowSample:
    hashes = np.concatenate([first.hashes, second.hashes])
    rows = csr_array(vstack([first.rows, second.rows], format="csr"))
    columns = map(np.append, first[2:], second[2:], strict=True)
    return _deduplicate(RowSample(hashes, rows, *columns))


def _deduplicate(sample: RowSample) -> RowSample:
    order = np.argsort(sample.hashes, kind="stable")
    hashes, starts = np.unique(sample.hashes[order], return_index=True)
    return RowSample(
        hashes[:MAX_SAMPLE_ROWS],
        sample.rows[order[starts[:MAX_SAMPLE_ROWS]]],
        np.add.reduceat(sample.multiplicities[order], starts)[:MAX_SAMPLE_ROWS],
        np.minimum.reduceat(sample.min_visitor_keys[order], starts)[:MAX_SAMPLE_ROWS],
        np.maximum.reduceat(sample.max_visitor_keys[order], starts)[:MAX_SAMPLE_ROWS],
    )


def find_multi_visitor_nodes(sample: RowSample, leaves: CsrMatrix, row_nodes: Indexes) -> Mask:
    """Mark the nodes with two or more visitors. `leaves` lists each node's nodes of the cut."""
    node_count, has_node = len(leaves.starts) - 1, row_nodes >= 0
    min_keys, max_keys = np.full(node_count, np.iinfo(np.int64).max), np.zeros(node_count, np.int64)
    np.minimum.at(min_keys, row_nodes[has_node], sample.min_visitor_keys[has_node])
    np.maximum.at(max_keys, row_nodes[has_node], sample.max_visitor_keys[has_node])
    np.minimum.at(min_keys, leaves.get_row_indexes(), min_keys[leaves.columns])
    np.maximum.at(max_keys, leaves.get_row_indexes(), max_keys[leaves.columns])
    return np.asarray(min_keys < max_keys)


def group_units_by_node(
    units: Units, hashes: Hashes, row_nodes: Indexes, hierarchy: CobwebHierarchy
) -> CsrMatrix:
    """Return the units of each node of the cut. Units outside the sample are classified."""
    unit_hashes, features = hash_rows(units.features), from_scipy(units.features)
    distinct, firsts, unit_rows = np.unique(unit_hashes, return_index=True, return_inverse=True)
    sampled_count = np.searchsorted(distinct, hashes[-1:], "right").sum()
    nodes = np.empty(len(distinct), np.int32)
    nodes[:sampled_count] = row_nodes[np.searchsorted(hashes, distinct[:sampled_count])]
    for row in range(sampled_count, len(distinct)):
        nodes[row] = classify_unit(hierarchy, features.get_row(firsts[row])[0])
    members, shape = np.flatnonzero(nodes[unit_rows] >= 0), (len(hierarchy.size), len(unit_rows))
    return from_scipy(build_indicator_matrix(nodes[unit_rows[members]], members, shape))
