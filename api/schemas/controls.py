"""Request schemas of the ranking and personalisation routes."""

from typing import Any

import orjson
from marshmallow import ValidationError, fields, validate, validates_schema

from coterie.api.schemas.model_reads import LimitQuery, ModelQuery, TreeQuery
from coterie.api.schemas.paging import CURSOR_DOC, MAX_LIMIT
from coterie.service.fields import (
    Dict,
    Id,
    Ids,
    Integer,
    Json,
    List,
    OptionalId,
    Schema,
    Text,
    doc,
    in_range,
    max_length,
    one_of,
)
from coterie.service.models.recipes import validate_since
from coterie.service.recommendation.filters import Boost, RankingOptions

_STRATEGY_VALIDATOR = one_of(["blend", "community"])
_CONDITION_ERROR = 'must be a value, up to 1,000 in a list, or like {"min": 5, "max": 20}'


def build_options[Options: RankingOptions](options_type: type[Options], query: Json) -> Options:
    if "boost" in query:
        query = query | {"boost": [Boost(**boost) for boost in query["boost"]]}
    return options_type(**query)


def _parse_json_value(value: Any) -> Any:
    """A query string carries an object or a list as JSON."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        raise ValidationError("must be JSON") from None


def _validate_condition(condition: Any) -> None:
    if isinstance(condition, dict):
        is_numeric = all(type(bound) in (int, float) for bound in condition.values())
        is_valid = is_numeric and set() < condition.keys() <= {"min", "max"}
    else:
        values = condition if isinstance(condition, list) else [condition]
        is_valid = len(values) <= 1000 and all(isinstance(v, str | int | float) for v in values)
    if not is_valid:
        raise ValidationError(_CONDITION_ERROR)


class _FilterField(Dict):
    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> Any:
        return super()._deserialize(_parse_json_value(value), attr, data, **options)


class _BoostsField(List[Any]):
    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> Any:
        boosts = list(map(_parse_json_value, value)) if isinstance(value, list) else value
        return super()._deserialize(boosts, attr, data, **options)


class _TopicsField(Ids):
    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> Any:
        topics = [value] if isinstance(value, str) else value
        return super()._deserialize(topics, attr, data, **options)


class ItemSelectorSchema(Schema):
    topic = _TopicsField(
        validate=max_length(100),
        metadata=doc("Items at or below any of these topics, by id or path.", ["Drinks > Tea"]),
    )
    filter = _FilterField(
        Text(validate=max_length(200)),
        fields.Raw(validate=_validate_condition),
        validate=max_length(20),
        metadata=doc(
            "Items whose attributes have a value, one of a list, or a number in a range.",
            {"brand": ["Assam", "Nilgiri"], "price": {"max": 20}},
        ),
    )


class BoostSchema(ItemSelectorSchema):
    by = fields.Float(required=True, validate=in_range(0.01, 100), metadata=doc("A factor.", 2))

    @validates_schema
    def _require_selector(self, boost: Json, **_: Any) -> None:
        if not boost.get("topic") and not boost.get("filter"):
            raise ValidationError("needs a topic or a filter")


class RankingQuery(LimitQuery, ItemSelectorSchema):
    cursor = Text(validate=validate.Length(min=1), metadata=CURSOR_DOC)
    excluded = Ids(data_key="exclude", metadata=doc("Items to exclude."))
    catalogue_only = fields.Boolean(metadata=doc("Exclude items known only from events."))
    boost = _BoostsField(fields.Nested(BoostSchema), validate=max_length(10))
    max_per_topic = Integer(validate=in_range(1, MAX_LIMIT), metadata=doc("Applies to each page."))
    item_fields = List(
        Text(validate=one_of(["title", "url", "text", "categories", "attributes"])),
        data_key="fields",
        validate=max_length(5),
        metadata=doc("Catalogue fields to return with each item.", ["attributes"]),
    )


class VisitorRequest(ModelQuery):
    user = OptionalId(allow_none=True, metadata=doc("A user's events and profile.", "ada"))
    session = OptionalId(allow_none=True, metadata=doc("A session, with all its stored events."))
    ip = Id(allow_none=True, metadata=doc("The address of a visitor who is known from logs."))
    query = Id(allow_none=True, metadata=doc("The visitor's current search query."))
    items = Ids(metadata=doc("Items just used, oldest first.", ["tea-earl-grey"]))


class AssignmentRequest(VisitorRequest, LimitQuery): ...


class RecommendationRequest(VisitorRequest, RankingQuery):
    candidates = Ids(validate=max_length(MAX_LIMIT), metadata=doc("Rerank only these items."))
    seen_types = Ids(metadata=doc("Only events of these types make an item seen.", ["purchase"]))
    seen_within = fields.Raw(validate=validate_since, metadata=doc("Ignore older events.", "14d"))
    strategy = Text(validate=_STRATEGY_VALIDATOR, metadata=doc("By default, blend."))
    exclude_seen = fields.Boolean(metadata=doc("Exclude the stored history. True by default."))


class DirectoryRequest(VisitorRequest, TreeQuery):
    max_topics = Integer(validate=in_range(1, MAX_LIMIT), metadata=doc("By default, 20."))
    strategy = Text(
        validate=_STRATEGY_VALIDATOR,
        metadata=doc("community, the default, is stable; blend follows each event."),
    )
    exclude_seen = fields.Boolean(metadata=doc("Suggest only topics new to the visitor."))
