import random

import pytest

from coterie.core.topics.query_mapping.keywords import create_synonym_lookup, extract_keywords
from coterie.core.topics.query_mapping.mapper import QueryMapper, TopicMatch


def create_mapper(*labels, site_synonyms=None, thesaurus=None):
    paths = [tuple(label.split(" > ")) for label in labels]
    return QueryMapper(paths, create_synonym_lookup(site_synonyms or {}, thesaurus))


def get_topics(mapping):
    return [match.topic for match in mapping.matches]


@pytest.fixture(scope="module")
def paths(public_data):
    lines = (public_data / "taxonomies/acm-1998.txt").read_text().splitlines()
    return [tuple(line.split(" > ")) for line in lines]


@pytest.fixture(scope="module")
def acm_mapper(paths):
    return QueryMapper(paths, create_synonym_lookup({}, None))


def get_labels(paths, mapping):
    return [paths[topic][-1].lower() for topic in get_topics(mapping)]


def test_step_a_takes_both_ratios(paths, acm_mapper):
    mapping = acm_mapper.map_query("hardwired biographies of control")
    assert get_labels(paths, mapping) == ["hardwired control", "biographies/autobiographies"]
    assert [match[2:] for match in mapping.matches] == [(2 / 3, 1), (1, 1 / 2)]


def test_step_b_ranks_by_query_coverage_and_then_by_category_coverage(paths, acm_mapper):
    assert "arrays" in get_labels(paths, acm_mapper.map_query("array"))
    assert get_labels(paths, acm_mapper.map_query("microprogrammed arrays")) == [
        "microprogrammed logic arrays"
    ]


def test_step_c_takes_the_first_topic_from_any_level(paths, acm_mapper):
    first_paths = [
        paths[get_topics(acm_mapper.map_query(query))[0]]
        for query in ("hardware", "hardwired control")
    ]
    assert [(path[0], len(path)) for path in first_paths] == [("Hardware", 1), ("Hardware", 4)]


def test_step_d_removes_covered_words_and_repeats(paths, acm_mapper):
    mapping = acm_mapper.map_query("robotics and artificial intelligence")
    assert get_labels(paths, mapping) == ["artificial intelligence", "robotics"]
    assert mapping.matches[1].query_coverage == 1


def test_step_e_stops_when_no_word_matches_a_label(paths, acm_mapper):
    mapping = acm_mapper.map_query("marmalade robotics")
    assert (get_labels(paths, mapping), mapping.unmatched) == (["robotics"], ["marmalade"])
    assert (
        acm_mapper.map_query("marmalade").matches
        == acm_mapper.map_query("of the").matches
        == acm_mapper.map_query("").matches
        == []
    )


def match_by_brute_force(paths, terms, query):
    remaining = [
        word
        for word in dict.fromkeys(extract_keywords(query))
        if any(word in label for label in terms)
    ]
    while remaining:
        ranked = [
            TopicMatch(topic, covered, len(covered) / len(remaining), len(covered) / len(label))
            for topic, label in enumerate(terms)
            if (covered := [word for word in remaining if word in label])
        ]
        ranked.sort(key=lambda match: (-match[2], -match[3], len(paths[match.topic]), match.topic))
        yield ranked[0]
        remaining = [word for word in remaining if word not in ranked[0].words]


def test_index_matches_brute_force(paths, acm_mapper):
    rng = random.Random(1)
    terms = [set(extract_keywords(path[-1])) for path in paths]
    for size in [1, 2, 3, 5] * 40 + [60]:
        words = " ".join(path[-1] for path in rng.sample(paths, size)).split()
        query = " ".join(rng.sample([*words, "marmalade"], len(words)))
        assert acm_mapper.map_query(query).matches == list(
            match_by_brute_force(paths, terms, query)
        )


def test_ties_are_broken_by_depth_and_then_index():
    assert get_topics(create_mapper("Shop > Tea", "Teas", "Tea").map_query("tea")) == [1]


@pytest.mark.parametrize(
    ("label", "query"),
    [
        ("Networking", "the NETWORKS"),
        ("Paintings", "painting"),
        ("Children\u2019s books", "book for a child"),
        ("AI", "ai"),
        ("Crème brûlée", "CREME BRULEE"),
        ("Straße", "strasse"),
        ("Ποδόσφαιρο", "ΠΟΔΟΣΦΑΙΡΟ"),
        ("Salle de bain", "la salle du bain"),
        ("किताबें", "नई किताबें"),
        ("自行车", "儿童自行车"),
    ],
)
def test_inflected_and_folded_queries_cover_the_label(label, query):
    matches = create_mapper("Other", "&", label).map_query(query).matches
    assert [(match.topic, match.category_coverage) for match in matches] == [(2, 1)]


def test_combining_marks_are_kept_and_symbols_dropped():
    assert extract_keywords("किताबें \0\udc80 🙂 --") == ("किताबें",)


def test_synonyms_apply_only_to_unmatched_words():
    mapper = create_mapper(
        "Sofas", "Beds", site_synonyms={"Settees": ["divan", "SOFAS"], "bed": ["sofa"]}
    )
    mapping = mapper.map_query("settee bed zzz")
    assert mapping.words == ["settee", "bed", "zzz"]
    assert (mapping.synonyms, mapping.unmatched) == ({"settee": "SOFAS"}, ["zzz"])
    assert get_topics(mapping) == [0, 1]


def test_site_synonyms_take_precedence_over_the_thesaurus():
    mapper = create_mapper(
        "Sofas", "Beds", site_synonyms={"divan": ["bed"]}, thesaurus=lambda _: ["sofa"]
    )
    assert [get_topics(mapper.map_query(query)) for query in ("divan", "settee")] == [[1], [0]]


def test_a_phrase_is_replaced_whole_and_before_its_words():
    site_synonyms = {"Goggle Boxes": ["television sets"], "goggle": ["box"]}
    mapping = create_mapper("Boxes", "Television sets", site_synonyms=site_synonyms).map_query(
        "goggle box"
    )
    assert (mapping.synonyms, get_topics(mapping)) == ({"goggle box": "television sets"}, [1])


def test_a_synonym_must_lie_within_one_label():
    mapper = create_mapper(
        "Ice", "Cream", "Sorbet", site_synonyms={"gelato": ["ice cream", "the", "sorbet"]}
    )
    assert get_topics(mapper.map_query("gelato")) == [2]
