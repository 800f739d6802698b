import random
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from benchmarks.topics import evaluate_topic_tree, generate_documents
from coterie.core.model.recipe import BuildError
from coterie.core.runtime.progress import NO_PROGRESS, Progress
from coterie.core.topics.classification.classifier import EMPTY_CLASSIFIER, TopicClassifier
from coterie.core.topics.sources import choose_topics
from coterie.core.topics.text.documents import Document, normalise_term, tokenise
from coterie.storage.files import model_file
from tests.core.sites import make_model

# The stop words of each language, followed by the vocabulary of each subject.
ENGLISH = (
    "the of and with",
    "planet orbit comet telescope galaxy NASA",
    "flour oven butter dough pastry sugar",
    "violin melody chord concert piano rhythm",
)
GREEK = (
    "και του της από",
    "πλανήτης τροχιά κομήτης τηλεσκόπιο γαλαξίας αστέρι",
    "αλεύρι φούρνος βούτυρο ζύμη γλυκό ζάχαρη",
    "βιολί μελωδία συγχορδία συναυλία πιάνο ρυθμός",
)
CHINESE = (
    "的 和 是 在",
    "行星 轨道 彗星 望远镜 银河系 宇航员",
    "面粉 烤箱 黄油 巧克力 蛋糕 白糖",
    "小提琴 旋律 合唱团 音乐会 钢琴 节奏",
)
PAGE = (
    "<html><head><style>.{0} {{}}</style></head><body><nav>{0}</nav>"
    "<script>var {0}</script><p class='{0}'>{1}&nbsp;</p></body></html>"
)


def generate_planted(language=ENGLISH, count_per_subject=8, separator=" "):
    """Documents whose subject is their number modulo 3."""
    rng = random.Random(0)
    stop_words, *subjects = map(str.split, language)
    texts = [
        stop_words * 2 + rng.choices(subjects[n % 3], k=30) for n in range(3 * count_per_subject)
    ]
    return [Document(text=separator.join(rng.sample(text, len(text)))) for text in texts]


def select_topics(
    documents, categories=None, taxonomy=(), source="auto", weighting="tfidf", progress=NO_PROGRESS
):
    categories = categories or [[] for _ in documents]
    return choose_topics(documents, categories, taxonomy, source, weighting, progress)


def classify_documents(model, documents):
    return list(map(TopicClassifier(model).classify, documents))


def make_url_documents(*urls):
    return [Document(url=url) for url in urls]


