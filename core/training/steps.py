"""The steps of the pipeline that run once for each unit kind or mining configuration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coterie.core.communities.discovery import MiningRun, choose_min_support, run_mining
from coterie.core.communities.feature_spaces import MiningInputs, build_feature_space
from coterie.core.communities.paths import find_paths
from coterie.core.communities.registry import METHODS
from coterie.core.communities.themes import find_themes
from coterie.core.model.features import FeatureKind, FeatureLayout
from coterie.core.model.recipe import MiningConfig, allows_single_visitor_signals
from coterie.core.model.schema import Communities, Model, NavigationPaths
from coterie.core.preprocessing.cooccurrence import compute_cooccurrence
from coterie.core.preprocessing.order import SequenceStatistics
from coterie.core.preprocessing.profiles import build_profile_units
from coterie.core.preprocessing.queries import build_query_units
from coterie.core.preprocessing.sessions import Sessions
from coterie.core.preprocessing.transitions import (
    Transitions,
    TransitionSteps,
    choose_min_frequency,
    count_transitions,
    filter_steps,
    find_steps,
)
from coterie.core.preprocessing.units import UnitDataset, build_item_units, build_unit_dataset
from coterie.core.runtime.arrays import Integers
from coterie.core.runtime.partitions import PartitionedDataset, to_partitioned
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import CsrMatrix, create_binary_csr, create_identity_csr
from coterie.core.training.inputs import BuildInputs


def build_units(
    inputs: BuildInputs,
    sessions: PartitionedDataset[Sessions],
    item_visitors: Integers,
    minings: Sequence[MiningConfig],
    progress: Progress,
) -> dict[str, UnitDataset]:
    """Return the sessions' units, and those of every other kind that `minings` uses, by kind."""
    mined_kinds, units = {mining.unit for mining in minings}, {}
    # Profile units need the user units, for the items that each profile's user has used.
    for kind in ["session", "user"] if mined_kinds & {"user", "profile"} else ["session"]:
        partitions = sessions.map(build_item_units, kind, inputs.servable, progress)
        dataset = build_unit_dataset(partitions)
        excluded_count = int(np.count_nonzero(item_visitors) - np.count_nonzero(dataset.frequency))
        units[kind] = replace(dataset, excluded_feature_count=excluded_count)
    if "profile" in mined_kinds:
        units["profile"] = build_profile_units(inputs.interests, units["user"].partitions)
    if "query" in mined_kinds:
        query_units = build_query_units(inputs.queries, inputs.topics, progress)
        units["query"] = build_unit_dataset(to_partitioned(query_units))
    return {kind: units[kind] for kind in units if kind in {"session", *mined_kinds}}


def resolve_min_support(mining: MiningConfig, units: UnitDataset) -> MiningConfig:
    return replace(mining, min_support=mining.min_support or choose_min_support(units.count))


def select_transitions(
    inputs: BuildInputs,
    sessions: PartitionedDataset[Sessions],
    minings: Sequence[MiningConfig],
    progress: Progress,
) -> tuple[Transitions, PartitionedDataset[TransitionSteps] | None, list[MiningConfig]]:
    """Return the mined transitions, their occurrences, and `minings` with `min_frequency` set."""
    if all(mining.kind != "transitions" for mining in minings):
        empty = np.empty(0, np.int64)
        return Transitions(len(inputs.item_ids), empty, empty, empty), None, list(minings)
    steps = sessions.map(find_steps, inputs.servable, progress)
    transitions = count_transitions(steps, len(inputs.item_ids))
    resolved, is_mined = [], np.zeros(len(transitions.keys), np.bool_)
    for mining in minings:
        if mining.kind == "transitions":
            if not mining.min_frequency:
                min_frequency = choose_min_frequency(transitions, mining.min_support or 1)
                mining = replace(mining, min_frequency=min_frequency)
            is_mined |= transitions.find_eligible(mining)
        resolved.append(mining)
    transitions = transitions.select(is_mined)
    return transitions, steps.map(filter_steps, transitions.keys), resolved


def compute_cooccurrences(
    units: dict[str, UnitDataset],
    minings: Sequence[MiningConfig],
    order: SequenceStatistics,
    progress: Progress,
) -> dict[str, CsrMatrix]:
    """Return item co-occurrence matrices by unit kind."""
    kinds = {m.unit for m in minings if m.is_event_based and m.kind != "transitions"} | {"session"}
    weights, allow_single = order.weight_transitions(), allows_single_visitor_signals(minings)
    self_links = create_identity_csr(len(units["session"].frequency))
    return {
        kind: compute_cooccurrence(units[kind], weights, allow_single, progress, self_links)
        for kind in sorted(kinds)
    }


def mine_communities(
    minings: Sequence[MiningConfig], features: MiningInputs, progress: Progress
) -> list[MiningRun]:
    return [
        run_mining(mining, build_feature_space(mining, features, progress), progress)
        for mining in minings
    ]


def add_themes(model: Model, minings: Sequence[MiningConfig], progress: Progress) -> Model:
    communities = model.communities
    is_flat = np.array([not METHODS[mining.method].is_hierarchical for mining in minings], np.bool_)
    themes = find_themes(
        communities.features,
        communities.size,
        is_flat[communities.mining_index],
        progress,
        profiles=communities.item_profiles,
        topic_profiles=communities.topic_profiles,
    )
    return model._replace(themes=themes)


def find_community_paths(
    features: MiningInputs, communities: Communities, progress: Progress
) -> tuple[NavigationPaths, bool]:
    transition_rows = features.vocabulary.layout.get_slice("transitions")
    starts, columns, _ = communities.inverted_index.slice_rows(transition_rows)
    transition_communities = create_binary_csr(starts, columns).to_scipy(len(communities.ids))
    return find_paths(features.transitions, features.steps, transition_communities, progress)


def build_neighbours(
    item_cooccurrence: CsrMatrix, runs: Sequence[MiningRun], layout: FeatureLayout
) -> CsrMatrix:
    """Item rows come from sessions; transition and interest rows from their first mining run."""
    by_kind: dict[FeatureKind, CsrMatrix] = {"items": item_cooccurrence.drop_diagonal()}
    for run in runs:
        if run.mining.kind not in ("topics", *by_kind):
            by_kind[run.mining.kind] = run.space.profiles.items
    return layout.stack_by_kind(by_kind).normalise_l1()
