"""The diagnostic report of a build: counts, ignored input and warnings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.core.communities.discovery import MiningRun
from coterie.core.communities.feature_spaces import MiningInputs
from coterie.core.communities.paths import MAX_PATH_STEPS
from coterie.core.preprocessing.sessions import SessionCounts
from coterie.core.preprocessing.units import MAX_UNIT_ITEMS
from coterie.core.runtime.arrays import Integers
from coterie.core.training.inputs import BuildInputs

_PATHS_TRUNCATED_WARNING = (
    f"Some paths were not followed to their ends: they have over {MAX_PATH_STEPS} steps, or have "
    "the lowest support among too many. A higher threshold or min_frequency gives fewer."
)


def build_report(
    inputs: BuildInputs,
    counts: SessionCounts,
    item_visitors: Integers,
    features: MiningInputs,
    runs: Sequence[MiningRun],
    paths_truncated: bool,
) -> dict[str, Any]:
    interests, selection = inputs.interests, inputs.topic_selection
    query_count, query_units = len(inputs.queries.query), features.units.get("query")
    overlong_counts = {kind: units.overlong_count for kind, units in features.units.items()}
    ignored = {f"overlong_{kind}s": count for kind, count in overlong_counts.items()} | {
        "interests_of_one_user": interests.private_count,
        "unmapped_queries": query_count - query_units.count if query_units else 0,
    }
    optional_counts = {
        "transitions": len(features.transitions.keys),
        "queries": query_count,
        "profiles": len(interests.user_keys),
        "interests": len(interests.names) + interests.private_count,
    }
    warnings = [
        f"Mining left out every {kind} with more than {MAX_UNIT_ITEMS:,} different items, as a "
        f"likely crawler: {count:,} in all."
        for kind, count in _drop_zero_counts(overlong_counts).items()
    ]
    warnings += selection.warnings + [warning for run in runs for warning in run.warnings]
    return {
        "counted": {
            "events": counts.events,
            "visitors": counts.visitors,
            "sessions": counts.sessions,
            "items": int(np.count_nonzero(inputs.servable | (item_visitors > 0))),
            "topics": len(inputs.topics.ids),
            **_drop_zero_counts(optional_counts),
        },
        "ignored": _drop_zero_counts(ignored),
        "topics": {
            "source": selection.source,
            "filed_by_text": selection.classified_count,
            "unfiled": sum(not paths for paths in selection.item_topics) if selection.source else 0,
        },
        "quality": None,
        "warnings": [*warnings, _PATHS_TRUNCATED_WARNING] if paths_truncated else warnings,
        "communities": [run.report for run in runs],
    }


def _drop_zero_counts(counts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}
