"""Which items outside the catalogue may be served. Logs and events hold private URLs."""

from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

import numpy as np

from coterie.core.ingestion.urls.normalisation import UrlRules, is_private_url, matches_id
from coterie.core.preprocessing.events import EventLog
from coterie.core.preprocessing.sessions import Sessions
from coterie.core.preprocessing.units import count_item_visitors
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset

MIN_ITEM_VISITORS = 5
# The key in a report's `ignored`.
OUTSIDE_PUBLIC_PATHS = "items_outside_public_paths"
PUBLIC_PATHS_ADVICE = (
    "Events posted with a public key do not make an item servable. Import a catalogue, or list "
    'the public pages as globs in the setting public_paths, such as ["/blog/*"], then build.'
)


@dataclass(frozen=True)
class ServingRule:
    """Events posted with a public key count only for the ids that match `public_paths`."""

    min_visitors: int = MIN_ITEM_VISITORS
    public_paths: tuple[str, ...] = ()
    urls: UrlRules = field(default_factory=UrlRules)


class Eligibility(NamedTuple):
    """By item. `outside_public_paths` marks unservable items whose public events did not count."""

    visitors: Integers
    servable: Mask
    outside_public_paths: Mask


def find_servable(
    usage: PartitionedDataset[EventLog],
    sessions: PartitionedDataset[Sessions],
    ids: list[str],
    listed: Mask,
    rule: ServingRule,
) -> Eligibility:
    """`usage` and `sessions` hold the same events."""
    visitors = count_item_visitors(sessions, len(ids))
    public_only = usage.map_reduce(_count_public_only_visitors, add, listed)
    outside = (public_only > 0) & (visitors - public_only < rule.min_visitors)
    for item in np.flatnonzero(outside) if rule.public_paths else ():
        outside[item] = not matches_id(rule.public_paths, ids[item], rule.urls)
    popular = ~listed & ~outside & (visitors >= rule.min_visitors)
    for item in np.flatnonzero(popular):
        popular[item] = not is_private_url(ids[item], rule.urls)
    return Eligibility(visitors, listed | popular, outside)


def count_ignored(eligibility: Eligibility) -> dict[str, int]:
    """The used items that are not servable, by reason."""
    visitors, servable, outside = eligibility
    others = visitors[~servable & ~outside]
    counts = {
        "unlisted_items_with_one_visitor": others == 1,
        "other_unlisted_items": others > 1,
        OUTSIDE_PUBLIC_PATHS: outside,
    }
    return {reason: int(mask.sum()) for reason, mask in counts.items() if mask.any()}


def list_warnings(eligibility: Eligibility, listed: Mask, rule: ServingRule) -> list[str]:
    """For a site whose own events leave it nothing, or too little, to serve."""
    has_items = eligibility.servable.any()
    if eligibility.outside_public_paths.any():
        is_configured = listed.any() or (rule.public_paths and has_items)
        return [] if is_configured else [PUBLIC_PATHS_ADVICE]
    if has_items or not eligibility.visitors.any():
        return []
    return [
        f"No item can be served: the site has no catalogue, and no item has {rule.min_visitors} "
        "visitors. Import a catalogue, send more events, or lower the setting min_item_visitors."
    ]


def _count_public_only_visitors(usage: EventLog, listed: Mask) -> Integers:
    """By unlisted item, the visitors whose every event with it was posted with a public key."""
    item_count = len(listed)
    if not usage.from_public_key.any():
        return np.zeros(item_count, np.int64)
    unlisted = ~listed[usage.item]
    pairs = usage.visitor[unlisted] * item_count + usage.item[unlisted]
    is_public = usage.from_public_key[unlisted]
    public_pairs = np.setdiff1d(pairs[is_public], pairs[~is_public])
    return np.bincount(public_pairs % item_count, minlength=item_count)
