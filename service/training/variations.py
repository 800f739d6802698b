"""Rebuilding with one change to the active model's recipe."""

from coterie.service.errors import ConflictError, NotFoundError
from coterie.service.fields import Json, validate_input
from coterie.service.models import registry
from coterie.service.models.recipes import RecipeSchema, get_sweep_parameter
from coterie.service.training import builds
from coterie.storage.repositories import jobs
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

_FEATURE_SPACE_FIELDS = ("based_on", "unit", "topic_level")


def get_requested_recipe(site: Site, number: int) -> Json:
    """Return the recipe as submitted, unresolved, but always with its mining configurations."""
    resolved = registry.describe_model(site, number)["recipe"]
    requested = jobs.find_requested_recipe(site, number) or resolved
    minings = list(map(_drop_tuned_parameters, resolved["communities"]))
    return {"communities": minings} | requested


def rebuild_with_parameter(site: Site, number: int, mining_index: int, value: float | None) -> Job:
    """Rebuild with one mining run's swept parameter set to `value`. None means automatic."""
    recipe = _get_active_recipe(site, number)
    if mining_index not in range(len(recipe["communities"])):
        raise NotFoundError(f"Model {number} has no such way to mine. Reload the page.")
    mining = registry.describe_model(site, number)["communities"][mining_index]
    recipe["communities"][mining_index][get_sweep_parameter(mining)] = value
    return _enqueue_recipe(site, recipe)


def rebuild_with_method(site: Site, number: int, method: str) -> Job:
    """Add a run of `method` over the feature space of the recipe's first run."""
    recipe = _get_active_recipe(site, number)
    minings = recipe["communities"]
    minings.append(_drop_tuned_parameters(minings[0]) | {"method": method})
    return _enqueue_recipe(site, recipe)


def _drop_tuned_parameters(mining: Json) -> Json:
    return {name: mining[name] for name in ("method", *_FEATURE_SPACE_FIELDS) if mining.get(name)}


def _get_active_recipe(site: Site, number: int) -> Json:
    if number != site.active_model:
        raise ConflictError(
            f"Model {number} is not the active one now. Reload the page, and choose again."
        )
    return get_requested_recipe(site, number)


def _enqueue_recipe(site: Site, recipe: Json) -> Job:
    return builds.enqueue_build(site, validate_input(RecipeSchema(), recipe | {"activate": True}))
