"""A sorted array that maps database keys to indexes."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from coterie.core.runtime.arrays import Indexes, Integers

_SENTINEL_KEY = 2**62


class KeyIndex:
    """An immutable map, initially from each of `keys` to its index in `keys`."""

    def __init__(self, keys: Integers) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys = np.append(keys[order], _SENTINEL_KEY)
        self._indexes = np.append(order, -1).astype(np.int32)

    def get_indexes(self, keys: Integers) -> Indexes:
        """Return the index of each key, or -1."""
        positions = self._keys.searchsorted(keys)
        indexes = self._indexes[positions]
        indexes[self._keys[positions] != keys] = -1
        return indexes

    def merge_aliases(self, key_by_alias: Mapping[int, int]) -> KeyIndex:
        """Map each alias to the index of its key, if that key has one."""
        indexes = self.get_indexes(np.fromiter(key_by_alias.values(), np.int64))
        aliases = np.fromiter(key_by_alias, np.int64)
        return self.merge_keys(aliases[indexes >= 0], indexes[indexes >= 0])

    def merge_keys(self, keys: Integers, indexes: Indexes) -> KeyIndex:
        """Return a copy with these entries, or `self` if it has them. The last duplicate wins."""
        keys, last = np.unique(keys[::-1], return_index=True)
        if np.array_equal(self.get_indexes(keys), indexes := indexes[::-1][last]):
            return self
        positions, merged = self._keys.searchsorted(keys), copy(self)
        is_new = self._keys[positions] != keys
        # New keys are usually the largest, so only a short tail needs the slow `np.insert`.
        tail = positions[is_new].min(initial=len(self._keys))
        merged._keys, merged._indexes = (
            np.append(array[:tail], np.insert(array[tail:], positions[is_new] - tail, keys[is_new]))
            for array in (self._keys, self._indexes)
        )
        merged._indexes[positions + np.cumsum(is_new) - is_new] = indexes
        return merged
