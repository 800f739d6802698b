import csv
from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array

from coterie.core.communities.cobweb import cut, fitting
from coterie.core.communities.cobweb.clustering import cluster_units
from coterie.core.communities.cobweb.descent import classify_unit
from coterie.core.communities.cobweb.fitting import MAX_CHILDREN
from coterie.core.communities.cobweb.tree import ROOT, get_children
from coterie.core.communities.method import EMPTY_HIERARCHY
from coterie.core.model.recipe import BuildError
from coterie.core.runtime.progress import NO_PROGRESS, Progress
from coterie.core.sparse.csr import build_indicator_matrix
from tests.core.test_cobweb_operators import compute_expected_matches, compute_reference_utility


def sort_rows(units, labels=None):
    order = np.lexsort(units.T)
    return units[order] if labels is None else (units[order], np.asarray(labels)[order])


def run_cobweb(units, level=None, alpha=None, progress=NO_PROGRESS):
    return cluster_units(csr_array(units), level, alpha, units.shape[1], progress)


def generate_planted_units(
    groups, usage_probability=0.5, group_size=10, unit_count=2000, noise=0.01, seed=0
):
    """Return units and labels: unequal groups with disjoint features, plus 5 common features."""
    generator = np.random.default_rng(seed)
    shares = np.linspace(1, 3, groups)
    labels = generator.choice(groups, unit_count, p=shares / shares.sum())
    probabilities = np.where(
        np.arange(groups * group_size) // group_size == labels[:, None], usage_probability, noise
    )
    probabilities = np.column_stack([probabilities, np.full((unit_count, 5), 0.1)])
    return sort_rows(generator.random(probabilities.shape) < probabilities, labels)


def read_one_hot(path, label_column, header=False):
    """Return one-hot encoded rows and their labels."""
    table = np.array([row for row in csv.reader(path.read_text().splitlines()) if row][header:])
    attributes = np.delete(table, label_column, axis=1).T
    units = np.column_stack([values[:, None] == np.unique(values) for values in attributes])
    return sort_rows(units, table[:, label_column])


def get_membership(result):
    members = result.unit_nodes == np.arange(len(result.parent))[:, None]
    for node in np.flatnonzero(result.parent >= 0)[::-1]:
        members[result.parent[node]] |= members[node]
    return members


def compute_best_jaccards(members, labels):
    groups = [labels == label for label in np.unique(labels)]
    return [((members & group).sum(1) / (members | group).sum(1)).max() for group in groups]


def test_the_top_split_recovers_the_parties(public_data):
    units, parties = read_one_hot(public_data / "concepts/house-votes-84.data", 0, header=True)
    members = get_membership(run_cobweb(units, level=1))
    assert len(members) <= 3
    assert (
        sum(max(Counter(parties[is_member]).values()) for is_member in members) / len(units) > 0.85
    )


def test_the_hierarchy_recovers_the_soybean_diseases_in_most_orders(public_data, monkeypatch):
    units, diseases = read_one_hot(public_data / "concepts/soybean-small.data", -1)
    matches = []
    for seed in range(20):
        monkeypatch.setattr(fitting, "SEED", seed)
        matches.append(compute_best_jaccards(get_membership(run_cobweb(units, level=3)), diseases))
    assert matches.count([1, 1, 1, 1]) > 10
    assert np.mean(matches) > 0.95


