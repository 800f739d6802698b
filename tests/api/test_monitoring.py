import json
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.client import ValidatingService, wait_until

pytestmark = pytest.mark.embedded


def sum_samples(service, name, **labels):
    families = text_string_to_metric_families(service.send("GET", "/metrics").body.decode())
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def read_log(service):
    return [json.loads(line) for line in service.log_path.read_text().splitlines()]


def test_metrics_add_up_over_workers(site, service):
    route = {"route": "/v1/sites/{site}/shortcuts"}
    site.add_sessions([["a", "b"]] * 3)
    site.run_build()
    before = sum_samples(service, "coterie_requests_total", **route, status="422")
    for number in range(40):
        site.get("/recommendations", item="a" if number % 4 else "unknown")
        site.expect_error("GET", "/shortcuts", limit=0)
    wait_until(
        lambda: sum_samples(service, "coterie_requests_total", **route, status="422") == before + 40
    )
    wait_until(lambda: sum_samples(service, "coterie_answers_total", site=site.name) == 40)
    assert sum_samples(service, "coterie_answers_total", site=site.name, fallback="true") == 10
    assert sum_samples(service, "coterie_request_seconds_count", **route) >= 40
    assert sum_samples(service, "coterie_events", site=site.name) == 6
    assert sum_samples(service, "coterie_jobs", site=site.name, state="succeeded") == 2
    assert 0 < sum_samples(service, "coterie_model_age_seconds", site=site.name) < 600
    assert sum_samples(service, "coterie_job_worker_up") == 1
    site.send("DELETE")
    assert site.name not in service.send("GET", "/metrics").body.decode()


def test_the_metrics_key_authorises_only_metrics(tmp_path):
    headers = {"Authorization": "Bearer scraper"}
    with ValidatingService(
        tmp_path / "data", 1, variables={"COTERIE_METRICS_KEY": "scraper"}
    ) as service:
        assert service.send("GET", "/metrics", headers=headers).status == 200
        assert service.send("GET", "/v1/sites", headers=headers).status == 401


def test_a_request_is_logged_with_its_id_and_without_client_data(site, service):
    key = site.create_key("read")
    secrets = {"user": "user-4711", "ip": "203.0.113.9", "item": "item-4711", "query": "q-4711"}
    site.copy_with_key(key["key"]).get("/recommendations", **secrets)
    site.send("GET", "/communities/path-4711")
    service.send("GET", "/v1/sites/site-4711/x", headers={"Authorization": "Bearer key-4711"})
    service.send("GET", "/healthz", headers={"X-Request-Id": "203.0.113.9"}, query=secrets)
    response = service.send("GET", site.path, headers={"X-Request-Id": f"trace-{site.name}"})
    assert response.headers["X-Request-Id"] == f"trace-{site.name}"
    wait_until(
        lambda: (
            sum(line.get("site") == site.name and "route" in line for line in read_log(service)) > 3
        )
    )
    (line,) = (entry for entry in read_log(service) if entry.get("key") == key["id"])
    assert (line["route"], line["status"]) == ("/v1/sites/{site}/recommendations", 200)
    wait_until(lambda: f"trace-{site.name}" in service.log_path.read_text())
    text = service.log_path.read_text()
    assert [
        secret for secret in ("-4711", "203.0.113", key["key"], service.key) if secret in text
    ] == []


def test_protocol_errors_return_problem_details(site, service):
    assert "POST" in site.expect_error("GET", "/recommendations", status=414, user="u" * 9000)
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall(b"nonsense\r\n\r\n")
        assert b"application/problem+json" in connection.recv(1000)
