"""A site's API keys."""

from flask import Response
from marshmallow import fields

from coterie.api.auth.access import ADMIN
from coterie.api.routing import SITE, Resource, build_json_response
from coterie.api.schemas.paging import INT_CONVERTER, Page, PageQuery
from coterie.service import keys
from coterie.service.fields import Json, Schema, doc
from coterie.service.keys import NewKeySchema
from coterie.storage.repositories.sites import Site

resource = Resource("Keys", "Keys for one site, each with its scopes.")

_KEY = f"{SITE}/keys/<{INT_CONVERTER}:key_id>"


class KeySchema(Schema):
    id = fields.Integer(required=True, metadata=doc("Used to revoke it.", 3))
    name = fields.String(required=True, metadata=doc("Its purpose.", "shop server"))
    scopes = fields.List(fields.String(), required=True)
    hint = fields.String(required=True, metadata=doc("The key's prefix.", "cot_secret_5f2a"))
    created = fields.DateTime(required=True)


class MadeKeySchema(KeySchema):
    """A newly created key, with its secrets."""

    key = fields.String(required=True, metadata=doc("Returned only once."))
    signing_secret = fields.String(metadata=doc("For a public key: signs user tokens."))


class KeyListSchema(Page):
    keys = fields.List(fields.Nested(KeySchema), required=True)


@resource.route("POST", f"{SITE}/keys", {201: MadeKeySchema}, ADMIN, body=NewKeySchema)
def post_key(site: Site, body: Json) -> Response:
    """Create a key"""
    return build_json_response(keys.create_key(site, **body), 201)


@resource.route("GET", f"{SITE}/keys", KeyListSchema, ADMIN, PageQuery)
def get_key_list(site: Site, query: Json) -> Json:
    """List the keys, without their secrets"""
    return keys.list_keys(site, **query)


@resource.route("DELETE", _KEY, KeySchema, ADMIN, operation_id="delete_revocation")
def revoke_key(site: Site, key_id: int) -> Json:
    """Revoke a key, from the next request on"""
    return keys.revoke_key(site, key_id)
