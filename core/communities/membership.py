"""The identified visitors who were members of each community at build time."""

import numpy as np
from scipy.sparse import csr_array, hstack

from coterie.core.communities.discovery import MiningRun
from coterie.core.model.schema import MiningResult, Model, get_mining_result
from coterie.core.preprocessing.units import Units
from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.sparse.csr import CsrMatrix


def build_mining_result(run: MiningRun, user_keys: Integers | None) -> MiningResult:
    """Store postings by term: member lists of overlapping communities would outgrow the events.

    `user_keys` count as identified regardless of their events. With None, no members are stored.
    """
    patterns, units = run.patterns, run.space.units
    postings, visitor_keys = csr_array((patterns.term_count, 0)), np.empty(0, np.int64)
    if user_keys is not None:
        is_used = np.bincount(patterns.membership_terms.columns, minlength=patterns.term_count) > 0
        results = units.partitions.map_collect(
            _select_identified_units, patterns.postings, is_used, user_keys
        )
        postings = hstack([matrix for matrix, _ in results], format="csr")
        visitor_keys = np.concatenate([keys for _, keys in results])
    return MiningResult(
        config=run.mining,
        unit_count=units.count,
        frequency=units.frequency,
        edges=patterns.edges,
        edge_weights=patterns.edge_weights,
        membership_terms=patterns.membership_terms,
        min_matches=patterns.min_matches,
        posting_starts=postings.indptr.astype(np.int64),
        posting_units=np.asarray(postings.indices, np.int32),
        visitor_keys=visitor_keys,
        hierarchy=patterns.hierarchy,
    )


def _select_identified_units(
    units: Units, postings: CsrMatrix, used_terms: Mask, user_keys: Integers
) -> tuple[csr_array, Integers]:
    """Return the postings of `used_terms` over identified visitors' units, and the units' keys."""
    is_identified = (units.is_identified | np.isin(units.visitor_keys, user_keys))[units.visitor]
    is_used = np.repeat(used_terms, np.diff(postings.starts))
    postings = postings.filter_entries(is_used & is_identified[postings.columns])
    new_index = np.cumsum(is_identified, dtype=np.int32) - 1
    visitor_keys = units.visitor_keys[units.visitor[is_identified]]
    matrix = postings._replace(columns=new_index[postings.columns]).to_scipy(len(visitor_keys))
    return matrix.astype(np.bool_), visitor_keys


def get_member_keys(model: Model, community: int) -> tuple[Integers, Integers]:
    """Return the sorted keys of the identified members, and each one's number of member units."""
    result = get_mining_result(model, community)
    terms = result.membership_terms.get_row(model.communities.local_index[community])[0]
    starts, units = result.posting_starts, result.posting_units
    postings = [units[starts[term] : starts[term + 1]] for term in terms.tolist()]
    match_counts = np.bincount(np.concatenate([units[:0], *postings]))
    member_units = np.flatnonzero(match_counts >= result.min_matches)
    return np.unique(result.visitor_keys[member_units], return_counts=True)


def get_mined_visitor_keys(model: Model, mining_index: int) -> Integers:
    """Return the sorted keys of all identified visitors in a mining run's input."""
    # For a million keys, `np.unique` takes many times as long as a sort.
    keys = np.sort(model.mining_results[mining_index].visitor_keys)
    return np.compress(np.diff(keys, prepend=0) > 0, keys)
