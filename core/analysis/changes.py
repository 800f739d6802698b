"""Classifying the changes between two models' communities."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Literal, NamedTuple, get_args

from coterie.core.communities.succession import MIN_SUCCESSOR_JACCARD, compute_jaccard

type ChangeKind = Literal["born", "ended", "grew", "shrank", "merged", "split"]
type _CommunitiesById = dict[str, CommunitySnapshot]
CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind.__value__)

# A significant change of share is at least this ratio and this many standard errors.
MIN_GROWTH_RATIO = 1.2
MIN_Z_SCORE = 3.0
# Without a limit, a feature that is in most communities would make matching quadratic.
MAX_CANDIDATES = 100


class CommunitySnapshot(NamedTuple):
    """A community of one model, with its feature ids."""

    community_index: int
    id: str
    features: frozenset[str]
    size: int
    unit_count: int

    @property
    def share(self) -> float:
        return self.size / max(self.unit_count, 1)


class CommunityChange(NamedTuple):
    kind: ChangeKind
    before: list[CommunitySnapshot]
    after: list[CommunitySnapshot]


class ModelComparison(NamedTuple):
    """Each community is in at most one change. `unchanged_count` counts the other matched pairs."""

    changes: list[CommunityChange]
    unchanged_count: int


def compare_communities(
    before: Sequence[CommunitySnapshot], after: Sequence[CommunitySnapshot]
) -> ModelComparison:
    """Match communities by id, then by feature overlap."""
    old_by_id, new_by_id = {old.id: old for old in before}, {new.id: new for new in after}
    common_ids = [community_id for community_id in old_by_id if community_id in new_by_id]
    pairs = [(old_by_id.pop(common_id), new_by_id.pop(common_id)) for common_id in common_ids]
    merges, splits = _pop_unions(old_by_id, new_by_id), _pop_unions(new_by_id, old_by_id)
    changes = [CommunityChange("merged", parts, [whole]) for whole, parts in merges]
    changes += [CommunityChange("split", [whole], parts) for whole, parts in splits]
    unchanged_count = 0
    for old, new in pairs + _pop_successors(old_by_id, new_by_id):
        if kind := _classify_growth(old, new):
            changes.append(CommunityChange(kind, [old], [new]))
        else:
            unchanged_count += 1
    changes += [CommunityChange("ended", [old], []) for old in old_by_id.values()]
    changes += [CommunityChange("born", [], [new]) for new in new_by_id.values()]
    return ModelComparison(changes, unchanged_count)


def _pop_unions(
    parts: _CommunitiesById, wholes: _CommunitiesById
) -> list[tuple[CommunitySnapshot, list[CommunitySnapshot]]]:
    """Remove and return each of `wholes` that several `parts` mostly cover, with those parts."""
    parts_by_whole = defaultdict(list)
    for part, candidates in _find_overlaps(parts, wholes):
        matches = [whole for whole in candidates if _is_mostly_in(part.features, whole.features)]
        if matches:
            parts_by_whole[max(matches, key=partial(_compute_jaccard, part)).id].append(part)
    unions = []
    for community_id, contained in parts_by_whole.items():
        whole = wholes[community_id]
        overlaps = [part.features & whole.features for part in contained]
        covered = frozenset[str]().union(*overlaps)
        if len(covered) > max(map(len, overlaps)) and _is_mostly_in(whole.features, covered):
            unions.append((wholes.pop(community_id), [parts.pop(part.id) for part in contained]))
    return unions


def _pop_successors(
    old_by_id: _CommunitiesById, new_by_id: _CommunitiesById
) -> list[tuple[CommunitySnapshot, CommunitySnapshot]]:
    """Remove and return the pairs that reach MIN_SUCCESSOR_JACCARD, greedily by similarity."""
    candidates = [
        (old, new)
        for old, overlapping in _find_overlaps(old_by_id, new_by_id)
        for new in overlapping
        if _compute_jaccard(old, new) >= MIN_SUCCESSOR_JACCARD
    ]
    pairs = []
    for old, new in sorted(candidates, key=lambda pair: -_compute_jaccard(*pair)):
        if old.id in old_by_id and new.id in new_by_id:
            pairs.append((old_by_id.pop(old.id), new_by_id.pop(new.id)))
    return pairs


def _find_overlaps(
    queries: _CommunitiesById, targets_by_id: _CommunitiesById
) -> Iterator[tuple[CommunitySnapshot, list[CommunitySnapshot]]]:
    """Yield each query with up to MAX_CANDIDATES targets that share a feature, rarest first."""
    targets = list(targets_by_id.values())
    inverted_index = defaultdict(list)
    for index, target in enumerate(targets):
        for feature in target.features:
            inverted_index[feature].append(index)
    for query in queries.values():
        postings = sorted((inverted_index[feature] for feature in sorted(query.features)), key=len)
        indexes = set(islice(chain.from_iterable(postings), MAX_CANDIDATES))
        yield query, [targets[index] for index in sorted(indexes)]


def _is_mostly_in(part: frozenset[str], whole: frozenset[str]) -> bool:
    return 2 * len(part & whole) > len(part)


def _compute_jaccard(first: CommunitySnapshot, second: CommunitySnapshot) -> float:
    sizes = len(first.features & second.features), len(first.features), len(second.features)
    return float(compute_jaccard(*sizes))


def _classify_growth(old: CommunitySnapshot, new: CommunitySnapshot) -> ChangeKind | None:
    """Apply a two-proportion z-test to the shares."""
    low, high = sorted((old.share, new.share))
    if high <= low * MIN_GROWTH_RATIO:
        return None
    pooled = (old.size + new.size) / (old.unit_count + new.unit_count)
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / old.unit_count + 1 / new.unit_count))
    if high - low < MIN_Z_SCORE * standard_error:
        return None
    return "grew" if new.share > old.share else "shrank"
