"""Recipes: what to mine, from which events. Every field is optional."""

import re
from datetime import UTC, tzinfo
from typing import Any, get_args, get_type_hints

from marshmallow import ValidationError, fields, pre_load, validate, validates_schema

from coterie.core.communities.method import Parameter
from coterie.core.communities.registry import METHODS
from coterie.core.ingestion.records.times import DAY_MS, MINUTE_MS, parse_time
from coterie.core.ingestion.taxonomy.reader import MAX_DEPTH
from coterie.core.model.recipe import MiningConfig, TopicTreeConfig
from coterie.service.fields import Id, Integer, Json, List, Schema, Text, doc, in_range, one_of

MAX_MINING_CONFIGS = 10

_AGE_PATTERN = re.compile(r"(\d{1,6}) ?([mhdwy])", re.I)
_UNIT_MS = {"m": MINUTE_MS, "h": 60 * MINUTE_MS, "d": DAY_MS, "w": 7 * DAY_MS, "y": 365 * DAY_MS}


def one_of_field(field: str) -> validate.OneOf:
    if field == "method":
        return one_of(tuple(METHODS))
    return one_of(get_args((get_type_hints(MiningConfig) | get_type_hints(TopicTreeConfig))[field]))


def parse_since(since: object, zone: tzinfo, now: int) -> int:
    if isinstance(since, str) and (age := _AGE_PATTERN.fullmatch(since)):
        return max(0, now - int(age[1]) * _UNIT_MS[age[2].lower()])
    return parse_time(since, zone)


def validate_since(since: object) -> None:
    try:
        parse_since(since, UTC, 0)
    except ValueError:
        raise ValidationError("must be an age such as 90d, or a date such as 2026-01-31") from None


class _AutoField(fields.Field[Any]):
    """Accepts "auto", which is equivalent to omitting the field."""

    def deserialize(self, value: Any, attr: Any = None, data: Any = None, **_: Any) -> Any:
        return super().deserialize(None if value == "auto" else value, attr, data)


class AutoFloat(_AutoField, fields.Float):
    pass


class AutoInteger(_AutoField, Integer):
    pass


def _create_parameter_field(parameter: Parameter) -> fields.Field[Any]:
    return (AutoInteger if parameter.is_integer else AutoFloat)(
        allow_none=True,
        validate=in_range(parameter.minimum, parameter.maximum),
        metadata=doc(parameter.description, parameter.example),
    )


_PARAMETERS = {
    parameter.name: parameter for method in METHODS.values() for parameter in method.parameters
}
_MINING_FIELDS: dict[str, Any] = {
    "method": Text(
        validate=one_of_field("method"), metadata=doc("The algorithm.", MiningConfig.method)
    ),
    "based_on": Text(validate=one_of_field("based_on"), metadata=doc("The features.", "items")),
    "unit": Text(validate=one_of_field("unit"), metadata=doc("What has features.", "session")),
    "min_support": Integer(
        allow_none=True,
        validate=in_range(1, 10**9),
        metadata=doc("The units that an edge needs. By default 2, growing with the data.", 5),
    ),
    "rollup": Text(
        validate=one_of_field("rollup"),
        metadata=doc("How a unit counts in the ancestors of its topics.", "presence"),
    ),
    "min_frequency": AutoInteger(
        allow_none=True,
        validate=in_range(1, 10**9),
        metadata=doc("Transitions taken less often are cut off. By default, from the data."),
    ),
    "topic_level": Integer(
        allow_none=True,
        validate=in_range(1, MAX_DEPTH),
        metadata=doc("Mine the topics of this level alone. For queries, by default 1."),
    ),
    **{name: _create_parameter_field(parameter) for name, parameter in _PARAMETERS.items()},
}
_MiningFieldsSchema: Any = Schema.from_dict(
    {name: _MINING_FIELDS[name] for name in get_type_hints(MiningConfig)}
)


class MiningSchema(_MiningFieldsSchema):  # type: ignore[misc]
    @pre_load
    def _apply_query_defaults(self, config: Any, **_: Any) -> Any:
        is_query = isinstance(config, dict) and config.get("unit") == "query"
        return {"based_on": "topics", "topic_level": 1} | config if is_query else config

    @validates_schema
    def _validate_combination(self, config: Json, **_: Any) -> None:
        selected_method = config.get("method", MiningConfig.method)
        for name in _PARAMETERS:
            methods = [method.name for method in METHODS.values() if method.has_parameter(name)]
            if config.get(name) is not None and selected_method not in methods:
                reason = f"applies only where the method is {' or '.join(methods)}"
                raise ValidationError(reason, name)
        if config.get("based_on") != "topics":
            if config.get("unit") == "query":
                raise ValidationError("must be topics where the unit is query", "based_on")
            if config.get("topic_level"):
                raise ValidationError("applies only where based_on is topics", "topic_level")
        is_transitions = config.get("based_on") == "transitions"
        if is_transitions and config.get("unit") == "profile":
            raise ValidationError(
                "cannot be transitions where the unit is profile, since interests have no order; "
                "use items or topics, or the unit session or user",
                "based_on",
            )
        if config.get("min_frequency") and not is_transitions:
            raise ValidationError("applies only where based_on is transitions", "min_frequency")


class TreeRecipeSchema(Schema):
    source = Text(
        validate=one_of_field("source"),
        metadata=doc("By default, the first that the site has; a taxonomy is categories.", "auto"),
    )
    vectors = Text(validate=one_of_field("vectors"), metadata=doc("How text is compared.", "tfidf"))


class RecipeSchema(Schema):
    topics = fields.Nested(TreeRecipeSchema)
    communities = List(
        fields.Nested(MiningSchema),
        validate=validate.Length(1, MAX_MINING_CONFIGS, error="must have {min} to {max} entries"),
        metadata=doc("By default, cliques of whichever kinds of data the site has."),
    )
    since = fields.Raw(
        allow_none=True,
        validate=validate_since,
        metadata=doc("Use only events since this age (m, h, d, w, y) or date.", "90d"),
    )
    types = List(
        Id(),
        allow_none=True,
        validate=validate.Length(1, 100, error="must list {min} to {max} event types"),
        metadata=doc("Use only events of these types.", ["view", "purchase"]),
    )
    activate = fields.Boolean(load_default=True, metadata=doc("Serve the model once it is built."))

    @validates_schema
    def _validate_unique(self, recipe: Json, **_: Any) -> None:
        configs = parse_mining_configs(recipe) or []
        if len(set(configs)) < len(configs):
            raise ValidationError("lists the same configuration twice", "communities")


def parse_mining_configs(recipe: Json) -> list[MiningConfig] | None:
    """Return None for the automatic recipe."""
    entries = recipe.get("communities")
    return None if entries is None else [MiningConfig(**entry) for entry in entries]


def extract_mining_config(mining: Json) -> Json:
    """Return the recipe entry that reproduces a report's mining result."""
    return {name: mining[name] for name in get_type_hints(MiningConfig)}


def get_sweep_parameter(mining: Json) -> str:
    """Return the name of the parameter that a mining result's curve varies."""
    return METHODS[mining["method"]].sweep_parameter.name