def assert_recovered(selection, language):
    root_labels = [paths[0][0] for paths in selection.item_topics]
    assert len(set(root_labels)) == 3
    assert root_labels == root_labels[:3] * (len(root_labels) // 3)
    for label, subject in zip(root_labels, language[1:], strict=False):
        words = label.replace(",", "").replace("&", "").casefold().split()
        assert set(words) <= set(subject.casefold().split())


@pytest.mark.parametrize("weighting", ["tfidf", "binary"])
@pytest.mark.parametrize(("language", "separator"), [(ENGLISH, " "), (GREEK, " "), (CHINESE, "")])
def test_planted_topics_are_recovered_and_labelled(language, separator, weighting):
    assert_recovered(
        select_topics(generate_planted(language, separator=separator), weighting=weighting),
        language,
    )


def test_markup_scripts_and_navigation_are_ignored():
    menus = ["alpha beta gamma delta " * 20, "north south east west " * 20]
    pages = [
        Document(text=PAGE.format(menus[n % 2], d.text)) for n, d in enumerate(generate_planted())
    ]
    assert_recovered(select_topics(pages), ENGLISH)


def test_terms_keep_vowel_signs_and_lose_plural_suffixes():
    assert tokenise("हिन्दी भाषा 60cm") == ["हिन्दी", "भाषा"]
    assert list(map(normalise_term, ["Boxes", "MUGS", "batteries", "glass", "glasses"])) == (
        ["box", "mug", "battery", "glass", "glass"]
    )


def test_variant_terms_do_not_determine_topics():
    kinds = {"MUG": "COFFEE TEA COCOA", "BAG": "LUNCH BEACH TOTE", "CLOCK": "WALL ALARM DESK"}
    titles = [
        f"{colour} {sort} {kind}"
        for colour in ("RED", "BLUE")
        for kind, sorts in kinds.items()
        for sort in sorts.split()
    ]
    selection = select_topics([Document(title) for title in titles])
    assert selection.item_topics[:9] == selection.item_topics[9:]
    assert {path[0].split(",")[0].split()[0] for path in selection.paths} == {"Mug", "Bag", "Clock"}


@pytest.fixture(scope="module")
def large_site():
    documents = generate_documents(1600)
    return documents[:1500], documents[1500:], select_topics(documents[:1500])


def test_tree_has_bounded_depth_and_fan_out(large_site):
    documents, _, selection = large_site
    children = Counter(path[:-1] for path in selection.paths)
    assert 8 <= children.pop(()) <= 20
    assert 2 <= min(children.values()) <= max(children.values()) <= 10
    assert max(map(len, selection.paths)) <= 4
    assert {leaf for (leaf,) in selection.item_topics} == set(selection.paths) - set(children)
    assert max(Counter(leaf[0] for (leaf,) in selection.item_topics).values()) < len(documents) / 4
    for path in selection.paths:
        words = tokenise(" ".join(path))
        assert len(words) == len(set(words))


def test_tree_is_independent_of_thread_count(large_site):
    documents, _, selection = large_site
    with threadpool_limits(1):
        assert select_topics(documents).item_topics == selection.item_topics


def test_stored_classifier_reproduces_the_assignments(large_site, tmp_path):
    documents, new_documents, selection = large_site
    model_file.write_model(
        tmp_path / "model", make_model(["ab"])._replace(classifier=selection.classifier)
    )
    classifier = model_file.read_model(tmp_path / "model").classifier
    leaves = classify_documents(classifier, documents)
    assert (
        sum([leaf] == paths for leaf, paths in zip(leaves, selection.item_topics, strict=True))
        > 1350
    )
    assert classify_documents(classifier, new_documents).count(None) < 10
    assert classify_documents(classifier, [Document("Unheard of"), Document()]) == [None, None]


def test_cancellation_is_checked_regularly():
    fractions = []
    select_topics(
        generate_planted(count_per_subject=40),
        progress=Progress(lambda _, fraction: fractions.append(fraction)),
    )
    assert fractions == sorted(fractions)
    assert len(fractions) > 15


def test_classification_does_not_import_scikit_learn():
    code = "import sys, coterie.core.topics.sources; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0


def test_uncategorised_items_are_classified_by_examples():
    names = [("Science", "Space"), ("Food",), ("Arts",)]
    documents = [*generate_planted(), Document("Tax return")]
    categories = [[names[n % 3]] if n < 9 else [] for n in range(25)]
    selection = select_topics(documents, categories)
    assert (selection.source, selection.classified_count) == ("categories", 15)
    assert selection.item_topics == [[name] for name in names] * 8 + [[]]


def test_taxonomy_without_examples_classifies_by_topic_name():
    mugs, monitors = ("Kitchen", "Cups & Mugs"), ("Health", "Heart Rate Monitors")
    titles = ["RED HEART MUG", "Wrist heart rate monitor", "Wicker heart", "Gift"]
    categories = [[], [], [], [("Offers",)]]
    selection = select_topics([Document(title) for title in titles], categories, [mugs, monitors])
    assert selection.source == "taxonomy"
    assert selection.item_topics == [[mugs], [monitors], [], [("Offers",)]]
    assert set(selection.paths) == {mugs, monitors, ("Kitchen",), ("Health",), ("Offers",)}


def test_low_coverage_source_is_replaced():
    selection = select_topics(generate_planted(), [[("Sale",)]] + [[]] * 23)
    assert selection.source == "text"
    assert "Only 1 of 24" in selection.warnings[0]
    pages = make_url_documents(
        *(f"/{directory}/{n}.html" for directory in ("news", "shop") for n in range(50))
    )
    assert select_topics(generate_planted() + pages).source == "paths"


@pytest.mark.parametrize("root", ["", "/en/site", "example.org", "https://www.example.org/en"])
def test_url_directories_become_topics(root):
    pages = ["press-room/2024/05/a", "press-room/2023/b?c=/d/", "space_craft/sts-71/a.html"]
    pages += ["space_craft/sts-71/", "space_craft/17/b", "about.html"]
    selection = select_topics(make_url_documents(*(f"{root}/{page}" for page in pages)))
    press, craft, flight = ("Press Room",), ("Space Craft",), ("Space Craft", "STS-71")
    assert selection.item_topics == [[press], [press], [flight], [flight], [craft], []]
    new_documents = make_url_documents(
        f"{root}/space_craft/new/a", f"{root}/press-room", f"{root}/jobs/a"
    )
    assert classify_documents(selection.classifier, new_documents) == [craft, press, None]


@pytest.mark.parametrize(
    "documents",
    [
        [],
        [Document("The only item", "with text", "/a/b")],
        [Document()] * 30,
        [Document("The same", "every time")] * 30,
        make_url_documents(*(f"/page-{n}.html" for n in range(30))),
        make_url_documents(*(f"/product/{n % 5}/{n}" for n in range(30))),
        make_url_documents(*(f"sku{n}" for n in range(30))),
    ],
)
def test_uninformative_items_give_no_topics(documents):
    selection = select_topics(documents)
    assert (selection.source, selection.item_topics) == (None, [[]] * len(documents))
    assert selection.classifier is EMPTY_CLASSIFIER
    assert classify_documents(selection.classifier, documents) == [None] * len(documents)
    for source in "categories", "text", "paths":
        with pytest.raises(BuildError, match="let the build choose"):
            select_topics(documents, source=source)


def test_duplicate_documents_share_a_topic():
    selection = select_topics([Document("Tea pot"), Document("Garden hose")] * 300)
    assert len(selection.paths) == 2
    assert selection.item_topics == selection.item_topics[:2] * 300


phrases = st.lists(st.sampled_from(["tea", "Pot", "of", "<b>", "茶壶", "/", "7", "ß"])).map(
    " ".join
)
texts = phrases | st.text(max_size=8)


@settings(max_examples=60)
@given(
    st.lists(st.builds(Document, phrases, texts, texts), min_size=6, max_size=40),
    st.lists(st.tuples(texts), max_size=1),
)
def test_assigned_topics_are_always_in_the_tree(documents, taxonomy):
    selection = select_topics(documents, taxonomy=taxonomy)
    assert len(selection.item_topics) == len(documents)
    assert {path for paths in selection.item_topics for path in paths} <= set(selection.paths)
    assert set(classify_documents(selection.classifier, documents)) <= {None, *selection.paths}


def test_learned_wikispeedia_tree_matches_its_categories(public_data):
    metrics = evaluate_topic_tree(public_data / "wikispeedia", "tfidf", seed=0)
    assert metrics.top_nmi >= 0.49
    assert metrics.leaf_nmi >= 0.70
    assert 8 <= metrics.top_topics <= 20
    assert metrics.leaves <= 160
    assert metrics.largest_share <= 0.25
