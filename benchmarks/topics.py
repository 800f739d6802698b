"""Learned topic trees: agreement with a reference taxonomy, and cost by document count."""

import time
from collections import Counter
from itertools import product
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import goals
from benchmarks.accuracy import read_catalogue
from benchmarks.measure import get_dataset_directory, print_table, read_memory_mb, run_in_subprocess
from coterie.core.runtime.progress import NO_PROGRESS
from coterie.core.topics.clustering.text_tree import learn_topic_tree
from coterie.core.topics.text.documents import Document
from coterie.core.topics.text.vectors import TermWeighting

# (weighting, seed). The first is the build's default.
TRIALS: tuple[tuple[TermWeighting, int], ...] = (
    ("tfidf", 0),
    ("tfidf", 1),
    ("tfidf", 2),
    ("binary", 0),
)
SIZES = (10_000, 100_000)


class TreeMetrics(NamedTuple):
    top_nmi: float
    leaf_nmi: float
    top_topics: int
    leaves: int
    largest_share: float


def evaluate_topic_tree(directory: Path, weighting: TermWeighting, seed: int) -> TreeMetrics:
    """Learn a tree with the categories withheld, and compare it with each item's first one."""
    items = read_catalogue(directory)
    documents = [Document(item["title"], item["text"]) for item in items]
    learned = learn_topic_tree(documents, weighting, NO_PROGRESS, seed)
    if learned is None:
        raise SystemExit(f"The texts of {directory.name} give no tree.")
    item_paths, classifier = learned
    labelled_indexes = [index for index, item in enumerate(items) if item["categories"]]
    true_paths = [items[index]["categories"][0] for index in labelled_indexes]
    learned_paths = [item_paths[index] or ("",) for index in labelled_indexes]
    top_topics = [path[0] for path in learned_paths]
    return TreeMetrics(
        normalized_mutual_info_score([path[0] for path in true_paths], top_topics),
        normalized_mutual_info_score(list(map(str, true_paths)), list(map(str, learned_paths))),
        len({path[0] for path in classifier.paths}),
        len(classifier.paths),
        max(Counter(top_topics).values()) / len(top_topics),
    )


def generate_documents(count: int) -> list[Document]:
    """Return 300-word texts: a third from one of 200 subjects, and the rest Zipf-distributed."""
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in product(ascii_lowercase[:15], repeat=4)])
    subjects = random.integers(len(words), size=(200, 150))
    documents = []
    for subject in random.integers(len(subjects), size=count):
        common = (len(words) ** random.random(200)).astype(int)
        subject_words = words[random.choice(subjects[subject], 100)].tolist()
        documents.append(
            Document(" ".join(subject_words[:3]), " ".join(subject_words + words[common].tolist()))
        )
    return documents


def measure_cost(count: int) -> tuple[float, float]:
    """Return the learning time in seconds, and this process's peak memory in MB."""
    documents = generate_documents(count)
    start = time.perf_counter()
    learn_topic_tree(documents, "tfidf", NO_PROGRESS)
    seconds = time.perf_counter() - start
    return seconds, read_memory_mb("VmHWM")


def record_goals(tfidf: TreeMetrics, binary: TreeMetrics) -> None:
    tree, top_topics = "Learned tree", tfidf.top_topics
    references = [f"Binary vectors: {nmi:.3f}" for nmi in (binary.top_nmi, binary.leaf_nmi)]
    goals.record_minimum(f"{tree}: NMI of top topics", tfidf.top_nmi, 0.49, reference=references[0])
    goals.record_goal(f"{tree}: top topics", str(top_topics), "", "8 to 20", 8 <= top_topics <= 20)
    goals.record_maximum(f"{tree}: items in the largest", 100 * tfidf.largest_share, 25, "%")
    goals.record_minimum(f"{tree}: NMI of leaves", tfidf.leaf_nmi, 0.7, reference=references[1])
    goals.record_maximum(f"{tree}: leaves", tfidf.leaves, 160)


def main() -> None:
    metrics = {
        trial: evaluate_topic_tree(get_dataset_directory() / "wikispeedia", *trial)
        for trial in TRIALS
    }
    record_goals(metrics["tfidf", 0], metrics["binary", 0])
    rows = [
        [*trial, f"{top:.3f}", f"{leaf:.3f}", top_topics, leaves, f"{largest:.0%}"]
        for trial, (top, leaf, top_topics, leaves, largest) in metrics.items()
    ]
    print_table(["Vectors", "Seed", "Top NMI", "Leaf NMI", "Top topics", "Leaves", "Largest"], rows)

    costs = [run_in_subprocess(measure_cost, count) for count in SIZES]
    rows = [
        [f"{count:,}", f"{seconds:.1f}", f"{seconds / costs[0][0]:.1f}", f"{peak_mb:,.0f}"]
        for count, (seconds, peak_mb) in zip(SIZES, costs, strict=True)
    ]
    print_table(["Documents", "Seconds", "Times the first", "Peak memory, MB"], rows)


if __name__ == "__main__":
    main()
