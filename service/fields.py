"""The base marshmallow schema, custom fields, and readable validation errors.

HTTP-only schemas are in `api`. Those that imports or commands also use are beside their service.
"""

import difflib
import re
from collections.abc import Callable, Iterator, KeysView, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import marshmallow
from marshmallow import ValidationError, fields, missing, validate

from coterie.core.ingestion.records.ids import is_placeholder, parse_id, validate_text
from coterie.core.ingestion.records.times import parse_time
from coterie.service.errors import InvalidInputError

type Json = dict[str, Any]

MAX_IDS = 10_000

_UNKNOWN_MESSAGE = "is not known"
_MESSAGE_OVERRIDES = {
    "Missing data for required field.": "is required",
    "Field may not be null.": "is null",
}


class Schema(marshmallow.Schema):
    error_messages: ClassVar[dict[str, str]] = {  # type: ignore[misc]
        "unknown": _UNKNOWN_MESSAGE,
        "type": "must be a JSON object",
    }

    @cached_property
    def accepted_keys(self) -> KeysView[str]:
        return {field.data_key or name: None for name, field in self.load_fields.items()}.keys()

    def handle_error(self, error: ValidationError, data: Any, **_: Any) -> None:
        """Add the closest accepted key, or all of them, to the error for an unknown key."""
        accepted = list(self.accepted_keys)
        messages = error.messages_dict
        for name in [name for name, texts in messages.items() if texts == [_UNKNOWN_MESSAGE]][:20]:
            matches = difflib.get_close_matches(str(name)[:100], accepted, n=1)
            choices = ", ".join(accepted) or "none"
            hint = f"did you mean {matches[0]}?" if matches else f"use {choices}"
            messages[name] = [f"{_UNKNOWN_MESSAGE}; {hint}"]


@lru_cache(maxsize=1024)
def _get_partial_schema(schema: type[Schema], keys: frozenset[str]) -> Schema:
    """Drop the optional fields not in `keys`: each costs marshmallow as much as a present one."""
    field_names = [
        name
        for name, field in schema().load_fields.items()
        if (field.data_key or name) in keys or field.required or field.load_default is not missing
    ]
    return schema(only=field_names)


def validate_input(schema: Schema, data: Any) -> Any:
    if isinstance(data, dict) and data.keys() <= schema.accepted_keys:
        schema = _get_partial_schema(type(schema), frozenset(data))
    try:
        return schema.load(data)
    except ValidationError as error:
        raise InvalidInputError(list(flatten_errors(error.messages))) from None


def flatten_errors(messages: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Flatten marshmallow's nested messages into pairs such as (`[3].time`, `is required`)."""
    if isinstance(messages, Mapping):
        for key, nested in messages.items():
            segment = f"[{key}]" if isinstance(key, int) else f".{key[:100]}"
            yield from flatten_errors(nested, path + ("" if key == "_schema" else segment))
    else:
        for message in messages:
            reason = _MESSAGE_OVERRIDES.get(message) or message[0].lower() + message[1:].rstrip(".")
            yield path.lstrip("."), re.sub(r"^not ", "is not ", reason)


def doc(description: str, example: object = None) -> Json:
    """Build a field's OpenAPI metadata."""
    return {"description": description} | ({} if example is None else {"example": example})


def one_of(choices: Sequence[str]) -> validate.OneOf:
    return validate.OneOf(choices, error="must be one of: {choices}")


def in_range(low: float, high: float) -> validate.Range:
    return validate.Range(low, high, error="must be from {min} to {max}")


def max_length(length: int) -> validate.Length:
    return validate.Length(max=length, error="is too long; the limit is {max:,}")


def run_validator[Value](validator: Callable[[Any], Value], value: Any) -> Value:
    try:
        return validator(value)
    except ValueError as error:
        raise ValidationError(str(error)) from None


class Id(fields.Field[str]):
    """A string, or a JSON integer, which is converted to its decimal string."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str:
        return run_validator(parse_id, value)


class OptionalId(Id):
    """A user, session or event id. A placeholder such as "undefined" is read as null."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> Any:
        text = super()._deserialize(value, attr, data)
        return None if is_placeholder(text) else text


class UserId(Id):
    """A required user id, for which a placeholder is an error."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str:
        text = super()._deserialize(value, attr, data)
        if is_placeholder(text):
            raise ValidationError(f"is {text!r}, a placeholder for a missing value; send a real id")
        return text


class Time(fields.Field[str | float]):
    """A time that is validated but not converted, since that needs the site's time zone."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str | float:
        run_validator(lambda raw: parse_time(raw, UTC), value)
        checked_value: str | float = value
        return checked_value


class Text(fields.String):
    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str:
        return run_validator(validate_text, super()._deserialize(value, attr, data))


class Integer(fields.Integer):
    """Accepts numeric strings, for query parameters, but never truncates 1.9 to 1."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> int:
        if isinstance(value, float) and not value.is_integer():
            raise self.make_error("invalid")
        return super()._deserialize(value, attr, data)


class List[Value](fields.List[Value]):
    """Validates the length first. marshmallow does it last, after seconds on an oversized list."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> list[Value | None]:
        if isinstance(value, list):
            self._validate(value)
        return super()._deserialize(value, attr, data, **options)


class Dict(fields.Dict):
    """Validates the length first, as `List` does."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> Any:
        if isinstance(value, dict):
            self._validate(value)
        return super()._deserialize(value, attr, data, **options)  # type: ignore[no-untyped-call]


class Ids(List[str]):
    """A list of ids, with a fast path because requests contain long ones."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Id(), **options)

    def _deserialize(self, value: Any, attr: Any, data: Any, **options: Any) -> list[str | None]:
        if isinstance(value, list):
            if len(value) > MAX_IDS:
                raise ValidationError(f"is too long; the limit is {MAX_IDS:,}")
            with suppress(ValueError):
                return list(map(parse_id, value))
        return super()._deserialize(value, attr, data, **options)


def _validate_attribute(value: Any) -> None:
    for element in value if isinstance(value, list) else [value]:
        if isinstance(element, str):
            run_validator(validate_text, element)
        elif not isinstance(element, int | float):
            raise ValidationError("must be text, a number, true or false, or a list of those")


def create_attributes_field(example: Json) -> Dict:
    """Create the field for item or user attributes: scalars, or lists of scalars, by name."""
    return Dict(
        Text(validate=max_length(200)),
        fields.Raw(allow_none=True, validate=_validate_attribute),
        allow_none=True,
        validate=max_length(1_000),
        metadata=doc("Any other facts.", example),
    )
