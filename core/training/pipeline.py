"""The build pipeline: sessions, topics, features, communities, themes and the ranker."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from coterie.core.communities.feature_spaces import MiningInputs
from coterie.core.communities.index import index_communities
from coterie.core.communities.membership import build_mining_result
from coterie.core.model.recipe import (
    BuildError,
    MiningConfig,
    TopicTreeConfig,
    allows_single_visitor_signals,
    resolve_minings,
)
from coterie.core.model.schema import EMPTY_RANKER, Model, ModelMetadata
from coterie.core.preprocessing.crawlers import filter_crawlers
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.order import SequenceStatistics, analyse_sequences
from coterie.core.preprocessing.profiles import UserProfiles
from coterie.core.preprocessing.queries import QueryLog
from coterie.core.preprocessing.servable import count_ignored, find_servable, list_warnings
from coterie.core.preprocessing.sessions import Sessions, count_sessions
from coterie.core.preprocessing.units import count_item_visitors
from coterie.core.preprocessing.vocabulary import build_vocabulary
from coterie.core.ranking.holdout import split_holdout
from coterie.core.ranking.signals.interactions import prepare_usage
from coterie.core.ranking.signals.merging import build_ranker
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.core.runtime.progress import Progress
from coterie.core.sparse.csr import create_empty_csr
from coterie.core.topics.tree import rank_topic_items
from coterie.core.training import steps
from coterie.core.training.inputs import BuildInputs, BuildItems, prepare_inputs
from coterie.core.training.report import build_report
from coterie.core.training.reranker import fit_reranker, refit_signals

_NO_PROFILES, _NO_QUERIES, _DEFAULT_TREE_CONFIG = UserProfiles(), QueryLog(), TopicTreeConfig()


def build_model(
    usage: EventLog | PartitionedDataset[EventLog],
    items: BuildItems,
    minings: Sequence[MiningConfig] | None,
    session_gap_ms: int,
    on_progress: Callable[[str, float], None],
    profiles: UserProfiles = _NO_PROFILES,
    queries: QueryLog = _NO_QUERIES,
    tree: TopicTreeConfig = _DEFAULT_TREE_CONFIG,
) -> Model:
    """Train a model, or raise BuildError.

    A partitioned `usage` has all of a visitor's events in one partition, and the same item indexes
    in all. `minings=None` selects the automatic recipe; an empty sequence gives a model with no
    communities and no reranker. `on_progress(step, fraction_done)` may raise to cancel.
    """
    progress = Progress(on_progress)
    usage, sessions, queries, ignored, warnings = filter_crawlers(
        usage, queries, session_gap_ms, progress.start("sessions")
    )
    eligibility = find_servable(usage, sessions, items.ids, items.in_catalogue, items.rule)
    inputs = prepare_inputs(usage, items, eligibility.servable, profiles, queries, tree, progress)
    counts = count_sessions(sessions).events, len(profiles.user), len(queries.query)
    minings = resolve_minings(minings, *counts, len(inputs.topics.ids))
    model, order = _mine_model(inputs, sessions, minings, progress)
    model = steps.add_themes(model, minings, progress.start("themes"))
    model = _add_ranker(model, order, inputs, sessions, minings, progress)
    progress.start("publishing")

    ignored |= count_ignored(eligibility)
    model.report["ignored"] = dict(Counter(ignored) + Counter(model.report["ignored"]))
    model.report["warnings"][:0] = warnings
    model.report["warnings"] += list_warnings(eligibility, items.in_catalogue, items.rule)
    return model


def _mine_model(
    inputs: BuildInputs,
    sessions: PartitionedDataset[Sessions],
    minings: Sequence[MiningConfig],
    progress: Progress,
) -> tuple[Model, SequenceStatistics]:
    """Return a model without themes or a ranker, and the sessions' sequence statistics."""
    servable, topics, start = inputs.servable, inputs.topics, progress.start
    counts, item_visitors = count_sessions(sessions), count_item_visitors(sessions, len(servable))
    popularity = (item_visitors[servable] / max(counts.visitors, 1)).astype(np.float32)
    topic_items = rank_topic_items(topics, popularity)

    units = steps.build_units(inputs, sessions, item_visitors, minings, start("features"))
    minings = [steps.resolve_min_support(mining, units[mining.unit]) for mining in minings]
    transitions, moves, minings = steps.select_transitions(
        inputs, sessions, minings, start("steps")
    )
    vocabulary = build_vocabulary(topics, topic_items, transitions, inputs.interests)
    order = analyse_sequences(sessions, servable, start("order"))
    links = steps.compute_cooccurrences(units, minings, order, start("co-occurrence"))
    features = MiningInputs(inputs.item_ids, topics, transitions, moves, vocabulary, units, links)
    runs = steps.mine_communities(minings, features, start("communities"))
    communities = index_communities(runs, units["session"], vocabulary, topics, start("members"))
    paths, paths_truncated = steps.find_community_paths(features, communities, start("paths"))

    model = Model(
        item_keys=inputs.item_keys,
        item_ids=inputs.item_ids,
        popularity=popularity,
        popular_items=np.argsort(-popularity, kind="stable").astype(np.int32),
        trend_scores=inputs.trend_scores,
        text_neighbours=inputs.text_neighbours,
        neighbours=steps.build_neighbours(links["session"], runs, vocabulary.layout),
        ranker=EMPTY_RANKER,
        recency_exponent=order.recency_exponent,
        topics=topics,
        topic_items=topic_items,
        vocabulary=vocabulary,
        communities=communities,
        mining_results=tuple(build_mining_result(run, inputs.user_keys) for run in runs),
        themes=create_empty_csr(0),
        paths=paths,
        classifier=inputs.topic_selection.classifier,
        metadata=ModelMetadata(
            topic_source=inputs.topic_selection.source,
            visitor_count=counts.visitors,
            profile_count=len(inputs.interests.user_keys),
            query_count=len(inputs.queries.query),
        ),
        report=build_report(inputs, counts, item_visitors, features, runs, paths_truncated),
    )
    return model, order


def _add_ranker(
    model: Model,
    order: SequenceStatistics,
    inputs: BuildInputs,
    sessions: PartitionedDataset[Sessions],
    minings: Sequence[MiningConfig],
    progress: Progress,
) -> Model:
    """Fit the reranker on held-out sessions, then recompute its signals from all sessions."""
    if not (minings and (holdout := split_holdout(sessions, inputs.servable))):
        return model._replace(ranker=build_ranker(model))
    # One thread makes the sums reproducible, and leaves the other cores to requests.
    with threadpool_limits(1):
        validation_model, train_order = _mine_validation_model(
            inputs, holdout.train_sessions, minings, progress.start("held-out model")
        )
        options = inputs.servable, allows_single_visitor_signals(minings)
        usage = prepare_usage(
            holdout.train_sessions, train_order, *options, progress.start("weights")
        )
        parameters = fit_reranker(validation_model, usage, holdout)
        del validation_model, train_order, usage, holdout
        usage = prepare_usage(sessions, order, *options, progress.start("signals"))
        return refit_signals(model, usage, parameters)


def _mine_validation_model(
    inputs: BuildInputs,
    train_sessions: PartitionedDataset[Sessions],
    minings: Sequence[MiningConfig],
    progress: Progress,
) -> tuple[Model, SequenceStatistics]:
    inputs = replace(inputs, user_keys=None)
    try:
        return _mine_model(inputs, train_sessions, minings, progress)
    except BuildError:
        # A threshold within the clique budget on all sessions can exceed it on a subset.
        return _mine_model(inputs, train_sessions, [], progress)
