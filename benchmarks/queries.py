"""Accuracy of query-to-topic mapping on WANDS (Chen et al., 2022).

The topics are the classes that the queries are labelled with, as one flat list.
"""

import csv
from collections.abc import Sequence

from benchmarks.measure import get_dataset_directory, measure_min_seconds, print_table
from coterie.core.topics.query_mapping.keywords import SynonymLookup, create_synonym_lookup
from coterie.core.topics.query_mapping.mapper import QueryMapper
from coterie.storage.files.wordnet import open_wordnet


def main() -> None:
    with (get_dataset_directory() / "taxonomies/wands-queries.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        labelled = [(row["query"], row["query_class"]) for row in rows if row["query_class"]]
    classes = sorted({label for _, label in labelled})
    table = [["None", *_evaluate_mapper(labelled, classes, None)]]
    if wordnet := open_wordnet():
        table.append(["WordNet", *_evaluate_mapper(labelled, classes, wordnet)])
    else:
        print("WordNet is not installed, so its row is missing.\n")
    print(f"{len(labelled)} queries in {len(classes)} classes. Speeds are with warm caches.\n")
    print_table(
        ["Synonyms", "Mapped", "First topic is right", "Some topic is right", "Queries a second"],
        table,
    )


def _evaluate_mapper(
    labelled: Sequence[tuple[str, str]], classes: Sequence[str], thesaurus: SynonymLookup | None
) -> list[str]:
    mapper = QueryMapper([(label,) for label in classes], create_synonym_lookup({}, thesaurus))
    mapped_count = top_hit_count = hit_count = 0
    for query, label in labelled:
        predicted = [classes[match.topic] for match in mapper.map_query(query).matches]
        mapped_count += bool(predicted)
        top_hit_count += label in predicted[:1]
        hit_count += label in predicted
    seconds = measure_min_seconds(lambda: [mapper.map_query(query) for query, _ in labelled])
    shares = [f"{count / len(labelled):.1%}" for count in (mapped_count, top_hit_count, hit_count)]
    return [*shares, f"{len(labelled) / seconds:,.0f}"]


if __name__ == "__main__":
    main()
