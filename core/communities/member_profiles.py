"""Member profiles: the items and topics that a community's members use."""

from typing import NamedTuple

from coterie.core.model.schema import TopicTree
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix
from coterie.core.sparse.products import multiply_top_k

MAX_PROFILE_ITEMS = 100
MAX_PROFILE_TOPICS = 50
# A topic sums the co-occurrences of many items, so it keeps more entries than an item does.
TOPIC_COOCCURRENCE_TOP_K = 500


class CooccurrenceProfiles(NamedTuple):
    """For each feature or community, the items that its units use, and those items' topics."""

    items: CsrMatrix
    topics: CsrMatrix


def build_profiles(items: CsrMatrix, topics: TopicTree, progress: Progress) -> CooccurrenceProfiles:
    """Add topic profiles to the item co-occurrence counts `items`."""
    item_topics = topics.item_topics.to_scipy(len(topics.ids))
    counts = items.to_scipy(item_topics.shape[0])
    topic_counts = multiply_top_k(counts, item_topics, MAX_PROFILE_TOPICS, progress)
    return CooccurrenceProfiles(items, topic_counts)


def aggregate_by_topic(
    cooccurrence: CsrMatrix, topics: TopicTree, progress: Progress
) -> CooccurrenceProfiles:
    """Return each topic's profile: the sum of the profiles of the items in its subtree."""
    topic_items = topics.item_ancestors.transpose(len(topics.ids))
    item_profiles, limit = build_profiles(cooccurrence, topics, progress), TOPIC_COOCCURRENCE_TOP_K
    return _sum_profiles(topic_items, item_profiles, topics, (limit, limit), progress)


def build_member_profiles(
    weights: CsrMatrix, profiles: CooccurrenceProfiles, topics: TopicTree, progress: Progress
) -> CooccurrenceProfiles:
    """Return the L1-normalised profile of the units that match each row of feature `weights`.

    A unit is weighted by its match score. That is linear in the features, so the result is a
    weighted sum of their `profiles`, and needs no second pass over the units.
    """
    limits = MAX_PROFILE_ITEMS, MAX_PROFILE_TOPICS
    sums = _sum_profiles(weights, profiles, topics, limits, progress)
    return CooccurrenceProfiles(sums.items.normalise_l1(), sums.topics.normalise_l1())


def _sum_profiles(
    weights: CsrMatrix,
    profiles: CooccurrenceProfiles,
    topics: TopicTree,
    limits: tuple[int, int],
    progress: Progress,
) -> CooccurrenceProfiles:
    left = weights.to_scipy(len(profiles.items.starts) - 1)
    item_counts = profiles.items.to_scipy(len(topics.item_topics.starts) - 1)
    items = multiply_top_k(left, item_counts, limits[0], progress)
    topic_counts = profiles.topics.to_scipy(len(topics.ids))
    return CooccurrenceProfiles(items, multiply_top_k(left, topic_counts, limits[1], progress))
