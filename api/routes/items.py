"""The catalogue."""

from marshmallow import fields

from coterie.api.auth.access import READ, WRITE
from coterie.api.context import get_context
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.paging import Page, PageQuery
from coterie.service import items
from coterie.service.fields import Id, Ids, Json, Schema, doc
from coterie.service.items import ItemSchema
from coterie.storage.repositories.sites import Site

resource = Resource("Items", "Titles, links and categories, and visibility.")

_ITEMS = f"{SITE}/items"


class ItemQuery(PageQuery):
    item_id = Id(data_key="id", metadata=doc("Only this item."))


class ItemDeletionQuery(Schema):
    ids = Ids(data_key="id", required=True, metadata=doc("Repeat it for more.", ["tea-assam"]))


class ItemDeletionSchema(Schema):
    deleted = fields.Integer(required=True, metadata=doc("Items that existed.", 1))


class ItemListSchema(Page):
    items = fields.List(fields.Nested(ItemSchema), required=True)


class ItemReceiptSchema(Schema):
    accepted = fields.Integer(required=True, metadata=doc("Items written.", 1))
    ignored = fields.Integer(metadata=doc("Partial updates of deleted items, if any.", 1))


@resource.route("POST", _ITEMS, ItemReceiptSchema, WRITE, body=ItemSchema, batch=True)
def post_item_batch(site: Site, body: list[Json]) -> Json:
    """Add or change one item or an array of them

    Changes take effect immediately, and a new item is assigned to a topic.
    """
    return items.save_items(site, body, get_context().model_cache.prefetch_snapshot)


@resource.route("GET", _ITEMS, ItemListSchema, READ, ItemQuery)
def get_item_list(site: Site, query: Json) -> Json:
    """List the catalogue as it is stored, with its hidden items"""
    return items.list_items(site, **query)


@resource.route(
    "DELETE",
    _ITEMS,
    ItemDeletionSchema,
    WRITE,
    ItemDeletionQuery,
    operation_id="delete_item_deletion",
)
def delete_items(site: Site, query: Json) -> Json:
    """Delete items

    They leave the catalogue and every response immediately, and builds skip their events. Posting
    an item with a `title`, or its `id` alone, restores it with its events. Other updates of a
    deleted item are ignored.
    """
    return items.delete_items(site, **query)
