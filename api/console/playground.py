"""The playground: the results for a chosen visitor, with equivalent curl commands."""

import shlex
from functools import partial
from urllib.parse import urlencode

from flask import render_template, request
from flask.typing import ResponseReturnValue

from coterie.api.console.pages import SITE, route_page
from coterie.api.schemas.controls import RecommendationRequest
from coterie.api.schemas.model_reads import get_snapshot
from coterie.service.communities.search import search_items
from coterie.service.fields import Json, validate_input
from coterie.service.recommendation import personalise, visitors
from coterie.service.recommendation.personalise import DirectoryOptions, RecommendationOptions
from coterie.service.settings import get_settings
from coterie.storage.repositories.id_mapping import IdKind, list_ids
from coterie.storage.repositories.sites import Site

SAMPLE_SIZE = 10


@route_page(f"{SITE}/playground")
def show_playground(site: Site) -> ResponseReturnValue:
    args = request.args
    identity: Json = {name: args[name] for name in ("user", "session", "query") if args.get(name)}
    items = [item for item in args.getlist("item") if item]
    options: Json = {"strategy": args["strategy"]} if args.get("strategy") else {}
    validated = validate_input(RecommendationRequest(), identity | options | {"items": items})
    identity = {name: value for name, value in identity.items() if validated[name] is not None}
    snapshot = get_snapshot(site, {})
    visitor = visitors.load_visitor(site, snapshot, items=items, **identity)
    rules = get_settings(site).cleaning_rules.urls

    def get_title(name: str) -> str:
        item = snapshot.overlay.find_item(name, rules)
        return snapshot.features.get_label(item) if item >= 0 else name

    parameters = identity | {"item": items}
    return render_template(
        "playground.html",
        snapshot=snapshot,
        parameters=parameters | options,
        visitor_query=parameters,
        get_title=get_title,
        suggestions=search_items(snapshot, args.get("find", ""), SAMPLE_SIZE),
        users=list_ids(site, IdKind.USER, 5),
        assignments=personalise.get_assignments(snapshot, visitor, 5),
        directory=personalise.get_directory(snapshot, visitor, DirectoryOptions(3, **options)),
        recommendations=personalise.get_recommendations(
            site, snapshot, visitor, RecommendationOptions(**options)
        ),
        format_curl=partial(_format_curl_command, site),
    )


def _format_curl_command(site: Site, route: str, query: Json) -> str:
    url = f"{request.root_url}v1/sites/{site.name}/{route}?{urlencode(query, doseq=True)}"
    return f'curl -H "Authorization: Bearer $KEY" {shlex.quote(url.rstrip("?"))}'
