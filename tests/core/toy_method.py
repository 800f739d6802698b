"""A minimal community method: the connected components of the thresholded feature graph."""

from dataclasses import replace

from scipy.sparse.csgraph import connected_components

from coterie.core.communities.cliques.graph import build_feature_graph
from coterie.core.communities.cliques.mining import CLIQUES
from coterie.core.communities.method import CommunityMethod, MinedPatterns
from coterie.core.communities.quality import measure_quality
from coterie.core.sparse.csr import lists_to_csr

DEFAULT_THRESHOLD = 0.3


def mine_components(mining, space, progress):
    threshold = DEFAULT_THRESHOLD if mining.threshold is None else mining.threshold
    graph = build_feature_graph(space.units, mining.min_support, True, progress)
    vertices, adjacency = graph.apply_threshold(threshold)
    component_count, labels = connected_components(adjacency, directed=False)
    features = lists_to_csr([vertices[labels == label] for label in range(component_count)])
    quality = measure_quality(features, threshold, space.used_feature_count)
    return MinedPatterns(
        mining=replace(mining, threshold=threshold),
        features=features,
        membership_terms=features,
        term_count=len(space.names),
        postings=space.build_postings(),
        min_matches=2,
        quality=quality,
        curve=[quality],
        empty_reason="no edge reaches the threshold",
    )


COMPONENTS = CommunityMethod(
    name="components",
    title="Connected components",
    parameters=CLIQUES.parameters,
    sweep_parameter=CLIQUES.sweep_parameter,
    mine=mine_components,
)
