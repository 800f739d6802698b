from itertools import combinations

import numpy as np
import pytest

from coterie.core.analysis.layout import lay_out_boxes, pack_discs, select_top_edges


@pytest.mark.parametrize("box_count", [1, 2, 7, 30])
def test_boxes_neither_overlap_nor_leave_the_drawing(box_count):
    generator = np.random.default_rng(box_count)
    sizes = generator.uniform(30, 260, (box_count, 2))
    edges = select_top_edges(generator.random((box_count, box_count)), 2)
    centres = lay_out_boxes(sizes, edges, 800)
    low, high = centres - sizes / 2, centres + sizes / 2
    assert low.min() > -1e-6
    assert high[:, 0].max() <= 800
    for first, second in combinations(range(box_count), 2):
        assert (
            np.minimum(high[first], high[second]) - np.maximum(low[first], low[second])
        ).min() < 1e-6
    assert np.array_equal(centres, lay_out_boxes(sizes, edges, 800))


def test_linked_boxes_lie_closer_than_others():
    group = np.arange(20) % 4
    same_group = np.equal.outer(group, group)
    centres = lay_out_boxes(np.full((20, 2), 80.0), select_top_edges(same_group * 1.0, 4), 1000)
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    assert distances[same_group & (distances > 0)].mean() < 0.6 * distances[~same_group].mean()


@pytest.mark.parametrize("radii", [[2], [20, 20], [24, 2, 2], [2] * 60, list(range(24, 1, -1))])
def test_discs_are_packed_tightly_inside_the_enclosing_radius(radii):
    centres, enclosing_radius = pack_discs(radii)
    assert (np.linalg.norm(centres, axis=1) + radii).max() <= enclosing_radius
    for first, second in combinations(range(len(radii)), 2):
        assert np.linalg.norm(centres[first] - centres[second]) > radii[first] + radii[second]
    assert enclosing_radius < 2.5 * np.linalg.norm(radii)


def test_each_node_keeps_only_its_heaviest_positive_edge():
    overlap = np.array([[1, 0.9, 0.2, 0], [0.9, 1, 0.5, 0], [0.2, 0.5, 1, 0], [0, 0, 0, 1]])
    assert select_top_edges(overlap, 1) == [(0, 1, 0.9), (1, 2, 0.5)]
