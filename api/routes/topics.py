"""The topic tree: reading it, editing it, and mapping a query onto it."""

from marshmallow import fields, validate

from coterie.api.auth.access import READ, WRITE
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.model_reads import ModelQuery, TreeQuery, get_snapshot
from coterie.api.schemas.paging import PageQuery
from coterie.service import topics
from coterie.service.fields import Id, Json, Schema, Text, doc
from coterie.service.recommendation import queries
from coterie.service.topic_nodes import Tree, TreeOptions, describe_topic_tree
from coterie.storage.repositories.sites import Site

resource = Resource("Topics", "The tree of which each directory is a subtree.")


class TopicChangeSchema(Schema):
    """An omitted field keeps its value, and null resets it."""

    label = Text(
        allow_none=True,
        validate=validate.Regexp(r"\S.{0,199}\Z", error="must be one line of 1 to 200 characters"),
        metadata=doc("Replaces the original label.", "Tea and coffee"),
    )
    hidden = fields.Boolean(allow_none=True, metadata=doc("Also hides its descendants.", False))


class EditQuery(ModelQuery, PageQuery): ...


class MappingQuery(ModelQuery):
    query = Id(required=True, metadata=doc("As a visitor typed it.", "green teas"))


@resource.route("GET", f"{SITE}/topics", Tree, READ, TreeQuery)
def get_topic_tree(site: Site, query: Json) -> Tree:
    """The whole topic tree, with its most popular items"""
    return describe_topic_tree(get_snapshot(site, query), TreeOptions(**query))


@resource.route(
    "PATCH", f"{SITE}/topics/<topic_id>", topics.EditedTopic, WRITE, ModelQuery, TopicChangeSchema
)
def patch_topic_edit(site: Site, topic_id: str, query: Json, body: Json) -> topics.EditedTopic:
    """Rename or hide a topic, immediately and in later models"""
    return topics.edit_topic(site, get_snapshot(site, query), topic_id, body)


@resource.route("GET", f"{SITE}/topic-edits", topics.TopicEditList, READ, EditQuery)
def get_topic_edit_list(site: Site, query: Json) -> topics.TopicEditList:
    """List the renamed and hidden topics"""
    return topics.list_edits(get_snapshot(site, query), **query)


@resource.route("GET", f"{SITE}/query-topics", queries.QueryTopics, READ, MappingQuery)
def get_query_mapping(site: Site, query: Json) -> queries.QueryTopics:
    """The topics that a query maps to, and why"""
    return queries.explain_query_mapping(site, get_snapshot(site, query), **query)
