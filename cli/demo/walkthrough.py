"""`coterie demo`: import, build and query a synthetic portal."""

import multiprocessing
import shlex
from collections.abc import Iterator, Sequence

import click
import orjson

from coterie.cli import reports
from coterie.cli.demo import synthetic
from coterie.cli.demo.portal import DEMO_SITE, PORTAL_PATH
from coterie.cli.job_progress import follow_job
from coterie.core.ingestion.records.times import DAY_MS
from coterie.service import clock, keys, sites
from coterie.service.communities import browse
from coterie.service.imports import import_jobs
from coterie.service.model_cache.cache import ModelCache
from coterie.service.models import registry
from coterie.service.recommendation import personalise, visitors
from coterie.service.topic_nodes import TopicNode
from coterie.service.training import builds
from coterie.service.worker import warm_up
from coterie.storage.backends.database import Database

_KEY_NAME = "demo portal"
_SAMPLE_HISTORY = ["black-holes", "night-sky-photos"]


def run_demo(db: Database) -> None:
    click.echo("Importing a synthetic portal. The first run also compiles for half a minute.\n")
    # A second process compiles the serving kernels while this one compiles the build kernels.
    compiler = multiprocessing.get_context("spawn").Process(
        target=warm_up.compile_serving_kernels, daemon=True
    )
    compiler.start()
    sites.save_site(db, DEMO_SITE, {})
    site = sites.get_site(db, DEMO_SITE)
    today = clock.now() // DAY_MS * DAY_MS // 1000
    datasets = {"items": synthetic.generate_items(), "events": synthetic.generate_events(today)}
    for kind, records in datasets.items():
        lines = (orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records)
        result = follow_job(site, import_jobs.enqueue_import(site, {"kind": kind}, lines), kind)
        click.echo("\n".join(reports.format_import_result(kind, result)))
    number = follow_job(site, builds.enqueue_build(site, {"activate": True}), "build")["model"]
    model = registry.describe_model(sites.get_site(db, DEMO_SITE), number)
    click.echo("\n".join(reports.format_model_report(model)))
    compiler.join()
    click.echo("\n".join(_format_results(db)))


def _format_results(db: Database) -> Iterator[str]:
    site = sites.get_site(db, DEMO_SITE)
    snapshot = ModelCache().get_snapshot(site)
    yield "\nThe largest communities"
    mining = browse.MiningFilter(based_on="items")
    for community in browse.list_communities(snapshot, 5, mining=mining).communities:
        yield f"  {community.size:>4} sessions  {community.label}"

    visitor = visitors.load_visitor(site, snapshot, items=_SAMPLE_HISTORY)
    titles = {item["id"]: str(item["title"]) for item in snapshot.overlay.metadata}
    history = " and ".join(titles[item] for item in _SAMPLE_HISTORY)
    yield f"\nThe directory of a visitor who read {history}"
    directory = personalise.get_directory(
        snapshot, visitor, personalise.DirectoryOptions(items_per_topic=3, max_topics=5)
    )
    yield from _format_topic_tree(directory.topics)

    yield "\nRecommended to them"
    options = personalise.RecommendationOptions(limit=4)
    for item in personalise.get_recommendations(site, snapshot, visitor, options).items:
        reasons = ", ".join(titles[reason] for reason in item.because)
        yield f"  {item.title:<22} because of {reasons}"


def _format_topic_tree(topics: Sequence[TopicNode], depth: int = 1) -> Iterator[str]:
    for topic in topics:
        titles = [] if topic.children else [str(item["title"]) for item in topic.items]
        yield f"{'  ' * depth}{topic.label}{': ' if titles else ''}{', '.join(titles)}"
        yield from _format_topic_tree(topic.children, depth + 1)


def create_portal_key(db: Database) -> str:
    """Create a public key, and revoke those of earlier demos in this data directory."""
    site = sites.get_site(db, DEMO_SITE)
    for key in keys.list_keys(site)["keys"]:
        if key["name"] == _KEY_NAME:
            keys.revoke_key(site, key["id"])
    return str(keys.create_key(site, ["public"], _KEY_NAME)["key"])


def format_instructions(url: str, key: str) -> Iterator[str]:
    curl = f"  curl -H {shlex.quote(f'Authorization: Bearer {key}')}"
    site = f"{url}/v1/sites/{DEMO_SITE}"
    yield "\nTry these in another terminal. Ctrl-C stops the service."
    yield f"{curl} '{site}/communities?limit=3'"
    yield f"{curl} '{site}/directory?user=reader-7&max_topics=6'"
    yield f"""{curl} {site}/events -d '{{"user": "me", "item": "sourdough-bread"}}'"""
    yield f"{curl} '{site}/recommendations?user=me'"
    yield f"{curl} -X POST '{site}/builds?wait=60'"
    yield "\nOr open these in a browser."
    yield f"  The synthetic portal  {url}{PORTAL_PATH}"
    yield f"  The console           {url}/console"
    yield f"  Its key               {key}\n"
