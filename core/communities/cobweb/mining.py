"""COBWEB as a community method: each node of the hierarchy, down to the cut, is a community."""

from dataclasses import replace

import numpy as np

from coterie.core.communities.cobweb import sampling
from coterie.core.communities.cobweb.clustering import cluster_units
from coterie.core.communities.cobweb.disclosure import filter_descriptions, filter_hierarchy
from coterie.core.communities.feature_spaces import FeatureSpace
from coterie.core.communities.method import CommunityMethod, MinedPatterns, Parameter, Sweep
from coterie.core.communities.quality import measure_quality
from coterie.core.communities.succession import get_path_from_root
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.support import index_unit_features
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, create_identity_csr, lists_to_csr, take_rows


def mine_cobweb(mining: MiningConfig, space: FeatureSpace, progress: Progress) -> MinedPatterns:
    """Cluster the units. A single-visitor node gets no features: they would disclose a history."""
    units, feature_count = space.units.partitions, space.used_feature_count
    sample = sampling.sample_rows(units)

    def find_supported(row_nodes: Indexes, size: Integers, leaves: CsrMatrix | None = None) -> Mask:
        leaves = create_identity_csr(len(size)) if leaves is None else leaves
        is_multi_visitor = sampling.find_multi_visitor_nodes(sample, leaves, row_nodes)
        return is_multi_visitor & (size >= (mining.min_support or 1)) | mining.allows_single_visitor

    parameters = mining.level, mining.alpha, feature_count
    tree = cluster_units(sample.rows, *parameters, progress, find_supported, sample.multiplicities)
    leaves = _list_leaves(tree.parent, tree.in_cut)
    is_supported = find_supported(tree.unit_nodes, tree.size, leaves)
    features = tree.features.filter_entries(is_supported[tree.features.get_row_indexes()])
    hierarchy = tree.hierarchy
    postings = units.map(sampling.group_units_by_node, sample.hashes, tree.unit_nodes, hierarchy)
    if not mining.allows_single_visitor:
        index = units.map(index_unit_features)
        features = filter_descriptions(features, index, progress)
        hierarchy = filter_hierarchy(hierarchy, features, tree.in_cut, units, postings, index)
    assignable = tree.in_cut & (np.diff(features.starts) > 0)
    assignable_features = take_rows(features, np.flatnonzero(assignable))
    quality = measure_quality(assignable_features, tree.alpha, feature_count)
    return MinedPatterns(
        mining=replace(mining, alpha=tree.alpha),
        features=features,
        membership_terms=leaves,
        term_count=len(tree.parent),
        postings=postings,
        min_matches=1,
        quality=quality,
        curve=[quality if point.threshold == tree.alpha else point for point in tree.curve],
        empty_reason="no node of two visitors or more has a feature whose frequency increase "
        "exceeds alpha. Lower alpha, or choose another level",
        parent=tree.parent,
        utility=tree.utility,
        assignable=assignable,
        hierarchy=hierarchy,
    )


def _list_leaves(parent: Indexes, in_cut: Mask) -> CsrMatrix:
    """Return, for each node, the nodes of the cut in its subtree."""
    leaves: list[list[int]] = [[] for _ in parent]
    for leaf in np.flatnonzero(in_cut).tolist():
        for node in get_path_from_root(parent, leaf):
            leaves[node].append(leaf)
    return lists_to_csr(leaves)


_LEVEL_DESCRIPTION = "COBWEB's level; 1 is the root's children. By default, an automatic cut."
_ALPHA_DESCRIPTION = "COBWEB's least frequency increase. By default, the best of a sweep."
COBWEB = CommunityMethod(
    name="cobweb",
    title="COBWEB",
    parameters=(
        Parameter("level", 1, 1000, _LEVEL_DESCRIPTION, is_integer=True),
        Parameter("alpha", 0, 1, _ALPHA_DESCRIPTION),
    ),
    sweep_parameter=Sweep("alpha", "For COBWEB, the frequency increase to pass."),
    mine=mine_cobweb,
    is_hierarchical=True,
)
