import random

import pytest

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics, UnreadableFileError
from coterie.core.ingestion.taxonomy import reader

TREE = ["Food, drink", "Food, drink > Tea", "Food, drink > Tea > Green", "Toys"]
NAMESPACES = (
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns:s="http://www.w3.org/2004/02/skos/core#"'
)


def read_paths(text, language=None):
    diagnostics = ImportDiagnostics()
    taxonomy = reader.read_taxonomy([text], diagnostics, language)
    return [" > ".join(path) for path in taxonomy.paths], diagnostics


def format_skos(*elements, doctype=""):
    start = f'{doctype}<rdf:RDF {NAMESPACES} xml:base="http://example.org/t">'
    return "\n".join([start, *elements, "</rdf:RDF>"])


def format_concept(name, *parents, extra_xml=""):
    links = "".join(f'<s:broader rdf:resource="#{parent}"/>' for parent in parents)
    label = f"<s:prefLabel>{name}</s:prefLabel>"
    return f'<s:Concept rdf:about="#{name}">{label}{links}{extra_xml}</s:Concept>'


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(TREE),
        "# Ours\n\nFood,  drink>Tea >Green \nToys\n",
        "# Version: 1\n1 - Food, drink\n25 - Food, drink > Tea > Green\n3 - Toys",
        'Category\n"Food, drink > Tea > Green"\nToys',
        '"Food, drink > Tea > Green",,\nToys,,\n,,',
        '7,"Food, drink > Tea > Green"\n8,Toys',
        'Our topics\nID,Name,Full path\n7,Green,"Food, drink > Tea > Green"\n8,Toys,Toys',
        '"Food, drink",Tea,Green\nToys',
        "7;Food, drink;Tea;Green\n8;Toys;;",
        "sep=;\nLevel 1;Level 2;Level 3;Notes\nFood, drink;Tea;Green;new\nToys;;;old",
        "L3;L1;L2\nGreen;Food, drink;Tea\n;Toys",
        "Food, drink\n\tTea\n\t\tGreen\nToys",
    ],
)
def test_all_layouts_give_the_same_tree(text):
    paths, diagnostics = read_paths(text)
    assert (paths, diagnostics.rejected_count) == (TREE, 0)


@pytest.mark.parametrize(
    "lines",
    [
        ["1990 - 1999", "1990 - 1999 > Film", "1990 - 1999 > Music"],
        ["News", "Department", "Department > Staff"],
        ["Android, Parenting", "Salt, pepper"],
    ],
)
def test_names_are_not_parsed_as_ids_headers_or_cells(lines):
    assert read_paths("\n".join(lines))[0] == lines


def test_bad_lines_are_rejected_by_number():
    lines = ["A > B", "A > > C", "A > " + "x" * 201, " > ".join("x" * 21), "A\0", "x" * 200]
    paths, diagnostics = read_paths("\n".join(lines))
    assert paths == ["A", "A > B", "x" * 200]
    assert [line for line, _ in diagnostics.errors] == [2, 3, 4, 5]


@pytest.mark.parametrize("header", ["id,path", ""])
def test_name_with_unquoted_separator_is_rejected(header):
    paths, diagnostics = read_paths(f"{header}\n1,A > B\n2,A > C\n3,A > Salt, pepper")
    assert (paths, diagnostics.errors[0][0]) == (["A", "A > B", "A > C"], 4)


def test_a_flat_list_gets_a_warning():
    assert "No topic is below another" in read_paths("A / B\nA / C")[1].warnings[0]


def test_rdf_xml_abbreviations_are_equivalent():
    blank_child = '<s:narrower rdf:parseType="Resource"><s:prefLabel>C</s:prefLabel></s:narrower>'
    text = format_skos(
        '<rdf:Description rdf:ID="a" s:prefLabel="&first;"><s:narrower>',
        format_concept("B", extra_xml=blank_child),
        "</s:narrower></rdf:Description>",
        format_concept("D", extra_xml='<s:broader rdf:resource="http://example.org/t#a"/>'),
        '<rdf:Description rdf:nodeID="e"><s:prefLabel>E</s:prefLabel>',
        '<rdf:type rdf:resource="http://www.w3.org/2004/02/skos/core#Concept"/></rdf:Description>',
        '<s:ConceptScheme rdf:about="#all"><s:prefLabel>All</s:prefLabel></s:ConceptScheme>',
        doctype='<!DOCTYPE rdf:RDF [<!ENTITY first "A">]>',
    )
    assert read_paths(text)[0] == ["A", "E", "A > B", "A > D", "A > B > C"]


