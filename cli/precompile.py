"""`python -m coterie.cli.precompile` fills numba's cache, for example in a container image.

It runs real imports, builds and requests, since each kernel is compiled per argument type.
"""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from coterie.cli.demo import synthetic, walkthrough
from coterie.cli.job_progress import follow_job
from coterie.core.communities.registry import METHODS
from coterie.service import sites
from coterie.service.imports import import_jobs
from coterie.service.model_cache.cache import ModelCache
from coterie.service.recommendation import personalise, visitors
from coterie.service.training import builds
from coterie.service.worker import warm_up
from coterie.storage.backends.database import Database
from coterie.storage.migrations.schema import open_database

_MONTH_ENDS = 1_700_000_000, 1_703_000_000


def compile_all_kernels(db: Database) -> None:
    warm_up.start_warm_up(db).wait()
    walkthrough.run_demo(db)
    sites.save_site(db, "logged", {})
    site = sites.get_site(db, "logged")
    job = import_jobs.enqueue_import(site, {"kind": "events"}, _generate_log_lines())
    follow_job(site, job, "log")
    recipe = {"communities": [{"method": method} for method in METHODS], "activate": True}
    follow_job(site, builds.enqueue_build(sites.get_site(db, site.name), recipe), "build")
    site = sites.get_site(db, site.name)
    snapshot = ModelCache().get_snapshot(site)
    visitor = visitors.load_visitor(site, snapshot, "reader-7")
    options = personalise.RecommendationOptions(limit=1)
    personalise.get_recommendations(site, snapshot, visitor, options)


def _generate_log_lines() -> Iterator[bytes]:
    """Two months of the synthetic portal, since one has too few sessions to train the ranker."""
    for event in (event for end in _MONTH_ENDS for event in synthetic.generate_events(end)):
        timestamp = f"{datetime.fromtimestamp(event['time'], UTC):%d/%b/%Y:%H:%M:%S %z}"
        request = f"GET /{event['item']} HTTP/1.1"
        yield f'192.0.2.1 - {event["user"]} [{timestamp}] "{request}" 200 1\n'.encode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        compile_all_kernels(open_database(Path(directory)))
