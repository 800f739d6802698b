"""Communities, with their directories and navigation paths."""

from coterie.api.auth.access import READ
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.model_reads import (
    MiningQuery,
    ModelPageQuery,
    ModelQuery,
    TreeQuery,
    get_snapshot,
)
from coterie.service.analysis import paths
from coterie.service.communities import browse
from coterie.service.communities.results import Community, CommunityList
from coterie.service.fields import Json
from coterie.service.topic_nodes import Tree, TreeOptions
from coterie.storage.repositories.sites import Site

resource = Resource("Communities", "The communities that a model found.")

COMMUNITY = f"{SITE}/communities/<community_id>"


class CommunityQuery(ModelPageQuery, MiningQuery): ...


@resource.route("GET", f"{SITE}/communities", CommunityList, READ, CommunityQuery)
def get_community_list(site: Site, query: Json) -> CommunityList:
    """List the communities, largest first"""
    return browse.list_communities(get_snapshot(site, query), **query)


@resource.route("GET", COMMUNITY, Community, READ, ModelQuery)
def get_community(site: Site, community_id: str, query: Json) -> Community:
    """One community"""
    return browse.get_community_or_theme(get_snapshot(site, query), community_id)


@resource.route("GET", f"{COMMUNITY}/directory", Tree, READ, TreeQuery)
def get_community_directory(site: Site, community_id: str, query: Json) -> Tree:
    """The topics that a community spans, filled with its members' items"""
    return browse.describe_directory(get_snapshot(site, query), community_id, TreeOptions(**query))


@resource.route("GET", f"{COMMUNITY}/paths", paths.PathList, READ, ModelPageQuery)
def get_community_paths(site: Site, community_id: str, query: Json) -> paths.PathList:
    """The paths that a community's transitions chain into, with their shortcuts"""
    return paths.list_community_paths(get_snapshot(site, query), community_id, **query)


@resource.route("GET", f"{SITE}/shortcuts", paths.ShortcutList, READ, ModelPageQuery)
def get_shortcut_list(site: Site, query: Json) -> paths.ShortcutList:
    """List the links that would save visitors the most clicks"""
    return paths.list_shortcuts(get_snapshot(site, query), **query)
