"""Test clients that validate every response against the OpenAPI document."""

import copy
import re
import uuid
from functools import cache

from jsonschema import Draft202012Validator

from benchmarks.postgres import MultiNodeService
from benchmarks.processes import wait_until
from benchmarks.service_process import ServiceProcess
from coterie.api.app import build_openapi_document


@cache
def _get_openapi_document():
    return build_openapi_document()


ROUTES = [
    (method.upper(), path)
    for path, operations in _get_openapi_document()["paths"].items()
    for method in operations
    if method != "parameters"
]


@cache
def _get_validator(method, template, status, media_type):
    responses = _get_openapi_document()["paths"][template][method.lower()]["responses"]
    if status >= 400:
        schema = {"$ref": "#/components/schemas/Problem"}
    else:
        schema = responses[str(status)]["content"][media_type]["schema"]
    return Draft202012Validator(schema | {"components": _get_openapi_document()["components"]})


class ValidatingService(ServiceProcess):
    # For pages and scripts, which the document does not describe.
    send_unvalidated = ServiceProcess.send

    def send(self, method, path, *arguments, **options):
        response = super().send(method, path, *arguments, **options)
        if response.status >= 400:
            assert response.headers["Content-Type"] == "application/problem+json"
            assert response.body["status"] == response.status != 500
        for template, operations in _get_openapi_document()["paths"].items():
            if (
                re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path)
                and method.lower() in operations
            ):
                body = response.body.decode() if isinstance(response.body, bytes) else response.body
                media_type = response.headers.get_content_type()
                _get_validator(method, template, response.status, media_type).validate(body)
        return response


class ValidatingNodes(ValidatingService, MultiNodeService):
    send_unvalidated = MultiNodeService.send


class SiteClient:
    """A client for the site `name`, or for a new site.

    A new site has `min_item_visitors=2`, so that fixtures can be small.
    """

    def __init__(self, service, name=None):
        self.service = service
        self.name = name or uuid.uuid4().hex[:12]
        self.path = f"/v1/sites/{self.name}"
        self.headers = {}
        response = service.send("PUT", self.path)
        assert response.status < 300, response.body
        if response.status == 201:
            self.update_settings(min_item_visitors=2)

    def create_key(self, *scopes):
        return self.post("/keys", {"scopes": scopes})

    def copy_with_key(self, key, token=None):
        """Return a client for the same site that authenticates with `key`."""
        client = copy.copy(self)
        client.headers = {"Authorization": f"Bearer {key}"}
        client.headers |= {"Coterie-User-Token": token} if token else {}
        return client

    def send(self, method, route="", body=None, **query):
        return self.service.send(method, self.path + route, body, query, self.headers)

    def get(self, route="", **query):
        return self._call("GET", route, None, query)

    def post(self, route, body=None, **query):
        return self._call("POST", route, body, query)

    def _call(self, method, route, body, query):
        response = self.send(method, route, body, **query)
        assert response.status < 300, response.body
        return response.body

    def update_settings(self, **settings):
        return self.service.call("PUT", self.path, {"settings": settings})

    def expect_error(self, method, route="", body=None, status=422, **query):
        response = self.send(method, route, body, **query)
        assert response.status == status, response.body
        return response.body["detail"]

    def get_counts(self):
        return self.get()["counts"]

    def import_file(self, content, **options):
        content = content.encode() if isinstance(content, str) else content
        return self.post("/imports", content, wait=300, **options)["result"]

    def run_build(self, *mining_configs, **recipe):
        recipe |= {"communities": list(mining_configs)} if mining_configs else {}
        model_number = self.post("/builds", recipe, wait=300)["result"]["model"]
        return self.get(f"/models/{model_number}")

    def add_sessions(self, sessions):
        """Import each list of items as the session of a separate visitor."""
        names = (uuid.uuid4().hex for _ in sessions)
        rows = (
            f"{name}\t{item}\n"
            for name, items in zip(names, sessions, strict=True)
            for item in items
        )
        return self.import_file("session\titem\n" + "".join(rows))

    def get_feature_sets(self, **query):
        communities = self.get("/communities", limit=1000, **query)["communities"]
        return {
            frozenset(feature["id"] for feature in community["features"])
            for community in communities
        }


def walk_topics(topics):
    for topic in topics:
        yield topic
        yield from walk_topics(topic["children"])


def get_ids(entries):
    return [entry["id"] for entry in entries]


def find_stored_addresses(service):
    """Return the IPv4-like strings in the data directory and log, once uploads are deleted."""
    wait_until(lambda: not list(service.data_directory.glob("uploads/*")))
    files = [
        service.log_path,
        *(path for path in service.data_directory.rglob("*") if path.is_file()),
    ]
    return {
        address
        for path in files
        for address in re.findall(rb"(?:\d{1,3}\.){3}\d{1,3}", path.read_bytes())
    }
