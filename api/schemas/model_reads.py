"""Query parameters of the routes that read a model, and their conversion to service arguments."""

from typing import Any

from marshmallow import fields, post_load, validate

from coterie.api.auth.public_keys import is_public_request
from coterie.api.context import get_context
from coterie.api.schemas.paging import CURSOR_DOC, CURSOR_ERROR, MAX_LIMIT, MAX_NUMBER, PageQuery
from coterie.core.model.recipe import MiningKey
from coterie.service.communities.browse import MiningFilter
from coterie.service.fields import Id, Integer, Json, Schema, Text, doc, in_range
from coterie.service.model_cache.snapshot import ServingSnapshot, get_public_snapshot
from coterie.service.models.recipes import one_of_field
from coterie.storage.repositories.sites import Site


class ModelQuery(Schema):
    model = Integer(validate=in_range(1, MAX_NUMBER), metadata=doc("By default, the active one."))


class ModelPageQuery(ModelQuery, PageQuery):
    cursor = Text(  # type: ignore[assignment]
        validate=validate.Regexp(r"^\d{1,15}\.\d{1,15}$", error=CURSOR_ERROR), metadata=CURSOR_DOC
    )

    @post_load
    def _parse_cursor(self, query: Json, **_: Any) -> Json:
        if "cursor" in query:
            query["model"], query["after"] = map(int, query.pop("cursor").split("."))
        return query


class LimitQuery(Schema):
    limit = Integer(validate=in_range(1, MAX_LIMIT), metadata=doc("By default, 10."))


class MiningQuery(Schema):
    method = Text(validate=one_of_field("method"))
    based_on = Text(validate=one_of_field("based_on"))
    unit = Text(validate=one_of_field("unit"))

    @post_load
    def _build_filter(self, query: Json, **_: Any) -> Json:
        values = {name: query.pop(name, None) for name in MiningKey._fields}
        return query | {"mining": MiningFilter(**values)}


class TreeQuery(ModelQuery):
    items_per_topic = Integer(validate=in_range(0, MAX_LIMIT), metadata=doc("By default, 5."))
    topic = Id(metadata=doc("Drill down: this topic is the only top-level node."))
    collapse = fields.Boolean(metadata=doc("Show a chain of only children as its last node."))


def get_snapshot(site: Site, query: Json) -> ServingSnapshot:
    """Return the snapshot that `model` selects, and remove that key from `query`."""
    snapshot = get_context().model_cache.get_snapshot(site, query.pop("model", None))
    return get_public_snapshot(site, snapshot) if is_public_request() else snapshot
