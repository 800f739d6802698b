import pytest

from coterie.storage.repositories import sites, taxonomy
from tests.client import SiteClient


def read_stored_paths(site):
    return taxonomy.read_topic_paths(sites.find_site(site.service.open_database(), site.name))


def test_row_counts_and_implied_parents(site):
    result = site.import_file("Thé > Vert\nThé > Vert\nThé >> Noir\nCups\n", kind="taxonomy")
    names = ("rows", "accepted", "duplicates", "rejected", "topics", "depth")
    assert [result[name] for name in names] == [4, 2, 1, 1, 3, 2]
    assert read_stored_paths(site) == [("Thé",), ("Thé", "Vert"), ("Cups",)]


def test_only_a_successful_import_replaces_only_its_own_taxonomy(site):
    other = SiteClient(site.service)
    other.import_file("Other", kind="taxonomy")
    site.import_file("A > B", kind="taxonomy")
    assert site.import_file("C", kind="taxonomy", dry_run=True)["top_topics"] == ["C"]
    for content, cause in [(b"# Empty", "no rows"), (b"C >", "Line 1"), (b"<?xml", "XML")]:
        assert cause in site.expect_error("POST", "/imports", content, kind="taxonomy", wait=60)
    assert read_stored_paths(site) == [("A",), ("A", "B")]
    site.import_file("C", kind="taxonomy")
    assert (read_stored_paths(site), read_stored_paths(other)) == ([("C",)], [("Other",)])


def test_options_of_other_kinds_are_refused(site):
    for options in [{"kind": "taxonomy", "id_column": "a"}, {"kind": "items", "language": "de"}]:
        assert "does not apply" in site.expect_error("POST", "/imports", b"A", **options)


@pytest.mark.parametrize(
    ("name", "topics", "root_count"),
    [
        ("acm-1998.txt", 1473, 11),
        ("google-products.txt", 5595, 21),
        ("acm-2012-skos.xml", 2299, 14),
    ],
)
def test_published_taxonomies_are_fully_imported(site, public_data, name, topics, root_count):
    result = site.import_file((public_data / "taxonomies" / name).read_bytes(), kind="taxonomy")
    paths = read_stored_paths(site)
    assert result["rows"] == result["accepted"] == len(paths) == topics
    assert sum(len(path) == 1 for path in paths) == root_count


@pytest.mark.parametrize(
    "text",
    [
        "@prefix s: <SKOS> . [] s:prefLabel 'Thé'; s:narrower [s:prefLabel 'Vert'] .",
        '{"@context": {"@vocab": "SKOS"}, "prefLabel": "Thé", "narrower": {"prefLabel": "Vert"}}',
    ],
)
def test_turtle_and_json_ld_are_imported(site, text):
    text = text.replace("SKOS", "http://www.w3.org/2004/02/skos/core#")
    assert site.import_file(text, kind="taxonomy")["format"] == "skos"
    assert read_stored_paths(site) == [("Thé",), ("Thé", "Vert")]
