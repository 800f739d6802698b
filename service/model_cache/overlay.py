"""A loaded model, which never changes, and the overlay of the catalogue's changes to it."""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NotRequired, TypedDict

import numpy as np

from coterie.core.communities.redaction import find_redacted_interests
from coterie.core.ingestion.urls.normalisation import UrlRules, list_url_forms
from coterie.core.ingestion.urls.variants import VariantIndex
from coterie.core.model.schema import Model, TopicPath
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.serving.attributes import AttributeIndex
from coterie.core.topics.tree import get_topic_paths
from coterie.service.fields import doc
from coterie.service.key_index import KeyIndex
from coterie.service.model_cache.memoization import CacheScope, cache_per_model, memoize
from coterie.service.topic_prediction import TopicPredictor
from coterie.storage.repositories import catalogue, id_mapping, pages, taxonomy
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site

URL_CACHE_SIZE = 20_000
ATTRIBUTE_CACHE_SIZE = 200
MAX_METADATA_EDITS = 2_000

type TitleAndUrl = tuple[str | None, str | None]


class LoadedModel:
    """A model as it was built, with its lookup tables. `number` is None for a fallback model."""

    def __init__(self, site: Site, model: Model, number: int | None) -> None:
        self.site, self.model, self.number = site, model, number
        self.fetched_titles = pages.read_titles(site)
        self.interest_by_name = _index_names(model.vocabulary.interest_names)
        self.community_by_id = _index_names(model.communities.ids)
        self.cache_scope = CacheScope()

    @cached_property
    def predictor(self) -> TopicPredictor:
        return TopicPredictor(self.model)

    @cached_property
    def variant_index(self) -> VariantIndex:
        return VariantIndex(self.model.item_ids)

    @cached_property
    def taxonomy_paths(self) -> set[TopicPath]:
        return set(taxonomy.read_topic_paths(self.site))


class ItemSummary(TypedDict):
    id: Annotated[str, doc("The item.", "tea-earl-grey")]
    title: NotRequired[Annotated[str | None, doc("From the catalogue.", "Earl Grey")]]
    url: NotRequired[Annotated[str | None, doc("From the catalogue.", "/tea/earl-grey")]]


@dataclass(frozen=True, slots=True)
class ItemMetadata:
    """Each item's id, title and URL. `edits` overrides the two lists, which are rarely copied."""

    ids: list[str]
    titles: list[str | None]
    urls: list[str | None]
    edits: dict[int, TitleAndUrl]

    def get_title_and_url(self, item: int) -> TitleAndUrl:
        return self.edits.get(item) or (self.titles[item], self.urls[item])

    def __getitem__(self, item: int) -> ItemSummary:
        # `get_title_and_url`, inlined: a directory calls this for every item.
        title, url = self.edits.get(item) or (self.titles[item], self.urls[item])
        return {"id": self.ids[item], "title": title, "url": url}

    def __iter__(self) -> Iterator[ItemSummary]:
        return (self[item] for item, item_id in enumerate(self.ids) if item_id)

    def apply_edits(self, ids: list[str], edits: dict[int, TitleAndUrl]) -> ItemMetadata:
        edits, padding = self.edits | edits, [None] * (len(ids) - len(self.ids))
        if not padding and len(edits) <= MAX_METADATA_EDITS:
            return replace(self, ids=ids, edits=edits)
        titles, urls = self.titles + padding, self.urls + padding
        for item, (title, url) in edits.items():
            titles[item], urls[item] = title, url
        return ItemMetadata(ids, titles, urls, {})


@dataclass(frozen=True)
class CatalogueOverlay:
    """The catalogue at `revision`, in the item numbering of a loaded model."""

    loaded: LoadedModel
    revision: int
    model: Model  # `loaded.model` with the later items, topics and topic assignments
    visible: Mask  # by item
    unlisted: Mask  # by item: known from events only, and not suppressed by its own key
    entry_keys: Integers  # by item, the key of its catalogue entry, or 0
    entry_revisions: Integers  # by item, the revision of that entry, or 0
    hidden_variants: dict[int, list[int]]  # by hidden or deleted key, its URL's variant items
    hidden_interests: frozenset[int]
    metadata: ItemMetadata
    item_by_id: ChainMap[str, int]  # the later items, then the model's
    aliased_item_by_id: dict[str, int]  # for entries that the model knows only by their URL
    item_by_primary_key: KeyIndex
    item_by_key: KeyIndex  # also by the keys of aliases
    topic_by_path: dict[TopicPath, int]
    url_cache_scope: CacheScope

    def find_item(self, name: str, rules: UrlRules) -> int:
        """Return the item whose id, or URL in any spelling, is `name`, or -1."""
        for item_by_id in self.item_by_id.maps:
            if (item := item_by_id.get(name)) is not None:
                return item
        if "/" not in name:
            return self.aliased_item_by_id.get(name, -1)
        return self._find_item_by_url(name, *list_url_forms(name, rules))

    @memoize(lambda overlay: overlay.url_cache_scope, URL_CACHE_SIZE)
    def _find_item_by_url(self, *spellings: str) -> int:
        """Alias names stay in the database: there are several times more of them than items."""
        keys = id_mapping.find_keys(self.loaded.site, IdKind.ITEM, spellings)
        pairs = zip(spellings, self.item_by_key.get_indexes(keys).tolist(), strict=True)
        return next((item for pair in pairs if (item := self.item_by_id.get(*pair)) >= 0), -1)

    def load_attribute(self, name: str) -> AttributeIndex:
        """Index attribute `name` on first use. Later calls read only the changed entries."""
        latest = self._get_latest_attribute(name)
        revision, index = latest[0]
        if revision < self.revision:
            fields = "key", "attributes"
            keys, rows = catalogue.read_columns_since(self.loaded.site, revision, fields)
            items = self.item_by_key.get_indexes(np.array(keys, np.int64)).tolist()
            pairs = zip(items, rows, strict=True)
            index = index.replace_values({i: (row or {}).get(name) for i, row in pairs if i >= 0})
            latest[0] = self.revision, index
        return index

    @cache_per_model(ATTRIBUTE_CACHE_SIZE)
    def _get_latest_attribute(self, name: str) -> list[tuple[int, AttributeIndex]]:
        """Return a mutable cell that holds a revision and the attribute's index at it."""
        return [(0, AttributeIndex())]


def create_empty_overlay(loaded: LoadedModel) -> CatalogueOverlay:
    """Return the overlay at revision 0, in which every item is visible."""
    model, item_count = loaded.model, len(loaded.model.item_ids)
    titles = list(map(loaded.fetched_titles.get, model.item_keys.tolist()))
    item_by_key = KeyIndex(model.item_keys)
    return CatalogueOverlay(
        loaded=loaded,
        revision=0,
        model=model,
        visible=np.ones(item_count, np.bool_),
        unlisted=np.ones(item_count, np.bool_),
        entry_keys=np.zeros(item_count, np.int64),
        entry_revisions=np.zeros(item_count, np.int64),
        hidden_variants={},
        hidden_interests=find_redacted_interests(model),
        metadata=ItemMetadata(model.item_ids, titles, [None] * item_count, {}),
        item_by_id=ChainMap({}, _index_names(model.item_ids)),
        aliased_item_by_id={},
        item_by_primary_key=item_by_key,
        item_by_key=item_by_key,
        topic_by_path=_index_names(get_topic_paths(model.topics)),
        url_cache_scope=CacheScope(),
    )


def _index_names[Name](names: list[Name]) -> dict[Name, int]:
    return dict(zip(names, range(len(names)), strict=True))
