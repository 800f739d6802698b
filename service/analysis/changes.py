"""Differences between the visible communities of two models."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from coterie.core.analysis.changes import (
    CHANGE_KINDS,
    CommunitySnapshot,
    ModelComparison,
    compare_communities,
)
from coterie.core.model.recipe import MiningKey
from coterie.core.model.schema import get_mining_result
from coterie.service.communities.browse import ANY_MINING, MiningFilter
from coterie.service.errors import NotFoundError
from coterie.service.fields import doc, one_of
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.paging import slice_page
from coterie.service.results import CommunityReference, MiningFields, ModelPage
from coterie.storage.repositories import models
from coterie.storage.repositories.sites import Site


@dataclass
class CommunitySize(CommunityReference):
    size: Annotated[int, doc("The number of units that match it.", 412)]
    share: Annotated[float, doc("Of all the units mined.", 0.03)]


@dataclass
class Change(MiningFields):
    kind: Annotated[str, one_of(CHANGE_KINDS)]
    before: list[CommunitySize]
    after: list[CommunitySize]


@dataclass
class ChangeList(ModelPage):
    since: Annotated[int, doc("The older model.", 2)]
    counts: Annotated[dict[str, int], doc("The number of changes of each kind.")]
    steady: Annotated[int, doc("The number of unchanged communities.", 58)]
    changes: list[Change]


def find_previous_model(site: Site, number: int) -> int:
    for record in models.list_models(site, number, 1):
        return record.number
    raise NotFoundError(
        f"No model before {number} is kept. Name one with `since`, or POST /builds for another."
    )


def list_changes(
    old: ServingSnapshot,
    new: ServingSnapshot,
    limit: int,
    after: int = -1,
    mining: MiningFilter = ANY_MINING,
    kind: str | None = None,
) -> ChangeList:
    """The cursor includes the older model's number, so that pruning cannot shift the pages."""
    assert old.number is not None
    comparisons = [pair for pair in _compare_models(new, old).items() if mining.matches(pair[0])]
    ranked = [(key, change) for key, comparison in comparisons for change in comparison.changes]
    counter = Counter(change.kind for _, change in ranked)
    ranked = [(key, change) for key, change in ranked if kind in (None, change.kind)]
    ranked.sort(key=lambda pair: -max(side.share for side in pair[1].before + pair[1].after))
    page, cursor = slice_page(ranked, old.number, limit, after)
    changes = [
        Change(*key, change.kind, _get_sizes(old, change.before), _get_sizes(new, change.after))
        for key, change in page
    ]
    counts: dict[str, int] = {name: counter[name] for name in CHANGE_KINDS}
    steady = sum(comparison.unchanged_count for _, comparison in comparisons)
    note = None if ranked else "No change between these models fits this request."
    return ChangeList(
        new.number, len(ranked), cursor, old.number, counts, steady, changes, note=note
    )


@cache_per_snapshot(key=lambda old: (old.number, old.overlay.revision))
def _compare_models(new: ServingSnapshot, old: ServingSnapshot) -> dict[MiningKey, ModelComparison]:
    before, after = _summarise_communities(old), _summarise_communities(new)
    return {key: compare_communities(before[key], after[key]) for key in before | after}


def _summarise_communities(snapshot: ServingSnapshot) -> dict[MiningKey, list[CommunitySnapshot]]:
    communities, summaries = snapshot.model.communities, defaultdict(list)
    for index in np.flatnonzero(snapshot.serving_model.visible_communities).tolist():
        if features := snapshot.features.list_visible(index):
            mining, size = get_mining_result(snapshot.model, index), int(communities.size[index])
            ids = frozenset(snapshot.features.get_id(feature) for feature, _ in features)
            summary = CommunitySnapshot(index, communities.ids[index], ids, size, mining.unit_count)
            summaries[mining.config.key].append(summary)
    return summaries


def _get_sizes(snapshot: ServingSnapshot, side: Sequence[CommunitySnapshot]) -> list[CommunitySize]:
    get_label = snapshot.features.get_community_label
    return [
        CommunitySize(entry.id, get_label(entry.community_index), entry.size, entry.share)
        for entry in side
    ]
