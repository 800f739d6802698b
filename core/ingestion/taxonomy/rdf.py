"""Streaming RDF/XML, Turtle and JSON-LD through rdflib, with limits and without any I/O."""

import logging
import re
from bisect import bisect
from collections.abc import Callable
from io import StringIO
from typing import Any, NoReturn, override
from xml import sax
from xml.parsers import expat

import orjson
import rdflib
from rdflib import RDF, RDFS, BNode, Graph, Literal, URIRef
from rdflib.plugins.parsers import jsonld, notation3, rdfxml
from rdflib.plugins.shared.jsonld import context as jsonld_context

from coterie.core.ingestion.records.diagnostics import UnreadableFileError

# Receives a line number, a subject, a predicate, an object and a language tag.
type TripleCallback = Callable[[int, str, str, str, str], None]

MAX_ENTITIES = 100
MAX_NESTING = 200
MAX_URI_LENGTH = 1000
MAX_CONTEXT_LENGTH = 100_000
MAX_PREFIX_EXPANSION = 10  # a multiple of the maximum file length

_NESTING_ERROR = "the data is nested too deeply"
_RDF = str(RDF)


def _reject_external_context(*_: object) -> NoReturn:
    raise ValueError("a `@context` must not name a URL or a file; copy its content into this file")


# rdflib has no option for this, and loads every external context through this one function.
jsonld_context.source_to_json = _reject_external_context  # type: ignore[assignment,attr-defined]
rdflib.NORMALIZE_LITERALS = False  # The normal form of the decimal 1e999999999 takes 1 GB.
logging.getLogger("rdflib").setLevel(logging.ERROR)  # It warns of each URI that has a space.


def parse_rdf(text: str, syntax: str, max_length: int, on_triple: TripleCallback) -> None:
    """Pass each triple to `on_triple`. `max_length` bounds `text` with its entities expanded."""
    sink = _TripleSink(on_triple)
    parse = {"XML": _parse_xml, "Turtle": _parse_turtle, "JSON-LD": _parse_json_ld}[syntax]
    try:
        parse(text, sink, max_length)
    except (expat.ExpatError, sax.SAXParseException, orjson.JSONDecodeError) as error:
        raise UnreadableFileError(f"The file is not well-formed {syntax}: {error}.") from None
    except (ValueError, RecursionError) as error:
        reason = _NESTING_ERROR if isinstance(error, RecursionError) else str(error)[:200]
        raise UnreadableFileError(f"Line {sink.get_line_number()}: {reason}.") from None
    except Exception:  # On invalid input, rdflib raises anything from BadSyntax to IndexError.
        raise UnreadableFileError(f"Line {sink.get_line_number()}: invalid {syntax}.") from None


class _TripleSink(Graph):
    """A graph that stores nothing, so that memory is independent of the number of triples."""

    def __init__(self, on_triple: TripleCallback) -> None:
        super().__init__()
        self.get_line_number: Callable[[], int] = lambda: 1
        self._on_triple = on_triple
        self._blank_node_numbers: dict[BNode, int] = {}

    @override
    def add(self, triple: Any) -> Any:
        subject, predicate, value = map(self._format_term, triple)
        language = triple[2].language if isinstance(triple[2], Literal) else None
        if value or not isinstance(triple[2], Literal):
            self._on_triple(self.get_line_number(), subject, predicate, value, language or "")

    @override
    def bind(self, *args: Any, **kwargs: Any) -> None:
        """Ignore prefixes, which only serialisation needs."""

    def _format_term(self, term: str) -> str:
        if isinstance(term, BNode):  # rdflib's ids are random, and the result must not be.
            numbers = self._blank_node_numbers
            return f"_:{numbers.setdefault(term, len(numbers) + 1)}"
        return " ".join(term.split()) if isinstance(term, Literal) else str(_validate_uri(term))


def _validate_uri(uri: str) -> str:
    if len(uri) > MAX_URI_LENGTH:
        raise ValueError(f"a URI is over {MAX_URI_LENGTH:,} characters long")
    return uri


