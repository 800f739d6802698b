"""Automatic builds: on a site's schedule, or to replace a damaged model."""

from collections.abc import Callable
from itertools import takewhile

from coterie.core.ingestion.records.times import MINUTE_MS
from coterie.service import clock
from coterie.service.fields import Json
from coterie.service.settings import get_settings
from coterie.storage.backends.database import Database
from coterie.storage.repositories import jobs, models, sites
from coterie.storage.repositories.models import SiteState
from coterie.storage.repositories.sites import Site

SITES_PER_PAGE = 500
# Each consecutive failure doubles the retry interval, up to this or `rebuild_minutes`.
MAX_RETRY_MINUTES = 60


def enqueue_due_builds(db: Database) -> None:
    """Queue the builds that are due. Any number of processes may call it at once."""
    last_key = 0
    while page := sites.list_sites(db, last_key, SITES_PER_PAGE):
        for site in filter(_is_build_due, page):
            _enqueue_build_if(site, _is_build_due)
        last_key = page[-1].key


def rebuild_damaged_model(site: Site) -> None:
    """Queue the first attempt without a delay. `enqueue_due_builds` queues any retries."""
    _enqueue_build_if(site, lambda current: _is_model_damaged(current) and _can_build(current))


def _enqueue_build_if(site: Site, condition: Callable[[Site], bool]) -> None:
    with site.transaction():
        current = sites.find_site(site.db, site.name)
        if current and condition(current):
            jobs.add_job(current, "build", _get_scheduled_recipe(current), None, clock.now())


def _get_scheduled_recipe(site: Site) -> Json:
    recipe = site.active_model and jobs.find_requested_recipe(site, site.active_model)
    return (recipe or {}) | {"activate": True}


def _is_model_damaged(site: Site) -> bool:
    return site.active_model is not None and models.is_marked_damaged(site, site.active_model)


def _is_build_due(site: Site) -> bool:
    if _is_model_damaged(site):
        return _can_build(site) and _is_rebuild_interval_elapsed(site, 1)
    minutes = get_settings(site).rebuild_minutes
    is_elapsed = minutes and _is_rebuild_interval_elapsed(site, minutes)
    return bool(is_elapsed) and _can_build(site) and _has_new_data(site)


def _can_build(site: Site) -> bool:
    return bool(site.events or site.interests) and not jobs.has_unfinished_build(site)


def _is_rebuild_interval_elapsed(site: Site, minutes: int) -> bool:
    outcomes = jobs.list_build_outcomes(site, MAX_RETRY_MINUTES.bit_length())
    failure_count = len(list(takewhile(lambda outcome: not outcome.succeeded, outcomes)))
    interval = max(minutes, min(minutes << failure_count, MAX_RETRY_MINUTES))
    return not outcomes or clock.now() >= outcomes[0].finished_at + interval * MINUTE_MS


def _has_new_data(site: Site) -> bool:
    """Whether the site's state differs from each state that was already built from.

    Those include the states of rolled-back models, or a rebuild would revert the rollback, and
    those from which the scheduled recipe built a rejected model.
    """
    built_from = models.list_states_since_active(site) + [
        state
        for number, state in models.get_rejected_inputs(site).items()
        if jobs.find_requested_recipe(site, number) == _get_scheduled_recipe(site)
    ]
    built_states = [_get_effective_state(site, state) for state in built_from]
    return _get_effective_state(site, models.get_site_state(site)) not in built_states


def _get_effective_state(site: Site, state: SiteState) -> tuple[object, ...]:
    """Omit the log rules, which apply at import, and the URL rules, which bump the revision."""
    settings = get_settings(site._replace(settings_json=state.settings_json))
    session_settings = settings.timezone, settings.session_gap_minutes
    counters = state._replace(settings_json="")
    return counters, *session_settings, settings.event_weights, settings.synonyms
