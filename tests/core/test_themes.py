import random
from itertools import combinations

import numpy as np
import pytest

from coterie.core.communities import themes
from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.sparse.csr import lists_to_csr


def find_theme_sets(cliques, is_eligible=None, **profiles):
    count = len(cliques)
    is_eligible = np.ones(count, np.bool_) if is_eligible is None else np.array(is_eligible)
    profiles = {name: lists_to_csr(sets) for name, sets in profiles.items()}
    size = np.arange(count, 0, -1)
    matrix = themes.find_themes(lists_to_csr(cliques), size, is_eligible, NO_PROGRESS, **profiles)
    return [set(matrix.get_row(theme)[0].tolist()) for theme in range(len(matrix.starts) - 1)]


def list_overlapping_cliques(first):
    return [list(clique) for clique in combinations(range(first, first + 5), 3)]


def test_overlapping_cliques_form_a_theme_and_a_bridge_is_in_two():
    theme_sets = find_theme_sets(
        [
            *list_overlapping_cliques(0),
            *list_overlapping_cliques(10),
            *list_overlapping_cliques(20),
            [0, 1, 10, 11],
        ]
    )
    assert theme_sets == [{*range(10), 30}, {*range(10, 20), 30}, set(range(20, 30))]


@pytest.mark.parametrize("profile_name", ["profiles", "topic_profiles"])
@pytest.mark.parametrize("seeds", [themes.MAX_SEED_CLIQUES, 20])
def test_disjoint_cliques_are_grouped_by_member_profiles(profile_name, seeds, monkeypatch):
    monkeypatch.setattr(themes, "MAX_SEED_CLIQUES", seeds)
    monkeypatch.setattr(themes, "CLIQUES_PER_BLOCK", 7)
    cliques = [[2 * n, 2 * n + 1] for n in range(36)]
    theme_sets = find_theme_sets(cliques, **{profile_name: [[n // 9, 99] for n in range(36)]})
    assert theme_sets == [set(range(first, first + 9)) for first in range(0, 36, 9)]


def test_unrelated_cliques_are_distributed_evenly(monkeypatch):
    monkeypatch.setattr(themes, "MAX_SEED_CLIQUES", 100)
    theme_sets = find_theme_sets([[2 * n, 2 * n + 1] for n in range(600)])
    assert len(theme_sets) == themes.MAX_THEMES
    assert sorted(clique for theme in theme_sets for clique in theme) == list(range(600))
    assert max(map(len, theme_sets)) < 30


@pytest.mark.parametrize("seed", range(8))
def test_themes_cover_exactly_the_eligible_cliques_deterministically(seed):
    generator = random.Random(seed)
    cliques = [
        generator.sample(range(300), generator.randint(2, 5)) for _ in range(1 + 3 * seed**2)
    ]
    is_eligible = [generator.random() < 0.8 for _ in cliques]
    theme_sets = find_theme_sets(cliques, is_eligible)
    assert set().union(*theme_sets) == set(np.flatnonzero(is_eligible).tolist())
    assert len(theme_sets) <= themes.MAX_THEMES
    assert theme_sets == find_theme_sets(cliques, is_eligible)
