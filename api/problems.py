"""Error responses as RFC 9457 problem details."""

import re
from http import HTTPStatus
from typing import Any

import orjson
from flask import Flask, Response, request
from marshmallow import fields
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from coterie.service.errors import ConflictError, InvalidInputError, NotFoundError
from coterie.service.fields import Schema, doc
from coterie.storage.errors import StorageError

MEDIA_TYPE = "application/problem+json"

_STATUS_BY_ERROR = {
    InvalidInputError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    StorageError: 503,
}


class FaultSchema(Schema):
    field = fields.String(metadata=doc("The path of the invalid field.", "[3].time"))
    index = fields.Integer(metadata=doc("The entry's index, for an array body.", 3))
    line = fields.Integer(metadata=doc("The line number, for a file body."))
    reason = fields.String(required=True, metadata=doc("Why it is invalid.", "is not a time"))


class ProblemSchema(Schema):
    type = fields.String(required=True, metadata=doc("Always about:blank.", "about:blank"))
    title = fields.String(required=True)
    status = fields.Integer(required=True, metadata=doc("The HTTP status.", 422))
    detail = fields.String(required=True, metadata=doc("The cause and the remedy."))
    errors = fields.List(fields.Nested(FaultSchema))
    job = fields.Dict(metadata=doc("The job that failed, if the request waited for one."))


def build_problem(status: int, detail: str, **extensions: Any) -> Response:
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail, **extensions}
    return Response(orjson.dumps(body), status, content_type=MEDIA_TYPE)


def get_error_status(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.code or 500
    return next(status for base, status in _STATUS_BY_ERROR.items() if isinstance(error, base))


def register_error_handlers(app: Flask) -> None:
    app.register_error_handler(HTTPException, _handle_http_error)
    for error_type in _STATUS_BY_ERROR:
        app.register_error_handler(error_type, _handle_service_error)


def _handle_service_error(error: Exception) -> Response:
    if not isinstance(error, InvalidInputError):
        return build_problem(get_error_status(error), str(error))
    errors = [
        {"field": field, "reason": reason}
        | ({"index": int(field[1 : field.index("]")])} if re.match(r"\[\d+\]", field) else {})
        for field, reason in error.field_errors
    ]
    return build_problem(get_error_status(error), f"{error}.", errors=errors)


def _handle_http_error(error: HTTPException) -> Response:
    detail = error.description or ""
    if isinstance(error, NotFound):
        detail = "There is no such route. /openapi.json lists them; none ends in a slash."
    elif isinstance(error, MethodNotAllowed):
        allowed = ", ".join(sorted(error.valid_methods or []))
        detail = f"{request.method} is not allowed here. Use {allowed}."
    response = build_problem(get_error_status(error), detail)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
