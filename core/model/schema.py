"""The model that a build produces and requests read: immutable arrays and JSON values."""

from typing import Any, NamedTuple

import numpy as np

from coterie.core.model.features import FeatureLayout
from coterie.core.model.recipe import MiningConfig
from coterie.core.runtime.arrays import Floats, Indexes, Integers, Mask
from coterie.core.sparse.csr import CsrMatrix, create_empty_csr

type TopicPath = tuple[str, ...]


class TopicTree(NamedTuple):
    """A forest in which parents precede their children."""

    ids: list[str]
    labels: list[str]
    parent: Indexes  # -1 for a root
    ancestors: CsrMatrix  # by topic, the path from its root to itself
    item_topics: CsrMatrix  # by item, its assigned topics, with weights that sum to 1
    item_ancestors: CsrMatrix  # by item, every topic that it is at or below, once
    initially_empty: Mask  # taxonomy topics that had no item when the tree was built


class Vocabulary(NamedTuple):
    """The features of every kind. Each matrix has a row for each feature."""

    layout: FeatureLayout
    transition_keys: Integers
    interest_names: list[str]
    interest_user_counts: Integers
    popular_interests: Integers
    # An item or a topic itself, a transition's start and end, or what an interest refers to.
    components: CsrMatrix
    feature_topics: CsrMatrix  # the topics at and above the components
    linked_items: CsrMatrix  # as shares: an item's transition targets, or a topic's popular items


class CobwebHierarchy(NamedTuple):
    """The COBWEB nodes down to the cut."""

    children: CsrMatrix  # row 0 is the root's, and row n + 1 is node n's
    size: Integers
    square_sums: Integers  # by node, the sum of its squared feature counts
    feature_counts: CsrMatrix  # by feature, the number of each node's units that have it


class NavigationPaths(NamedTuple):
    """Every sequence of transitions that two visitors followed and that is within a community.

    A path repeats no item, except that it may end where it began.
    """

    items: CsrMatrix
    subpaths: Indexes  # the paths without the last and without the first item; -1 for one step
    support: Integers  # the sessions that followed it
    visitor_counts: Integers
    communities: CsrMatrix  # those that contain all of its transitions, largest first


class ClassifierModel(NamedTuple):
    """The parameters of the topic classifier. A topic is an index into `paths`."""

    paths: list[list[str]]
    url_prefixes: dict[str, int]  # the topic of each known URL prefix
    terms: list[str]
    term_weights: Floats  # by term
    centroids: CsrMatrix  # by term, its component in each topic's unit vector
    min_coverage: Floats  # by topic, the share of its vector that an item's terms must cover


class Communities(NamedTuple):
    """The communities of every mining, largest first, with the vocabulary's feature indexes."""

    ids: list[str]
    size: Integers  # its number of units
    mining_index: Indexes  # index into `Model.mining_results`
    local_index: Indexes  # its index within that mining
    parent: Indexes  # in COBWEB's hierarchy, or -1
    utility: Floats  # COBWEB's category utility
    counterpart: Indexes  # its best match under the other method, or -1
    counterpart_jaccard: Floats  # the Jaccard overlap of their features
    features: CsrMatrix  # by community, the most distinctive first; none if it is miscellaneous
    feature_expansion: CsrMatrix  # by feature, the features that it implies
    feature_weights: Floats  # by feature, its weight in a match; 0 if it is in no community
    inverted_index: CsrMatrix  # by feature, the communities that visitors can be assigned to
    redundancy_weights: Floats  # the discount for overlap, applied when profiles are summed
    item_profiles: CsrMatrix  # by community, the shares of its members' usage, largest first
    topic_profiles: CsrMatrix  # the same, aggregated by those items' topics


class MiningResult(NamedTuple):
    """One mining's graph and membership data, with feature indexes local to its kind."""

    config: MiningConfig  # with the parameters that were chosen from the data
    unit_count: int
    frequency: Integers
    edges: Indexes
    edge_weights: Floats
    membership_terms: CsrMatrix
    min_matches: int
    posting_starts: Integers
    posting_units: Indexes  # only the units of named visitors
    visitor_keys: Integers  # by unit, its visitor's key, or 0
    hierarchy: CobwebHierarchy


class Ranker(NamedTuple):
    """Signal values and reranker weights, whose last axes follow the signal registry.

    The axes of `weights` are (session, known user), (shortest, longest history), (value, square)
    and column. It is empty if there was too little data to fit it.
    """

    neighbours: CsrMatrix  # by feature, the merged pair signals, largest first
    signal_values: Floats  # by entry in the items' rows of `neighbours`, and by pair signal
    item_signal_values: Floats  # by item and item signal
    weights: Floats


EMPTY_RANKER = Ranker(create_empty_csr(0), *np.empty((3, 0, 0), np.float32))


class ModelMetadata(NamedTuple):
    """Properties of the training data that serving depends on. `Model.report` is diagnostic."""

    topic_source: str | None  # see `TopicSelection.source`
    visitor_count: int
    profile_count: int
    query_count: int


class Model(NamedTuple):
    """Everything learned about a site. It contains only servable items."""

    item_keys: Integers
    item_ids: list[str]
    popularity: Floats  # by item, the share of visitors who used it
    popular_items: Indexes  # all items, the most popular first
    trend_scores: Floats  # by item, the excess of its recent usage over its expected usage
    text_neighbours: CsrMatrix  # by item, the cosines of its neighbours by text, largest first
    neighbours: CsrMatrix  # by feature, the shares of its co-occurring items, largest first
    ranker: Ranker
    recency_exponent: float  # the k-th most recent item has weight k ** -recency_exponent
    topics: TopicTree
    topic_items: CsrMatrix  # by topic, the items at or below it, the most popular first
    vocabulary: Vocabulary
    communities: Communities
    mining_results: tuple[MiningResult, ...]
    themes: CsrMatrix  # by theme, its cliques
    paths: NavigationPaths
    classifier: ClassifierModel  # assigns topics to items that are added later
    metadata: ModelMetadata
    report: dict[str, Any]
    catalogue_revision: int = 0  # the store's, when the build began


def get_mining_result(model: Model, community: int) -> MiningResult:
    return model.mining_results[int(model.communities.mining_index[community])]


def get_community_features(model: Model, community: int) -> tuple[list[int], list[float]]:
    """Return a community's features and their weights, largest first."""
    features, weights = model.communities.features.get_row(community)
    return features.tolist(), weights.tolist()
