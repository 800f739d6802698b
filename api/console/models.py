"""Pages for the stored models, and for the active model's trade-off curves."""

from contextlib import suppress

from flask import flash, render_template, request
from flask.typing import ResponseReturnValue
from marshmallow import fields

from coterie.api.auth.access import BUILD
from coterie.api.console.pages import SITE, parse_page_query, redirect_to, route_page
from coterie.api.schemas.model_reads import get_snapshot
from coterie.api.schemas.paging import INT_CONVERTER
from coterie.service.analysis import changes
from coterie.service.errors import NotFoundError
from coterie.service.fields import Json, Schema, validate_input
from coterie.service.models import recipes, registry
from coterie.service.training import variations
from coterie.storage.errors import StorageError
from coterie.storage.repositories.sites import Site

MAX_CHANGES = 30


@route_page(f"{SITE}/models")
def list_models(site: Site) -> ResponseReturnValue:
    return render_template("models.html", **registry.list_models(site, **parse_page_query()))


@route_page(f"{SITE}/models/<{INT_CONVERTER}:number>")
def show_model(site: Site, number: int) -> ResponseReturnValue:
    model, comparison = registry.describe_model(site, number), None
    with suppress(NotFoundError, StorageError):
        previous = get_snapshot(site, {"model": changes.find_previous_model(site, number)})
        current = get_snapshot(site, {"model": number})
        comparison = changes.list_changes(previous, current, MAX_CHANGES)
    return render_template("model.html", model=model, comparison=comparison)


@route_page(f"{SITE}/models/<{INT_CONVERTER}:number>/activate", BUILD, "POST")
def activate_model(site: Site, number: int) -> ResponseReturnValue:
    registry.activate_model(site, number)
    flash(f"Model {number} now serves.")
    return redirect_to(".list_models")


class _PointForm(Schema):
    csrf = fields.String()
    model = fields.Integer(required=True)
    way = fields.Integer(required=True)
    value = recipes.AutoFloat(required=True, allow_none=True)


@route_page(f"{SITE}/curves")
def show_curves(site: Site) -> ResponseReturnValue:
    if site.active_model is None:
        return render_template("curves.html")
    runs = registry.describe_model(site, site.active_model)["communities"]
    requested = variations.get_requested_recipe(site, site.active_model)["communities"]
    charts = list(map(_build_chart, runs, requested, strict=True))
    return render_template("curves.html", charts=charts)


@route_page(f"{SITE}/curves", BUILD, "POST")
def build_at_point(site: Site) -> ResponseReturnValue:
    form = validate_input(_PointForm(), request.form.to_dict())
    job = variations.rebuild_with_parameter(site, form["model"], form["way"], form["value"])
    return redirect_to(".show_job", job_id=job.id)


def _build_chart(mining: Json, requested: Json) -> Json:
    """Build a trade-off curve (Paliouras et al.), with the run itself as one more point."""
    parameter = recipes.get_sweep_parameter(mining)
    points = {point[parameter]: point for point in (*mining["curve"], mining) if point["count"]}
    return {
        "mining": mining,
        "parameter": parameter,
        "points": [points[value] for value in sorted(points, reverse=True)],
        "pinned": requested.get(parameter) is not None,
    }
