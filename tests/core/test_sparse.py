"""Sparse operations, against dense and scipy results."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.sparse.csr import from_scipy, select_row_top_k, stack_rows
from coterie.core.sparse.products import (
    compute_gram_matrix,
    gather_weights,
    multiply_in_blocks,
    multiply_top_k,
)


def generate_counts(seed, shape):
    return np.random.default_rng(seed).integers(-4, 4, shape).clip(0).astype(np.float32)


@pytest.mark.parametrize("limit", [None, 1, 3, 50])
def test_row_top_k_keeps_the_largest_entries_and_breaks_ties_by_column(limit):
    counts = generate_counts(0, (30, 12))
    top_k = select_row_top_k(from_scipy(csr_array(counts)), limit)
    for row_index, row in enumerate(counts):
        expected = sorted(np.flatnonzero(row), key=lambda column: -row[column])[:limit]
        columns, weights = top_k.get_row(row_index)
        assert columns.tolist() == expected
        assert weights.tolist() == row[expected].tolist()


@pytest.mark.parametrize("budget", [1, 40, 10**6])
def test_a_product_in_blocks_equals_the_full_product(budget):
    left, right = generate_counts(1, (20, 9)), generate_counts(2, (9, 14))
    blocks = list(multiply_in_blocks(csr_array(left), csr_array(right), NO_PROGRESS, budget))
    assert (len(blocks) == 1) == (budget == 10**6)
    assert np.array_equal(stack_rows(blocks).to_scipy(14).toarray(), left @ right)


@pytest.mark.parametrize("limit", [1, 3, 10, 200])
def test_multiply_top_k_matches_the_top_k_of_the_full_product(limit):
    left, right = csr_array(generate_counts(3, (40, 6))), csr_array(generate_counts(4, (6, 90)))
    left.data[::5] = 0
    actual = multiply_top_k(left, right, limit, NO_PROGRESS)
    assert all(
        map(np.array_equal, actual, select_row_top_k(from_scipy(left @ right), limit), strict=True)
    )


def test_a_gram_matrix_is_the_lower_triangle_of_the_product():
    counts = generate_counts(5, (30, 12))
    unsorted = select_row_top_k(from_scipy(csr_array(counts))).to_scipy(12)
    assert np.array_equal(compute_gram_matrix(unsorted), np.tril(counts.T @ counts))


def test_gather_weights_matches_dense_indexing():
    counts, pattern = (
        generate_counts(6, (30, 12)),
        from_scipy(csr_array(generate_counts(7, (30, 12)))),
    )
    actual = gather_weights(csr_array(counts), pattern)
    assert np.array_equal(actual, counts[pattern.get_row_indexes(), pattern.columns])