def _parse_xml(text: str, sink: _TripleSink, max_length: int) -> None:
    """Check the limits first. Plain entities are allowed: published files use them as prefixes."""
    expansions, depth = list[int](), 0

    def validate_entity(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if is_parameter or value is None or "&" in value:
            raise ValueError("an entity must be plain text, and name no file or other entity")
        expansions.append(len(value) * text.count(f"&{name};"))
        if len(expansions) > MAX_ENTITIES or len(text) + sum(expansions) > max_length:
            limits = f"{MAX_ENTITIES} entities, and {max_length:,} characters"
            raise ValueError(f"there may be {limits} with each entity written out")

    def reject_attlist(*_: object) -> None:  # Attribute defaults expand the text as entities do.
        raise ValueError("an ATTLIST declaration is not allowed")

    def change_depth(step: int) -> None:
        nonlocal depth
        if (depth := depth + step) > MAX_NESTING:
            raise ValueError(_NESTING_ERROR)

    validator = expat.ParserCreate("utf-8")
    validator.StartElementHandler = lambda *_: change_depth(1)
    validator.EndElementHandler = lambda _: change_depth(-1)
    validator.EntityDeclHandler, validator.AttlistDeclHandler = validate_entity, reject_attlist
    sink.get_line_number = lambda: validator.CurrentLineNumber
    validator.Parse(text.encode(errors="surrogateescape"), True)

    parser, handler = sax.make_parser(), _LenientXmlHandler(sink)
    parser.setFeature(sax.handler.feature_namespaces, True)
    parser.setFeature(sax.handler.feature_external_ges, False)
    parser.setContentHandler(handler)
    sink.get_line_number = lambda: handler.locator.getLineNumber() or 1
    parser.parse(StringIO(text))


class _LenientXmlHandler(rdfxml.RDFXMLHandler):
    """Also accepts common violations of the grammar, such as a numeric `rdf:ID`."""

    @override
    def error(self, message: str) -> Any:
        pass

    @override
    def startPrefixMapping(self, prefix: str | None, namespace: str = "") -> None:
        """Skip prefix tracking, which takes quadratic time and only XML literals need."""

    endPrefixMapping = startPrefixMapping  # noqa: N815

    @override
    def startElementNS(self, name: Any, qname: Any, attrs: Any) -> None:
        self.next.predicate = ""  # rdflib does not set it for an invalid property element.
        if name == (_RDF, "RDF"):  # It may be wrapped in another document.
            self.next.start, self.next.end = self.document_element_start, lambda *_: None
        # Typed and XML literals become plain text, and a collection becomes repeated values.
        attrs = {key: value for key, value in attrs.items() if key != (_RDF, "datatype")}
        for key in (_RDF, "parseType"), (None, "parseType"):
            if attrs.get(key) != "Resource":
                attrs.pop(key, None)
        if tag := attrs.get(rdfxml.LANG):  # For example, `en_US` becomes `en-US`.
            subtags = re.findall("[a-zA-Z0-9]+", tag[:35])
            attrs[rdfxml.LANG] = "-".join(subtags).lstrip("0123456789-")
        super().startElementNS(name, qname, attrs)

    @override
    def node_element_start(self, name: Any, qname: Any, attrs: Any) -> None:
        """Emit a triple for every node, so that the line of its start tag is recorded."""
        super().node_element_start(name, qname, attrs)
        self.store.add((self.current.subject, RDF.type, RDFS.Resource))

    @override
    def node_element_end(self, name: Any, qname: Any) -> None:
        """Link every node of a property element. The grammar allows only one."""
        self.parent.object = self.current.subject
        if self.parent.predicate and (owner := self.stack[-4]) and owner.subject is not None:
            self.store.add((owner.subject, self.parent.predicate, self.current.subject))

    @override
    def characters(self, content: str) -> None:
        if len(self.current.data or "") < 10_000:  # rdflib concatenates in quadratic time.
            super().characters(content)


def _parse_turtle(text: str, sink: _TripleSink, max_length: int) -> None:
    remaining_length = MAX_PREFIX_EXPANSION * max_length

    class BoundedSink(notation3.RDFSink):
        @override
        def newSymbol(self, *args: str) -> URIRef:
            nonlocal remaining_length
            if (remaining_length := remaining_length - len(args[0])) < 0:
                raise ValueError("the file is too long with each prefix written out")
            return URIRef(_validate_uri(args[0]))

    parser = notation3.SinkParser(BoundedSink(sink), baseURI="file:///", turtle=True)
    # `parser.lines` counts a line again whenever the parser backtracks.
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    sink.get_line_number = lambda: bisect(line_starts, parser.startOfLine)
    parser.loadBuf(text)


def _parse_json_ld(text: str, sink: _TripleSink, max_length: int) -> None:
    def validate(value: Any, depth: int, context_length: int) -> None:
        """Bound the nesting and the active contexts, whose terms may expand one another."""
        if isinstance(value, dict):
            context_length += len(orjson.dumps(value["@context"])) if "@context" in value else 0
            value = list(value.values())
        if depth > MAX_NESTING:
            raise ValueError(_NESTING_ERROR)
        if context_length > MAX_CONTEXT_LENGTH:
            raise ValueError(f"a `@context` is over {MAX_CONTEXT_LENGTH:,} characters long")
        for child in value if isinstance(value, list) else ():
            validate(child, depth + 1, context_length)

    validate(document := orjson.loads(text), 0, 0)
    jsonld.to_rdf(document, sink, base="file:///", version=1.1)
