"""Routes for a load balancer or a container's health check."""

from flask import Response
from marshmallow import fields

from coterie.api.auth.access import ANONYMOUS
from coterie.api.context import get_context
from coterie.api.problems import build_problem
from coterie.api.routing import Resource
from coterie.service.fields import Json, Schema, doc

resource = Resource("Health", "These need no key.")


class HealthSchema(Schema):
    status = fields.String(required=True, metadata=doc("Always ok.", "ok"))


@resource.route("GET", "/healthz", HealthSchema, ANONYMOUS)
def get_health() -> Json:
    """Whether the service responds"""
    return {"status": "ok"}


@resource.route("GET", "/readyz", HealthSchema, ANONYMOUS)
def get_readiness() -> Json | Response:
    """Whether this web worker is ready for traffic

    503, with the reasons, unless its kernels are loaded, the database can be read, the active
    models can be served and the data directory can be written. The job worker does not count,
    since jobs wait for it in the queue.
    """
    if faults := get_context().readiness_probe.find_faults(get_context().kernels_loaded.is_set()):
        return build_problem(503, " ".join(faults))
    return {"status": "ok"}
