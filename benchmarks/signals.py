"""Signal ablation: NDCG@10 on the public tasks with each signal excluded from the blend.

Each site is built once. Its weights are then refitted on the same validation cases without one
signal's columns. That signal still contributes to candidate retrieval.
"""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import DATA_SETS, read_cases
from benchmarks.measure import compute_ndcg, get_dataset_directory, print_table
from benchmarks.sites import copy_site
from coterie.core.ranking.recommend import recommend_items
from coterie.core.ranking.signals import registry
from coterie.core.runtime.arrays import Floats
from coterie.core.serving.serving_model import ServingModel
from coterie.core.training import reranker
from coterie.service import sites
from coterie.service.model_cache.cache import ModelCache
from coterie.service.recommendation.visitors import Visitor, load_visitor
from coterie.service.training import builds
from coterie.service.worker import dispatch
from coterie.storage.backends.database import Database
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories.sites import Site

_EXCLUDED_COLUMNS = {
    "nothing": [],
    **{name: [f"{name}.*"] for name in registry.PAIR_SIGNAL_NAMES},
    "communities": ["community"],
    "popularity": ["popularity.*"],
    "max pooling": ["*.max"],
    "decayed and last pooling": ["*.decayed", "*.last"],
}


def _rebuild_site(db: Database) -> Site:
    builds.enqueue_build(sites.get_site(db, "default"), {"activate": True})
    dispatch.run_next_job(db)
    return sites.get_site(db, "default")


def _evaluate_weights(
    serving_model: ServingModel, weights: Floats, cases: Sequence[tuple[Visitor, list[str]]]
) -> float:
    refitted = serving_model.scoring.ranker._replace(weights=weights)
    serving_model = serving_model._replace(scoring=serving_model.scoring._replace(ranker=refitted))
    ids = serving_model.model.item_ids
    return fmean(
        compute_ndcg(
            [
                ids[i]
                for i in recommend_items(
                    serving_model, visitor.features, visitor.seen_items, "blend", 10
                ).items
            ],
            expected,
        )
        for visitor, expected in cases
    )


def _evaluate_tasks(db: Database, directory: Path) -> Iterator[tuple[str, list[float]]]:
    with patch.object(reranker, "fit_blend_weights", wraps=reranker.fit_blend_weights) as fits:
        site = _rebuild_site(db)
    snapshot = ModelCache().get_snapshot(site)
    for kind, fit in zip(("session", "user"), fits.call_args_list, strict=False):
        cases = [
            (load_visitor(site, snapshot, **visitor), expected)
            for visitor, expected in read_cases(directory, kind)
        ]
        if not cases:
            continue
        examples, usable, candidate_count = fit.args
        scores = [_evaluate_weights(snapshot.serving_model, registry.UNFITTED_WEIGHTS, cases)]
        for patterns in _EXCLUDED_COLUMNS.values():
            columns = np.array(
                [any(fnmatch(name, pattern) for pattern in patterns) for name in registry.COLUMNS]
            )
            weights = reranker.fit_blend_weights(examples, usable & ~columns, candidate_count)
            scores.append(
                _evaluate_weights(snapshot.serving_model, np.stack([weights, weights]), cases)
            )
        yield f"{directory.name}, {kind}s", scores


def main() -> None:
    tasks: dict[str, list[float]] = {}
    for name in DATA_SETS:
        with copy_site(name) as data_directory:
            tasks.update(
                _evaluate_tasks(open_database(data_directory), get_dataset_directory() / name)
            )
    rows = zip(["all fitted weights", *_EXCLUDED_COLUMNS], *tasks.values(), strict=True)
    print_table(["Without", *tasks], [[name, *(f"{x:.3f}" for x in row)] for name, *row in rows])


if __name__ == "__main__":
    main()
