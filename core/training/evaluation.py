"""Ranking metrics on held-out cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.core.communities.assignment.matching import NO_FEATURES, VisitorFeatures
from coterie.core.ranking.holdout import HoldoutCase
from coterie.core.ranking.recommend import recommend_items
from coterie.core.ranking.retrieval import Strategy
from coterie.core.serving.serving_model import ServingModel

METRIC_TOP_K = 10
MIN_TEST_CASES = 20
_DCG_DISCOUNTS = 1 / np.log2(np.arange(METRIC_TOP_K) + 2)


def evaluate_model(model: ServingModel, cases: Sequence[HoldoutCase]) -> dict[str, Any] | None:
    """Return each strategy's NDCG, hit rate and catalogue coverage, or None with too few cases."""

    def compute_metrics(
        strategy: Strategy, visitor: VisitorFeatures | None = None
    ) -> dict[str, float]:
        ndcg_sum, hit_count, covered = 0.0, 0, set[int]()
        for history, targets in cases:
            ranking = recommend_items(
                model, visitor or history, history.items, strategy, METRIC_TOP_K
            )
            expected = set(targets.tolist())
            ranks = [rank for rank, item in enumerate(ranking.items) if item in expected]
            ndcg_sum += float(_DCG_DISCOUNTS[ranks].sum() / _DCG_DISCOUNTS[: len(expected)].sum())
            hit_count += bool(ranks)
            covered.update(ranking.items)
        return {
            "ndcg": round(ndcg_sum / len(cases), 4),
            "hit_rate": round(hit_count / len(cases), 4),
            "coverage": round(len(covered) / len(model.model.item_ids), 4),
        }

    if len(cases) < MIN_TEST_CASES:
        return None
    return {
        "cases": len(cases),
        "blend": compute_metrics("blend"),
        "community": compute_metrics("community"),
        "popularity": compute_metrics("community", VisitorFeatures(NO_FEATURES)),
    }
