"""Content hashes, for stable ids and for orderings that do not depend on database keys."""

import json
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from coterie.core.runtime.arrays import Indexes, Integers

type Hashes = NDArray[np.uint64]


def hash_strings(*strings: str) -> int:
    """Return a 64-bit hash of a sequence of strings."""
    return int.from_bytes(blake2b(json.dumps(strings).encode(), digest_size=8).digest())


def hash_names(names: Iterable[str], *context: str) -> Hashes:
    return np.array([hash_strings(*context, name) for name in names], np.uint64)


def hash_sets(starts: Integers, members: Indexes, member_hashes: Hashes) -> Hashes:
    """Return an order-independent hash of each set `members[starts[s]:starts[s + 1]]`."""
    prefix_sums = np.zeros(len(members) + 1, np.uint64)
    np.cumsum(member_hashes[members], out=prefix_sums[1:])
    return np.diff(prefix_sums[starts])


def hash_integers(numbers: Integers) -> Hashes:
    """Apply the SplitMix64 finaliser, a stateless pseudorandom permutation."""
    mixed = numbers.astype(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
