"""Base classes of the results that are read from a model.

A result is a dataclass that orjson serialises as it is, and from which `api` derives the OpenAPI
schema. A field with `init=False` is absent from the JSON unless it is assigned, because orjson
reads the instance's `__dict__`.
"""

from dataclasses import dataclass, field
from typing import Annotated

from coterie.service.fields import doc
from coterie.service.models.recipes import one_of_field


@dataclass
class ModelResult:
    model: Annotated[int | None, doc("The number of the model that was read, if any.", 3)]
    note: Annotated[str | None, doc("Why the result is empty or not personalised.")] = field(
        default=None, kw_only=True
    )


@dataclass
class ModelPage(ModelResult):
    total: Annotated[int, doc("The number of entries on all pages.", 1)]
    next: Annotated[str | None, doc("The `cursor` of the next page, or null.")]


@dataclass
class PersonalResult(ModelResult):
    fallback: Annotated[bool, doc("True if no part of the result is personalised.", False)]


@dataclass
class MiningFields:
    """The fields of a `MiningKey`."""

    method: Annotated[str, one_of_field("method")]
    based_on: Annotated[str, one_of_field("based_on")]
    unit: Annotated[str, one_of_field("unit")]


@dataclass
class CommunityReference:
    id: str
    label: Annotated[str, doc("The community's leading features.", "Earl Grey · Teapot")]
