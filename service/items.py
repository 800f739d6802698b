"""Writing and reading the catalogue."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from marshmallow import ValidationError, fields, validate

from coterie.core.ingestion.taxonomy.reader import MAX_DEPTH, MAX_NAME_LENGTH
from coterie.core.ingestion.urls.normalisation import UrlRules, list_url_forms
from coterie.core.topics.text.documents import Document
from coterie.service.fields import (
    Id,
    Json,
    List,
    Schema,
    Text,
    create_attributes_field,
    doc,
    max_length,
)
from coterie.service.paging import build_page
from coterie.service.settings import get_settings
from coterie.service.topic_prediction import predict_topics, store_predictions
from coterie.storage.repositories import (
    aliases,
    catalogue,
    catalogue_history,
    id_mapping,
    suppressions,
)
from coterie.storage.repositories.catalogue import ItemChange
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site, get_site_by_key

MIN_PREFETCH_ITEMS = 100


class _TopicName(Text):
    def _deserialize(self, value: Any, attr: Any, data: Any, **_: Any) -> str:
        if name := super()._deserialize(value, attr, data).strip():
            return name
        raise ValidationError("must not be blank")


class ItemSchema(Schema):
    """An omitted field or attribute keeps its value, and null clears it."""

    id = Id(required=True, metadata=doc("The id in events.", "tea-earl-grey"))
    title = Text(
        allow_none=True, validate=max_length(2_000), metadata=doc("Its name.", "Earl Grey")
    )
    url = Text(allow_none=True, validate=max_length(8_000), metadata=doc("Its link.", "/tea"))
    text = Text(allow_none=True, validate=max_length(1_000_000))
    categories = List(
        List(
            _TopicName(validate=max_length(MAX_NAME_LENGTH)),
            validate=validate.Length(1, MAX_DEPTH, error="must have {min} to {max} names"),
            error_messages={"invalid": 'must be a path, as in [["Science", "Biology"]]'},
        ),
        allow_none=True,
        validate=max_length(100),
        error_messages={"invalid": 'must be a list of paths, as in [["Science", "Biology"]]'},
        metadata=doc("Paths in the topic tree, from the top.", [["Drinks", "Tea"]]),
    )
    attributes = create_attributes_field({"price": 4.5})
    hidden = fields.Boolean(allow_none=True, metadata=doc("A hidden item is never served.", False))


class AliasChanges(NamedTuple):
    """New (item, alias) pairs of keys, and the keys that are no longer marked as deleted."""

    added: list[tuple[int, int]]
    undeleted: set[int]


def save_items(
    site: Site, items: Sequence[Json], prefetch: Callable[[Site], None] | None = None
) -> Json:
    """Upsert `items`. After a large batch, call `prefetch` with the new state of `site`.

    Until it returns, readers keep their snapshots, and other workers refresh in the background.
    """
    topics = predict_topics(site, items)
    with site.transaction():
        deleted_ids = suppressions.find_deleted_ids(site, [item["id"] for item in items])
        # An id alone updates nothing, so it can only be meant to list the item.
        deleted_ids -= {item["id"] for item in items if item.keys() == {"id"}}
        accepted = drop_deleted_updates(items, deleted_ids)
        changes, _ = write_items(site, accepted, topics)
        # Hiding an item that an import hid changes no value, but must outlast that import's undo.
        if hidden_ids := [item["id"] for item in accepted if item.get("hidden")]:
            hidden_keys = id_mapping.find_keys(site, IdKind.ITEM, hidden_ids).tolist()
            catalogue_history.mark_hidden_by_request(site, hidden_keys)
        if not site.active_model or len(changes) < MIN_PREFETCH_ITEMS:
            prefetch = None
        elif prefetch:
            catalogue.mark_unacknowledged(site)
    if prefetch:
        prefetch(get_site_by_key(site.db, site.key))
        with site.transaction():
            catalogue.clear_unacknowledged(site)
    ignored_count = len(items) - len(accepted)
    return {"accepted": len(accepted)} | ({"ignored": ignored_count} if ignored_count else {})


def drop_deleted_updates(items: Sequence[Json], deleted_ids: set[str]) -> list[Json]:
    """Drop partial updates of deleted items, and remove restored ids from `deleted_ids`."""
    accepted = []
    for item in items:
        if item.get("title") or item.get("replace"):
            deleted_ids.discard(item["id"])
        if item["id"] not in deleted_ids:
            accepted.append(item)
    return accepted


def write_items(
    site: Site, items: Sequence[Json], topics: dict[Document, int]
) -> tuple[dict[int, ItemChange], AliasChanges]:
    """Upsert `items`, with `topics` from `predict_topics`. Requires a transaction."""
    # Even a write that changes nothing promises that the next read has its values.
    catalogue.clear_unacknowledged(site)
    changes = catalogue.upsert_items(site, items)
    written = {key: change.new for key, change in changes.items()}
    store_predictions(site, written, topics)
    return changes, write_aliases(site, written)


def delete_items(site: Site, ids: Sequence[str]) -> Json:
    """The items' events are kept, but ignored until the items are restored."""
    with site.transaction():
        return {"deleted": suppressions.delete_items(site, ids)}


def rebuild_aliases(site: Site) -> None:
    """Recompute all aliases after a change to the URL normalisation rules."""
    keys = [key for key, _ in catalogue.iterate_items(site, ["hidden"])]
    for batch in site.db.iterate_batches(len(keys)):
        with site.bulk_transaction():
            rows = catalogue.list_items(site, keys[batch.start] - 1, len(keys[batch]), ["url"])
            write_aliases(site, dict(rows))
            catalogue.touch_items(site, keys[batch])


def write_aliases(site: Site, items: Mapping[int, Json]) -> AliasChanges:
    rules = get_settings(site).cleaning_rules.urls
    by_key = {key: _compute_aliases(item, rules) for key, item in items.items()}
    added = aliases.replace_aliases(site, by_key)
    return AliasChanges(added, suppressions.unsuppress_items(site, list(items)))


def _compute_aliases(item: Json, rules: UrlRules) -> list[str]:
    forms = {*list_url_forms(item["url"] or "", rules), *list_url_forms(item["id"], rules)}
    if forms and item["url"]:
        forms.add(item["url"])  # Imported tables and requests may use the raw URL.
    return sorted(forms - {item["id"]})


def list_items(site: Site, limit: int, cursor: int = 0, item_id: str | None = None) -> Json:
    if item_id is not None:
        rows = catalogue.find_item(site, item_id)
        return build_page("items", rows, limit, len(rows))
    rows = catalogue.list_items(site, cursor, limit + 1)
    return build_page("items", rows, limit, catalogue.count_items(site))
