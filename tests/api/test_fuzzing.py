"""schemathesis against every route. COTERIE_ENDURANCE=1 gives a long run with a new seed."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from coterie.api.app import build_openapi_document
from coterie.cli.demo import synthetic
from tests.client import SiteClient

ENDURANCE = os.environ.get("COTERIE_ENDURANCE") == "1"
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
SCHEMA = schemathesis.openapi.from_dict(build_openapi_document())
# Reads come first and deletions last, so that most routes run against a complete site.
OPERATIONS = sorted(
    (result.ok() for result in SCHEMA.get_all_operations()),
    key=lambda operation: {"get": 0, "delete": 2}.get(operation.method.lower(), 1),
)


@pytest.fixture(scope="module")
def target(service_factory):
    """A site with models, and existing ids that random strings would never match."""
    with service_factory(workers=1) as service:
        site = SiteClient(service, "portal")
        items = list(synthetic.generate_items())
        site.post("/items", items)
        site.post("/events", list(synthetic.generate_events(1_768_550_400)))
        interests = [item["id"] for item in items[:3]]
        site.post("/profiles", [{"user": f"reader-{n}", "interests": interests} for n in range(9)])
        site.post("/users", [{"user": f"reader-{n}", "discoverable": True} for n in range(99)])
        site.run_build()
        mining_configs = (
            {},
            {"based_on": "topics"},
            {"based_on": "transitions"},
            {"unit": "profile"},
        )
        site.run_build(*mining_configs, {"unit": "user"}, {"method": "cobweb"})
        existing_values = {
            "community_id": [entry["id"] for entry in site.get("/communities")["communities"]],
            "theme_id": [entry["id"] for entry in site.get("/themes")["themes"]],
            "topic_id": [entry["id"] for entry in site.get("/topics")["topics"]],
            "model": [1, 2],
            "job_id": [1],
            "user": ["reader-1", "reader-7"],
            "item": interests,
            "items": [interests],
        }
        yield site, existing_values


def substitute_values(case, site, existing_values, data):
    """Point the case at a test site, and usually replace its ids with existing ones.

    Generated settings go to a separate site, so the site that receives fetch requests never has
    `fetch_hosts`, and the site that may have some never fetches.
    """
    if "{site}" in case.path:
        changes_settings = case.path.endswith("{site}") and case.method != "GET"
        case.path_parameters["site"] = "configured" if changes_settings else site.name
    if not data.draw(st.sampled_from([False, False, False, True])):
        for part in case.path_parameters, case.query, case.body:
            for name in (
                sorted(existing_values.keys() & part.keys()) if isinstance(part, dict) else ()
            ):
                part[name] = data.draw(st.sampled_from(existing_values[name]))
    if case.query and "wait" in case.query:
        case.query["wait"] = 0.1


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_responses_conform_to_the_openapi_document(target, operation):
    site, existing_values = target
    # Fuzzed builds evict the oldest models.
    existing_values = existing_values | {
        "number": [entry["number"] for entry in site.get("/models")["models"]]
    }
    service = site.service

    @settings(
        max_examples=500 if ENDURANCE else 12,
        derandomize=not ENDURANCE,
        phases=list(Phase) if ENDURANCE else [Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(*(operation.as_strategy(mode) for mode in GenerationMode)), st.data())
    def check_case(case, data):
        substitute_values(case, site, existing_values, data)
        headers = {"Authorization": f"Bearer {service.key}"}
        case.call_and_validate(service.url, headers=headers, checks=CHECKS, timeout=60)

    check_case()
    # A job's crash is no 5xx, but it is in the log.
    latest_job = site.get("/jobs", limit=1)["jobs"][0]
    site.send("GET", f"/jobs/{latest_job['id']}", wait=600)
    log = service.log_path.read_text()
    service.log_path.write_text("")
    assert "Traceback" not in log, log
