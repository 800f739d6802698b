"""Each COBWEB operator choice, checked against the textbook definition of category utility."""

from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array

from coterie.core.communities.cobweb.fitting import (
    CREATE,
    INSERT,
    MERGE,
    SPLIT,
    UnitRow,
    apply_operator,
    choose_operator,
    deduplicate_rows,
    fit_tree,
    update_child_overlaps,
)
from coterie.core.communities.cobweb.tree import (
    NULL,
    ROOT,
    ROW,
    create_tree,
    ensure_capacity,
    get_children,
)
from coterie.core.runtime.progress import NO_PROGRESS


def compute_expected_matches(units):
    frequencies = units.mean(axis=0)
    return (frequencies**2 + (1 - frequencies) ** 2).sum()


def compute_reference_utility(clusters):
    all_units = np.vstack(clusters)
    baseline = compute_expected_matches(all_units)
    return np.mean(
        [
            len(cluster) / len(all_units) * (compute_expected_matches(cluster) - baseline)
            for cluster in clusters
        ]
    )


def list_subtree_rows(tree, node):
    if tree.nodes[node, ROW] != NULL:
        return [tree.nodes[node, ROW]]
    return [row for child in get_children(tree, node) for row in list_subtree_rows(tree, child)]


def to_nested_lists(tree, node=ROOT):
    return [to_nested_lists(tree, child) for child in get_children(tree, node)] or tree.nodes[
        node, ROW
    ]


def check_choice(tree, node, row_units, new_units, operator, best, second):
    def group_by_child(parent):
        subtree_rows = {
            child: list_subtree_rows(tree, child) for child in get_children(tree, parent)
        }
        return {
            child: np.vstack([row_units[row] for row in subtree_rows[child]])
            for child in subtree_rows
        }

    def compute_insertion_utility(clusters, target):
        return compute_reference_utility(
            list((clusters | {target: np.vstack([clusters[target], new_units])}).values())
        )

    clusters = group_by_child(node)
    if len(clusters) < 2:
        assert operator == CREATE
        return
    inserted = {target: compute_insertion_utility(clusters, target) for target in clusters}
    assert [inserted[best], inserted[second]] == pytest.approx(sorted(inserted.values())[:-3:-1])
    utility = {
        INSERT: inserted[best],
        CREATE: compute_reference_utility([*clusters.values(), new_units]),
    }
    other_clusters = {child: cluster for child, cluster in clusters.items() if child != best}
    if len(clusters) > 2:
        utility[MERGE] = compute_insertion_utility(
            other_clusters | {second: np.vstack([clusters[best], clusters[second]])}, second
        )
    if promoted := group_by_child(best):
        utility[SPLIT] = max(
            compute_insertion_utility(other_clusters | promoted, target) for target in promoted
        )
    assert utility[operator] == pytest.approx(max(utility.values()), abs=1e-12)


@pytest.mark.parametrize(
    ("unit_count", "width", "density"),
    [(200, 7, 0.3), (90, 24, 0.4), (70, 300, 0.02), (60, 60, 0.03)],
)
def test_every_choice_has_the_best_category_utility(unit_count, width, density):
    units = np.random.default_rng(width).random((unit_count, width)) < density
    units = units[np.lexsort(units.T)]
    rows, multiplicities, unit_rows = deduplicate_rows(csr_array(units))
    row_units = [units[unit_rows == row] for row in range(len(multiplicities))]
    tree, operator_counts = create_tree(width, 0, 0), Counter()
    for row, new_units in enumerate(row_units):
        unit, node = UnitRow(row, rows.get_row(row)[0], multiplicities[row]), ROOT
        update_child_overlaps(tree, node, unit.features)
        while node != NULL:
            tree = ensure_capacity(tree)
            choice = choose_operator(tree, node, unit)
            check_choice(tree, node, row_units, new_units, *choice)
            operator_counts[choice[0]] += 1
            node = apply_operator(tree, node, unit, *choice)
    assert set(operator_counts) == {INSERT, CREATE, MERGE, SPLIT}
    assert sorted(list_subtree_rows(tree, ROOT)) == list(range(len(np.unique(units, axis=0))))
    # The steps above ran as plain Python. The compiled kernel must build the same tree.
    assert to_nested_lists(fit_tree(csr_array(units), NO_PROGRESS)[0]) == to_nested_lists(tree)
