"""Running one mining configuration: from a feature space to communities, ids, sizes and report."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from coterie.core.communities.feature_spaces import FeatureSpace
from coterie.core.communities.method import MinedPatterns
from coterie.core.communities.quality import compute_curve_area
from coterie.core.communities.registry import METHODS
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.units import Units
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.hashing import hash_names, hash_sets
from coterie.core.runtime.partitions import add_tuples
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix
from coterie.core.sparse.products import multiply_in_blocks


@dataclass(frozen=True)
class MiningRun:
    mining: MiningConfig  # with the automatically chosen parameters filled in
    space: FeatureSpace
    patterns: MinedPatterns
    ids: list[str]
    size: Integers
    assignable: Mask
    report: dict[str, Any]
    warnings: list[str]


def choose_min_support(unit_count: int) -> int:
    """Return 2 below 1,000 units, and 1 more for each further power of ten."""
    return max(2, int(math.log10(max(unit_count, 1))))


def run_mining(mining: MiningConfig, space: FeatureSpace, progress: Progress) -> MiningRun:
    method = METHODS[mining.method]
    patterns = method.mine(mining, space, progress)
    ids = _compute_ids(mining, patterns.features, space.names)
    assignable = np.ones(len(ids), np.bool_) if patterns.assignable is None else patterns.assignable
    membership = patterns.postings, patterns.membership_terms, patterns.min_matches
    size, matched_count, visitor_count = space.units.partitions.map_reduce(
        _count_members, add_tuples, *membership, assignable, progress
    )
    points = [asdict(point) for point in (patterns.quality, *patterns.curve)]
    parameter = method.sweep_parameter.name
    quality, *curve = ({parameter: point.pop("threshold"), **point} for point in points)
    report = asdict(patterns.mining) | {
        "units": space.units.count,
        "features": space.used_feature_count,
        **quality,
        "visitors_matched": matched_count / max(visitor_count, 1),
        "area": compute_curve_area(patterns.curve),
        "curve": curve,
    }
    warning = f"No communities of {mining.kind} were found: {patterns.empty_reason}."
    warnings = [] if patterns.quality.count else [warning]
    return MiningRun(patterns.mining, space, patterns, ids, size, assignable, report, warnings)


def _compute_ids(mining: MiningConfig, features: CsrMatrix, feature_names: list[str]) -> list[str]:
    """Hash each community's feature names, so that its id is stable across builds."""
    used_features, columns = np.unique(features.columns, return_inverse=True)
    names = map(feature_names.__getitem__, used_features.tolist())
    name_hashes = hash_names(names, mining.method, mining.based_on, mining.unit)
    set_hashes = hash_sets(features.starts, columns.astype(np.int32), name_hashes)
    return [f"c{set_hash:016x}" for set_hash in set_hashes.tolist()]


def _count_members(
    units: Units,
    postings: CsrMatrix,
    terms: CsrMatrix,
    min_matches: int,
    assignable: Mask,
    progress: Progress,
) -> tuple[Any, ...]:
    """Count each community's units, the visitors in an assignable community, and all visitors."""
    unit_count, term_matrix = len(units.visitor), terms.to_scipy(len(postings.starts) - 1)
    sizes, is_matched, offset = [np.empty(0, np.int64)], np.zeros(unit_count, np.bool_), 0
    for block in multiply_in_blocks(term_matrix, postings.to_scipy(unit_count), progress):
        members = block.filter_entries(block.weights >= min_matches)
        sizes.append(np.diff(members.starts))
        block_assignable = assignable[offset : offset + len(sizes[-1])]
        is_matched[members.columns[np.repeat(block_assignable, sizes[-1])]] = True
        offset += len(block_assignable)
    matched_count = int(np.count_nonzero(np.bincount(units.visitor[is_matched])))
    return np.concatenate(sizes), matched_count, int(np.count_nonzero(np.bincount(units.visitor)))
