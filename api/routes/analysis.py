"""Themes, exports, and the changes between two models."""

from flask import Response
from marshmallow import fields

from coterie.api.auth.access import READ
from coterie.api.routes.communities import CommunityQuery
from coterie.api.routes.models import MODEL
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.model_reads import MiningQuery, ModelPageQuery, ModelQuery, get_snapshot
from coterie.api.schemas.paging import MAX_NUMBER
from coterie.core.analysis.changes import CHANGE_KINDS
from coterie.service.analysis import changes, exports
from coterie.service.analysis.exports import ExportOptions
from coterie.service.communities import browse, themes
from coterie.service.communities.results import CommunityList, ThemeList
from coterie.service.fields import Integer, Json, Schema, Text, doc, in_range, one_of
from coterie.storage.repositories.sites import Site

resource = Resource("Insight", "Themes, exports, and changes between models.")

GRAPHML, CSV = "application/graphml+xml", "text/csv"
_POSITIVE = in_range(1, MAX_NUMBER)


class ExportQuery(ModelQuery, MiningQuery):
    largest = Integer(validate=_POSITIVE, metadata=doc("Only this many, and only their features."))


class GraphQuery(ExportQuery):
    communities = fields.Boolean(metadata=doc("False exports only the features."))


class ChangeQuery(CommunityQuery):
    class Meta:
        exclude = ("model",)

    since = Integer(validate=_POSITIVE, metadata=doc("By default, the previous stored model."))
    kind = Text(validate=one_of(CHANGE_KINDS))


class NodeLinkSchema(Schema):
    directed = fields.Boolean(required=True)
    multigraph = fields.Boolean(required=True)
    graph = fields.Dict(required=True)
    nodes = fields.List(fields.Dict(), required=True, metadata=doc("Features and communities."))
    edges = fields.List(fields.Dict(), required=True, metadata=doc("`source` and `target`."))


@resource.route("GET", f"{SITE}/themes", ThemeList, READ, ModelPageQuery)
def get_theme_list(site: Site, query: Json) -> ThemeList:
    """List the broad, overlapping groups of cliques, largest first"""
    return themes.list_themes(get_snapshot(site, query), **query)


@resource.route("GET", f"{SITE}/themes/<theme_id>/communities", CommunityList, READ, ModelPageQuery)
def get_theme_communities(site: Site, theme_id: str, query: Json) -> CommunityList:
    """List a theme's cliques, the most typical first"""
    return browse.list_theme_cliques(get_snapshot(site, query), theme_id, **query)


@resource.route("GET", f"{SITE}/exports/graph.graphml", GRAPHML, READ, GraphQuery)
def get_graph_as_graphml(site: Site, query: Json) -> Response:
    """The feature graph with its communities, as GraphML"""
    snapshot = get_snapshot(site, query)
    return Response(exports.export_graphml(snapshot, ExportOptions(**query)), mimetype=GRAPHML)


@resource.route("GET", f"{SITE}/exports/graph.json", NodeLinkSchema, READ, GraphQuery)
def get_graph_as_json(site: Site, query: Json) -> Json:
    """The feature graph with its communities, as node-link JSON"""
    return exports.export_node_link(get_snapshot(site, query), ExportOptions(**query))


@resource.route("GET", f"{SITE}/exports/communities.csv", CSV, READ, ExportQuery)
def get_communities_as_csv(site: Site, query: Json) -> Response:
    """The communities as CSV, with a row for each feature of each"""
    snapshot = get_snapshot(site, query)
    return Response(exports.export_communities_csv(snapshot, ExportOptions(**query)), mimetype=CSV)


@resource.route("GET", f"{MODEL}/changes", changes.ChangeList, READ, ChangeQuery)
def get_model_changes(site: Site, number: int, query: Json) -> changes.ChangeList:
    """List the communities that were born, ended, grew, shrank, merged or split"""
    new, since = get_snapshot(site, {"model": number}), query.pop("since", None)
    # A cursor sets `model`, which overrides `since`.
    since = query.pop("model", None) or since or changes.find_previous_model(site, number)
    return changes.list_changes(get_snapshot(site, {"model": since}), new, **query)
