"""Building a model from a site's events and profiles, and publishing it."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from coterie.core.ingestion.records.events import normalise_event_type
from coterie.core.model.recipe import TopicTreeConfig
from coterie.core.model.schema import Model
from coterie.core.training.pipeline import build_model
from coterie.service import clock
from coterie.service.analysis.smoke_test import run_smoke_test
from coterie.service.fields import Json
from coterie.service.jobs.runs import JobCancelledError, JobFailedError, JobRun
from coterie.service.model_cache.snapshot import ServingSnapshot, create_snapshot
from coterie.service.models import recipes
from coterie.service.recommendation import queries
from coterie.service.settings import get_settings
from coterie.service.training import cluster_usage
from coterie.service.training.budget import BuildBudget
from coterie.service.training.cluster_usage import SCHEDULER_VARIABLE, get_scheduler_address
from coterie.service.training.comparison import Comparison, compare_with_active, describe_rejection
from coterie.service.usage import loading
from coterie.service.users import profiles
from coterie.storage.files import model_file
from coterie.storage.files.wordnet import open_wordnet
from coterie.storage.maintenance import data_files
from coterie.storage.repositories import id_mapping, jobs, models, sites
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.jobs import Job, LeaseLostError
from coterie.storage.repositories.sites import Site

_LOADING_FRACTION = 0.15
_TRAINING_FRACTION = 0.8


@dataclass
class _BuildMonitor:
    """Reports progress, and raises if the build is cancelled or exceeds its budget."""

    run: JobRun
    budget: BuildBudget
    stage: str = "connecting"

    def report(self, stage: str, fraction: float = 0.0, event_count: int = 0) -> None:
        self.stage = stage
        self.run.report_progress(stage, fraction)
        self.budget.check_limits(stage, event_count)

    def report_loading(self, read_count: int = 0, selected_count: int = 0) -> None:
        fraction = read_count / max(self.run.site.events, read_count, 1)
        self.report("loading", _LOADING_FRACTION * fraction, selected_count)

    def report_training(self, stage: str, fraction: float) -> None:
        self.report(stage, _LOADING_FRACTION + _TRAINING_FRACTION * fraction)


def enqueue_build(site: Site, recipe: Json) -> Job:
    with site.transaction():
        return jobs.add_job(site, "build", recipe, None, clock.now())


def run_build(run: JobRun) -> None:
    site, recipe = run.site, run.job.request
    settings = get_settings(site)
    monitor = _BuildMonitor(run, BuildBudget(settings.max_build_minutes))
    since = recipe.get("since")
    since_ms = 0 if since is None else recipes.parse_since(since, settings.zone, run.job.created)
    types = recipe.get("types") and [normalise_event_type(name) for name in recipe["types"]]

    train = _train_on_cluster if get_scheduler_address() else _train_locally
    model, ignored = train(monitor, since_ms, types)
    report = model.report | {
        "recipe": {
            "communities": list(map(recipes.extract_mining_config, model.report["communities"])),
            "topics": asdict(TopicTreeConfig(**recipe.get("topics", {}))),
            "since": None if since is None else clock.format_iso(since_ms),
            "types": types,
            "activate": recipe["activate"],
        },
        "ignored": ignored | Counter(model.report["ignored"]),
        "seconds": round(monitor.budget.elapsed_seconds, 2),
    }
    with models.write_draft(site, model, run.job.id, run.job.attempt) as draft:
        site = sites.get_site_by_key(site.db, site.key)
        candidate, comparison = _verify_draft(site, draft), None
        if recipe["activate"]:
            check_cancelled = partial(run.report_progress, "comparing", 0)
            comparison = compare_with_active(site, candidate, report, check_cancelled)
        _publish_model(run, draft, report, comparison)


def _train_locally(
    monitor: _BuildMonitor, since_ms: int, types: list[str] | None
) -> tuple[Model, Counter[str]]:
    site, on_page = monitor.run.site, monitor.report_loading
    data = loading.load_build_data(site, since_ms, types, with_documents=True, on_page=on_page)
    return _train_model(monitor, data), data.ignored


def _train_on_cluster(
    monitor: _BuildMonitor, since_ms: int, types: list[str] | None
) -> tuple[Model, Counter[str]]:
    """Only this process's memory counts against the budget: the workers have their own limits."""
    try:
        from coterie.service.training.cluster import connect_cluster
    except ImportError as error:
        message = f"{SCHEDULER_VARIABLE} needs the extra `dask`: pip install '.[dask]'."
        raise JobFailedError(message) from error
    run, address = monitor.run, get_scheduler_address()
    try:
        with connect_cluster(address, lambda: monitor.report(monitor.stage)) as cluster:
            worker_count = cluster.count_workers()
            data = cluster_usage.load_partitioned_data(
                run, since_ms, types, cluster.create_dataset, monitor.report_loading
            )
            model = _train_model(monitor, data)
    except cluster_usage.PartitionChangedError:
        jobs.release_lease(run.site.db, run.job)
        raise LeaseLostError from None
    model.report["dask"] = {"parts": len(data.usage), "workers": worker_count}
    return model, data.ignored


