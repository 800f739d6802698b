import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from coterie.api import bodies, routing
from coterie.api.routes import profiles
from coterie.api.schemas import paging
from coterie.cli.server import client_socket, web_server
from coterie.core.communities import paths
from coterie.core.communities.assignment import matching
from coterie.core.communities.cliques import graph, mining
from coterie.core.communities.cobweb import cut, sampling
from coterie.core.ingestion.records import ids, lines, times
from coterie.core.ingestion.tabular import tables
from coterie.core.ingestion.taxonomy import rdf, reader, skos
from coterie.core.preprocessing import crawlers, transitions, units
from coterie.core.ranking.signals import interactions
from coterie.service import fields
from coterie.service.analysis import exports
from coterie.service.communities import memberships
from coterie.service.items import ItemSchema
from coterie.service.model_cache import cache
from coterie.service.models import recipes
from coterie.service.recommendation import rankings
from coterie.service.settings import Settings
from coterie.service.training import budget
from coterie.service.usage.items import MAX_TEXT_LENGTH
from coterie.storage.files import text_files
from coterie.storage.repositories import histories
from tests.core.log_lines import format_log_line

LIMITS_PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text()
DOCUMENTED_LIMITS = {
    label: [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", limit)]
    for label, limit in re.findall(r"^\| (.+?) \| ([^|]*\d[^|]*) \|", LIMITS_PAGE, re.M)
}
NESTING_LABEL = "Nesting of JSON"


def test_the_documented_limits_are_those_of_the_code():
    item = ItemSchema().fields

    def get_max_lengths(*schema_fields):
        return [field.validate.max for field in schema_fields]

    assert {
        label: values for label, values in DOCUMENTED_LIMITS.items() if label != NESTING_LABEL
    } == {
        "Request line": [web_server.MAX_REQUEST_LINE],
        "Pause in a request; slowest average rate": [
            client_socket.CLIENT_TIMEOUT_SECONDS,
            client_socket.MIN_BYTES_PER_SECOND,
        ],
        "Idle connection": [web_server.KEEPALIVE_SECONDS],
        "Connections of a web worker": [web_server.MAX_CONNECTIONS],
        "Sites whose models a web worker keeps open": [cache.MAX_OPEN_SITES],
        "An event's `time`": [times.MAX_CLOCK_SKEW_MS // times.MINUTE_MS],
        "JSON body": [bodies.MAX_JSON_BYTES >> 20],
        "Entries in a batch": [routing.MAX_BATCH_SIZE],
        "Id": [ids.MAX_ID_BYTES],
        "`items` of a visitor, or another list of ids": [fields.MAX_IDS],
        "Page of a list; `candidates`": [paging.MAX_LIMIT],
        "Items reached by paging one ranking": [rankings.MAX_PAGING_DEPTH],
        "Interests in a profile": [profiles.MAX_INTERESTS],
        "Choices of a user": [memberships.MAX_CHOICES],
        "An item's title; URL; text": get_max_lengths(item["title"], item["url"], item["text"]),
        "An item's categories": get_max_lengths(item["categories"]),
        "Names in a topic's path; characters in a name": [reader.MAX_DEPTH, reader.MAX_NAME_LENGTH],
        "Attributes in one write; characters in a name": get_max_lengths(
            item["attributes"], item["attributes"].key_field
        ),
        "Ways to mine in a recipe": [recipes.MAX_MINING_CONFIGS],
        "Nodes and edges of an exported graph": [exports.MAX_NODES_AND_EDGES],
        "History that a request matches": [matching.MAX_RECENT_ITEMS, matching.MAX_RECENT_EVENTS],
        "History that a request reads": [histories.MAX_EVENTS],
        "Upload": [bodies.MAX_UPLOAD_BYTES >> 30],
        "Unpacked size": [text_files.BASE_SIZE_LIMIT_BYTES >> 20, text_files.MAX_COMPRESSION_RATIO],
        "Line": [lines.MAX_LINE_LENGTH],
        "Lines in one quoted row": [tables.MAX_LINES_IN_ROW],
        "Columns": [tables.MAX_COLUMNS],
        "A taxonomy's topics; lines; characters": [
            reader.MAX_TOPICS,
            reader.MAX_LINES,
            reader.MAX_FILE_LENGTH,
        ],
        "An RDF file's resources; nesting; entities": [
            skos.MAX_RESOURCES,
            rdf.MAX_NESTING,
            rdf.MAX_ENTITIES,
        ],
        "Time": [Settings().max_build_minutes],
        "Memory": [budget.FREE_MEMORY_PERCENT],
        "Different items in a session": [units.MAX_UNIT_ITEMS],
        "Events of a visitor": [crawlers.MAX_VISITOR_EVENTS, crawlers.MAX_MEDIAN_MULTIPLE],
        "Features of any other unit": [units.MAX_UNIT_ITEMS],
        "Items of a session or visitor that the ranker pairs": [interactions.MAX_ROW_ITEMS],
        "An item's text that a build reads": [MAX_TEXT_LENGTH],
        "Edges between features": [graph.MAX_EDGES],
        "Transitions, without `min_frequency`": [transitions.MAX_AUTO_TRANSITIONS],
        "Cliques; features over all of them": [
            mining.MAX_CLIQUE_BUDGET.max_cliques,
            mining.MAX_CLIQUE_BUDGET.max_total_size,
        ],
        "COBWEB's distinct units": [sampling.MAX_SAMPLE_ROWS],
        "COBWEB's nodes down to a `level`": [cut.MAX_NODES],
        "Steps of a path": [paths.MAX_PATH_STEPS],
    }


def test_the_documented_memory_of_an_event_is_that_of_the_code():
    assert f"{budget.BYTES_PER_EVENT} bytes an event" in LIMITS_PAGE


def create_nested_item(depth):
    """An item that is `depth` levels deep."""
    return b'{"id": "a", "attributes": {"b": ' + b"[" * (depth - 2) + b"]" * (depth - 2) + b"}}"


def test_json_is_read_to_the_documented_depth_and_no_deeper(site):
    (depth,) = DOCUMENTED_LIMITS[NESTING_LABEL]
    assert "must be text" in site.expect_error("POST", "/items", create_nested_item(depth))
    assert "not JSON" in site.expect_error(
        "POST", "/items", create_nested_item(depth + 1), status=400
    )
    rows = [b'{"id": "flat"}', create_nested_item(depth), create_nested_item(depth + 1)]
    result = site.import_file(b"\n".join(rows), kind="items")
    assert (result["accepted"], result["rejected"]) == (1, 2)


@pytest.mark.parametrize(
    ("label", "route", "create_body"),
    [
        ("Id", "/events", lambda n: {"user": "u" * n, "item": "a"}),
        ("Interests in a profile", "/profiles", lambda n: {"user": "u", "interests": ["a"] * n}),
        ("An item's categories", "/items", lambda n: {"id": "a", "categories": [["A"]] * n}),
        (
            "`items` of a visitor, or another list of ids",
            "/recommendations",
            lambda n: {"items": list(range(n))},
        ),
    ],
)
def test_a_value_is_accepted_at_its_limit_and_rejected_above_it(site, label, route, create_body):
    (limit,) = DOCUMENTED_LIMITS[label]
    assert site.send("POST", route, create_body(limit)).status == 200
    assert f"{limit:,}" in site.expect_error("POST", route, create_body(limit + 1))


def test_a_log_is_read_in_an_ascii_locale(tmp_path):
    log = tmp_path / "access.log"
    log.write_text(f"{format_log_line()}\n{format_log_line(agent='Googlebot/2.1')}\n")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "coterie.cli", "import", log, "--data", tmp_path / "data"]
    output = subprocess.check_output([*command, "--json"], env=os.environ | ascii_only)
    assert re.search(rb'"bot": ?1', output)


def test_a_request_reads_the_latest_of_a_long_history(site):
    site.add_sessions([["first", "a", "b"], ["last", "c", "d"]] * 2)
    site.run_build()
    items = ["first", *["a"] * histories.MAX_EVENTS, "last"]
    site.import_file(
        "user,item,time\n"
        + "".join(f"u,{item},{1_700_000_000 + index}\n" for index, item in enumerate(items))
    )
    recommended = {item["id"] for item in site.get("/recommendations", user="u")["items"]}
    assert recommended == {"b", "c", "d"}
