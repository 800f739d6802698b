"""The Flask application and its OpenAPI document."""

import logging
from importlib import import_module
from typing import Any

import flask_smorest
import orjson
from flask import Flask
from marshmallow import fields

from coterie import __version__
from coterie.api import problems
from coterie.api.auth import access
from coterie.api.auth.public_keys import TOKEN_HEADER
from coterie.api.console import filters, pages, sessions
from coterie.api.context import AppContext
from coterie.api.middleware import cors
from coterie.api.middleware.request_log import RequestLogMiddleware, get_request_record
from coterie.api.routes import metrics, static_files
from coterie.api.routing import build_json_response
from coterie.service.fields import Id, Json, Time

# The modules of `api.routes`, in the order of the OpenAPI document.
_ROUTE_MODULES = (
    *("sites", "events", "items", "profiles", "jobs", "models", "communities", "topics"),
    *("personal", "lists", "analysis", "users", "privacy", "keys", "metrics", "health"),
)
_PAGE_MODULES = "sites", "communities", "trees", "playground", "jobs", "models", "settings"
_JSON_TYPES = {Id: ["string", "integer"], Time: ["string", "number"]}

log = logging.getLogger(__name__)


class _App(Flask):
    def log_exception(self, exc_info: Any) -> None:
        """Log the request id. Flask would log the path, which may identify a person."""
        extra = {"fields": {"request": get_request_record().id}}
        log.error("A request crashed.", exc_info=exc_info, extra=extra)


class _Api(flask_smorest.Api):  # type: ignore[misc]
    DEFAULT_ERROR_RESPONSE_NAME = "Problem"
    ERROR_SCHEMA = problems.ProblemSchema


def create_app(context: AppContext) -> Flask:
    app = _App("coterie", static_folder=None)
    app.url_map.merge_slashes = False
    app.extensions["coterie"] = context
    document = _register_api(app)
    app.add_url_rule("/openapi.json", "openapi", lambda: build_json_response(document))
    app.register_blueprint(static_files.blueprint)
    register_console(app)
    problems.register_error_handlers(app)
    app.after_request(cors.add_cors_headers)
    app.wsgi_app = RequestLogMiddleware(app.wsgi_app, metrics.record_requests)  # type: ignore[method-assign]
    return app


def build_openapi_document() -> Json:
    return _register_api(Flask("coterie"))


def _register_api(app: Flask) -> Json:
    """Register the API's routes on `app`, and return their OpenAPI document."""
    app.config.update(API_TITLE="Coterie", API_VERSION=__version__, OPENAPI_VERSION="3.1.0")
    info = {"description": "Communities, directories and recommendations from usage."}
    api = _Api(app, spec_kwargs={"info": info, "security": [{"key": []}]})
    components = api.spec.components
    content = {problems.MEDIA_TYPE: {"schema": problems.ProblemSchema}}
    components.response(
        "Problem", {"description": "Problem details (RFC 9457)", "content": content}
    )
    components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    token_scheme = {"type": "apiKey", "in": "header", "name": TOKEN_HEADER}
    components.security_scheme("user_token", token_scheme)
    api.ma_plugin.converter.add_attribute_function(_get_json_types)
    for name in _ROUTE_MODULES:
        api.register_blueprint(import_module(f"coterie.api.routes.{name}").resource.blueprint)
    document: Json = orjson.loads(orjson.dumps(api.spec.to_dict()))
    return document


def register_console(app: Flask) -> None:
    sessions.configure_sessions(app)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(filters.FILTERS)
    app.jinja_env.globals.update(csrf_token=sessions.get_csrf_token, access=access)
    for name in _PAGE_MODULES:
        import_module(f"coterie.api.console.{name}")  # Adds its pages to the blueprint.
    app.register_blueprint(pages.blueprint)


def _get_json_types(self: Any, field: fields.Field[Any], **_: Any) -> Json:
    types = next((types for base, types in _JSON_TYPES.items() if isinstance(field, base)), None)
    return {"type": types + ["null"] * field.allow_none} if types else {}
