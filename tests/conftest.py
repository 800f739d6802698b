import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.postgres import PostgresServer, find_postgres_binaries
from coterie.cli.demo import synthetic
from coterie.storage.connection import open_shared_database
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import sites
from tests.client import SiteClient, ValidatingNodes, ValidatingService

# Servers and commands that the tests start must also fail on a deprecated call.
os.environ["PYTHONWARNINGS"] = ",".join(
    f"error::{name}"
    for name in ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    directory = os.environ.get("COTERIE_TEST_DATA")
    if not directory:
        pytest.skip("COTERIE_TEST_DATA does not name a directory of public data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def postgres():
    if not os.environ.get("COTERIE_TEST_POSTGRES") or not find_postgres_binaries():
        pytest.skip("needs PostgreSQL's server programs, and COTERIE_TEST_POSTGRES=1")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def database_factory(request):
    """With --postgres, a function that creates a database and returns its URL."""
    if request.config.getoption("--postgres"):
        return request.getfixturevalue("postgres").create_database
    return None


@pytest.fixture(scope="session")
def service_factory(database_factory, tmp_path_factory):
    def start_service(workers=2):
        directory = tmp_path_factory.mktemp("service")
        if database_factory:
            return ValidatingNodes(directory, database_factory())
        return ValidatingService(directory / "data", workers)

    return start_service


@pytest.fixture(scope="session")
def service(service_factory):
    with service_factory() as process:
        yield process


@pytest.fixture
def isolated_service(tmp_path):
    """A separate service, for a test that stops it or searches its data directory."""
    with ValidatingService(tmp_path / "data", workers=1, key=None) as process:
        yield process


@pytest.fixture
def site(service):
    return SiteClient(service)


@pytest.fixture
def portal(site):
    """A built site with the demo's synthetic data."""
    site.post("/items", list(synthetic.generate_items()))
    site.post("/events", list(synthetic.generate_events(1_768_550_400)))
    site.run_build()
    return site


def lower_min_item_visitors(db):
    """Set `min_item_visitors=2`, as `SiteClient` does for a new site."""
    sites.upsert_site(db, "default", {"min_item_visitors": 2})
    return db


@pytest.fixture
def db(database_factory, tmp_path):
    if database_factory:
        with closing(open_shared_database(tmp_path / "data", database_factory())) as shared_db:
            yield lower_min_item_visitors(shared_db)
    else:
        yield lower_min_item_visitors(open_database(tmp_path / "data"))


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="use PostgreSQL, and four nodes on it")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report
