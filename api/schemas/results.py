"""Response schemas derived from the service layer's result types, for the OpenAPI document."""

import dataclasses
from collections.abc import Sequence
from dataclasses import MISSING
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

from marshmallow import fields

from coterie.service.fields import Schema, one_of

# Released schema names that differ from the name of their result type.
_SCHEMA_NAMES = {
    "CommunityReference": "CommunityMention",
    "CommunitySize": "Sighting",
    "EditedTopic": "TopicEdit",
    "ItemSummary": "Card",
    "MatchList": "Assignments",
    "PersonalDirectory": "Directory",
    "QueryTopics": "Mapping",
    "TopicNode": "Topic",
}


@cache
def derive_schema(result_type: type) -> type[Schema]:
    """Return the schema of a dataclass or TypedDict, or `result_type` itself if it is a schema.

    A field without a default is required. `Annotated` may add a `doc`, validator or field class.
    """
    if issubclass(result_type, Schema):
        return result_type
    optional = set(getattr(result_type, "__optional_keys__", ()))
    for field in dataclasses.fields(result_type) if dataclasses.is_dataclass(result_type) else ():
        if field.default is not MISSING or field.default_factory is not MISSING:
            optional.add(field.name)
    attributes = {
        name: _derive_field(hint, required=name not in optional)
        for name, hint in get_type_hints(result_type, include_extras=True).items()
    }
    name = _SCHEMA_NAMES.get(result_type.__name__, result_type.__name__)
    return type(f"{name}Schema", (Schema,), attributes)


def _derive_field(hint: Any, **options: Any) -> fields.Field[Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, NotRequired):
        for extra in arguments[1:]:
            if isinstance(extra, type):
                return extra(**options)  # type: ignore[no-any-return]
            options["metadata" if isinstance(extra, dict) else "validate"] = extra
        return _derive_field(arguments[0], **options)
    if origin is Union:
        (value_type,) = (argument for argument in arguments if argument is not NoneType)
        return _derive_field(value_type, allow_none=True, **options)
    if origin is Literal:
        return fields.String(validate=one_of(arguments), **options)
    if origin in (list, Sequence):
        return fields.List(_derive_field(arguments[0]), **options)
    if origin is dict:
        values = None if arguments[1] is Any else _derive_field(arguments[1])
        return fields.Dict(values=values, **options)
    if hint is Any:
        return fields.Raw(allow_none=True, **options)
    if hint in Schema.TYPE_MAPPING:
        return Schema.TYPE_MAPPING[hint](**options)
    return fields.Nested(lambda: derive_schema(hint)(), **options)  # Lazy, for recursive types.
