"""A site's settings. Only explicitly set values are stored; the others use the defaults."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import orjson
from marshmallow import ValidationError, fields, validate
from urllib3.connection import port_by_scheme
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from coterie.core.ingestion.html.hosts import parse_allowed_host
from coterie.core.ingestion.logs.cleaning import CleaningRules
from coterie.core.ingestion.records.times import MINUTE_MS
from coterie.core.ingestion.urls.normalisation import UrlRules
from coterie.core.preprocessing.servable import MIN_ITEM_VISITORS, ServingRule
from coterie.service.fields import (
    Dict,
    Integer,
    List,
    Schema,
    Text,
    doc,
    in_range,
    max_length,
    run_validator,
)
from coterie.storage.repositories.sites import Site


@dataclass(frozen=True)
class Settings:
    timezone: str = "UTC"
    session_gap_minutes: int = 60
    keep_models: int = 10
    retention_days: int | None = None
    rebuild_minutes: int | None = None
    max_build_minutes: int = 60
    min_item_visitors: int = MIN_ITEM_VISITORS
    allowed_origins: Sequence[str] = ()
    public_paths: Sequence[str] = ()
    public_attributes: Sequence[str] = ()
    public_rate_per_client: int = 600
    public_rate: int = 60_000
    visitor_cookie: str | None = None
    ignore_paths: Sequence[str] = ()
    keep_paths: Sequence[str] = ()
    bot_agents: Sequence[str] = ()
    keep_bots: bool = False
    keep_parameters: Sequence[str] | None = None
    drop_parameters: Sequence[str] = ()
    fold_case: bool = False
    event_weights: Mapping[str, float] = field(default_factory=dict)
    fetch_hosts: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def session_gap_ms(self) -> int:
        return self.session_gap_minutes * MINUTE_MS

    @cached_property
    def serving(self) -> ServingRule:
        paths = tuple(self.public_paths)
        return ServingRule(self.min_item_visitors, paths, self.cleaning_rules.urls)

    @cached_property
    def cleaning_rules(self) -> CleaningRules:
        keep_parameters = None if self.keep_parameters is None else tuple(self.keep_parameters)
        return CleaningRules(
            urls=UrlRules(keep_parameters, tuple(self.drop_parameters), self.fold_case),
            visitor_cookie=self.visitor_cookie,
            ignore_paths=tuple(self.ignore_paths),
            keep_paths=tuple(self.keep_paths),
            bot_agents=tuple(self.bot_agents),
            keep_bots=self.keep_bots,
        )


def _validate_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValidationError("must be an IANA zone, such as Europe/Athens") from None


class _Origin(Text):
    """An origin, normalised to the form of the Origin header."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str:
        text = super()._deserialize(value, attr, data).strip()
        with suppress(LocationParseError):
            url = parse_url(text)
            if url.scheme in port_by_scheme and url.host and url.request_uri == "/":
                port = None if url.port == port_by_scheme[url.scheme] else url.port
                if "*" not in url.host:
                    return Url(url.scheme, host=url.host, port=port).url
        raise ValidationError("must be a scheme and one host, such as https://www.example.org")


_SHORT_TEXT = validate.Length(1, 200, error="must have {min} to {max} characters")


def _create_int_field(low: int, high: int, description: str, example: int) -> Integer:
    return Integer(validate=in_range(low, high), metadata=doc(description, example))


def _create_list_field(description: str, example: list[str]) -> List[str]:
    element = Text(validate=_SHORT_TEXT)
    return List(element, validate=max_length(200), metadata=doc(description, example))


class SettingsSchema(Schema):
    """An omitted setting keeps its value, and null restores its default."""

    timezone = Text(
        validate=_validate_timezone,
        metadata=doc("The time zone of times without an offset.", "Europe/Athens"),
    )
    session_gap_minutes = _create_int_field(
        1, 525_600, "A longer pause starts a new session, for events without a session.", 60
    )
    keep_models = _create_int_field(
        1, 1000, "The number of recent models kept besides the active one.", 10
    )
    retention_days = _create_int_field(
        1, 36_500, "Events older than this are deleted. By default, none is.", 400
    )
    rebuild_minutes = _create_int_field(
        1, 525_600, "Build this often, if anything is new. By default, never.", 1440
    )
    max_build_minutes = _create_int_field(1, 10_080, "A build that takes longer fails.", 60)
    min_item_visitors = _create_int_field(
        2, 1_000_000, "The visitor count at which an uncatalogued item is served.", 5
    )
    allowed_origins = List(
        _Origin(),
        validate=max_length(200),
        metadata=doc("The origins that may use a public key.", ["https://www.example.org"]),
    )
    public_paths = _create_list_field(
        "Globs of the ids whose visitors count even if a public key posted them.", ["/blog/*"]
    )
    public_attributes = _create_list_field(
        "Item attributes that a public key may see and test.", ["price"]
    )
    public_rate_per_client = _create_int_field(
        1, 100_000_000, "Requests per minute with public keys, from one address.", 600
    )
    public_rate = _create_int_field(
        1, 100_000_000, "Requests per minute with public keys, from all addresses.", 60_000
    )
    visitor_cookie = Text(
        validate=_SHORT_TEXT,
        metadata=doc("In logs, the cookie that identifies a visitor without a login.", "visitor"),
    )
    ignore_paths = _create_list_field("In logs, paths that are not pages, as globs.", ["/admin/*"])
    keep_paths = _create_list_field("In logs, paths that always count as pages.", ["*.mp3"])
    bot_agents = _create_list_field("In logs, more words that mark a bot's agent.", ["our-monitor"])
    keep_bots = fields.Boolean(metadata=doc("Count bots as visitors.", False))
    keep_parameters = _create_list_field("If set, the only parameters that URLs keep.", ["id"])
    drop_parameters = _create_list_field("More query parameters to strip from URLs.", ["sort"])
    fold_case = fields.Boolean(metadata=doc("URLs are lower-cased.", False))
    event_weights = Dict(
        Text(validate=_SHORT_TEXT),
        fields.Float(validate=in_range(-1, 100)),
        validate=max_length(200),
        metadata=doc("By event type; a view is 1, and a negative counts against.", {"rate": 2}),
    )
    fetch_hosts = List(
        Text(validate=partial(run_validator, parse_allowed_host)),
        validate=max_length(1000),
        metadata=doc("The only hosts that page text is fetched from.", ["www.example.org"]),
    )
    synonyms = Dict(
        Text(validate=_SHORT_TEXT),
        List(Text(validate=_SHORT_TEXT), validate=max_length(20)),
        validate=max_length(2000),
        metadata=doc("For a query's word that matches no topic.", {"couch": ["sofa"]}),
    )

    def on_bind_field(self, field_name: str, field_obj: fields.Field[Any]) -> None:
        field_obj.allow_none = True


def get_settings(site: Site) -> Settings:
    return _parse_settings(site.settings_json)


@lru_cache(maxsize=1024)
def _parse_settings(text: str) -> Settings:
    return Settings(**orjson.loads(text))
