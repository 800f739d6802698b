"""Profiles: the interests that users declare (Paliouras et al., section 5.1)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import or_

import numpy as np
from scipy.sparse import csr_array

from coterie.core.model.schema import TopicTree
from coterie.core.preprocessing.units import (
    UnitDataset,
    Units,
    build_unit_dataset,
    build_user_units,
)
from coterie.core.runtime.arrays import Indexes, Integers, Mask
from coterie.core.runtime.partitions import PartitionedDataset, get_partition, to_partitioned
from coterie.core.sparse.csr import CsrMatrix, build_indicator_matrix, lists_to_csr
from coterie.core.topics.tree import get_topic_paths

PATH_SEPARATOR = " > "


@dataclass(frozen=True)
class UserProfiles:
    """Parallel arrays of declarations. `user` has visitor keys; `interest` indexes `names`."""

    user: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    interest: Indexes = field(default_factory=lambda: np.empty(0, np.int32))
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Interests:
    """The servable interests, sorted by name, and each profile's row of them.

    `components` gives the item and topic features that each interest names. `private_count` counts
    the interests dropped because only one user declared them.
    """

    names: list[str]
    components: CsrMatrix
    user_counts: Integers
    profile_matrix: csr_array
    user_keys: Integers
    private_count: int


class InterestResolver:
    """Resolves an interest to an item by id, and to a topic by path or unique label."""

    def __init__(self, item_indexes: Mapping[str, int], topics: TopicTree) -> None:
        by_path, by_label = defaultdict(list), defaultdict(list)
        for feature, path in enumerate(get_topic_paths(topics), len(item_indexes)):
            by_path[_normalise_topic_name(PATH_SEPARATOR.join(path))].append(feature)
            by_label[_normalise_topic_name(path[-1])].append(feature)
        unique = {label: features for label, features in by_label.items() if len(features) == 1}
        self._item_indexes, self._topics_by_name = item_indexes, unique | by_path

    def resolve_interest(self, interest: str) -> tuple[int, ...]:
        """Return the features that `interest` names, the item first. Free text names none."""
        item = self._item_indexes.get(interest)
        topics = self._topics_by_name.get(_normalise_topic_name(interest), ())
        return (*topics,) if item is None else (item, *topics)


def _normalise_topic_name(name: str) -> str:
    return ">".join(part.strip() for part in name.casefold().split(">"))


def find_interests(
    profiles: UserProfiles, item_ids: list[str], in_catalogue: Mask, topics: TopicTree
) -> Interests:
    """Merge the spellings that name the same features, under the most frequent spelling.

    Free text can identify its author, so it is servable only if two users declare it.
    """
    resolver = InterestResolver({item: index for index, item in enumerate(item_ids)}, topics)
    spelling_counts = np.bincount(profiles.interest, minlength=len(profiles.names)).tolist()
    names: list[str] = []
    components: list[tuple[int, ...]] = []
    interest_indexes: dict[str | tuple[int, ...], int] = {}
    canonical = np.zeros(len(spelling_counts), np.int32)
    spellings = np.flatnonzero(spelling_counts).tolist()
    for spelling in sorted(
        spellings, key=lambda index: (-spelling_counts[index], profiles.names[index])
    ):
        name = profiles.names[spelling]
        features = resolver.resolve_interest(name)
        canonical[spelling] = interest_indexes.setdefault(features or name, len(names))
        if canonical[spelling] == len(names):
            names.append(name)
            components.append(features)

    user_keys, user = np.unique(profiles.user, return_inverse=True)
    profile_matrix = build_indicator_matrix(
        user, canonical[profiles.interest], (len(user_keys), len(names))
    )
    user_counts = np.bincount(profile_matrix.indices, minlength=len(names))
    is_public = np.concatenate([in_catalogue, np.ones(len(topics.ids), np.bool_)])
    servable = [
        index
        for index in range(len(names))
        if user_counts[index] > 1 or is_public[[*components[index]]].any()
    ]
    servable.sort(key=names.__getitem__)
    return Interests(
        names=[names[index] for index in servable],
        components=lists_to_csr([components[index] for index in servable]),
        user_counts=user_counts[servable],
        profile_matrix=profile_matrix[:, np.array(servable, np.int64)].sorted_indices(),
        user_keys=user_keys,
        private_count=len(names) - len(servable),
    )


def build_profile_units(interests: Interests, users: PartitionedDataset[Units]) -> UnitDataset:
    """Return each profile as a set of interests, with the items that its user has used.

    A profile goes to its user's partition or, without events, to the one with the highest key.
    """
    max_key = max(users.map_collect(_get_max_key))
    if not max_key:
        users = to_partitioned(users.map_collect(get_partition)[0])
    keys = interests.user_keys
    has_no_events = ~users.map_reduce(_has_user_keys, or_, keys)
    partitions = users.map(
        _build_partition_units, interests.profile_matrix, keys, has_no_events, max_key
    )
    return build_unit_dataset(partitions, interests.private_count)


def _get_max_key(users: Units) -> int:
    return int(users.visitor_keys.max(initial=0))


def _has_user_keys(users: Units, keys: Integers) -> Mask:
    return np.isin(keys, users.visitor_keys)


def _build_partition_units(
    users: Units, profile_matrix: csr_array, keys: Integers, has_no_events: Mask, max_key: int
) -> Units:
    rows = np.flatnonzero(
        _has_user_keys(users, keys) | has_no_events & (_get_max_key(users) == max_key)
    )
    _, profile, unit = np.intersect1d(
        keys[rows], users.visitor_keys[users.visitor], True, return_indices=True
    )
    items = build_indicator_matrix(profile, unit, (len(rows), len(users.visitor))) @ users.items
    return build_user_units(profile_matrix[rows], items, np.arange(len(rows)), keys[rows])
