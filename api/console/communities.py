"""The thematic map, the list of communities, and a page for each community and theme."""

import numpy as np
from flask import render_template, request
from flask.typing import ResponseReturnValue

from coterie.api.console import drawing
from coterie.api.console.drawing import draw_communities, draw_themes
from coterie.api.console.pages import SITE, route_page
from coterie.api.routes.communities import CommunityQuery
from coterie.api.schemas.model_reads import get_snapshot
from coterie.core.model.schema import get_mining_result
from coterie.service.analysis import lineage, paths
from coterie.service.communities import browse, search, themes
from coterie.service.communities.results import Community
from coterie.service.errors import NotFoundError
from coterie.service.fields import Json, Text, max_length, validate_input
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.topic_nodes import TreeOptions
from coterie.service.users import stereotypes
from coterie.storage.repositories.sites import Site

PAGE_SIZE = 50
MAX_LISTED = 20
SAMPLE_ITEM_COUNT = 5
MAX_SEARCH_LENGTH = 200


class SearchQuery(CommunityQuery):
    q = Text(validate=max_length(MAX_SEARCH_LENGTH))
    theme = Text()


@route_page(f"{SITE}/map")
def show_map(site: Site) -> ResponseReturnValue:
    text, snapshot = _parse_query("q").get("q", ""), get_snapshot(site, {})
    communities = snapshot.model.communities
    mask = snapshot.serving_model.visible_communities & (np.diff(communities.features.starts) > 0)
    indices = np.flatnonzero(mask).tolist()
    if not indices:
        return _render_page("no_communities.html", snapshot, heading="Thematic map")
    theme_cliques = themes.group_cliques_by_theme(snapshot)
    theme_list = themes.list_themes(snapshot, len(theme_cliques) or 1).themes
    matches: Json = {}
    if text:
        mask = search.search_communities(snapshot, text)
        ids = {communities.ids[index] for index in np.flatnonzero(mask).tolist()}
        matches = {"themes": themes.search_themes(snapshot, text), "ids": ids}
    return _render_page(
        "map.html",
        snapshot,
        drawing=draw_themes(snapshot) if theme_list else draw_communities(snapshot, indices),
        themes={theme.id: theme for theme in theme_list},
        listing=browse.list_communities(snapshot, MAX_LISTED, among=mask),
        total=len(indices),
        unthemed_count=len(indices) - sum(map(len, theme_cliques.values())),
        matches=matches,
    )


@route_page(f"{SITE}/communities")
def list_communities(site: Site) -> ResponseReturnValue:
    query = _parse_query("q", "theme", "method", "based_on", "cursor")
    snapshot = get_snapshot(site, query)
    if not snapshot.serving_model.visible_communities.any():
        return _render_page("no_communities.html", snapshot, heading="Communities")
    mask = search.search_communities(snapshot, query.pop("q", ""))
    if theme_id := query.pop("theme", ""):
        mask &= themes.compute_theme_mask(snapshot, theme_id)
    listing = browse.list_communities(snapshot, PAGE_SIZE, among=mask, **query)
    theme = themes.find_theme(snapshot, theme_id)
    return _render_page("communities.html", snapshot, theme=theme, listing=listing)


@route_page(f"{SITE}/communities/<community_id>")
def show_community(site: Site, community_id: str) -> ResponseReturnValue:
    snapshot = get_snapshot(site, {})
    community = _find_community(snapshot, community_id)
    if community is None:
        context = {"heading": "No such community", "missing": community_id}
        return _render_page("no_communities.html", snapshot, **context), 404
    if community_id.startswith(themes.THEME_ID_PREFIX):
        mask = themes.compute_theme_mask(snapshot, community_id)
        graph = draw_communities(snapshot, np.flatnonzero(mask).tolist())
        listing = browse.list_communities(snapshot, drawing.MAX_LABELLED_NODES, among=mask)
        return _render_page("theme.html", snapshot, theme=community, drawing=graph, listing=listing)
    mining = get_mining_result(snapshot.model, snapshot.loaded.community_by_id[community_id])
    child_ids = community.children[:PAGE_SIZE]
    return _render_page(
        "community.html",
        snapshot,
        community=community,
        unit_count=mining.unit_count,
        parent=community.parent and _find_community(snapshot, community.parent),
        children=[browse.get_community_or_theme(snapshot, child_id) for child_id in child_ids],
        items=browse.list_representative_items(snapshot, community_id, SAMPLE_ITEM_COUNT),
        directory=browse.describe_directory(snapshot, community_id, TreeOptions(3, collapse=True)),
        paths=paths.list_community_paths(snapshot, community_id, MAX_LISTED),
        get_title=lambda item: snapshot.features.get_label(snapshot.overlay.item_by_id[item]),
        stereotype=stereotypes.describe_stereotype(site, snapshot, community_id),
        history=lineage.trace_lineage(site, snapshot, community_id),
    )


def _find_community(snapshot: ServingSnapshot, community_id: str) -> Community | None:
    """Return None if the id is unknown, or if all of the community's features are hidden."""
    try:
        return browse.get_community_or_theme(snapshot, community_id)
    except NotFoundError:
        return None


def _render_page(template: str, snapshot: ServingSnapshot, **context: object) -> str:
    colours = drawing.assign_theme_colours(snapshot)
    return render_template(template, snapshot=snapshot, colours=colours, **context)


def _parse_query(*names: str) -> Json:
    """Validate the query parameters in `names`, ignoring the empty ones that a form sends."""
    values = {name: text for name in names if (text := request.args.get(name, "").strip())}
    query: Json = validate_input(SearchQuery(), values)
    del query["limit"]  # Each page has a fixed size.
    return query
