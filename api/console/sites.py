"""Sign-in, the list of sites, and a site's overview and API keys."""

from flask import flash, g, render_template, request
from flask.typing import ResponseReturnValue

from coterie.api.auth.access import ADMIN, ANONYMOUS
from coterie.api.console import sessions
from coterie.api.console.pages import SITE, parse_page_query, redirect_to, route_page
from coterie.api.context import get_context
from coterie.api.schemas.model_reads import get_snapshot
from coterie.api.schemas.paging import INT_CONVERTER
from coterie.service import keys, sites
from coterie.service.communities import browse, themes
from coterie.service.errors import RequestError
from coterie.service.fields import Json, validate_input
from coterie.service.jobs import queue
from coterie.service.models import registry
from coterie.storage.repositories.sites import Site

MAX_COMMUNITIES = 8


@route_page("/sign-in", ANONYMOUS, "GET POST")
def sign_in() -> ResponseReturnValue:
    if request.method == "GET":
        return render_template("sign_in.html")
    if sessions.sign_in(request.form.get("key", "").strip()):
        return redirect_to(".show_home")
    return render_template("sign_in.html", is_rejected=True), 403


@route_page("/sign-out", methods="POST")
def sign_out() -> ResponseReturnValue:
    sessions.sign_out()
    return redirect_to(".sign_in")


@route_page("/")
def show_home() -> ResponseReturnValue:
    if g.operator.key:
        return redirect_to(".show_overview", site=g.operator.key.site)
    listing = sites.list_sites(get_context().db, **parse_page_query())
    return render_template("sites.html", **listing)


@route_page("/sites", ADMIN, "POST")
def create_site() -> ResponseReturnValue:
    name = request.form.get("name", "").strip()
    sites.save_site(get_context().db, name, {})
    return redirect_to(".show_overview", site=name)


@route_page(SITE)
def show_overview(site: Site) -> ResponseReturnValue:
    recent_jobs = queue.list_jobs(site, 5)["jobs"]
    counts = sites.describe_site(site)["counts"]
    if site.active_model is None:
        return render_template("first_steps.html", counts=counts, jobs=recent_jobs)
    snapshot = get_snapshot(site, {})
    all_communities = browse.list_communities(snapshot, MAX_COMMUNITIES)
    item_filter = browse.MiningFilter(based_on="items")
    item_communities = browse.list_communities(snapshot, MAX_COMMUNITIES, mining=item_filter)
    return render_template(
        "overview.html",
        snapshot=snapshot,
        counts=counts,
        jobs=recent_jobs,
        model=registry.describe_model(site, site.active_model),
        themes=themes.list_themes(snapshot, MAX_COMMUNITIES),
        total=all_communities.total,
        # Topic communities are larger, but too similar to make an informative short list.
        communities=item_communities if item_communities.total else all_communities,
    )


@route_page(f"{SITE}/keys", ADMIN, "GET POST")
def manage_keys(site: Site) -> ResponseReturnValue:
    context: Json = {}
    if request.method == "POST":
        form = {"scopes": request.form.getlist("scope"), "name": request.form.get("name", "")}
        try:
            context["new_key"] = keys.create_key(site, **validate_input(keys.NewKeySchema(), form))
        except RequestError as error:
            context["error"] = error
    html = render_template("keys.html", keys=keys.list_keys(site)["keys"], **context)
    return html, 422 if "error" in context else 200


@route_page(f"{SITE}/keys/<{INT_CONVERTER}:key_id>/revoke", ADMIN, "POST")
def revoke_key(site: Site, key_id: int) -> ResponseReturnValue:
    flash(f"Revoked {keys.revoke_key(site, key_id)['hint']}…")
    return redirect_to(".manage_keys")
