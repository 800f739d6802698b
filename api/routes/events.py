"""Recording usage events, and merging guests into users."""

from typing import Any

from marshmallow import ValidationError, fields, validates_schema

from coterie.api.auth.access import PUBLIC_WRITE, WRITE
from coterie.api.auth.public_keys import is_public_request
from coterie.api.routing import SITE, Resource
from coterie.service import events
from coterie.service.fields import Id, Json, OptionalId, Schema, Time, UserId, doc
from coterie.service.users import merges
from coterie.storage.repositories.sites import Site

resource = Resource("Events", "Who used what, and when.")

_MISSING_ID_ERROR = "is required, or {} in its place; a placeholder such as 'null' is no id"


class EventSchema(Schema):
    """Requires `item` or `query`, and at least one of `user` and `session`."""

    item = Id(allow_none=True, metadata=doc("The item used.", "tea-earl-grey"))
    query = Id(allow_none=True, metadata=doc("A search query, instead of an item."))
    user = OptionalId(allow_none=True, metadata=doc("The visitor's user id.", "ada"))
    session = OptionalId(allow_none=True, metadata=doc("The visit or basket.", "s-1042"))
    type = Id(allow_none=True, metadata=doc("Any word. By default, view.", "purchase"))
    time = Time(allow_none=True, metadata=doc("By default, now.", "2026-03-31T09:30:00Z"))
    id = OptionalId(allow_none=True, metadata=doc("For deduplicating retries."))

    @validates_schema
    def _validate_required(self, event: Json, **_: Any) -> None:
        if not event.get("item") and not event.get("query"):
            raise ValidationError("is required, or a query in its place", "item")
        if event.get("item") and event.get("query"):
            raise ValidationError("cannot go with an item; send two events", "query")
        if not event.get("user") and not event.get("session"):
            raise ValidationError(_MISSING_ID_ERROR.format("a session"), "user")


class ReceiptSchema(Schema):
    accepted = fields.Integer(required=True, metadata=doc("Events that were new.", 1))
    duplicates = fields.Integer(required=True, metadata=doc("Events already stored.", 0))


@resource.route("POST", f"{SITE}/events", ReceiptSchema, PUBLIC_WRITE, body=EventSchema, batch=True)
def post_event_batch(site: Site, body: list[Json]) -> Json:
    """Record one event or an array of them

    The write is atomic, and durable before the response. A retry adds nothing, if
    each event has an `id` or a `time`.
    """
    return events.record_events(site, body, is_public_request())


class MergeSchema(Schema):
    """Requires at least one of `from_session` and `from_user`."""

    user = UserId(required=True, metadata=doc("The signed-in user.", "ada"))
    from_session = OptionalId(metadata=doc("A session whose events had no user.", "s-1042"))
    from_user = OptionalId(metadata=doc("A guest's user id."))

    @validates_schema
    def _require_guest(self, merge: Json, **_: Any) -> None:
        if not merge.get("from_session") and not merge.get("from_user"):
            raise ValidationError(_MISSING_ID_ERROR.format("from_user"), "from_session")


class MergeReceiptSchema(Schema):
    merged = fields.Integer(required=True, metadata=doc("Guests that were not yet merged.", 1))


@resource.route("POST", f"{SITE}/merges", MergeReceiptSchema, WRITE, body=MergeSchema)
def post_merge(site: Site, body: Json) -> Json:
    """Count a guest's events, past and future, as a known user's"""
    return {"merged": merges.merge_guest(site, **body)}
