"""Pagination of a ranking, and its conversion to recommendations."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from coterie.core.ranking.controls import apply_topic_cap
from coterie.core.ranking.explanation import REASONS_PER_ITEM
from coterie.core.ranking.recommend import Ranking
from coterie.core.ranking.signals.registry import SOURCE_NAMES
from coterie.core.serving.serving_model import CandidateFilter
from coterie.service import notes
from coterie.service.errors import InvalidInputError
from coterie.service.fields import doc, one_of
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.recommendation.filters import RankingOptions, build_request_filter
from coterie.service.results import PersonalResult
from coterie.storage.repositories import catalogue
from coterie.storage.repositories.sites import Site

MAX_PAGING_DEPTH = 10_000
_KEY_DTYPE = np.dtype("<u4")
_MAX_CURSOR_BYTES = MAX_PAGING_DEPTH * _KEY_DTYPE.itemsize
_SOURCES = list(dict.fromkeys([*SOURCE_NAMES, "trending", "text", "topic"]))

type RankFunction = Callable[[CandidateFilter, int], Ranking]


@dataclass
class Recommendation:
    """`text`, `categories` and `attributes` are set only if `item_fields` names them."""

    id: Annotated[str, doc("The item.", "tea-earl-grey")]
    score: Annotated[float, doc("Comparable within one response.", 0.12)]
    source: Annotated[str, doc("The strongest signal."), one_of(_SOURCES)]
    community: Annotated[str | None, doc("The visitor's community that contributed most.")]
    because: Annotated[list[str], doc("The visitor's items that contributed.", ["teapot"])]
    title: Annotated[str | None, doc("From the catalogue.", "Earl Grey")] = None
    url: Annotated[str | None, doc("From the catalogue.", "/tea/earl-grey")] = None
    text: Annotated[str | None, doc("If `fields` names it.")] = field(default=None, init=False)
    categories: list[list[str]] | None = field(default=None, init=False)
    attributes: dict[str, Any] | None = field(default=None, init=False)
    interests: Annotated[
        Sequence[str], doc("With a profile, the interests that contributed.", ["Drinks > Tea"])
    ] = field(default=(), init=False)


@dataclass
class Recommendations(PersonalResult):
    items: list[Recommendation]
    next: Annotated[str | None, doc("The `cursor` of the next page.")] = None


def rank_page(
    site: Site,
    snapshot: ServingSnapshot,
    rank: RankFunction,
    options: RankingOptions,
    unknown_ids: Sequence[str] = (),
) -> tuple[Ranking, Sequence[str], str | None]:
    """Return a page of the ranking, the `unknown_ids` that follow it, and the next cursor.

    A cursor lists the keys of the items already returned, not a position. So an event, a hidden
    item or a rebuild between pages can neither repeat an item nor skip one.
    """
    limit = options.limit or (10 if options.candidates is None else len(options.candidates) + 1)
    candidate_filter = build_request_filter(site, snapshot, options)
    cursor = _decode_cursor(options.cursor) if options.cursor else b""
    if cursor or options.max_per_topic:
        keys = np.frombuffer(cursor, _KEY_DTYPE).astype(np.int64)
        returned = set(snapshot.overlay.item_by_key.get_indexes(keys).tolist())
        ranking, has_more = _rank_remaining_items(
            snapshot, rank, candidate_filter, returned, limit, options.max_per_topic
        )
    else:
        ranking = rank(candidate_filter, limit)
        has_more = len(ranking.items) == limit
    cursor += snapshot.model.item_keys.take(ranking.items).astype(_KEY_DTYPE).tobytes()
    if unknown_ids:
        # An unknown item has no key, so the cursor has a 0 for it.
        remaining = unknown_ids[np.frombuffer(cursor, _KEY_DTYPE).tolist().count(0) :]
        unknown_ids = remaining[: 0 if has_more else limit - len(ranking.items)]
        cursor += bytes(_KEY_DTYPE.itemsize * len(unknown_ids))
        has_more |= len(remaining) > len(unknown_ids)
    if not has_more or len(cursor) >= _MAX_CURSOR_BYTES:
        return ranking, unknown_ids, None
    return ranking, unknown_ids, base64.urlsafe_b64encode(cursor).decode().rstrip("=")


def _rank_remaining_items(
    snapshot: ServingSnapshot,
    rank: RankFunction,
    candidate_filter: CandidateFilter,
    returned: set[int],
    limit: int,
    max_per_topic: int | None,
) -> tuple[Ranking, bool]:
    """Return a page, and whether more may follow. `max_per_topic` defers items to later pages."""
    depth = len(returned) + limit * (4 if max_per_topic else 1)
    while True:
        ranking = rank(candidate_filter, depth)
        ranks = remaining = [i for i, item in enumerate(ranking.items) if item not in returned]
        if max_per_topic:
            items = [ranking.items[i] for i in remaining]
            capped = apply_topic_cap(items, snapshot.model.topics.item_topics, max_per_topic)
            ranks = [remaining[i] for i in capped]
        if len(ranks) >= limit or len(ranking.items) < depth or depth >= 2 * MAX_PAGING_DEPTH:
            page = Ranking._make([column[i] for i in ranks[:limit]] for column in ranking)
            return page, len(ranks) >= limit or len(ranks) < len(remaining)
        depth = min(4 * depth, 2 * MAX_PAGING_DEPTH)


def _decode_cursor(cursor: str) -> bytes:
    try:
        keys = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
    except ValueError:
        keys = b""
    if not 0 < len(keys) <= _MAX_CURSOR_BYTES or len(keys) % _KEY_DTYPE.itemsize:
        raise InvalidInputError([("cursor", "must be the `next` of the page before")])
    return keys


def describe_ranking(
    site: Site,
    snapshot: ServingSnapshot,
    ranking: Ranking,
    item_fields: Sequence[str],
    items_only: bool = True,
) -> list[Recommendation]:
    """Unless `items_only`, `ranking.reasons` may hold features of any kind."""
    metadata, community_ids = snapshot.overlay.metadata, snapshot.model.communities.ids
    get_item_id = snapshot.model.item_ids.__getitem__
    recommendations = []
    for item, score, source, community, reasons in zip(*ranking, strict=True):
        because = [*map(get_item_id, reasons if items_only else _get_items(snapshot, reasons))]
        community_id = community_ids[community] if community >= 0 else None
        title, url = metadata.get_title_and_url(item)
        entry = Recommendation(metadata.ids[item], score, source, community_id, because, title, url)
        recommendations.append(entry)
    if extra_fields := [name for name in item_fields if name not in ("title", "url")]:
        keys = snapshot.overlay.entry_keys.take(ranking.items).tolist()
        stored = dict(catalogue.read_items(site, keys))
        for recommendation, key in zip(recommendations, keys, strict=True):
            for name in extra_fields:
                setattr(recommendation, name, stored.get(key, {}).get(name))
    return recommendations


def _get_items(snapshot: ServingSnapshot, features: list[int]) -> list[int]:
    """Return the items that `features` consist of. A transition yields its end, then its start."""
    get_components = snapshot.features.get_components
    parts = (part for feature in features for part in reversed(get_components(feature)))
    items = dict.fromkeys(part for part in parts if part < snapshot.layout.items)
    return list(items)[:REASONS_PER_ITEM]


def build_recommendations(
    snapshot: ServingSnapshot,
    items: list[Recommendation],
    cursor: str | None,
    explain_fallback: Callable[[], str],
) -> Recommendations:
    fallback = all(item.source == "fallback" for item in items)
    note = (explain_fallback() if items else notes.explain_no_items(snapshot)) if fallback else None
    return Recommendations(snapshot.number, fallback, items, cursor, note=note)
