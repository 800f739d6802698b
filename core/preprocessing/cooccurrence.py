"""Feature-to-item co-occurrence, from which neighbours and member profiles are derived."""

from operator import add

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from coterie.core.preprocessing.support import (
    find_supported_links,
    index_unit_features,
    index_unit_items,
)
from coterie.core.preprocessing.units import UnitDataset, Units
from coterie.core.runtime.arrays import Floats, Integers
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, create_binary_csr, from_scipy
from coterie.core.sparse.products import (
    ProductOperands,
    gather_weights,
    prepare_product,
    sum_products_top_k,
)

COOCCURRENCE_TOP_K = 100
# Popular items co-occur with everything, so counts are divided by this power of popularity.
POPULARITY_DISCOUNT = 0.3


def compute_cooccurrence(
    units: UnitDataset,
    extra_counts: PartitionedDataset[csr_array] | None,
    allow_single_visitor: bool,
    progress: Progress,
    public_links: CsrMatrix | None = None,
) -> CsrMatrix:
    """Return each feature's top co-occurring items, with `extra_counts` added.

    A unit's weight is divided among its items, so that a wholesaler's basket does not outweigh a
    hundred small ones. Unless `allow_single_visitor`, a link needs two visitors, or an entry in
    `public_links`.
    """
    unit_counts = units.partitions.map_reduce(_count_item_units, add)
    frequency = np.maximum(unit_counts, 1)
    mean_frequency = (unit_counts / unit_counts.sum()) @ frequency if unit_counts.any() else 1.0
    discount = ((frequency / mean_frequency) ** -POPULARITY_DISCOUNT).astype(np.float32)
    operands = units.partitions.map(_prepare_operands, extra_counts, discount, progress)
    links = sum_products_top_k(operands, COOCCURRENCE_TOP_K, progress)
    del operands
    if allow_single_visitor:
        return links
    indexes = units.partitions.map(index_unit_features), units.partitions.map(index_unit_items)
    is_supported = find_supported_links(links, *indexes, progress)
    if public_links is not None:
        is_supported |= gather_weights(public_links.to_scipy(len(unit_counts)), links) > 0
    return links.filter_entries(is_supported)


def _count_item_units(units: Units) -> Integers:
    return np.bincount(units.items.indices, minlength=units.items.shape[1])


def _prepare_operands(
    units: Units, extra_counts: csr_array | None, discount: Floats, progress: Progress
) -> ProductOperands:
    feature_count, width = units.features.shape[1], units.items.shape[1]
    item_sets, feature_sets = from_scipy(units.items), from_scipy(units.features)
    discounted = item_sets._replace(weights=discount[item_sets.columns]).to_scipy(width)
    progress.check_cancelled()
    unit_weights = create_binary_csr(feature_sets.starts, feature_sets.columns)
    unit_weights = unit_weights.scale_rows(1 / np.maximum(item_sets.sum_rows(), 1))
    by_feature = unit_weights.to_scipy(feature_count).T.tocsr()
    progress.check_cancelled()
    if extra_counts is None:
        return prepare_product(by_feature, discounted)
    # One product gives the sum of both counts, so that top-k is applied only to complete rows.
    left = hstack([by_feature, extra_counts], format="csr")
    right = vstack([discounted, eye_array(width, dtype=np.float32, format="csr")], format="csr")
    return prepare_product(left, right)
