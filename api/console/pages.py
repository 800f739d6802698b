"""The console's blueprint: page registration, authorisation, headers and error pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import Blueprint, Response, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from coterie.api.auth.access import READ, AccessPolicy
from coterie.api.console import sessions
from coterie.api.context import get_site
from coterie.api.middleware.request_log import get_request_record
from coterie.api.problems import get_error_status
from coterie.api.schemas.paging import PageQuery
from coterie.service.errors import RequestError
from coterie.service.fields import validate_input
from coterie.storage.errors import StorageError
from coterie.storage.repositories.keys import ApiKey

SITE = "/sites/<site>"

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

type PageHandler = Callable[..., ResponseReturnValue]

blueprint = Blueprint(
    "console", __name__, url_prefix="/console", static_folder="static", template_folder="templates"
)


def route_page(
    rule: str, access: AccessPolicy = READ, methods: str = "GET"
) -> Callable[[PageHandler], PageHandler]:
    """Register a handler, which receives `site` as a `Site`. Templates read it from `g.site`."""

    def register_handler(handler: PageHandler) -> PageHandler:
        @wraps(handler)
        def view(**arguments: Any) -> ResponseReturnValue:
            get_request_record().route = f"/console{rule}"
            sessions.load_secret()
            if access.requires_key:
                g.operator = sessions.get_operator()
                if g.operator is None:
                    return redirect_to(".sign_in")
                _authorise_key(g.operator.key, access, arguments)
            if request.method == "POST":
                sessions.check_csrf()
            return handler(**arguments)

        blueprint.add_url_rule(rule, view_func=view, methods=methods.split())
        return handler

    return register_handler


def redirect_to(endpoint: str, **values: Any) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)


def parse_page_query() -> Any:
    return validate_input(PageQuery(), request.args.to_dict())


def _authorise_key(key: ApiKey | None, access: AccessPolicy, arguments: dict[str, Any]) -> None:
    record, site_name = get_request_record(), arguments.get("site")
    record.key_id = key.id if key else None
    # Loaded before the check, so that the error page for a missing scope has the site's menu.
    if site_name is not None and (key is None or key.site == site_name):
        g.site = arguments["site"] = get_site(site_name)
        record.site = g.site.name
    access.check_key(key, site_name)


@blueprint.url_defaults
def _add_site_default(endpoint: str, values: dict[str, Any]) -> None:
    """Default the `site` argument of `url_for` to the current site."""
    if "site" in g and current_app.url_map.is_endpoint_expecting(endpoint, "site"):
        values.setdefault("site", g.site.name)


@blueprint.after_request
def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@blueprint.errorhandler(RequestError)
@blueprint.errorhandler(StorageError)
@blueprint.errorhandler(HTTPException)
def _render_error(error: Exception) -> ResponseReturnValue:
    detail = error.description if isinstance(error, HTTPException) else str(error)
    status = get_error_status(error)
    return render_template("error.html", detail=detail, status=status), status
