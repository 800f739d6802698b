"""CORS for requests with a public key from a site's `allowed_origins`."""

from flask import Response, g, request

from coterie.api.auth.access import get_bearer_token
from coterie.api.auth.public_keys import TOKEN_HEADER
from coterie.api.context import get_context
from coterie.api.problems import build_problem
from coterie.service.keys import PUBLIC_PREFIX
from coterie.service.settings import get_settings
from coterie.storage.errors import StorageError
from coterie.storage.repositories import sites

_PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
    "Access-Control-Allow-Headers": f"Authorization, Content-Type, {TOKEN_HEADER}",
    "Access-Control-Max-Age": "7200",
}


def add_cors_headers(response: Response) -> Response:
    """Secret keys get no CORS headers, so that one embedded in a page by mistake does not work."""
    origin, path_variables = request.environ.get("HTTP_ORIGIN"), request.view_args or {}
    if origin is None or "site" not in path_variables:
        return response
    is_preflight = request.method == "OPTIONS"
    if not is_preflight and not get_bearer_token().startswith(PUBLIC_PREFIX):
        return response
    site = g.get("cors_site")  # Set by the route, unless its lookup failed.
    if is_preflight:
        try:
            site = sites.find_site(get_context().db, path_variables["site"])
        except StorageError as error:
            return build_problem(503, str(error))
    if site and origin in get_settings(site).allowed_origins:
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = "Retry-After, X-Request-Id"
        response.headers.update(_PREFLIGHT_HEADERS if is_preflight else {})
    elif is_preflight:
        response = build_problem(403, "The setting allowed_origins does not list this origin.")
    response.vary.add("Origin")
    return response
