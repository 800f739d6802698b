"""The route decorator, which authorises, validates, serialises and documents API requests.

flask-smorest registers and documents the routes, but its `arguments` and `response` decorators are
not used. Together they add 16% to the 945 µs of CPU time of a recommendations request: 49 µs to
parse the query string and 106 µs to dump the response. `arguments` also cannot accept either an
object or an array. The tests validate every response against its schema instead.
"""

import inspect
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from http import HTTPStatus
from typing import Any

import flask_smorest
import orjson
from flask import Response, g, request
from marshmallow import fields
from werkzeug.exceptions import RequestEntityTooLarge

from coterie.api.auth import public_keys
from coterie.api.auth.access import AccessPolicy, authorise_request
from coterie.api.auth.public_keys import PublicKeyPolicy
from coterie.api.bodies import MAX_JSON_BYTES, read_json_body
from coterie.api.context import get_context, get_site
from coterie.api.middleware.request_log import get_request_record
from coterie.api.schemas.results import derive_schema
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Json, Schema, validate_input
from coterie.storage.repositories import sites

MAX_BATCH_SIZE = 10_000
SERIAL_TIMEOUT_SECONDS = 0.02
SITE = "/v1/sites/<site>"

_SERIAL_LOCK = threading.Lock()

# A handler returns a `Response`, or any value that orjson serialises, such as a dict or dataclass.
type Handler = Callable[..., object]
# A JSON response's schema or result type, or another's media type: by status code, unless 200.
type Responses = Mapping[int, type | str] | type | str


class NoParameters(Schema):
    pass


def build_json_response(body: object, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, content_type="application/json")


@dataclass(frozen=True)
class _Route:
    handler: Handler
    path: str
    access: AccessPolicy
    query_schema: Schema
    body_schema: Schema | None
    is_batch: bool
    creates_site: bool
    is_serial: bool

    def handle_request(self, arguments: Json) -> Response:
        get_request_record().route = self.path
        if self.body_schema is None:
            return self._run(lambda: self._call_handler(arguments, self._authorise(arguments)))
        # The body is read after authorisation, and outside the lock, since the client may be slow.
        policy = self._run(lambda: self._authorise(arguments))
        body = read_json_body(request, public_keys.MAX_BODY_BYTES if policy else MAX_JSON_BYTES)
        return self._run(lambda: self._call_handler(arguments, policy, body))

    def _run[Result](self, step: Callable[[], Result]) -> Result:
        """Run `step`, holding `_SERIAL_LOCK` if the route is serial.

        Concurrent short requests switch the GIL at each SQLite call, which takes longer than the
        call. The timeout bounds the wait behind a slow request.
        """
        is_locked = self.is_serial and _SERIAL_LOCK.acquire(timeout=SERIAL_TIMEOUT_SECONDS)
        try:
            return step()
        finally:
            if is_locked:
                _SERIAL_LOCK.release()

    def _authorise(self, arguments: Json) -> PublicKeyPolicy | None:
        """Check the API key, and replace the site's name in `arguments` with the `Site`."""
        site_name, context, record = arguments.get("site"), get_context(), get_request_record()
        site = g.cors_site = None if site_name is None else sites.find_site(context.db, site_name)
        key = authorise_request(self.access, site)
        record.key_id = key.id if key else None
        if site_name is None or self.creates_site:
            return None
        site = arguments["site"] = site or get_site(site_name)
        record.site = site.name
        if not (key and key.is_public):
            return None
        context.rate_limiter.check_request(request, site)
        return public_keys.create_public_policy(site, key)

    def _call_handler(
        self, arguments: Json, policy: PublicKeyPolicy | None, body: Any = None
    ) -> Response:
        if self.query_schema.fields:
            arguments["query"] = self._parse_query()
        elif request.query_string:
            self._parse_query()  # Rejects every parameter as unknown.
        if self.body_schema:
            validate_body = _validate_batch if self.is_batch else validate_input
            arguments["body"] = validate_body(self.body_schema, body)
        if policy:
            policy.restrict_input(arguments.get("query", {}))
            policy.restrict_input(arguments.get("body", {}))
        result = self.handler(**arguments)
        if isinstance(result, Response):
            return result
        get_request_record().fallback = (
            result.get("fallback")
            if isinstance(result, dict)
            else getattr(result, "fallback", None)
        )
        payload = policy.redact_response(orjson.dumps(result)) if policy else orjson.dumps(result)
        return Response(payload, content_type="application/json")

    @cached_property
    def _list_parameters(self) -> set[str]:
        items = self.query_schema.fields.items()
        return {field.data_key or name for name, field in items if isinstance(field, fields.List)}

    def _parse_query(self) -> Any:
        parameters: Json = {}
        for name, values in request.args.lists() if request.query_string else ():
            if name not in self._list_parameters and len(values) > 1:
                raise InvalidInputError([(name, "must be given only once")])
            parameters[name] = values if name in self._list_parameters else values[0]
        return validate_input(self.query_schema, parameters)


