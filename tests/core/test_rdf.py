"""SKOS in each RDF syntax: equal results, limits, and no access to URLs or files."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from rdflib import Graph

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics, UnreadableFileError
from coterie.core.ingestion.records.lines import LineBlock
from coterie.core.ingestion.tabular.detection import detect_kind
from coterie.core.ingestion.taxonomy import reader, skos

SKOS = "http://www.w3.org/2004/02/skos/core#"
PREFIXES = f"@prefix s: <{SKOS}> .\n@prefix : <http://example.org/> .\n"
TURTLE = f"""{PREFIXES}
:drinks a s:Concept; s:prefLabel "Drinks"@en, "Getränke"@de; s:narrower :tea .
:tea s:prefLabel "Tea"@en, "Tee"@de .
[] s:broader :tea; s:prefLabel "Green"@en .
:all s:hasTopConcept :toys .
:toys s:prefLabel "Toys"@en .
"""
TREE = ["Drinks", "Toys", "Drinks > Tea", "Drinks > Tea > Green"]
CONCEPT = {"@id": "urn:a", "@type": f"{SKOS}Concept", f"{SKOS}prefLabel": "A"}


def read_paths(text, diagnostics=None, language=None):
    taxonomy = reader.read_taxonomy([text], diagnostics or ImportDiagnostics(), language)
    assert taxonomy.format == "skos"
    return [" > ".join(path) for path in taxonomy.paths]


def format_xml(body, doctype=""):
    rdf = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    return f'{doctype}<rdf:RDF xmlns:rdf="{rdf}" xmlns="{SKOS}">{body}</rdf:RDF>'


def format_xml_concept(label, children="", attributes=""):
    return f"<Concept {attributes}><prefLabel>{label}</prefLabel>{children}</Concept>"


@pytest.mark.parametrize("syntax", ["xml", "pretty-xml", "turtle", "longturtle", "nt", "json-ld"])
def test_every_syntax_gives_the_same_tree(syntax):
    text = Graph().parse(data=TURTLE).serialize(format=syntax)
    assert read_paths(text) == TREE
    assert "Getränke > Tee > Green" in read_paths(text, language="de")
    assert detect_kind(LineBlock(1, text.splitlines())) in ("taxonomy", None)


def test_json_ld_may_have_an_inline_context_and_a_named_graph():
    label = {"@id": "s:prefLabel", "@container": "@language"}
    context = {"s": SKOS, "label": label, "broader": {"@id": "s:broader", "@type": "@id"}}
    nodes = [{"@id": "a", "label": {"en": "A"}}, {"label": {"en": "B"}, "broader": "a"}]
    text = json.dumps({"@context": context, "@id": "scheme", "title": "Ours", "@graph": nodes})
    assert read_paths(text) == ["A", "A > B"]
    assert detect_kind(LineBlock(1, [text])) is None


def test_turtle_rejections_have_line_numbers():
    diagnostics = ImportDiagnostics()
    assert read_paths(f"{TURTLE}\n\n:unlabelled a s:Concept .\n", diagnostics) == TREE
    assert [line for line, _ in diagnostics.errors] == [TURTLE.count("\n") + 3]


@pytest.mark.parametrize("parse_type", ["", 'rdf:parseType="Collection"'])
def test_common_violations_of_the_xml_grammar_are_accepted(parse_type):
    children = format_xml_concept("B", attributes='rdf:ID="2" xml:lang="en_GB"')
    children += '<Concept><prefLabel rdf:parseType="Literal">C &amp; D</prefLabel></Concept>'
    text = format_xml(format_xml_concept("A", f"<narrower {parse_type}>{children}</narrower>"))
    for document in text, f"<export>{text}</export>", f"<export><data>{text}</data></export>":
        assert read_paths(document, language="en_GB") == ["A", "A > B", "A > C & D"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("<?xml version='1.0'?><a><b><c/><c/></b></a>", "no skos:Concept", id="feed"),
        pytest.param(f"{TURTLE}:a :b", "invalid Turtle", id="truncated Turtle"),
        pytest.param(f"{PREFIXES}\n:a x:b :c .", "Line 4: invalid Turtle", id="unbound prefix"),
        pytest.param(f"{PREFIXES}:a :b " + "[ :b " * 300, "nested", id="nested Turtle"),
        pytest.param(f"@base <{'a/' * 200}> .\n" * 3, "URI is over", id="growing base"),
        pytest.param('{"@id": "a",', "not well-formed JSON-LD", id="truncated JSON"),
        pytest.param('{"@reverse": 1}', "invalid JSON-LD", id="wrong type"),
        pytest.param('{"a":' * 300 + "1" + "}" * 300, "nested", id="nested JSON"),
        pytest.param(json.dumps({"@context": {"a": "b" * 100_000}}), "is over", id="long context"),
        pytest.param(json.dumps(CONCEPT | {"@id": "a" * 1001}), "URI is over", id="long id"),
    ],
)
def test_invalid_file_error_names_the_cause(text, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_paths(text)


def test_prefix_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_LENGTH", 5000)
    with pytest.raises(UnreadableFileError, match="each prefix written out"):
        read_paths(f"@prefix : <urn:{'a' * 900}> . :a :b {':c, ' * 100} :d .")


def test_resource_count_is_limited(monkeypatch):
    monkeypatch.setattr(skos, "MAX_RESOURCES", 3)
    with pytest.raises(UnreadableFileError, match="more than 3 resources"):
        read_paths(TURTLE)


def test_typed_literals_are_not_normalised():
    label = '"1e9999"^^<http://www.w3.org/2001/XMLSchema#decimal>'
    assert read_paths(f"{PREFIXES}:a a s:Concept; s:prefLabel {label} .") == ["1e9999"]


@pytest.fixture(params=["http", "file"])
def external_url(request, tmp_path):
    """The URL of a valid context, in a file or on a loopback server that must get no request."""
    body, requested_paths = b'{"@context": {}}', []
    if request.param == "file":
        (tmp_path / "context.json").write_bytes(body)
        yield (tmp_path / "context.json").as_uri()
        return

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/context.json"
        server.shutdown()
    assert requested_paths == []


def test_external_json_ld_contexts_are_rejected(external_url):
    # An index map can turn a key into the value of `@context`.
    index_map = {"@id": "urn:p", "@container": "@index", "@index": "@context"}
    for properties in [
        {"@context": external_url},
        {"@context": [{}, external_url]},
        {"@context": {"@import": external_url}},
        {"@context": {"p": {"@id": "urn:p", "@context": external_url}}, "p": {"@id": "urn:b"}},
        {"@context": {"p": index_map}, "p": {external_url: {"@id": "urn:b"}}},
        {"urn:p": {"@context": external_url, "@id": "urn:b"}},
    ]:
        with pytest.raises(UnreadableFileError, match="must not name a URL or a file"):
            read_paths(json.dumps(CONCEPT | properties))


def test_external_entities_are_rejected_and_external_dtds_ignored(external_url):
    for entity in f'a SYSTEM "{external_url}">', f'% a SYSTEM "{external_url}"> %a;':
        with pytest.raises(UnreadableFileError, match="plain text"):
            read_paths(format_xml(format_xml_concept("&a;"), f"<!DOCTYPE r [<!ENTITY {entity}]>"))
    doctype = f'<!DOCTYPE rdf:RDF SYSTEM "{external_url}">'
    assert read_paths(format_xml(format_xml_concept("A"), doctype)) == ["A"]


def test_turtle_imports_are_not_followed(external_url):
    imports = f"<{external_url}> <http://www.w3.org/2002/07/owl#imports> <{external_url}> ."
    assert read_paths(TURTLE + imports) == TREE


def test_web_workers_do_not_load_rdflib():
    code = "import sys, coterie.api.app; sys.exit('rdflib' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
