"""Item-to-item signals from co-occurrence, text, random walks and transitions."""

from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core.model.schema import Model
from coterie.core.preprocessing.order import sum_pair_counts
from coterie.core.ranking.signals.interactions import Interactions, UsageData
from coterie.core.sparse.csr import CsrMatrix, select_row_top_k, stack_rows
from coterie.core.sparse.products import ProductOperands, prepare_product, sum_products_top_k

SIGNAL_TOP_K = 100
RP3_BETA = 0.5
# Added to each item's transition count, since the transitions of a rare item are unreliable.
PSEUDO_COUNT = 5.0
# Below this, transitions reflect only row order or chance.
MIN_RECENCY_EXPONENT = 0.05


def get_cooccurrence(model: Model) -> CsrMatrix:
    return model.neighbours.slice_rows(slice(0, len(model.item_ids)))


def scale_text_similarity(model: Model) -> CsrMatrix:
    """Scale down rows of cosines that sum to more than 1, the row sum of the other signals."""
    return model.text_neighbours.scale_rows(1 / model.text_neighbours.sum_rows().clip(1))


def compute_transitions(usage: UsageData, backward: bool = False) -> CsrMatrix | None:
    """Estimate the probability that an item directly follows each item, or precedes it."""
    if usage.order.recency_exponent < MIN_RECENCY_EXPONENT:
        return None
    scale = min(usage.order.recency_exponent, 1.0)
    blocks = sum_pair_counts(usage.order.transition_counts, usage.progress, backward)
    rows = (block.scale_rows(scale / (block.sum_rows() + PSEUDO_COUNT)) for _, block in blocks)
    return stack_rows(select_row_top_k(block, SIGNAL_TOP_K) for block in rows)


def compute_rp3beta(usage: UsageData) -> CsrMatrix:
    """Compute RP3beta: item-visitor-item random walk probabilities, discounted by popularity."""
    ease_parameters = usage.parameters["session_ease"]
    half_life = ease_parameters.half_life if ease_parameters else np.inf
    degrees = usage.visitors.map_reduce(_sum_decayed_weights, add, half_life)
    operands = usage.visitors.map(_prepare_walk, half_life, degrees.clip(1e-30) ** -RP3_BETA)
    return sum_products_top_k(operands, SIGNAL_TOP_K, usage.progress).drop_diagonal().normalise_l1()


def _sum_decayed_weights(interactions: Interactions, half_life: float) -> NDArray[Any]:
    matrix = interactions.apply_decay(half_life)
    return np.bincount(matrix.columns, matrix.weights, minlength=interactions.item_count)


def _prepare_walk(
    interactions: Interactions, half_life: float, discounts: NDArray[np.float64]
) -> ProductOperands:
    matrix, item_count = interactions.apply_decay(half_life), interactions.item_count
    by_item = matrix.scale_rows(1 / np.diff(matrix.starts).clip(1)).to_scipy(item_count).T.tocsr()
    discounted = (matrix.weights * discounts[matrix.columns]).astype(np.float32)
    return prepare_product(by_item, matrix._replace(weights=discounted).to_scipy(item_count))
