"""All maximal cliques on one thread, against igraph: `python -m benchmarks.cliques`.

Each side starts from its own graph type and ends with every clique in memory.
"""

from statistics import geometric_mean

import igraph  # type: ignore[import-untyped]
from scipy.sparse import csr_array, triu

from benchmarks import goals
from benchmarks.graphs import build_basket_graph, read_clique_counts, read_graph
from benchmarks.measure import get_dataset_directory, measure_min_seconds, print_table
from coterie.core.communities.cliques.enumeration import find_maximal_cliques


def time_enumeration(graph: csr_array) -> tuple[int, float, float]:
    """Return the clique count, igraph's seconds and Coterie's seconds."""
    edges = triu(graph).tocoo()
    igraph_graph = igraph.Graph(
        graph.shape[0], zip(edges.row.tolist(), edges.col.tolist(), strict=True)
    )
    clique_count = sum(len(batch.starts) - 1 for batch in find_maximal_cliques(graph))
    igraph_counts: list[int] = []
    run_count = 1 if clique_count > 1_000_000 else 5
    igraph_seconds = measure_min_seconds(
        lambda: igraph_counts.append(len(igraph_graph.maximal_cliques())), run_count
    )
    if set(igraph_counts) != {clique_count}:
        raise SystemExit("igraph finds a different number of cliques.")
    seconds = measure_min_seconds(lambda: list(find_maximal_cliques(graph)), run_count)
    return clique_count, igraph_seconds, seconds


def main() -> None:
    directory = get_dataset_directory() / "graphs"
    graphs = {name: read_graph(directory, name) for name in read_clique_counts(directory)}
    graphs["retail at 0.15"] = build_basket_graph(
        get_dataset_directory() / "retail/events.csv.gz", 0.15, 5
    )
    rows, ratios, timings = [], [], {}
    for name, graph in graphs.items():
        clique_count, igraph_seconds, seconds = time_enumeration(graph)
        ratios.append(igraph_seconds / seconds)
        timings[name] = igraph_seconds, seconds
        sizes = [f"{size:,}" for size in (graph.shape[0], graph.nnz // 2, clique_count)]
        times = [f"{1000 * duration:,.2f}" for duration in (igraph_seconds, seconds)]
        rows.append([name, *sizes, *times, f"{ratios[-1]:.1f}"])
    rows.append(["Geometric mean", "", "", "", "", "", f"{geometric_mean(ratios):.1f}"])
    header = ["Graph", "Vertices", "Edges", "Cliques", "igraph, ms", "Coterie, ms", "Times faster"]
    print_table(header, rows)
    closest = list(timings)[ratios.index(min(ratios))]
    igraph_seconds, seconds = map(geometric_mean, zip(*timings.values(), strict=True))
    goals.record_speedup(
        "Maximal cliques: geometric mean", seconds, 5, goals.Baseline("igraph", igraph_seconds)
    )
    igraph_seconds, seconds = timings[closest]
    goals.record_speedup(
        f"Maximal cliques: lowest speedup, {closest}",
        seconds,
        1,
        goals.Baseline("igraph", igraph_seconds),
    )


if __name__ == "__main__":
    main()
