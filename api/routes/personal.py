"""Personalised routes. Each takes its input as a query string (GET) or as a body (POST)."""

from collections.abc import Callable

from coterie.api.auth.access import PUBLIC_READ
from coterie.api.routing import SITE, Resource
from coterie.api.schemas import controls
from coterie.api.schemas.model_reads import get_snapshot
from coterie.service.fields import Ids, Json, Schema, doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation import personalise
from coterie.service.recommendation.personalise import MatchList, PersonalDirectory
from coterie.service.recommendation.rankings import Recommendations
from coterie.service.recommendation.visitors import Visitor, load_visitor
from coterie.storage.repositories.sites import Site

resource = Resource("Personalisation", "An unknown visitor gets a labelled fallback, not an error.")

_VISITOR_FIELDS = ("user", "session", "items", "ip", "query", "seen_types", "seen_within")

type _VisitorHandler = Callable[[Site, ServingSnapshot, Visitor, Json], object]


def _add_visitor_routes(
    name: str, result_type: type, request_schema: type[Schema]
) -> Callable[[_VisitorHandler], _VisitorHandler]:
    """Register GET and POST. The handler gets the visitor, and the remaining parameters."""

    def register(handler: _VisitorHandler) -> _VisitorHandler:
        def handle_request(site: Site, query: Json, body: Json | None = None) -> object:
            options = query | body if body else query
            snapshot = get_snapshot(site, options)
            identity = {field: options.pop(field) for field in _VISITOR_FIELDS if field in options}
            return handler(site, snapshot, load_visitor(site, snapshot, **identity), options)

        handle_request.__doc__ = handler.__doc__
        items = Ids(data_key="item", metadata=doc("An item just used. Repeat it, oldest first."))
        query = type(f"{name.title()}Query", (request_schema,), {"items": items})
        for method, body in ("GET", None), ("POST", request_schema):
            route = method, f"{SITE}/{name}", result_type, PUBLIC_READ, query, body
            operation_id = f"{method.lower()}_{name}"
            resource.route(*route, serial=True, operation_id=operation_id)(handle_request)
        return handler

    return register


@_add_visitor_routes("assignments", MatchList, controls.AssignmentRequest)
def get_assignments(_: Site, snapshot: ServingSnapshot, visitor: Visitor, query: Json) -> MatchList:
    """The communities that a visitor matches, best first"""
    return personalise.get_assignments(snapshot, visitor, **query)


@_add_visitor_routes("recommendations", Recommendations, controls.RecommendationRequest)
def get_recommendations(
    site: Site, snapshot: ServingSnapshot, visitor: Visitor, query: Json
) -> Recommendations:
    """Items for a visitor, each with its reason"""
    options = controls.build_options(personalise.RecommendationOptions, query)
    return personalise.get_recommendations(site, snapshot, visitor, options)


@_add_visitor_routes("directory", PersonalDirectory, controls.DirectoryRequest)
def get_directory(
    _: Site, snapshot: ServingSnapshot, visitor: Visitor, query: Json
) -> PersonalDirectory:
    """The part of the topic tree that suits a visitor"""
    return personalise.get_directory(snapshot, visitor, personalise.DirectoryOptions(**query))
