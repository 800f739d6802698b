"""Enumeration of a sparse graph's maximal cliques, in batches.

Bron-Kerbosch with pivoting, run from each *root* vertex in degeneracy order. A root yields the
cliques in which it comes first. Its later neighbours, the *successors*, are the candidates; they
are few, so their sets are bitsets. Its *predecessors* can only prove a clique non-maximal; a hub
has many, so they are a list. An explicit stack lets the search pause after any frame.

Bitset words are signed 64-bit, because numba turns mixed signed and unsigned integers into floats.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy.sparse import csr_array

from coterie.core.communities.cliques.degeneracy import OrderedGraph, order_by_degeneracy
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.runtime.jit import jit_inline, kernel

# A batch ends at this many members, or when it has spent their work budget.
MIN_BATCH_MEMBERS = 1 << 12
MAX_BATCH_MEMBERS = 1 << 18
# A unit of work is about one word or edge read: a few nanoseconds.
WORK_PER_MEMBER = 16

# Indexes into `_SearchState.counters`. The last two apply to the current batch.
_ROOTS_DONE, _NEIGHBOURS_READ, _DEPTH, _CLIQUE_COUNT, _WORK_LEFT = range(5)


class CliqueBatch(NamedTuple):
    """Clique i is `members[starts[i]:starts[i + 1]]`, in no particular order."""

    starts: Integers
    members: Indexes


class _SearchState(NamedTuple):
    """The state of a paused search.

    The root's neighbours have local indexes, successors first. With `width` words per bitset, the
    successors adjacent to neighbour i are at `adjacency[i * width]`. The frame at depth d has its
    bitsets at `d * width`, and may add any of its `candidates` to `clique[:d + 1]`. Its `excluded`
    and `predecessors[:predecessor_counts[d]]` also fit, but those cliques are found elsewhere.
    """

    counters: Integers
    local_indexes: Indexes  # by vertex; -1 unless it is a successor of the root
    adjacency: Integers
    clique: Indexes
    candidates: Integers
    excluded: Integers
    branches: Integers  # the candidates that a frame has not tried yet
    predecessors: Indexes
    predecessor_counts: Integers


def find_maximal_cliques(graph: csr_array) -> Iterator[CliqueBatch]:
    """Yield each maximal clique once, including isolated vertices, in a deterministic order.

    `graph` is symmetric with no diagonal, and each stored entry is an edge. After a linear pass
    over the graph, each batch takes bounded time and memory, so it may be empty.

    >>> path = csr_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> [(starts.tolist(), members.tolist()) for starts, members in find_maximal_cliques(path)]
    [([0, 2, 4], [0, 1, 2, 1])]
    """
    ordered = order_by_degeneracy(graph)
    search = _create_search(ordered)
    batch_size = MIN_BATCH_MEMBERS
    while search.counters[_ROOTS_DONE] < len(ordered.order):
        # The clique that fills a batch may exceed `batch_size`.
        starts = np.empty(batch_size + 1, np.int64)
        members = np.empty(batch_size + len(search.clique), np.int32)
        starts[0] = search.counters[_CLIQUE_COUNT] = 0
        search.counters[_WORK_LEFT] = batch_size * WORK_PER_MEMBER
        _fill_batch(ordered, ordered.order, search, starts, members)
        clique_count = search.counters[_CLIQUE_COUNT]
        yield CliqueBatch(starts[: clique_count + 1].copy(), members[: starts[clique_count]].copy())
        batch_size = min(2 * batch_size, MAX_BATCH_MEMBERS)


def _create_search(graph: OrderedGraph) -> _SearchState:
    degrees = graph.starts[1:] - graph.starts[:-1]
    candidate_counts = graph.starts[1:] - graph.splits
    widths = (candidate_counts + 63) // 64
    depths = candidate_counts.max(initial=0) + 1
    stack_words = depths * widths.max(initial=0)
    return _SearchState(
        counters=np.zeros(5, np.int64),
        local_indexes=np.full(len(degrees), -1, np.int32),
        adjacency=np.empty((degrees * widths).max(initial=0), np.int64),
        clique=np.empty(depths, np.int32),
        candidates=np.empty(stack_words, np.int64),
        excluded=np.empty(stack_words, np.int64),
        branches=np.empty(stack_words, np.int64),
        predecessors=np.empty(degrees.max(initial=0), np.int32),
        predecessor_counts=np.zeros(depths, np.int64),
    )


@kernel
def _fill_batch(
    graph: OrderedGraph, roots: Indexes, search: _SearchState, starts: Integers, members: Indexes
) -> None:
    """Search until `roots` or the work budget is exhausted. A root is finished at depth -1."""
    counters = search.counters
    while counters[_ROOTS_DONE] < len(roots) and counters[_WORK_LEFT] > 0:
        root = roots[counters[_ROOTS_DONE]]
        predecessors = graph.neighbours[graph.starts[root] : graph.splits[root]]
        successors = graph.neighbours[graph.splits[root] : graph.starts[root + 1]]
        if counters[_NEIGHBOURS_READ] == 0:
            _initialise_root(search, root, successors)
        _read_neighbours(graph, search, predecessors, successors)
        _run_search(search, successors, starts, members)
        if counters[_DEPTH] < 0:
            for vertex in successors:
                search.local_indexes[vertex] = -1
            counters[_ROOTS_DONE] += 1
            counters[_NEIGHBOURS_READ] = 0
            counters[_WORK_LEFT] -= 8 + len(successors)


@jit_inline
def _initialise_root(search: _SearchState, root: int, successors: Indexes) -> None:
    """Initialise the frame at depth 0, except for its predecessors."""
    for word in range(_count_words(len(successors))):
        search.candidates[word] = search.excluded[word] = 0
    for candidate in range(len(successors)):
        search.local_indexes[successors[candidate]] = candidate
        search.candidates[_get_word(candidate)] |= _get_mask(candidate)
    search.clique[0] = root
    search.predecessor_counts[0] = search.counters[_DEPTH] = 0


@jit_inline
def _read_neighbours(
    graph: OrderedGraph, search: _SearchState, predecessors: Indexes, successors: Indexes
) -> None:
    """Fill `search.adjacency`, until it is complete or the work budget is exhausted.

    A predecessor adjacent to every successor finishes the root. The last is the most likely, so it
    is read first: in a huge clique only one root then reads all rows. Successors are read in
    reverse too, because an edge is listed at its earlier vertex and set in both rows.
    """
    counters, adjacency = search.counters, search.adjacency
    width, degree = _count_words(len(successors)), len(predecessors) + len(successors)
    while counters[_NEIGHBOURS_READ] < degree and counters[_WORK_LEFT] > 0:
        is_predecessor = counters[_NEIGHBOURS_READ] < len(predecessors)
        if is_predecessor:
            neighbour = len(successors) + search.predecessor_counts[0]
            vertex = predecessors[len(predecessors) - 1 - counters[_NEIGHBOURS_READ]]
        else:
            neighbour = degree - 1 - counters[_NEIGHBOURS_READ]
            vertex = successors[neighbour]
        for word in range(width):
            adjacency[neighbour * width + word] = 0
        adjacent_count = 0
        for edge in range(graph.splits[vertex], graph.starts[vertex + 1]):
            candidate = search.local_indexes[graph.neighbours[edge]]
            if candidate >= 0:
                adjacent_count += 1
                adjacency[neighbour * width + _get_word(candidate)] |= _get_mask(candidate)
                if not is_predecessor:
                    adjacency[candidate * width + _get_word(neighbour)] |= _get_mask(neighbour)
        counters[_NEIGHBOURS_READ] += 1
        counters[_WORK_LEFT] -= 8 + width + graph.starts[vertex + 1] - graph.splits[vertex]
        if is_predecessor and adjacent_count == len(successors):
            counters[_DEPTH] = -1
            break
        if is_predecessor and adjacent_count > 0:
            search.predecessors[search.predecessor_counts[0]] = neighbour
            search.predecessor_counts[0] += 1


@jit_inline
def _run_search(
    search: _SearchState, successors: Indexes, starts: Integers, members: Indexes
) -> None:
    """Expand frames until the root is finished or the work budget is exhausted.

    Invariant: the frame at `depth` is initialised but not expanded, and shallower ones are both.
    A member costs WORK_PER_MEMBER, so the budget is exhausted before the batch overflows.
    """
    width = _count_words(len(successors))
    depth, work_left = search.counters[_DEPTH], search.counters[_WORK_LEFT]
    clique_count = search.counters[_CLIQUE_COUNT]
    while depth >= 0 and work_left > 0:
        offset = depth * width
        candidate_count = _count_elements(search.candidates, offset, width)
        excluded_count = _count_elements(search.excluded, offset, width)
        excluded_count += search.predecessor_counts[depth]
        work_left -= 8 + (candidate_count + excluded_count) * width
        if candidate_count > 0:
            pivot = _choose_pivot(search, depth, width, candidate_count)
            for word in range(width):
                pivot_bits = search.adjacency[pivot * width + word]
                search.branches[offset + word] = search.candidates[offset + word] & ~pivot_bits
        else:
            if excluded_count == 0:
                for member in range(depth + 1):
                    members[starts[clique_count] + member] = search.clique[member]
                starts[clique_count + 1] = starts[clique_count] + depth + 1
                clique_count += 1
                work_left -= (depth + 1) * WORK_PER_MEMBER
            depth -= 1
        while depth >= 0:
            branch = _pop_lowest(search.branches, depth * width, width)
            if branch >= 0:
                work_left -= search.predecessor_counts[depth]
                _push_branch(search, depth, width, branch)
                depth += 1
                search.clique[depth] = successors[branch]
                break
            depth -= 1
    search.counters[_DEPTH], search.counters[_WORK_LEFT] = depth, work_left
    search.counters[_CLIQUE_COUNT] = clique_count


@jit_inline
def _choose_pivot(search: _SearchState, depth: int, width: int, candidate_count: int) -> int:
    """Return the neighbour that is adjacent to the most candidates, which then need no branch."""
    offset = depth * width
    pivot, best_count = 0, -1
    for index in range(search.predecessor_counts[depth]):
        local = search.predecessors[index]
        count = _count_common(search.adjacency, local * width, search.candidates, offset, width)
        if count > best_count:
            pivot, best_count = local, count
    for word in range(width):
        bits = search.excluded[offset + word] | search.candidates[offset + word]
        while bits and best_count < candidate_count - 1:
            local = 64 * word + _find_lowest_bit(bits)
            bits &= bits - 1
            count = _count_common(search.adjacency, local * width, search.candidates, offset, width)
            if count > best_count:
                pivot, best_count = local, count
    return pivot


@jit_inline
def _push_branch(search: _SearchState, depth: int, width: int, branch: int) -> None:
    """Initialise the frame at `depth + 1` from the neighbours of `branch`, and exclude `branch`.

    Its predecessors are swapped to the front, which preserves the set of each shallower frame.
    """
    offset, child_offset = depth * width, (depth + 1) * width
    for word in range(width):
        neighbour_bits = search.adjacency[branch * width + word]
        search.candidates[child_offset + word] = search.candidates[offset + word] & neighbour_bits
        search.excluded[child_offset + word] = search.excluded[offset + word] & neighbour_bits
    word, bit = _get_word(branch), _get_mask(branch)
    search.candidates[offset + word] &= ~bit
    search.excluded[offset + word] |= bit

    predecessors, adjacent_count = search.predecessors, 0
    for index in range(search.predecessor_counts[depth]):
        neighbour = predecessors[index]
        predecessors[index], predecessors[adjacent_count] = predecessors[adjacent_count], neighbour
        adjacent_count += search.adjacency[neighbour * width + word] & bit != 0
    search.predecessor_counts[depth + 1] = adjacent_count


@jit_inline
def _count_elements(words: Integers, start: int, width: int) -> int:
    size = 0
    for word in range(width):
        size += _count_bits(words[start + word])
    return size


@jit_inline
def _count_common(left: Integers, start: int, right: Integers, right_start: int, width: int) -> int:
    count = 0
    for word in range(width):
        count += _count_bits(left[start + word] & right[right_start + word])
    return count


@jit_inline
def _pop_lowest(words: Integers, start: int, width: int) -> int:
    """Remove and return a bitset's lowest element, or -1 if it is empty."""
    for word in range(width):
        bits = words[start + word]
        if bits:
            words[start + word] = bits & (bits - 1)
            return 64 * word + _find_lowest_bit(bits)
    return -1


def _define_popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


def _define_trailing_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        undefined_for_zero = context.get_constant(types.boolean, False)
        return builder.cttz(args[0], undefined_for_zero)

    return types.int64(types.int64), generate


_count_bits = cast(Callable[[int], int], intrinsic(_define_popcount))
_find_lowest_bit = cast(Callable[[int], int], intrinsic(_define_trailing_zeros))


@jit_inline
def _count_words(size: int) -> int:
    return (size + 63) >> 6


@jit_inline
def _get_word(element: int) -> int:
    return element >> 6


@jit_inline
def _get_mask(element: int) -> int:
    return 1 << (element & 63)
