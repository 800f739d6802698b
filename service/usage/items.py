"""Loading a site's items, with their categories and text, for a build."""

from collections.abc import Iterable

import numpy as np

from coterie.core.ingestion.urls.variants import VariantIndex
from coterie.core.runtime.arrays import Mask
from coterie.core.topics.text.documents import Document
from coterie.core.training.inputs import BuildItems
from coterie.service.fields import Json
from coterie.service.key_index import KeyIndex
from coterie.service.settings import get_settings
from coterie.storage.repositories import (
    aliases,
    catalogue,
    id_mapping,
    pages,
    suppressions,
    taxonomy,
)
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

MAX_TEXT_LENGTH = 20_000


def load_items(site: Site, with_documents: bool) -> tuple[BuildItems, KeyIndex]:
    """Return the items, and an index from their keys and their aliases' keys to item indexes."""
    links = aliases.read_links_since(site, 0)
    item_by_alias = dict(zip(*(keys.tolist() for keys in links), strict=True))
    excluded_keys = {*item_by_alias, *suppressions.list_deleted_keys(site).tolist()}
    all_keys = id_mapping.read_keys_by_id(site, IdKind.ITEM)
    key_by_id = {item_id: key for item_id, key in all_keys.items() if key not in excluded_keys}
    fetched_pages = {
        item_by_alias.get(key, key): (title, text[:MAX_TEXT_LENGTH])
        for key, title, text in (pages.iterate_pages(site) if with_documents else ())
    }
    fields = ["categories", "hidden", *(["title", "url", "text"] if with_documents else [])]
    categories, documents, hidden_keys = {}, {}, []
    for key, item in catalogue.iterate_items(site, fields):
        categories[key] = item["categories"] or ()
        if item["hidden"]:
            hidden_keys.append(key)
        if with_documents:
            documents[key] = build_document(item, *fetched_pages.get(key, ()))
    keys = np.fromiter(key_by_id.values(), np.int64, len(key_by_id))
    in_catalogue = np.isin(keys, list(categories))
    suppressed = _find_suppressed(site, key_by_id, ~in_catalogue)
    items = BuildItems(
        keys=keys,
        ids=list(key_by_id),
        in_catalogue=in_catalogue,
        categories=[list(map(tuple, categories.get(key, ()))) for key in key_by_id.values()],
        documents=[
            documents.get(key) or build_document({"id": item_id}, *fetched_pages.get(key, ()))
            for item_id, key in (key_by_id.items() if with_documents else ())
        ],
        taxonomy=taxonomy.read_topic_paths(site),
        rule=get_settings(site).serving,
        hidden=np.isin(keys, hidden_keys) | suppressed,
    )
    return items, KeyIndex(keys).merge_aliases(item_by_alias)


def _find_suppressed(site: Site, item_ids: Iterable[str], unlisted: Mask) -> Mask:
    """All `unlisted` items if the catalogue is complete, or else hidden items' URL variants."""
    if not unlisted.any() or catalogue.read_state(site).is_complete:
        return unlisted
    suppressed = np.zeros_like(unlisted)
    if hidden_ids := suppressions.read_hidden_ids(site):
        suppressed[VariantIndex(item_ids).find_variants(hidden_ids)] = True
    return suppressed & unlisted


def build_document(item: Json, fetched_title: str = "", fetched_text: str = "") -> Document:
    """The catalogue's title and text take precedence over the fetched ones."""
    text = (item.get("text") or fetched_text)[:MAX_TEXT_LENGTH]
    return Document(item.get("title") or fetched_title, text, item.get("url") or item["id"])