def _train_model(monitor: _BuildMonitor, data: loading.BuildData[Any]) -> Model:
    site, recipe, query_log = monitor.run.site, monitor.run.job.request, data.queries
    user_profiles = profiles.load_profiles(site)
    if len(query_log.query):
        query_log = replace(query_log, synonyms=queries.create_site_synonyms(site))
    elif not data.event_count and _needs_events(recipe, len(user_profiles.user) > 0, data.ignored):
        raise JobFailedError(_explain_no_events(site, data.ignored))
    model = build_model(
        data.usage,
        data.items,
        recipes.parse_mining_configs(recipe),
        get_settings(site).session_gap_ms,
        monitor.report_training,
        user_profiles,
        query_log,
        TopicTreeConfig(**recipe.get("topics", {})),
    )._replace(catalogue_revision=site.catalogue_revision)
    if len(query_log.query) and open_wordnet() is None:
        model.report["warnings"].append(queries.NO_WORDNET_WARNING)
    return model


def _verify_draft(site: Site, draft: models.ModelDraft) -> ServingSnapshot:
    """Open the file as a web worker will, and answer one request of each kind from it."""
    model = model_file.read_model(draft.path)
    snapshot = create_snapshot(site, model, models.get_next_number(site))
    run_smoke_test(site, snapshot)
    return snapshot


def _publish_model(
    run: JobRun, draft: models.ModelDraft, report: Json, comparison: Comparison | None
) -> None:
    """A collapsed model is stored but not activated, and its job fails."""
    site = run.site
    if comparison:
        report = report | {"comparison": comparison.to_json()}
        report |= {"rejected": True} if comparison.is_collapsed else {}
    with site.transaction():
        # A cancellation may have been accepted since the last heartbeat.
        if jobs.get_job(site.db, run.job.id).cancel_requested:
            raise JobCancelledError
        number = models.publish_model(site, draft, report, clock.now())
        if report["recipe"]["activate"] and "rejected" not in report:
            models.activate_model(site, number)
        models.prune_models(site, get_settings(site).keep_models)
        community_count = sum(mining["count"] for mining in report["communities"])
        result = {"model": number, "communities": community_count, "warnings": report["warnings"]}
        if comparison and comparison.is_collapsed:
            error = describe_rejection(site, number, comparison)
            result["rejected"] = True
            jobs.finish_job(site.db, run.job, "failed", result, error, clock.now())
        else:
            run.mark_succeeded(result)
    data_files.delete_orphan_files(site.db)


def _needs_events(recipe: Json, has_profiles: bool, ignored: Counter[str]) -> bool:
    """Profiles suffice for the automatic recipe, unless `since` or `types` excluded all events."""
    minings = recipes.parse_mining_configs(recipe)
    if minings is not None:
        return any(mining.unit != "profile" for mining in minings)
    return not has_profiles or bool(ignored and (recipe.get("since") or recipe.get("types")))


def _explain_no_events(site: Site, ignored: Counter[str]) -> str:
    if not ignored:
        return "The site has no events. Post or import some, then build again."
    reasons = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in ignored.items())
    types = ", ".join(map(repr, id_mapping.list_ids(site, IdKind.TYPE, 20)))
    return f"No event is left to build from. Left out: {reasons}. The site's types are: {types}."
