"""Personal data in a stored model: finding a visitor's memberships, and removing them."""

from collections.abc import Container

import numpy as np

from coterie.core.model.schema import MiningResult, Model
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.sparse.csr import CsrMatrix, create_binary_csr

_REDACTED_FORMAT = "\0{}"


def find_visitor_communities(model: Model, visitors: Integers) -> Integers:
    """Return the communities for which `get_member_keys` includes any of the keys `visitors`."""
    communities = model.communities
    is_member = np.zeros(len(communities.ids), np.bool_)
    for mining_index, result in enumerate(model.mining_results):
        if (unit_mask := np.isin(result.visitor_keys, visitors)).any():
            postings = _filter_postings(result, unit_mask).to_scipy(len(unit_mask))
            terms = create_binary_csr(*result.membership_terms[:2]).to_scipy(postings.shape[0])
            counts = (terms @ postings).tocoo()
            in_run = communities.mining_index == mining_index
            matched = counts.row[counts.data >= result.min_matches]
            is_member |= in_run & np.isin(communities.local_index, matched)
    return np.flatnonzero(is_member)


def redact_model(
    model: Model, visitors: Integers, items: Integers, shared_interests: Container[str]
) -> Model | None:
    """Redact all but the keys `visitors` and `items`, and the free-text `shared_interests`.

    Return None if nothing changes. Arrays are positional, so names are replaced, not removed.
    """
    vocabulary, results = model.vocabulary, model.mining_results
    removed = [(run.visitor_keys > 0) & ~np.isin(run.visitor_keys, visitors) for run in results]
    item_ids = _redact_names(model.item_ids, np.isin(model.item_keys, items).tolist())
    redacted_ids = set(model.item_ids) - set(item_ids)
    components = vocabulary.components.slice_rows(vocabulary.layout.get_slice("interests"))
    is_retained = [
        name in shared_interests or (count > 0 and name not in redacted_ids)
        for name, count in zip(vocabulary.interest_names, np.diff(components.starts), strict=True)
    ]
    interests = _redact_names(vocabulary.interest_names, is_retained)
    if not (redacted_ids or interests != vocabulary.interest_names or any(map(np.any, removed))):
        return None
    return model._replace(
        item_ids=item_ids,
        vocabulary=vocabulary._replace(interest_names=interests),
        mining_results=tuple(map(_remove_units, results, removed, strict=True)),
    )


def find_redacted_interests(model: Model) -> frozenset[int]:
    names = enumerate(model.vocabulary.interest_names)
    return frozenset(index for index, name in names if name == _REDACTED_FORMAT.format(index))


def _redact_names(names: list[str], is_retained: list[bool]) -> list[str]:
    return [name if is_retained[i] else _REDACTED_FORMAT.format(i) for i, name in enumerate(names)]


def _remove_units(result: MiningResult, is_removed: Mask) -> MiningResult:
    starts, units, _ = _filter_postings(result, ~is_removed)
    visitor_keys = np.where(is_removed, 0, result.visitor_keys)
    return result._replace(posting_starts=starts, posting_units=units, visitor_keys=visitor_keys)


def _filter_postings(result: MiningResult, unit_mask: Mask) -> CsrMatrix:
    postings = create_binary_csr(result.posting_starts, result.posting_units)
    return postings.filter_entries(unit_mask[result.posting_units])
