"""A web worker under a low limit on file descriptors."""

import http.client
import json
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from benchmarks.processes import list_children, wait_until
from coterie.service.model_cache.cache import MAX_OPEN_SITES
from tests.client import SiteClient, ValidatingService

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")

DESCRIPTOR_LIMIT = 256
SITE_COUNT = 280
UPLOAD_COUNT = 100


def start_service(data_directory, ulimit_option):
    start_process = subprocess.Popen
    script = f'ulimit {ulimit_option} {DESCRIPTOR_LIMIT} && exec "$@"'
    prefix = [shutil.which("sh"), "-c", script, "sh"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda args, **kw: start_process(prefix + args, **kw))
        return ValidatingService(data_directory, workers=1)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("descriptors") / "data", "-n") as running:
        yield running


@pytest.fixture
def web_worker(service):
    [arbiter] = list_children(service.process.pid, "children web")
    [pid] = list_children(arbiter)
    return psutil.Process(pid)


def test_the_soft_limit_is_raised_to_the_hard_limit(tmp_path):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with start_service(tmp_path / "data", "-Sn") as service:
        children = psutil.Process(service.process.pid).children()
        assert [child.rlimit(psutil.RLIMIT_NOFILE)[0] for child in children] == [hard_limit] * 2


def test_a_paused_upload_holds_only_its_socket(service, web_worker):
    site, header, row = SiteClient(service), b"user,item\n", b"ada,kettle\n"
    with ExitStack() as stack:
        connections = []
        for _ in range(UPLOAD_COUNT):
            connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
            connections.append(stack.enter_context(closing(connection)))
            headers = {
                "Authorization": f"Bearer {service.key}",
                "Content-Length": len(header + row),
            }
            connection.request("POST", f"{site.path}/imports", header, headers)
        wait_until(lambda: len(list(service.data_directory.glob("uploads/*"))) == UPLOAD_COUNT)
        site.post("/events", {"user": "bob", "item": "kettle"})
        assert web_worker.num_fds() < 2 * UPLOAD_COUNT
        for connection in connections:
            connection.send(row)
        jobs = [json.load(connection.getresponse()) for connection in connections]
    for job in jobs:
        assert site.get(f"/jobs/{job['id']}", wait=120)["result"]["rows"] == 1


def test_more_sites_than_descriptors_are_served(service, web_worker):
    sites = [SiteClient(service) for _ in range(SITE_COUNT)]
    for site in sites:
        site.post("/events", [{"user": user, "item": item} for user in "ab" for item in "xy"])
        job = site.post("/builds")
    wait_until(lambda: sites[-1].get(f"/jobs/{job['id']}")["finished"], 300)

    def read_and_write(site):
        assert site.get("/recommendations", user="a")["model"] == 1
        site.post("/events", {"user": "c", "item": "x"})

    with ThreadPoolExecutor(32) as executor:
        list(executor.map(read_and_write, sites * 2))
    assert service.send("GET", "/readyz").status == 200
    assert web_worker.num_fds() < DESCRIPTOR_LIMIT // 2
    mapped_models = [m for m in web_worker.memory_maps() if m.path.endswith(".model")]
    assert 0 < len(mapped_models) <= MAX_OPEN_SITES < SITE_COUNT


def test_readiness_fails_without_descriptors_and_the_worker_recovers(service, web_worker):
    with (
        closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=30)) as probe,
        closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=30)) as queued,
    ):
        probe.request("GET", "/healthz")
        probe.getresponse().read()
        web_worker.rlimit(psutil.RLIMIT_NOFILE, (3, DESCRIPTOR_LIMIT))
        try:
            queued.request("GET", "/healthz")
            probe.request("GET", "/readyz")
            response = probe.getresponse()
            assert response.status == 503
            assert b"file descriptors" in response.read()
        finally:
            web_worker.rlimit(psutil.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT))
        assert queued.getresponse().status == 200
    assert service.send("GET", "/readyz").status == 200
    assert web_worker.is_running()
