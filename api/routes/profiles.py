"""Profiles of declared interests."""

from marshmallow import fields

from coterie.api.auth.access import PUBLIC_READ, PUBLIC_WRITE, WRITE
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.model_reads import LimitQuery, ModelQuery, get_snapshot
from coterie.service.fields import Ids, Json, Schema, UserId, doc, max_length
from coterie.service.users.profiles import Suggestions, list_suggestions, save_profiles
from coterie.storage.repositories.sites import Site
from coterie.storage.repositories.users import read_interests

resource = Resource("Profiles", "The interests that users declare.")

MAX_INTERESTS = 1_000
_PROFILE = f"{SITE}/profile"


class UserQuery(Schema):
    user = UserId(required=True, metadata=doc("The id in the user's events.", "ada"))


class InterestsSchema(Schema):
    interests = Ids(
        required=True,
        validate=max_length(MAX_INTERESTS),
        metadata=doc("Free text, item ids or topics.", ["brewing", "Drinks > Tea"]),
    )


class ProfileSchema(UserQuery, InterestsSchema): ...


class ProfileReceiptSchema(Schema):
    accepted = fields.Integer(required=True, metadata=doc("Profiles written.", 1))


class UserRankingQuery(ModelQuery, UserQuery, LimitQuery): ...


@resource.route("PUT", _PROFILE, ProfileSchema, PUBLIC_WRITE, UserQuery, InterestsSchema)
def put_profile_change(site: Site, query: Json, body: Json) -> Json:
    """Replace a user's interests; an empty list clears them"""
    return query | {"interests": save_profiles(site, [query | body])[query["user"]]}


@resource.route("GET", _PROFILE, ProfileSchema, PUBLIC_READ, UserQuery)
def get_profile(site: Site, query: Json) -> Json:
    """A user's interests, as they declared them"""
    return query | {"interests": read_interests(site, query["user"])}


@resource.route(
    "POST", f"{SITE}/profiles", ProfileReceiptSchema, WRITE, body=ProfileSchema, batch=True
)
def post_profile_batch(site: Site, body: list[Json]) -> Json:
    """Replace the interests of many users, atomically"""
    save_profiles(site, body)
    return {"accepted": len(body)}


@resource.route("GET", f"{_PROFILE}/suggestions", Suggestions, PUBLIC_READ, UserRankingQuery)
def get_suggestions(site: Site, query: Json) -> Suggestions:
    """Interests that a user's profile lacks, each with its reason"""
    return list_suggestions(site, get_snapshot(site, query), **query)