def test_labels_use_the_requested_or_most_frequent_language():
    def format_labels(**labels):
        tags = (f'<s:prefLabel xml:lang="{tag}">{labels[tag]}</s:prefLabel>' for tag in labels)
        return f"<s:Concept>{''.join(tags)}</s:Concept>"

    bilingual = format_labels(de="Hund", en="Dog")
    assert read_paths(format_skos(bilingual))[0] == ["Dog"]
    assert read_paths(format_skos(bilingual, format_labels(de="Katze")))[0] == ["Hund", "Katze"]
    assert read_paths(format_skos(bilingual, format_labels(de="Katze")), "en-GB")[0] == [
        "Dog",
        "Katze",
    ]
    with pytest.raises(UnreadableFileError, match="has 'en', 'de'"):
        read_paths(format_skos(bilingual), "fr")


def test_several_parents_and_cycles_give_one_tree_in_any_order():
    elements = [
        *[
            format_concept("A"),
            format_concept("B", "A"),
            format_concept("C", "B", "Z"),
            format_concept("D", "Z", "A"),
        ],
        *[
            format_concept("P", "Q"),
            format_concept("Q", "P"),
            format_concept("E", "Q"),
            format_concept("Z", "Z"),
        ],
        format_concept("T", "A", extra_xml='<s:topConceptOf rdf:resource="#all"/>'),
    ]
    for seed in range(5):
        random.Random(seed).shuffle(elements)
        paths, diagnostics = read_paths(format_skos(*elements))
        assert paths == ["A", "P", "T", "Z", "A > B", "A > D", "P > Q", "Z > C", "P > Q > E"]
        assert diagnostics.warnings[0].endswith("(3): 'C', 'D', 'T'.")
        assert diagnostics.warnings[1].endswith("(3): 'P', 'Q', 'Z'.")


def test_lattice_with_exponentially_many_paths_has_one_topic_per_concept():
    def list_level_names(depth):
        return [f"{name}{depth}" for name in "abcde"] if depth else []

    lattice = [
        format_concept(name, *list_level_names(depth))
        for depth in range(22)
        for name in list_level_names(depth + 1)
    ]
    paths, diagnostics = read_paths(format_skos(*lattice))
    assert (len(paths), diagnostics.rejected_count) == (100, 10)


def test_links_to_unlabelled_or_absent_concepts_are_dropped():
    paths, diagnostics = read_paths(
        format_skos(format_concept("A", "bare", "absent"), '<s:Concept rdf:about="#bare"/>')
    )
    assert (paths, diagnostics.errors[0][0]) == (["A"], 3)
    assert "dropped (2)" in diagnostics.warnings[0]


def format_with_dtd(declarations, label="A"):
    return format_skos(format_concept(label), doctype=f"<!DOCTYPE rdf:RDF [{declarations}]>")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@prefix s: <http://example.org/> .", "Turtle with no skos:Concept"),
        ('{"@graph": []}', "JSON-LD with no skos:Concept"),
        ('// comment\n{"@graph": []}', "not well-formed JSON-LD"),
        ("PK\x03\x04", "as CSV"),
        ("id,parent_id,name\n1,,Toys", "whole paths"),
        ("<html><body/></html>", "no skos:Concept"),
        (format_skos(format_concept("A"))[:-3], "not well-formed"),
        (format_skos("<s:a>" * 300), "nested"),
        (format_with_dtd('<!ENTITY a "aa"><!ENTITY b "&a;&a;">', "&b;"), "plain text"),
        (format_with_dtd('<!ENTITY a SYSTEM "other.xml">', "&a;"), "plain text"),
        (format_with_dtd(f'<!ENTITY a "{"a" * 10_000}">', "&a;" * 10_000), "written out"),
        (format_with_dtd('<!ATTLIST s:Concept a CDATA "a">'), "ATTLIST"),
        ("\n" * (reader.MAX_LINES + 1), "lines"),
        ("\n".join(f"t{top}" + " > a" * 19 for top in range(5001)), "100,000 topics"),
    ],
    ids=range(14),
)
def test_error_message_names_the_cause(text, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        read_paths(text)
