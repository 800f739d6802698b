"""Detection of the rows that a file without times shares with an earlier file.

One equal row is no evidence, since a visitor may use an item again. So whole files are compared, as
sequences of row fingerprints.
"""

import numpy as np

from coterie.core.runtime.arrays import Integers, Mask
from coterie.core.runtime.hashing import Hashes, hash_integers

MIN_CONTAINED_SHARE = 0.9
MIN_RUN_LENGTH = 2
# Containment is evidence only if chance would leave this many rows, or this share, unmatched.
MIN_CHANCE_UNMATCHED_ROWS, MIN_CHANCE_UNMATCHED_SHARE = 10, 0.2
# The number of random splits times the number of distinct rows, unless one split exceeds it.
_SPLIT_BUDGET = 10_000


def fingerprint_rows(rows: Integers) -> Hashes:
    fingerprints = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        fingerprints = hash_integers(fingerprints.view(np.int64) + column + 1)
    return fingerprints


def find_indexes(values: Hashes, candidates: Hashes) -> Integers:
    """For each value, the index of the first equal candidate, or -1."""
    if not len(candidates):
        return np.full(len(values), -1)
    order = np.argsort(candidates, kind="stable")
    indexes = order.take(np.searchsorted(candidates[order], values), mode="clip")
    return np.where(candidates[indexes] == values, indexes, -1)


def pair_rows(new: Hashes, earlier: Hashes) -> Integers:
    """Like `find_indexes`, but one to one: the nth occurrence pairs with the nth occurrence."""
    return find_indexes(_number_occurrences(new), _number_occurrences(earlier))


class OverlapFinder:
    """Compares the rows of one `new` file, in file order, with those of earlier files."""

    def __init__(self, new: Hashes) -> None:
        self._new = new
        self._sorted_occurrences = np.sort(_number_occurrences(new))
        self._prefix_sums: Hashes = np.cumsum(new, dtype=np.uint64)
        self._suffix_sums: Hashes = np.cumsum(new[::-1], dtype=np.uint64)

    def count_common_rows(self, earlier: Hashes) -> int:
        occurrences = np.sort(_number_occurrences(earlier))
        indexes = np.searchsorted(self._sorted_occurrences, occurrences)
        return int(np.sum(self._sorted_occurrences.take(indexes, mode="clip") == occurrences))

    def find_overlap(self, oldest_first: Hashes, newest_first: Hashes) -> Mask:
        """Return a mask of the new rows that may be paired with those of an earlier file.

        The arguments are that file's rows, ordered as if it grew at its end, and at its start. A
        sum of fingerprints identifies a run of rows in any order.
        """
        new_count, earlier_count = len(self._new), len(oldest_first)
        overlap = np.zeros(new_count, np.bool_)
        common_count = self.count_common_rows(oldest_first)
        if not common_count:
            return overlap
        is_superset = common_count >= MIN_CONTAINED_SHARE * earlier_count
        is_subset = new_count >= MIN_RUN_LENGTH and common_count >= MIN_CONTAINED_SHARE * new_count
        is_contained = is_superset or (is_subset and 2 * new_count >= earlier_count)
        if is_contained and _exceeds_chance(self._new, oldest_first, common_count):
            return ~overlap
        if is_subset and self._is_slice_of(oldest_first):
            return ~overlap
        overlap[: _measure_run(self._prefix_sums, oldest_first[::-1])] = True
        overlap[new_count - _measure_run(self._suffix_sums, newest_first) :] = True
        return overlap

    def _is_slice_of(self, earlier: Hashes) -> bool:
        sums, length = np.cumulative_sum(earlier, include_initial=True), len(self._new)
        return bool(np.any(sums[length:] - sums[:-length] == self._prefix_sums[-1]))


def _exceeds_chance(new: Hashes, earlier: Hashes, common_count: int) -> bool:
    """Whether the files share clearly more rows than two independent exports would.

    With few visitors and items, any two exports share most rows. This permutation test pools the
    rows and splits them at random into files of the same sizes. The actual files must leave at most
    half as many rows of the smaller one unmatched.
    """
    row_count = min(len(new), len(earlier))
    _, totals = np.unique(np.append(new, earlier), return_counts=True)
    split_count = max(1, _SPLIT_BUDGET // len(totals))
    splits = np.random.default_rng(0).multivariate_hypergeometric(totals, row_count, split_count)
    chance_unmatched = row_count - np.minimum(splits, totals - splits).sum() / split_count
    minimum = min(MIN_CHANCE_UNMATCHED_ROWS, MIN_CHANCE_UNMATCHED_SHARE * row_count)
    return bool(chance_unmatched >= max(minimum, 2 * (row_count - common_count)))


def _measure_run(sums: Hashes, rows: Hashes) -> int:
    """The length of the longest prefix of `rows` whose sum is in `sums` at the same index."""
    length = min(len(sums), len(rows))
    longest = int(np.flatnonzero(sums[:length] == np.cumsum(rows[:length])).max(initial=-1)) + 1
    return longest if longest >= MIN_RUN_LENGTH else 0


def _number_occurrences(values: Hashes) -> Hashes:
    """Make equal values distinct, by adding the number of earlier occurrences to each."""
    order = np.argsort(values, kind="stable")
    ordered, numbered = values[order], values.copy()
    numbered[order] += (np.arange(len(values)) - np.searchsorted(ordered, ordered)).view(np.uint64)
    return numbered
