"""Selection of the source of a site's topics: categories, a taxonomy, item text or URLs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from coterie.core.model.recipe import BuildError
from coterie.core.model.schema import ClassifierModel, TopicPath
from coterie.core.runtime.progress import Progress
from coterie.core.topics.classification.classifier import EMPTY_CLASSIFIER, TopicClassifier
from coterie.core.topics.classification.training import train_classifier
from coterie.core.topics.text.documents import MIN_DOCUMENTS, Document
from coterie.core.topics.text.vectors import TermWeighting, iterate_cancellably
from coterie.core.topics.tree import include_ancestors
from coterie.core.topics.url_paths import build_url_topics

type TopicSource = Literal["auto", "categories", "text", "paths"]

MIN_CATEGORISED_SHARE = 0.1  # of the items
MIN_ASSIGNED_SHARE = 0.5  # of the items

_SOURCE_ERRORS = {
    "categories": "No item has a category, and the site has no taxonomy. Import either",
    "text": "Too few items have titles or text with words in common. Import or fetch more text",
    "paths": "The items' URLs share no directories. Give the items URLs that do",
}


class TopicSelection(NamedTuple):
    source: Literal["categories", "taxonomy", "text", "paths"] | None
    paths: list[TopicPath]  # every topic, parents first
    item_topics: list[list[TopicPath]]  # by item
    classifier: ClassifierModel
    classified_count: int  # items that the classifier assigned to an existing tree
    warnings: list[str]


def choose_topics(
    documents: Sequence[Document],
    categories: Sequence[Sequence[TopicPath]],
    taxonomy: Sequence[TopicPath],
    source: TopicSource,
    weighting: TermWeighting,
    progress: Progress,
) -> TopicSelection:
    """Build topics from `source`, or for "auto" from the first source that covers enough items."""
    item_paths = [[path for path in paths if path] for paths in categories]
    categorised, item_count = sum(map(bool, item_paths)), len(documents)
    builders: dict[str, Callable[[], TopicSelection | None]] = {
        "categories": lambda: _build_from_categories(documents, item_paths, taxonomy, progress),
        "text": lambda: _build_from_text(documents, weighting, progress),
        "paths": lambda: _build_from_urls(documents),
    }
    best, best_count = None, 0
    for build in builders.values() if source == "auto" else [builders[source]]:
        if (selection := build()) is None:
            continue
        # A few categories can attract many items by their text, but do not describe the site.
        is_sparse = categorised < MIN_CATEGORISED_SHARE * item_count
        use_categorised = is_sparse and selection.source == "categories"
        covered_count = categorised if use_categorised else sum(map(bool, selection.item_topics))
        if best is None or covered_count > 2 * best_count:
            best, best_count = selection, covered_count
        if best_count >= MIN_ASSIGNED_SHARE * item_count or selection.source == "taxonomy":
            break
    if best is None and source != "auto":
        raise BuildError(f"{_SOURCE_ERRORS[source]}, or let the build choose the source of topics.")
    if best is None:
        return TopicSelection(None, [], [[] for _ in documents], EMPTY_CLASSIFIER, 0, [])
    if source == "auto" and categorised and best.source in ("text", "paths"):
        best.warnings.append(
            f"Only {categorised:,} of {item_count:,} items have a category, "
            f"so the topics come from the items' {best.source}."
        )
    if (assigned_count := sum(map(bool, best.item_topics))) < MIN_ASSIGNED_SHARE * item_count:
        best.warnings.append(
            f"{item_count - assigned_count:,} of {item_count:,} items fit no topic, and are in "
            "no directory. Give them categories, or more text."
        )
    return best


def _build_from_categories(
    documents: Sequence[Document],
    categories: list[list[TopicPath]],
    taxonomy: Sequence[TopicPath],
    progress: Progress,
) -> TopicSelection | None:
    if not (paths := include_ancestors(set(taxonomy).union(*categories))):
        return None
    model = train_classifier(paths, documents, categories, progress)
    classifier, item_topics, classified_count = TopicClassifier(model), list(categories), 0
    for item, document in enumerate(iterate_cancellably(documents, progress)):
        if not categories[item] and (path := classifier.classify(document)):
            item_topics[item] = [path]
            classified_count += 1
    source: Literal["taxonomy", "categories"] = "taxonomy" if taxonomy else "categories"
    return TopicSelection(source, paths, item_topics, model, classified_count, [])


def _build_from_text(
    documents: Sequence[Document], weighting: TermWeighting, progress: Progress
) -> TopicSelection | None:
    if sum(map(Document.has_text, documents)) < MIN_DOCUMENTS:
        return None
    # Importing scikit-learn takes a second, so only builds that cluster do it.
    from coterie.core.topics.clustering.text_tree import learn_topic_tree

    learned = learn_topic_tree(documents, weighting, progress)
    return None if learned is None else _create_selection("text", *learned)


def _build_from_urls(documents: Sequence[Document]) -> TopicSelection | None:
    if not (topics := build_url_topics([document.url for document in documents])):
        return None
    prefixes = {directory: index for index, directory in enumerate(topics)}
    model = EMPTY_CLASSIFIER._replace(paths=list(map(list, topics.values())), url_prefixes=prefixes)
    return _create_selection("paths", map(TopicClassifier(model).classify, documents), model)


def _create_selection(
    source: Literal["text", "paths"], leaves: Iterable[TopicPath | None], model: ClassifierModel
) -> TopicSelection:
    paths = include_ancestors(map(tuple, model.paths))
    return TopicSelection(source, paths, [[leaf] if leaf else [] for leaf in leaves], model, 0, [])
