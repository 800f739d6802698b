"""Feature spaces: the input of every community method, in one form for all feature kinds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from coterie.core.communities import member_profiles
from coterie.core.communities.member_profiles import CooccurrenceProfiles, build_profiles
from coterie.core.model.features import FeatureKind
from coterie.core.model.recipe import MiningConfig
from coterie.core.model.schema import TopicTree, Vocabulary
from coterie.core.preprocessing.cooccurrence import compute_cooccurrence
from coterie.core.preprocessing.transitions import (
    Transitions,
    TransitionSteps,
    build_transition_units,
)
from coterie.core.preprocessing.units import (
    UnitDataset,
    Units,
    build_topic_units,
    build_unit_dataset,
)
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse import csr
from coterie.core.sparse.csr import CsrMatrix, create_identity_csr, from_scipy


@dataclass(frozen=True)
class MiningInputs:
    """The sources of feature spaces. `units` and item `cooccurrence` are keyed by unit type."""

    item_ids: list[str]
    topics: TopicTree
    transitions: Transitions
    steps: PartitionedDataset[TransitionSteps] | None
    vocabulary: Vocabulary
    units: Mapping[str, UnitDataset]
    cooccurrence: Mapping[str, CsrMatrix]


@dataclass(frozen=True)
class FeatureSpace:
    """Units with features of one kind, which are indexed from 0."""

    units: UnitDataset
    names: list[str]  # stable across builds
    ancestors: csr_array  # each feature's proper ancestors
    profiles: CooccurrenceProfiles

    @property
    def used_feature_count(self) -> int:
        """The denominator of coverage."""
        return int(np.count_nonzero(self.units.frequency)) + self.units.excluded_feature_count

    def build_postings(self) -> PartitionedDataset[CsrMatrix]:
        """Return the units that contain each feature, by partition."""
        return self.units.partitions.map(_build_postings)


def _build_postings(units: Units) -> CsrMatrix:
    return csr.create_binary_csr(*from_scipy(units.features.T.tocsr())[:2])


def build_feature_space(
    mining: MiningConfig, inputs: MiningInputs, progress: Progress
) -> FeatureSpace:
    units = inputs.units[mining.unit]
    match mining.kind:
        case "topics":
            return _build_topic_space(mining, inputs, progress)
        case "items":
            names = inputs.item_ids
            profiles = build_profiles(inputs.cooccurrence[mining.unit], inputs.topics, progress)
        case "interests":
            names = inputs.vocabulary.interest_names
            profiles = _build_declared_profiles(units, mining, inputs, progress)
        case "transitions":
            arguments = inputs.steps, inputs.transitions.find_eligible(mining), mining.unit
            units = build_unit_dataset(units.partitions.map(build_transition_units, *arguments))
            # JSON, because an item id may contain any separator.
            pairs = inputs.transitions.endpoints.tolist()
            names = [json.dumps([inputs.item_ids[item] for item in pair]) for pair in pairs]
            cooccurrence = compute_cooccurrence(units, None, mining.allows_single_visitor, progress)
            profiles = build_profiles(cooccurrence, inputs.topics, progress)
    return FeatureSpace(units, names, csr_array((len(names), len(names))), profiles)


def _build_topic_space(
    mining: MiningConfig, inputs: MiningInputs, progress: Progress
) -> FeatureSpace:
    topics, topic_count = inputs.topics, len(inputs.topics.ids)
    partitions, identity = inputs.units[mining.unit].partitions, create_identity_csr(topic_count)
    if mining.unit == "profile":
        to_topics = _sum_components("interests", inputs, topics.item_topics, identity, topic_count)
    else:
        mapping = topics.item_topics if mining.is_event_based else identity
        to_topics = mapping.to_scipy(topic_count)
    arguments = to_topics, topics, mining.rollup, progress, mining.topic_level
    units = build_unit_dataset(partitions.map(build_topic_units, *arguments))
    if mining.is_event_based:
        cooccurrence = inputs.cooccurrence[mining.unit]
        profiles = member_profiles.aggregate_by_topic(cooccurrence, topics, progress)
    else:
        profiles = _build_declared_profiles(units, mining, inputs, progress)
        # A declared or queried topic is in its own profile, even if it has no items.
        diagonal = identity.scale_rows(units.frequency.astype(np.float32)).to_scipy(topic_count)
        total = from_scipy((diagonal + profiles.topics.to_scipy(topic_count)).tocsr())
        profiles = profiles._replace(topics=csr.select_row_top_k(total))
    ancestors = topics.ancestors.drop_diagonal().to_scipy(topic_count)
    return FeatureSpace(units, topics.ids, ancestors, profiles)


def _build_declared_profiles(
    units: UnitDataset, mining: MiningConfig, inputs: MiningInputs, progress: Progress
) -> CooccurrenceProfiles:
    """Count the items that a feature's users use, plus one prior count per user on its own items.

    Those are the items that it names or that its topic links to, so profiles need no events.
    """
    layout = inputs.vocabulary.layout
    topic_items = inputs.vocabulary.linked_items.slice_rows(layout.get_slice("topics"))
    identity = create_identity_csr(layout.items)
    items = from_scipy(_sum_components(mining.kind, inputs, identity, topic_items, layout.items))
    priors = units.partitions.map(_compute_prior_counts, items.normalise_l1())
    counts = compute_cooccurrence(units, priors, mining.allows_single_visitor, progress, items)
    return build_profiles(counts, inputs.topics, progress)


def _compute_prior_counts(units: Units, shares: CsrMatrix) -> csr_array:
    return shares.scale_rows(units.frequency.astype(np.float32)).to_scipy(units.items.shape[1])


def _sum_components(
    kind: FeatureKind, inputs: MiningInputs, item_rows: CsrMatrix, topic_rows: CsrMatrix, width: int
) -> csr_array:
    """Return, for each feature of `kind`, the sum of the rows of its component items and topics."""
    layout = inputs.vocabulary.layout
    components = inputs.vocabulary.components.slice_rows(layout.get_slice(kind))
    rows = layout.stack_by_kind({"items": item_rows, "topics": topic_rows})
    return csr_array(components.to_scipy(layout.total) @ rows.to_scipy(width))
