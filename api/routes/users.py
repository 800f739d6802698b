"""Users, their membership choices and peers, and communities' members and stereotypes."""

from marshmallow import fields

from coterie.api.auth.access import PUBLIC_READ, PUBLIC_WRITE, READ, WRITE
from coterie.api.routes.communities import COMMUNITY
from coterie.api.routes.profiles import UserQuery, UserRankingQuery
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.model_reads import ModelPageQuery, ModelQuery, get_snapshot
from coterie.core.analysis.stereotypes import DEFAULT_ALPHA
from coterie.service.communities import memberships
from coterie.service.communities.memberships import Choices
from coterie.service.fields import (
    Json,
    Schema,
    Text,
    create_attributes_field,
    doc,
    in_range,
    one_of,
)
from coterie.service.users import members, profiles, stereotypes
from coterie.storage.repositories import users
from coterie.storage.repositories.sites import Site

resource = Resource("People", "Communities' members, by usage or by choice, and their attributes.")

_CHOICE = f"{COMMUNITY}/choice"


class UserSchema(UserQuery):
    """An omitted field or attribute keeps its value, and null clears it."""

    attributes = create_attributes_field({"age": 36, "languages": ["en", "fr"]})
    discoverable = fields.Boolean(allow_none=True, metadata=doc("Opt-in to be a peer.", True))


class UserReceiptSchema(Schema):
    accepted = fields.Integer(required=True, metadata=doc("Users written.", 1))


class UserModelQuery(ModelQuery, UserQuery): ...


class ChoosingSchema(Schema):
    choice = Text(required=True, validate=one_of(["join", "leave"]))


class StereotypeQuery(ModelQuery):
    alpha = fields.Float(validate=in_range(0, 1), metadata=doc(f"By default, {DEFAULT_ALPHA}."))


@resource.route("POST", f"{SITE}/users", UserReceiptSchema, WRITE, body=UserSchema, batch=True)
def post_user_batch(site: Site, body: list[Json]) -> Json:
    """Add or update one user or an array of them, atomically"""
    profiles.save_users(site, body)
    return {"accepted": len(body)}


@resource.route("GET", f"{SITE}/user", UserSchema, READ, UserQuery)
def get_user(site: Site, query: Json) -> Json:
    """A user's attributes, and whether they may be suggested"""
    return users.read_user(site, query["user"])


@resource.route("GET", f"{SITE}/user/choices", Choices, PUBLIC_READ, UserModelQuery)
def get_choice_list(site: Site, query: Json) -> Choices:
    """The communities that a user has joined or left, oldest first"""
    return memberships.list_choices(site, get_snapshot(site, query), **query)


@resource.route("PUT", _CHOICE, Choices, PUBLIC_WRITE, UserModelQuery, ChoosingSchema)
def put_choice(site: Site, community_id: str, query: Json, body: Json) -> Choices:
    """Join or leave a community"""
    return memberships.save_choice(site, get_snapshot(site, query), community_id, **query, **body)


@resource.route(
    "DELETE", _CHOICE, Choices, PUBLIC_WRITE, UserModelQuery, operation_id="delete_choice_undoing"
)
def delete_choice(site: Site, community_id: str, query: Json) -> Choices:
    """Undo a choice, so that usage decides again"""
    return memberships.undo_choice(site, get_snapshot(site, query), community_id, **query)


@resource.route("GET", f"{COMMUNITY}/members", members.MemberList, READ, ModelPageQuery)
def get_member_list(site: Site, community_id: str, query: Json) -> members.MemberList:
    """List the users in a community"""
    return members.list_members(site, get_snapshot(site, query), community_id, **query)


@resource.route("GET", f"{COMMUNITY}/stereotype", stereotypes.Stereotype, READ, StereotypeQuery)
def get_stereotype(site: Site, community_id: str, query: Json) -> stereotypes.Stereotype:
    """The attribute values that are over-represented among a community's members"""
    return stereotypes.describe_stereotype(site, get_snapshot(site, query), community_id, **query)


@resource.route("GET", f"{SITE}/peers", members.Peers, READ, UserRankingQuery)
def get_peer_list(site: Site, query: Json) -> members.Peers:
    """Users who share communities with a user, if both are discoverable"""
    return members.suggest_peers(site, get_snapshot(site, query), **query)
