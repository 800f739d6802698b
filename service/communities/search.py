"""Text search over the ids and titles of items, and of communities' features."""

import re
from itertools import islice

import numpy as np

from coterie.core.runtime.arrays import Mask
from coterie.core.sparse.csr import CsrMatrix
from coterie.service.model_cache.features import MISCELLANEOUS_LABEL
from coterie.service.model_cache.memoization import cache_per_snapshot
from coterie.service.model_cache.overlay import ItemSummary
from coterie.service.model_cache.snapshot import ServingSnapshot

# The separators and the suffix of a community's label, so that a pasted label matches.
_LABEL_SEPARATOR = re.compile(r" · | \+\d+$")


def search_items(snapshot: ServingSnapshot, text: str, limit: int) -> list[ItemSummary]:
    """Return the most popular items whose title or id contains every word of `text`."""
    words, popular = text.casefold().split(), snapshot.model.popular_items

    def is_match(item: ItemSummary) -> bool:
        item_text = f"{item['title'] or ''} {item['id']}".casefold()
        return all(word in item_text for word in words)

    items = map(snapshot.overlay.metadata.__getitem__, popular[snapshot.visible[popular]])
    return list(islice(filter(is_match, items), limit))


def search_communities(snapshot: ServingSnapshot, text: str) -> Mask:
    """Mark the visible communities whose id is `text`, or whose features have all its words."""
    features, text = snapshot.model.communities.features, text.strip()
    matches = match_feature_rows(snapshot, features, text)
    if text.casefold() == MISCELLANEOUS_LABEL.casefold():
        matches |= np.diff(features.starts) == 0
    if text in snapshot.loaded.community_by_id:
        matches[snapshot.loaded.community_by_id[text]] = True
    return matches & snapshot.serving_model.visible_communities


def match_feature_rows(snapshot: ServingSnapshot, features: CsrMatrix, text: str) -> Mask:
    """A phrase's words must occur in a single feature if any feature has them all."""
    matches = np.ones(len(features.starts) - 1, np.bool_)
    for phrase in _LABEL_SEPARATOR.split(text.strip().casefold()):
        by_word = [_find_features_by_word(snapshot, word) for word in set(phrase.split())]
        with_all_words = set.intersection(*by_word) if by_word else None
        for matching_features in [with_all_words] if with_all_words else by_word:
            is_mismatch = np.ones(snapshot.layout.total, np.bool_)
            is_mismatch[list(matching_features)] = False
            matches &= ~features.is_row_subset(is_mismatch)
    return matches


def _find_features_by_word(snapshot: ServingSnapshot, word: str) -> set[int]:
    """Match word prefixes: "art" finds "artist", not "heart". Unspaced scripts match anywhere."""
    find_prefix = re.compile(f"(?<![a-z]){re.escape(word)}").search
    texts = _get_search_texts(snapshot)
    return {feature for feature, text in texts.items() if word in text and find_prefix(text)}


@cache_per_snapshot()
def _get_search_texts(snapshot: ServingSnapshot) -> dict[int, str]:
    features = np.unique(snapshot.model.communities.features.columns)
    get_id, get_label = snapshot.features.get_id, snapshot.features.get_label
    visible = features[snapshot.serving_model.visible_features[features]].tolist()
    return {feature: f"{get_id(feature)} {get_label(feature)}".casefold() for feature in visible}
