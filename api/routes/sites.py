"""Sites: each shop or portal, with its settings."""

from flask import Response
from marshmallow import fields

from coterie.api.auth.access import ADMIN, READ
from coterie.api.context import get_context, get_site
from coterie.api.routes.jobs import JOB_RESPONSES, WaitQuery, build_job_response
from coterie.api.routing import SITE, Resource, build_json_response
from coterie.api.schemas.paging import Page, PageQuery
from coterie.service import sites
from coterie.service.fields import Json, Schema, doc
from coterie.service.settings import SettingsSchema
from coterie.storage.repositories.sites import Site

resource = Resource("Sites", "Each shop or portal is a site. `default` exists from the start.")


class SiteChangeSchema(Schema):
    settings = fields.Nested(SettingsSchema, load_default=dict)


class CountsSchema(Schema):
    events = fields.Integer(required=True, metadata=doc("Stored events.", 486172))
    items = fields.Integer(required=True, metadata=doc("In events or the catalogue.", 3776))
    catalogue = fields.Integer(required=True, metadata=doc("Items in the catalogue.", 3700))
    users = fields.Integer(required=True, metadata=doc("With logs' cookies and addresses.", 4200))


class SiteSchema(Schema):
    name = fields.String(required=True, metadata=doc("As in its routes.", "default"))
    settings = fields.Nested(SettingsSchema, required=True)
    counts = fields.Nested(CountsSchema, required=True)
    active_model = fields.Integer(required=True, allow_none=True)


class SiteListSchema(Page):
    sites = fields.List(fields.Nested(SiteSchema), required=True)


@resource.route("GET", "/v1/sites", SiteListSchema, ADMIN, PageQuery)
def get_site_list(query: Json) -> Json:
    """List the sites"""
    return sites.list_sites(get_context().db, **query)


@resource.route("GET", SITE, SiteSchema, READ, operation_id="get_site")
def get_site_summary(site: Site) -> Json:
    """A site's settings, counts and active model"""
    return sites.describe_site(site)


@resource.route(
    "PUT", SITE, {200: SiteSchema, 201: SiteSchema}, ADMIN, body=SiteChangeSchema, creates_site=True
)
def put_site_settings(site: str, body: Json) -> Response:
    """Create a site, or change its settings"""
    is_new = sites.save_site(get_context().db, site, body["settings"])
    return build_json_response(sites.describe_site(get_site(site)), 201 if is_new else 200)


@resource.route(
    "DELETE", SITE, JOB_RESPONSES, ADMIN, WaitQuery, operation_id="delete_site_deletion"
)
def delete_site(site: Site, query: Json) -> Response:
    """Delete a site, with its data, models, keys and jobs

    It is unavailable immediately, and its name is free. `default` is replaced by an empty site.
    The returned job removes the bytes; without the site, only `wait` can follow it.
    """
    response = build_job_response(site, sites.delete_site(site), query.get("wait"))
    del response.headers["Location"]
    return response
