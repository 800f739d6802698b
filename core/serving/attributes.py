"""A columnar index of one item attribute, for vectorised filters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie.core.runtime.arrays import Indexes, Integers, Mask


class AttributeIndex(NamedTuple):
    """One entry per value of each item. `hashes` are valid only in this process."""

    items: Indexes = np.empty(0, np.int32)
    hashes: Integers = np.empty(0, np.int64)
    numbers: NDArray[np.float64] = np.empty(0)  # NaN for a value that is not a number

    def replace_values(self, value_by_item: Mapping[int, Any]) -> AttributeIndex:
        """Return a copy with these items' values, each a scalar, a list or None."""
        items = [item for item, value in value_by_item.items() for _ in _to_list(value)]
        values = [element for value in value_by_item.values() for element in _to_list(value)]
        numbers = [value if type(value) in (int, float) else np.nan for value in values]
        is_retained = ~np.isin(self.items, list(value_by_item))
        return AttributeIndex(
            np.append(self.items[is_retained], np.array(items, np.int32)),
            np.append(self.hashes[is_retained], np.fromiter(map(_hash_value, values), np.int64)),
            np.append(self.numbers[is_retained], numbers),
        )

    def match_items(self, condition: Any, item_count: int) -> Mask:
        """`condition` is a value, a list of alternatives, or a range with `min` and `max`."""
        if isinstance(condition, dict):
            low, high = condition.get("min", -np.inf), condition.get("max", np.inf)
            is_match = (self.numbers >= low) & (self.numbers <= high)
        else:
            is_match = np.isin(self.hashes, list(map(_hash_value, _to_list(condition))))
        matches = np.zeros(item_count, np.bool_)
        # The index may be newer than the caller's snapshot, and have more items.
        matches[self.items[is_match & (self.items < item_count)]] = True
        return matches


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _hash_value(value: Any) -> int:
    """Ignore case and type, since a CSV file gives 5 and true as text."""
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
    return hash(text.casefold())
