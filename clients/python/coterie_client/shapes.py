"""Request and response types, which are plain dicts. The OpenAPI document describes each field."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, Required, TypedDict

Id = str | int


class Event(TypedDict, total=False):
    item: Id | None
    query: Id | None
    user: Id | None
    session: Id | None
    type: Id | None
    time: datetime | str | float | None
    id: Id | None


class Item(TypedDict, total=False):
    id: Required[Id]
    title: str | None
    url: str | None
    text: str | None
    categories: list[list[str]] | None
    attributes: dict[str, Any] | None
    hidden: bool | None


class Visitor(TypedDict, total=False):
    user: Id | None
    session: Id | None
    ip: Id | None
    query: Id | None
    items: Sequence[Id]
    model: int


class Controls(TypedDict, total=False):
    limit: int
    cursor: str
    topic: Sequence[Id]
    filter: Mapping[str, Any]
    exclude: Sequence[Id]
    catalogue_only: bool
    boost: Sequence[Mapping[str, Any]]
    max_per_topic: int
    fields: Sequence[Literal["title", "url", "text", "categories", "attributes"]]
    model: int


class AssignmentRequest(Visitor, total=False):
    limit: int


class RecommendationRequest(Visitor, Controls, total=False):
    candidates: Sequence[Id]
    seen_types: Sequence[Id]
    seen_within: datetime | str | float
    strategy: Literal["blend", "community"]
    exclude_seen: bool


class DirectoryRequest(Visitor, total=False):
    max_topics: int
    items_per_topic: int
    topic: Id
    collapse: bool
    strategy: Literal["blend", "community"]
    exclude_seen: bool


class Fault(TypedDict, total=False):
    reason: Required[str]
    field: str
    index: int
    line: int


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    errors: NotRequired[list[Fault]]
    job: NotRequired[dict[str, Any]]


class Receipt(TypedDict):
    accepted: int
    duplicates: int


class Profile(TypedDict):
    user: Id
    interests: list[Id]


class Counts(TypedDict):
    events: int
    items: int
    catalogue: int
    users: int


class Site(TypedDict):
    name: str
    settings: dict[str, Any]
    counts: Counts
    active_model: int | None


class Job(TypedDict):
    id: int
    kind: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    created: str
    stage: NotRequired[str | None]
    started: NotRequired[str | None]
    finished: NotRequired[str | None]
    result: NotRequired[dict[str, Any]]
    error: NotRequired[str]


class Card(TypedDict):
    id: str
    title: NotRequired[str | None]
    url: NotRequired[str | None]


class Recommendation(Card):
    score: float
    source: str
    community: str | None
    because: list[str]
    interests: NotRequired[list[str]]
    text: NotRequired[str | None]
    categories: NotRequired[list[list[str]] | None]
    attributes: NotRequired[dict[str, Any] | None]


class Match(TypedDict):
    id: str
    label: str
    score: float
    matched: list[str]


class Topic(TypedDict):
    id: str
    label: str
    path: list[str]
    code: str
    via: NotRequired[list[str]]
    score: float
    item_count: int
    items: list[Card]
    children: list[Topic]


class _ModelResponse(TypedDict):
    model: int | None
    note: NotRequired[str | None]


class Recommendations(_ModelResponse):
    fallback: bool
    next: NotRequired[str | None]
    items: list[Recommendation]


class Assignments(_ModelResponse):
    communities: list[Match]


class Directory(Assignments):
    fallback: bool
    topics: list[Topic]


class Person(TypedDict):
    users: list[dict[str, Any]]
    names: list[dict[str, Any]]
    events: list[dict[str, Any]]
    robot_days: list[str]
    records: NotRequired[dict[str, Any]]
    models: list[dict[str, Any]]
    warnings: list[str]
