"""Registering a community method is enough for builds, the API and the console to support it."""

import os
from pathlib import Path

import pytest

from benchmarks.service_process import ServiceProcess
from tests.api.test_console import Operator
from tests.client import SiteClient, get_ids

# Python imports `sitecustomize` at start-up, so every process of the service registers the method.
REGISTRATION = """
from coterie.core.communities.registry import METHODS
from tests.core.toy_method import COMPONENTS

METHODS[COMPONENTS.name] = COMPONENTS
"""


class UnvalidatedService(ServiceProcess):
    """Responses name the toy method, so they cannot be validated against openapi.yaml."""

    send_unvalidated = ServiceProcess.send


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("toy_method")
    (directory / "sitecustomize.py").write_text(REGISTRATION)
    variables = {"PYTHONPATH": f"{directory}{os.pathsep}{Path(__file__).parents[2]}"}
    with UnvalidatedService(directory / "data", workers=1, variables=variables) as service:
        site = SiteClient(service)
        site.add_sessions(["ab", "bc", "xy"] * 10)
        site.run_build({"method": "components", "threshold": 0.4}, {"method": "cliques"})
        yield site


def list_toy_communities(site):
    response = site.service.send("GET", f"{site.path}/communities", query={"method": "components"})
    return response.body["communities"]


def test_its_communities_are_built_and_served(site):
    largest, smallest = list_toy_communities(site)
    assert [get_ids(largest["features"]), get_ids(smallest["features"])] == [[*"abc"], [*"xy"]]
    assert (largest["size"], largest["best_match"]["overlap"]) == (20, pytest.approx(2 / 3))
    assert largest["id"] in get_ids(site.get("/assignments", item="a")["communities"])
    assert get_ids(site.get("/recommendations", item="x", limit=1)["items"]) == ["y"]
    assert site.get("/models/1")["communities"][0]["curve"][0]["threshold"] == 0.4


def test_recipes_are_validated_against_its_parameters(site):
    def get_error(mining):
        return site.expect_error("POST", "/builds", {"communities": [mining]})

    assert "the method is cobweb" in get_error({"method": "components", "alpha": 0.1})
    assert "cliques or components" in get_error({"method": "cobweb", "threshold": 0.1})
    assert "cliques, cobweb, components" in get_error({"method": "unknown"})


def test_the_openapi_document_lists_it(site):
    schemas = site.service.call("GET", "/openapi.json")["components"]["schemas"]
    for name in "Mining", "Community":
        assert schemas[name]["properties"]["method"]["enum"] == ["cliques", "cobweb", "components"]


def test_the_console_shows_its_title(site):
    operator = Operator(site.service, site.service.key)
    community_id = list_toy_communities(site)[0]["id"]
    for route in "build", "models/1", "curves", "communities", f"communities/{community_id}":
        page = operator.send("GET", f"/console/sites/{site.name}/{route}")
        assert "Connected components" in page.body.decode(), route
