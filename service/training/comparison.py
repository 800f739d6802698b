"""Detecting a collapsed model, by comparing it with the active model on the same cases.

Two models' own held-out metrics are not comparable if their windows differ, and small sites have
none. So the cases come from the site's most recent visitors, regardless of either recipe.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coterie.core.communities.assignment.matching import NO_FEATURES, VisitorFeatures
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.ranking.recommend import recommend_items
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.training.evaluation import METRIC_TOP_K
from coterie.service.fields import Json
from coterie.service.model_cache.snapshot import ServingSnapshot, create_snapshot
from coterie.service.usage.filtering import select_rows
from coterie.storage.files.model_file import DamagedModelError, NewerModelError
from coterie.storage.repositories import events, models
from coterie.storage.repositories.sites import Site

MAX_CASES = 100
MAX_CASE_ITEMS = 10
COLLAPSE_RATIO = 0.25
# With fewer than this for the active model, a difference may be sampling noise.
MIN_COVERED, MIN_HITS = 2, 10

_USAGE_SOURCES = {"community", "cooccurrence", "transition"}
_EXCLUSION_REASONS = "events_before_since", "events_of_other_types", "events_against_or_weightless"
_COLUMNS = "visitor", "target", "time", "arrival"


class Metrics(NamedTuple):
    covered: int  # cases with a recommendation that was learned from usage
    hits: int  # cases with the hidden item in the top METRIC_TOP_K
    fallback_items: int  # the length of an unknown visitor's top METRIC_TOP_K


class Comparison(NamedTuple):
    active_model: int
    case_count: int
    active: Metrics
    candidate: Metrics

    @property
    def is_collapsed(self) -> bool:
        active, candidate = self.active, self.candidate
        return (
            (active.covered >= MIN_COVERED and candidate.covered < COLLAPSE_RATIO * active.covered)
            or (active.hits >= MIN_HITS and candidate.hits < COLLAPSE_RATIO * active.hits)
            or (active.fallback_items > 0 and candidate.fallback_items == 0)
        )

    def to_json(self) -> Json:
        return {
            "active_model": self.active_model,
            "cases": self.case_count,
            "active": self.active._asdict(),
            "candidate": self.candidate._asdict(),
        }


class _Case(NamedTuple):
    """A visitor's latest distinct item keys, oldest first. The last one is hidden."""

    time: int
    arrival: int
    targets: Integers


def compare_with_active(
    site: Site, candidate: ServingSnapshot, report: Json, check_cancelled: Callable[[], None]
) -> Comparison | None:
    """Return None if there is no readable active model, or if the build excluded no events.

    A model of all stored events must replace the active one: whatever it lacks was erased, has
    expired or is no longer public.
    """
    if site.active_model is None or not any(map(report["ignored"].get, _EXCLUSION_REASONS)):
        return None
    try:
        model = models.load_model(site, site.active_model)
    except DamagedModelError, NewerModelError:
        return None
    active = create_snapshot(site, model, site.active_model)
    cases: list[_Case] = []
    for page in events.iterate_event_pages(site, columns=_COLUMNS):
        check_cancelled()
        servable = _is_servable(active, page["target"]) | _is_servable(candidate, page["target"])
        cases += _select_cases(select_rows(page, servable))
        cases = sorted(cases, key=lambda case: (case.time, case.arrival))[-MAX_CASES:]
    return Comparison(
        site.active_model, len(cases), _evaluate(active, cases), _evaluate(candidate, cases)
    )


def describe_rejection(site: Site, number: int, comparison: Comparison) -> str:
    active, candidate = comparison.active, comparison.candidate
    return (
        f"Model {number} was built but not activated: it is far worse than the active model "
        f"{comparison.active_model}. Of {comparison.case_count} recent visitors, it has "
        f"usage-based recommendations for {candidate.covered} (active: {active.covered}) and "
        f"predicts the last item of {candidate.hits} (active: {active.hits}). Its fallback list "
        f"has {candidate.fallback_items} items (active: {active.fallback_items}). Widen `since` or "
        "`types`, or check `event_weights`. To activate it anyway, run `coterie activate "
        f"{number} --site {site.name}` or POST /v1/sites/{site.name}/models/{number}/activate."
    )


def _is_servable(snapshot: ServingSnapshot, targets: Integers) -> Mask:
    # Position -1, an unknown item, selects the appended False.
    return np.append(snapshot.visible, False)[snapshot.overlay.item_by_key.get_indexes(targets)]


def _select_cases(page: dict[str, Integers]) -> list[_Case]:
    """One case for each of the latest MAX_CASES visitors who have two distinct items."""
    order = np.lexsort((page["arrival"], page["time"], page["visitor"]))
    visitor, target, time, arrival = (page[name][order] for name in _COLUMNS)
    eligible = np.unique(visitor[1:][(np.diff(visitor) == 0) & (np.diff(target) != 0)])
    starts, ends = visitor.searchsorted(eligible), visitor.searchsorted(eligible, "right")
    latest = np.lexsort((arrival[ends - 1], time[ends - 1]))[-MAX_CASES:]
    cases = []
    for start, end in zip(starts[latest], ends[latest], strict=True):
        newest_first = [*dict.fromkeys(target[start:end][::-1].tolist())][:MAX_CASE_ITEMS]
        cases.append(_Case(int(time[end - 1]), int(arrival[end - 1]), np.array(newest_first[::-1])))
    return cases


def _evaluate(snapshot: ServingSnapshot, cases: list[_Case]) -> Metrics:
    serving_model, covered, hits = snapshot.serving_model, 0, 0
    for case in cases:
        items = snapshot.overlay.item_by_key.get_indexes(case.targets)
        history = items[:-1][items[:-1] >= 0]
        features = apply_membership_overrides(serving_model, VisitorFeatures(history))
        ranking = recommend_items(serving_model, features, history, "blend", METRIC_TOP_K)
        covered += not _USAGE_SOURCES.isdisjoint(ranking.sources)
        hits += int(items[-1]) in ranking.items
    no_history = VisitorFeatures(NO_FEATURES)
    fallback = recommend_items(serving_model, no_history, NO_FEATURES, "blend", METRIC_TOP_K)
    return Metrics(covered, hits, len(fallback.items))
