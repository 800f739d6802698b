"""Readers for the public graphs and sessions, shared by the benchmarks and the tests."""

import csv
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from benchmarks.measure import read_events
from coterie.core.sparse.csr import build_indicator_matrix


def build_undirected_graph(vertex_count: int, edges: ArrayLike) -> csr_array:
    """Build a symmetric graph with no diagonal from pairs of vertices."""
    pairs = np.asarray(edges, np.int32).reshape(-1, 2)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    rows, columns = np.concatenate([pairs, pairs[:, ::-1]]).T
    return csr_array(
        (np.ones(len(rows), bool), (rows, columns)), shape=(vertex_count, vertex_count)
    )


def read_clique_counts(directory: Path) -> dict[str, int]:
    """Return the maximal clique count of each graph in `directory`, by name."""
    with (directory / "counts.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row["graph"]: int(row["maximal_cliques"]) for row in rows}


def read_graph(directory: Path, name: str) -> csr_array:
    """Read a DIMACS `.clq` file, or a `.txt` file of two counts and then `u,v` lines."""
    if name.endswith(".clq"):
        lines = [
            line.split() for line in (directory / name).read_text().splitlines() if line.strip()
        ]
        vertex_count = next(int(line[2]) for line in lines if line[0] == "p")
        edges = [(int(line[1]) - 1, int(line[2]) - 1) for line in lines if line[0] == "e"]
        return build_undirected_graph(vertex_count, edges)
    numbers = [int(n) for n in (directory / f"{name}.txt").read_text().replace(",", " ").split()]
    return build_undirected_graph(numbers[0], numbers[2:])


def read_session_matrix(events_path: Path) -> csr_array:
    """Return the binary session-item matrix. Without a session column, each user is a session."""
    session_indexes: dict[str, int] = {}
    item_indexes: dict[str, int] = {}
    index_pairs = (
        (
            session_indexes.setdefault(row.get("session") or row["user"], len(session_indexes)),
            item_indexes.setdefault(row["item"], len(item_indexes)),
        )
        for row in read_events(events_path)
    )
    pairs = np.fromiter(chain.from_iterable(index_pairs), np.int32)
    return build_indicator_matrix(
        pairs[::2], pairs[1::2], (len(session_indexes), len(item_indexes))
    )


def build_basket_graph(events_path: Path, threshold: float, min_baskets: int) -> csr_array:
    """Link the item pairs whose co-occurrence count / larger frequency reaches `threshold`."""
    baskets = read_session_matrix(events_path).astype(np.int32)
    cooccurrence = (baskets.T @ baskets).tocoo()
    frequencies = baskets.sum(axis=0)
    weights = cooccurrence.data / np.maximum(
        frequencies[cooccurrence.row], frequencies[cooccurrence.col]
    )
    is_edge = (weights >= threshold) & (cooccurrence.data >= min_baskets)
    return build_undirected_graph(
        len(frequencies), np.column_stack([cooccurrence.row[is_edge], cooccurrence.col[is_edge]])
    )
