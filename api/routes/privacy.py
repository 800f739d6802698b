"""Exporting and erasing a user."""

from typing import Any

from flask import Response
from marshmallow import ValidationError, fields, validates_schema

from coterie.api.auth.access import READ, WRITE
from coterie.api.routes.jobs import JOB_RESPONSES, WaitQuery, build_job_response
from coterie.api.routes.users import ChoosingSchema, UserSchema
from coterie.api.routing import SITE, Resource
from coterie.service.fields import Id, Json, Schema, doc, one_of
from coterie.service.privacy import erasure
from coterie.storage.repositories.sites import Site

resource = Resource("Privacy", "Export and erasure of personal data.")


class SubjectQuery(Schema):
    user = Id(metadata=doc("A user, with their sessions and merged guests.", "ada"))
    session = Id(metadata=doc("A session. Alone, it means all the events in it."))
    ip = Id(metadata=doc("The address of a visitor who is known from logs."))

    @validates_schema
    def _require_identifier(self, query: Json, **_: Any) -> None:
        if not query.keys() & {"user", "session", "ip"}:
            raise ValidationError("is required, or a session or an ip in its place", "user")


class ErasureQuery(SubjectQuery, WaitQuery): ...


class HeldChoiceSchema(ChoosingSchema):
    community = fields.String(required=True, metadata=doc("Its id when the user chose."))
    features = fields.List(fields.String(), required=True, metadata=doc("Its features then."))


class HeldUserSchema(UserSchema):
    """The user, or a guest's id that was merged into them."""

    interests = fields.List(fields.String(), required=True)
    choices = fields.List(fields.Nested(HeldChoiceSchema), required=True)


class HeldNameSchema(Schema):
    kind = fields.String(required=True, validate=one_of(["user", "session", "cookie", "address"]))
    name = fields.String(required=True, metadata=doc("A cookie or address is a hash.", "ada"))
    merged = fields.Boolean(required=True, metadata=doc("It was merged into the user.", False))


class HeldEventSchema(Schema):
    time = fields.DateTime(required=True)
    type = fields.String(required=True, allow_none=True)
    item = fields.String()
    query = fields.String()
    session = fields.String(required=True, allow_none=True)
    id = fields.String(required=True, allow_none=True)


class ListingSchema(Schema):
    model = fields.Integer(required=True, metadata=doc("A stored model.", 3))
    communities = fields.List(fields.String(), required=True, metadata=doc("Their ids."))


class PersonSchema(Schema):
    users = fields.List(fields.Nested(HeldUserSchema), required=True)
    names = fields.List(fields.Nested(HeldNameSchema), required=True)
    events = fields.List(fields.Nested(HeldEventSchema), required=True, metadata=doc("By time."))
    robot_days = fields.List(fields.Date(), required=True, metadata=doc("Flagged in logs."))
    models = fields.List(fields.Nested(ListingSchema), required=True)
    records = fields.Dict(metadata=doc("Rows of any other kind, by table. Absent if none exist."))
    warnings = fields.List(fields.String(), required=True, metadata=doc("Unreadable models."))


@resource.route("GET", f"{SITE}/user/export", PersonSchema, READ, SubjectQuery)
def get_user_export(site: Site, query: Json) -> Json:
    """Export all data on a person

    For an unknown person, every list is empty.
    """
    return erasure.export_subject(site, **query)


@resource.route(
    "DELETE", f"{SITE}/user", JOB_RESPONSES, WRITE, ErasureQuery, operation_id="delete_user_erasure"
)
def erase_user(site: Site, query: Json) -> Response:
    """Erase a person

    Everything in their export leaves every response immediately. The returned job removes
    the bytes from the data directory. Its result has `erased`, the deleted rows by kind:
    `events`, `visitors`, `user_records`, `interests`, `choices`, `merges` and `robot_days`. All are
    0 if nobody matched. Their earlier events are skipped if they are sent again.
    """
    wait = query.pop("wait", None)
    return build_job_response(site, erasure.erase_subject(site, **query), wait)
