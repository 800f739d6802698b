"""Computation of the registered signals, and their merging into a ranker's neighbour table."""

import numpy as np

from coterie.core.model.schema import Model, Ranker
from coterie.core.preprocessing.support import find_supported_links
from coterie.core.ranking.signals import registry
from coterie.core.ranking.signals.interactions import UsageData
from coterie.core.ranking.signals.registry import ITEM_SIGNALS, PAIR_SIGNALS, UNFITTED_WEIGHTS
from coterie.core.runtime.arrays import Floats
from coterie.core.sparse.csr import CsrMatrix, from_scipy, select_row_top_k, stack_rows
from coterie.core.sparse.products import gather_weights

# The HEAD_ITEM_COUNT most popular items keep HEAD_TOP_K neighbours, and the others TAIL_TOP_K.
HEAD_ITEM_COUNT, HEAD_TOP_K, TAIL_TOP_K = 5_000, 300, 30
ITEMS_PER_BLOCK = 5_000
_RETRIEVAL_WEIGHTS = {signal.name: signal.retrieval_weight for signal in PAIR_SIGNALS}


def build_ranker(model: Model, usage: UsageData | None = None) -> Ranker:
    """Return a ranker without reranker weights. Without `usage`, only model signals are nonzero."""
    item_values = np.zeros((len(model.item_ids), len(ITEM_SIGNALS)), np.float32)
    if usage:
        item_values = np.stack([signal.compute(usage) for signal in ITEM_SIGNALS], axis=1)
    return _merge_signals(model, compute_pair_signals(model, usage), item_values)


def compute_pair_signals(model: Model, usage: UsageData | None) -> dict[str, CsrMatrix]:
    """Return the matrix of each applicable signal, by name."""
    signals = [signal for signal in PAIR_SIGNALS if isinstance(signal, registry.ModelSignal)]
    matrices = {signal.name: signal.compute(model) for signal in signals}
    for signal in registry.USAGE_SIGNALS:
        if usage and (matrix := signal.compute(usage)):
            usage.progress.check_cancelled()
            matrices[signal.name] = _drop_unsupported_links(matrix, usage)
    return matrices


def _drop_unsupported_links(matrix: CsrMatrix, usage: UsageData) -> CsrMatrix:
    """Drop links that have one visitor. Negative entries recommend nothing, and are retained."""
    if (index := usage.item_visitors) is None:
        return matrix
    mask = matrix.weights <= 0
    mask[~mask] = find_supported_links(matrix.filter_entries(~mask), index, index, usage.progress)
    return matrix.filter_entries(mask)


def _merge_signals(model: Model, matrices: dict[str, CsrMatrix], item_values: Floats) -> Ranker:
    """Merge `matrices` into one table, so that a request reads one row for each feature."""
    item_count, names = len(model.item_ids), registry.ITEM_SIGNAL_NAMES
    # Trending items come earlier in a row, and so are more likely to be retrieved.
    smoothed = dict(zip(names, item_values.T + np.float32(0.1 / max(item_count, 1)), strict=True))
    trends = np.sqrt(smoothed["popularity.latest"] / smoothed["popularity.all"])
    limits = np.full(item_count, TAIL_TOP_K)
    limits[model.popular_items[:HEAD_ITEM_COUNT]] = HEAD_TOP_K
    tables, values = [], [np.empty((0, len(PAIR_SIGNALS)), np.float32)]
    for start in range(0, item_count, ITEMS_PER_BLOCK):
        rows = slice(start, start + ITEMS_PER_BLOCK)
        blocks = {name: matrices[name].slice_rows(rows).to_scipy(item_count) for name in matrices}
        terms = [_RETRIEVAL_WEIGHTS[name] * block for name, block in blocks.items()]
        for term in terms:
            term.data.clip(0, out=term.data)
        table = from_scipy(sum(terms[1:], terms[0]).tocsr())
        table = table._replace(weights=table.weights * trends[table.columns])
        table = select_row_top_k(table, limits[rows])
        tables.append(table.normalise_l1())
        values.append(np.zeros((len(table.columns), len(PAIR_SIGNALS)), np.float32))
        for name, block in blocks.items():
            values[-1][:, registry.PAIR_SIGNAL_NAMES.index(name)] = gather_weights(block, table)
    tables.append(model.neighbours.slice_rows(slice(item_count, model.vocabulary.layout.total)))
    return Ranker(stack_rows(tables), np.concatenate(values), item_values, UNFITTED_WEIGHTS)
