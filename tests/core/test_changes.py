import random
from collections import Counter

import numpy as np
import pytest

from coterie.core.analysis.changes import CommunitySnapshot, compare_communities
from coterie.core.communities.succession import (
    compute_row_jaccard,
    find_successors,
    include_descendants,
)
from coterie.core.sparse.csr import lists_to_csr


def make_communities(*names, size=100, units=1000):
    return [
        CommunitySnapshot(n, name, frozenset(name), size, units) for n, name in enumerate(names)
    ]


def summarise_changes(before, after):
    return {
        (
            kind,
            " ".join(community.id for community in old),
            " ".join(community.id for community in new),
        )
        for kind, old, new in compare_communities(before, after).changes
    }


def test_planted_changes_are_classified():
    before = make_communities("ab", "cd", "ef", "ghijkl", "mn", "opq")
    after = make_communities("ab", "cdef", "ghi", "jkl", "yz", "opqr")
    assert summarise_changes(before, after) == {
        ("merged", "cd ef", "cdef"),
        ("split", "ghijkl", "ghi jkl"),
        ("ended", "mn", ""),
        ("born", "", "yz"),
    }
    assert compare_communities(before, after).unchanged_count == 2


def test_small_parts_do_not_make_a_merger():
    kinds = Counter(
        kind
        for kind, *_ in summarise_changes(
            make_communities("ab", "cd"), make_communities("abcdefghij")
        )
    )
    assert kinds == {"ended": 2, "born": 1}


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ((100, 1000), (200, 1000), ["grew"]),
        ((100, 1000), (150, 3000), ["shrank"]),
        ((100, 1000), (300, 3000), []),
        ((3, 1000), (9, 1000), []),
        ((100_000, 10**6), (110_000, 10**6), []),
        ((5, 5), (9, 9), []),
    ],
)
@pytest.mark.parametrize("successor", ["abc", "abcd"])
def test_growth_requires_a_significant_change_of_share(old, new, kinds, successor):
    before = make_communities("abc", size=old[0], units=old[1])
    after = make_communities(successor, size=new[0], units=new[1])
    assert [change.kind for change in compare_communities(before, after).changes] == kinds


def test_a_universal_feature_does_not_prevent_matching():
    def make_hub_communities(*extra_features):
        sets = (frozenset({"hub", f"a{n}", f"b{n}", *extra_features}) for n in range(1000))
        return [
            CommunitySnapshot(n, f"{n}{extra_features}", features, 5, 100)
            for n, features in enumerate(sets)
        ]

    assert compare_communities(make_hub_communities(), make_hub_communities("new")) == ([], 1000)


@pytest.mark.parametrize("seed", range(20))
def test_every_community_is_accounted_for_once(seed):
    generator = random.Random(seed)

    def draw_communities():
        sets = (generator.sample("abcdefghijkl", generator.randint(2, 6)) for _ in range(30))
        return make_communities(*sorted({"".join(sorted(features)) for features in sets}))

    before, after = draw_communities(), draw_communities()
    changes, unchanged_count = compare_communities(before, after)
    for side, communities in ("before", before), ("after", after):
        changed_ids = [community.id for change in changes for community in getattr(change, side)]
        assert len(changed_ids) == len(set(changed_ids)) == len(communities) - unchanged_count


def test_successors_need_half_overlap_and_exclude_ancestors_of_the_best():
    features = lists_to_csr([[0, 1], [0, 1, 2, 3, 4], [1, 2, 3], [3, 4, 5], []])
    parent = np.array([-1, 0, -1, 1, 0], np.int32)
    assert find_successors(features, parent, np.arange(6) < 4, 4) == [1, 2]
    assert include_descendants(parent, [0]) == [0, 1, 3, 4]


def test_jaccard_counts_features_that_the_model_lacks_and_is_zero_for_empty_sets():
    features = lists_to_csr([[0, 1], [2], []])
    assert compute_row_jaccard(features, np.arange(3) < 2, 4).tolist() == [0.5, 0, 0]
    assert compute_row_jaccard(features, np.zeros(3, bool), 0).tolist() == [0, 0, 0]