class Resource:
    """A group of routes: one blueprint and one OpenAPI tag."""

    def __init__(self, name: str, description: str) -> None:
        self.blueprint = flask_smorest.Blueprint(name, __name__, description=description)

    def route[Function: Handler](
        self,
        method: str,
        rule: str,
        responses: Responses,
        access: AccessPolicy,
        query: type[Schema] = NoParameters,
        body: type[Schema] | None = None,
        batch: bool = False,
        creates_site: bool = False,
        serial: bool = False,
        upload: bool = False,
        operation_id: str | None = None,
    ) -> Callable[[Function], Function]:
        """Register a handler, which receives path variables and a validated `query` and `body`.

        `site` is passed as a `Site`, or as its name with `creates_site`. With `batch`, the request
        body is an object or an array, and `body` is a list. `serial` handlers run one at a time.
        With `upload`, the handler streams the body. `operation_id` defaults to the handler's name.
        """
        path = re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule)
        operation: Json = {"responses": _document_responses(responses)}
        if query is not NoParameters:
            operation["parameters"] = [{"in": "query", "schema": query}]
        if body:
            array = {"type": "array", "items": body, "maxItems": MAX_BATCH_SIZE}
            schema = {"oneOf": [body, array]} if batch else body
            content: Json = {"application/json": {"schema": schema}}
            operation["requestBody"] = {"required": batch, "content": content}
        elif upload:
            content = {"*/*": {"schema": {"type": "string", "format": "binary"}}}
            operation["requestBody"] = {"required": True, "content": content}
        if "public" in access.scopes:
            operation["security"] = [{"key": []}, {"key": [], "user_token": []}]
        elif not access.requires_key:
            operation["security"] = []

        def register_handler(handler: Function) -> Function:
            schemas = query(), body() if body else None
            route = _Route(handler, path, access, *schemas, batch, creates_site, serial)

            @wraps(handler)
            def view(**arguments: Any) -> Response:
                return route.handle_request(arguments)

            summary, _, details = inspect.cleandoc(handler.__doc__ or "").partition("\n")
            view.__doc__ = f"{summary}\n\n{' '.join(details.split())}"
            if access.scopes:
                view.__doc__ += f"\n\n{access.describe()}"
            endpoint = operation_id or handler.__name__
            documented_view = self.blueprint.doc(operationId=endpoint, **operation)(view)
            self.blueprint.add_url_rule(rule, endpoint, documented_view, methods=[method])
            return handler

        return register_handler


def _validate_batch(schema: Schema, body: Any) -> Any:
    if not isinstance(body, list):
        return [validate_input(schema, body)]
    if len(body) > MAX_BATCH_SIZE:
        raise RequestEntityTooLarge(
            f"The array has more than {MAX_BATCH_SIZE:,} entries. Split it into several requests, "
            "or upload it as a file to /imports."
        )
    entries, errors = [], []
    for index, entry in enumerate(body):
        try:
            entries.append(validate_input(schema, entry))
        except InvalidInputError as error:
            for field, reason in error.field_errors:
                errors.append((f"[{index}].{field}".rstrip("."), reason))
    if errors:
        raise InvalidInputError(errors)
    return entries


def _document_responses(responses: Responses) -> Json:
    document: Json = {}
    for status, body in responses.items() if isinstance(responses, Mapping) else [(200, responses)]:
        if isinstance(body, str):
            content: Json = {body: {"schema": {"type": "string"}}}
        else:
            content = {"application/json": {"schema": derive_schema(body)}}
        document[str(status)] = {"description": HTTPStatus(status).phrase, "content": content}
    return document