@pytest.mark.parametrize(("groups", "jaccard"), [(2, 0.95), (5, 0.9), (12, 0.9), (25, 0.85)])
def test_the_automatic_cut_recovers_planted_groups(groups, jaccard):
    units, labels = generate_planted_units(groups)
    result = run_cobweb(units)
    assert np.mean(compute_best_jaccards(get_membership(result)[result.in_cut], labels)) > jaccard
    assert result.in_cut.sum() <= 1.25 * groups
    for label in range(groups):
        node = np.bincount(result.unit_nodes[labels == label]).argmax()
        assert set(result.features.get_row(node)[0][:10] // 10) == {label}


def test_the_automatic_cut_expands_nodes_up_to_its_size_limit(monkeypatch):
    generator = np.random.default_rng(0)
    labels = generator.integers(6, size=900)
    in_group = np.arange(36) // 6 == labels[:, None]
    family = np.arange(40) // 20 == labels[:, None] // 3
    probabilities = np.where(np.column_stack([in_group, family]), 0.8, 0.01)
    units, labels = sort_rows(generator.random(probabilities.shape) < probabilities, labels)
    result = run_cobweb(units)
    assert (result.parent < 0).sum() == 2
    assert min(compute_best_jaccards(get_membership(result)[result.in_cut], labels)) > 0.9
    monkeypatch.setattr(cut, "MAX_AUTO_CUT_NODES", 4)
    assert run_cobweb(units).in_cut.sum() == 4


def test_the_automatic_cut_expands_a_large_poorly_described_node():
    units = np.random.default_rng(0).random((5000, 300)) < 0.25 / np.arange(1, 301)
    units = sort_rows(units)
    top, result = run_cobweb(units, level=1), run_cobweb(units)
    assert result.size[result.in_cut].max() < 0.8 * top.size.max()


@pytest.mark.parametrize("level", [1, 2, 3, None])
def test_node_statistics_match_their_members(level):
    units, _ = generate_planted_units(3, unit_count=200)
    result = run_cobweb(units, level, alpha=0.0513)
    assert (result.parent < np.arange(len(result.parent))).all()
    assert result.in_cut[result.unit_nodes].all()
    for node, is_member in enumerate(get_membership(result)):
        assert result.size[node] == is_member.sum()
        match_gain = compute_expected_matches(units[is_member]) - compute_expected_matches(units)
        assert result.utility[node] == pytest.approx(is_member.mean() * match_gain, rel=1e-5)
        increase = units[is_member].mean(0) ** 2 - units.mean(0) ** 2
        features, weights = result.features.get_row(node)
        assert set(features) == set(np.flatnonzero(increase > 0.0513))
        assert weights == pytest.approx(np.sort(increase[features])[::-1])


def test_identical_units_share_a_leaf_at_any_level():
    units = np.repeat(np.array([[0, 0, 0], [1, 1, 0], [0, 0, 1]], bool), [500, 300, 200], axis=0)
    result = run_cobweb(units, level=10**9)
    assert result.size[result.unit_nodes].tolist() == [500] * 500 + [300] * 300 + [200] * 200
    assert len(result.parent) <= 4
    assert not len(result.features.get_row(result.unit_nodes[0])[0])
    assert (result.quality.count, result.quality.mean_size) == (2, 1.5)


def test_the_automatic_alpha_is_optimal_and_reproducible():
    units, _ = generate_planted_units(4, unit_count=500)
    result = run_cobweb(units, level=2)
    alphas = [point.threshold for point in result.curve]
    assert alphas == sorted(alphas, reverse=True)
    assert result.quality.harmonic_mean == max(point.harmonic_mean for point in result.curve)
    assert result.quality.harmonic_mean > max(
        result.curve[0].harmonic_mean, result.curve[-1].harmonic_mean
    )
    assert run_cobweb(units, 2, result.alpha).quality == result.quality
    assert run_cobweb(units, 2, 1.0).quality.count == 0


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (3, 0), (3, 4)])
@pytest.mark.parametrize("level", [None, 2])
def test_units_without_features_give_no_community(shape, level):
    result = run_cobweb(np.zeros(shape, bool), level)
    assert result.size.sum() == len(result.unit_nodes) == shape[0]
    assert result.quality.count == 0
    assert classify_unit(result.hierarchy, np.array([0], np.int32)) == -1


def test_a_level_over_the_node_limit_suggests_a_feasible_one(monkeypatch):
    units, _ = generate_planted_units(3, unit_count=300)
    monkeypatch.setattr(cut, "MAX_NODES", len(run_cobweb(units, level=2).parent))
    with pytest.raises(BuildError, match="Level 2 fits"):
        run_cobweb(units, level=5)


def test_batching_reports_progress_and_preserves_the_result(monkeypatch):
    units, _ = generate_planted_units(3, unit_count=300)
    unbatched, reports = run_cobweb(units, level=4), []
    monkeypatch.setattr(fitting, "LOOKUPS_PER_BATCH", 1)
    batched = run_cobweb(
        units, level=4, progress=Progress(lambda _, fraction: reports.append(fraction))
    )
    assert np.array_equal(unbatched.unit_nodes, batched.unit_nodes)
    assert reports == sorted(reports)
    assert len(reports) > len(np.unique(units, axis=0))


def test_a_new_unit_descends_by_category_utility():
    units, _ = generate_planted_units(3, unit_count=150)
    result = run_cobweb(units, level=2)
    hierarchy, members = result.hierarchy, get_membership(result)
    for unit in generate_planted_units(3, unit_count=40, seed=1)[0]:
        node = -1
        while children := np.flatnonzero(result.parent == node).tolist():
            partitions = {child: units[members[child]] for child in children}
            candidates = [
                partitions | {host: np.vstack([partitions[host], unit])} for host in children
            ]
            node = children[
                np.argmax(
                    [
                        compute_reference_utility(list(partition.values()))
                        for partition in candidates
                    ]
                )
            ]
        assert classify_unit(hierarchy, np.flatnonzero(unit).astype(np.int32)) == node


def test_descent_ignores_unknown_features():
    units = np.pad(generate_planted_units(3, unit_count=150)[0], [(0, 0), (0, 20)])
    hierarchy, unknown = run_cobweb(units, level=3).hierarchy, [-1, *range(35, 70)]
    for feature in range(35):
        expected = classify_unit(hierarchy, np.array([feature], np.int32))
        assert classify_unit(hierarchy, np.array([feature, *unknown], np.int32)) == expected >= 0
    assert classify_unit(hierarchy, np.array(unknown, np.int32)) == -1
    assert classify_unit(EMPTY_HIERARCHY, np.array([0], np.int32)) == -1


def test_disjoint_units_keep_the_child_count_bounded():
    generator = np.random.default_rng(0)
    rare = 1 + generator.integers(20_000, size=(3000, 2))
    common = np.where(np.arange(3000) % 2, 0, rare[:, 0])
    features = np.column_stack([common, rare]).ravel()
    tree, _ = fitting.fit_tree(
        build_indicator_matrix(np.arange(3000).repeat(3), features, (3000, 20_001)), NO_PROGRESS
    )
    nodes, widths = get_children(tree, ROOT), []
    for node in nodes:
        nodes += (children := get_children(tree, node))
        widths.append(len(children))
    assert widths.count(0) == 3000
    assert MAX_CHILDREN <= max(widths) < 2 * MAX_CHILDREN
