"""Pages that start imports and builds, and that show and cancel jobs."""

from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from coterie.api.auth.access import BUILD, CANCEL_JOBS, WRITE
from coterie.api.bodies import stream_upload
from coterie.api.console.pages import SITE, parse_page_query, redirect_to, route_page
from coterie.api.schemas.paging import INT_CONVERTER
from coterie.core.communities.registry import METHODS
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Json, validate_input
from coterie.service.imports import import_jobs
from coterie.service.imports.options import LAYOUTS, ImportOptions
from coterie.service.jobs import queue
from coterie.service.models.recipes import RecipeSchema
from coterie.service.training import builds
from coterie.storage.repositories.sites import Site

MINING_OPTIONS = {
    f"{method.name} {based_on}": f"{method.title} of {based_on}"
    + (f" ({method.remarks[based_on]})" if based_on in method.remarks else "")
    for method in METHODS.values()
    for based_on in ("items", "topics", "transitions")
}


@route_page(f"{SITE}/import", WRITE)
def show_import_form(site: Site) -> ResponseReturnValue:
    columns = {kind: list(layout.aliases) for kind, layout in LAYOUTS.items()}
    return render_template("import.html", options=ImportOptions().fields, columns=columns)


@route_page(f"{SITE}/import", WRITE, "POST")
def import_file(site: Site) -> ResponseReturnValue:
    """console.js sends the file as the request body, and the form as the query string."""
    query = {name: text for name, text in request.args.items() if text}
    options = validate_input(ImportOptions(), query)
    job = import_jobs.enqueue_import(site, options, stream_upload(request))
    return "", 202, {"Location": url_for(".show_job", job_id=job.id)}


@route_page(f"{SITE}/build", BUILD, "GET POST")
def start_build(site: Site) -> ResponseReturnValue:
    if request.method == "GET":
        return render_template("build.html", mining_options=MINING_OPTIONS)
    try:
        recipe = validate_input(RecipeSchema(), _parse_recipe_form(request.form))
    except InvalidInputError as error:
        return render_template("build.html", mining_options=MINING_OPTIONS, error=error), 422
    return redirect_to(".show_job", job_id=builds.enqueue_build(site, recipe).id)


def _parse_recipe_form(form: MultiDict[str, str]) -> Json:
    configs, unit = [], form.get("unit", "session")
    for option in form.getlist("way"):
        method, _, based_on = option.partition(" ")
        configs.append({"method": method, "based_on": based_on, "unit": unit})
    types = [name.strip() for name in form.get("types", "").split(",") if name.strip()]
    values = {
        "communities": configs,
        "since": form.get("since", "").strip(),
        "types": types,
        "topics": form.get("source") and {"source": form["source"]},
    }
    recipe = {name: value for name, value in values.items() if value}
    return recipe | {"activate": "hold" not in form}


@route_page(f"{SITE}/jobs")
def list_jobs(site: Site) -> ResponseReturnValue:
    return render_template("jobs.html", **queue.list_jobs(site, **parse_page_query()))


@route_page(f"{SITE}/jobs/<{INT_CONVERTER}:job_id>")
def show_job(site: Site, job_id: int) -> ResponseReturnValue:
    return render_template("job.html", job=queue.serialise_job(queue.get_job(site, job_id)))


@route_page(f"{SITE}/jobs/<{INT_CONVERTER}:job_id>/cancel", CANCEL_JOBS, "POST")
def cancel_job(site: Site, job_id: int) -> ResponseReturnValue:
    queue.cancel_job(site, job_id)
    return redirect_to(".show_job", job_id=job_id)
