"""Map and reduce over partitions that share no visitor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie.core.runtime.arrays import Integers


class PartitionedDataset[Part](ABC):
    """One or more partitions, possibly empty. A step calls `function(partition, *shared)` on each.

    `function` and `add` must be module-level functions that mutate no argument: they may be
    pickled, and rerun if a worker is lost. In `shared`, a dataset derived from the same partitions
    is replaced by its corresponding partition. On a cluster a `Progress` is replaced by
    NO_PROGRESS, and the caller checks for cancellation while it waits.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map[Result](
        self, function: Callable[..., Result], *shared: Any
    ) -> PartitionedDataset[Result]:
        """Return the results as a dataset, each stored with its partition."""

    @abstractmethod
    def map_collect[Result](self, function: Callable[..., Result], *shared: Any) -> list[Result]:
        """Return the results to the caller, in partition order."""

    @abstractmethod
    def map_reduce[Result](
        self, function: Callable[..., Result], add: Callable[[Result, Result], Result], *shared: Any
    ) -> Result:
        """Reduce the results with the associative `add`, without holding them all in memory.

        `add` receives adjacent results in partition order, grouped identically on every run.
        """


class LocalDataset[Part](PartitionedDataset[Part]):
    """Partitions in this process, processed sequentially."""

    def __init__(self, partitions: Sequence[Part]) -> None:
        self._partitions = partitions

    def __len__(self) -> int:
        return len(self._partitions)

    def map[Result](self, function: Callable[..., Result], *shared: Any) -> LocalDataset[Result]:
        return LocalDataset(self.map_collect(function, *shared))

    def map_collect[Result](self, function: Callable[..., Result], *shared: Any) -> list[Result]:
        return list(self._iterate_results(function, shared))

    def map_reduce[Result](
        self, function: Callable[..., Result], add: Callable[[Result, Result], Result], *shared: Any
    ) -> Result:
        return reduce(add, self._iterate_results(function, shared))

    def _iterate_results[Result](
        self, function: Callable[..., Result], shared: Sequence[Any]
    ) -> Iterator[Result]:
        for index, partition in enumerate(self._partitions):
            arguments = (v._partitions[index] if isinstance(v, LocalDataset) else v for v in shared)
            yield function(partition, *arguments)


def get_partition[Result](partition: Result) -> Result:
    return partition


def to_partitioned[T](value: T | PartitionedDataset[T]) -> PartitionedDataset[T]:
    """Wrap a plain value as a dataset with one local partition."""
    return value if isinstance(value, PartitionedDataset) else LocalDataset([value])


def add_tuples(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(left + right for left, right in zip(first, second, strict=True))


class SparseCounts(NamedTuple):
    """Distinct keys, each with a row of `values`."""

    keys: Integers
    values: NDArray[Any]


def add_counts(first: SparseCounts, second: SparseCounts) -> SparseCounts:
    """Return the sum, with sorted keys."""
    keys = np.concatenate([first.keys, second.keys])
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    values = np.concatenate([first.values, second.values])[order]
    return SparseCounts(keys[order[starts]], np.add.reduceat(values, starts))
