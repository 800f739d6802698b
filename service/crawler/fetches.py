"""The fetch job, which stores the text of a site's pages."""

import time
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from marshmallow import ValidationError, fields

from coterie.core.ingestion.html import targets
from coterie.core.ingestion.html.hosts import Endpoint, parse_allowlist
from coterie.core.ingestion.html.targets import FetchTarget, PageSkippedError, parse_target
from coterie.core.ingestion.urls.normalisation import normalise_url
from coterie.service import clock
from coterie.service.crawler.crawler import Crawler, FetchDeferredError
from coterie.service.errors import ConflictError, InvalidInputError
from coterie.service.fields import Integer, Json, Schema, Text, doc, in_range, max_length
from coterie.service.jobs.runs import JobFailedError, JobRun
from coterie.service.settings import get_settings
from coterie.service.usage.loading import load_visitor_counts
from coterie.storage.repositories import catalogue, jobs, pages
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

SAMPLES_PER_REASON = 3

_DISABLED_MESSAGE = (
    "Fetching is off until the site lists a host in its setting fetch_hosts. "
    'PUT {"settings": {"fetch_hosts": ["www.example.org"]}} to the site.'
)


def _validate_url(url: str) -> None:
    try:
        parse_target(url)
    except PageSkippedError:
        raise ValidationError("must be like https://www.example.org, with no login") from None


class FetchSchema(Schema):
    base_url = Text(
        validate=[max_length(2_000), _validate_url],
        metadata=doc(
            "The base URL of pages without a host. By default, the only listed host.",
            "https://www.example.org",
        ),
    )
    refresh = fields.Boolean(
        load_default=False, metadata=doc("Fetch pages again, the stalest first.", False)
    )
    max_pages = Integer(
        load_default=1_000, validate=in_range(1, 10_000), metadata=doc("The page limit.", 1_000)
    )
    max_seconds = Integer(
        load_default=120,
        validate=in_range(1, 300),
        metadata=doc("No request starts later. Other jobs wait meanwhile.", 120),
    )
    pause_seconds = fields.Float(
        load_default=0.5,
        validate=in_range(0.02, 60),
        metadata=doc("The minimum delay between requests to one host.", 0.5),
    )


class _Page(NamedTuple):
    key: int
    item_id: str
    url: str | None
    visitor_count: int
    last_attempt_time: int
    has_failed: bool


def enqueue_fetch(site: Site, request: Json) -> Job:
    if not (allowlist := parse_allowlist(get_settings(site).fetch_hosts)):
        raise ConflictError(_DISABLED_MESSAGE)
    if (base := _resolve_base_url(request, allowlist)) and base.endpoint not in allowlist:
        reason = f"is at {base.authority}, which is not in fetch_hosts"
        raise InvalidInputError([("base_url", reason)])
    with site.transaction():
        return jobs.add_job(site, "fetch", request, None, clock.now())


def run_fetch(run: JobRun) -> None:
    site, request, settings = run.site, run.job.request, get_settings(run.site)
    if not (allowlist := parse_allowlist(settings.fetch_hosts)):
        raise JobFailedError(_DISABLED_MESSAGE)
    base, url_rules = _resolve_base_url(request, allowlist), settings.cleaning_rules.urls
    candidates, skipped, hidden_urls = _select_pages(run)
    # Another item or a redirect may lead to a hidden page. A bare path is hidden at every host.
    hidden_urls = {normalise_url(url, url_rules, not url.startswith("/")) for url in hidden_urls}
    max_pages, max_seconds = min(request["max_pages"], len(candidates)), request["max_seconds"]
    result: Json = {"fetched": 0, "skipped": skipped, "remaining": 0, "errors": []}
    request_count, start_time = 0, time.monotonic()

    def is_hidden(target: FetchTarget) -> bool:
        urls = (normalise_url(target.url, url_rules, keep_host) for keep_host in (True, False))
        return not hidden_urls.isdisjoint(urls)

    def report_progress() -> None:
        fraction = max(request_count / max_pages, (time.monotonic() - start_time) / max_seconds)
        run.report_progress("fetching", min(fraction, 0.99))

    crawler = Crawler(allowlist, is_hidden, request["pause_seconds"], max_seconds, report_progress)
    for page in candidates:
        report_progress()
        try:
            target = targets.resolve_item_target(page.item_id, page.url, base, allowlist)
            crawler.check_host_allowed(target)
            if request_count == max_pages:
                raise FetchDeferredError("The job reached max_pages.")
            crawler.check_allowed(target)
            skip_error = _fetch_page(site, crawler, page.key, target)
            request_count += 1
            if skip_error:
                raise skip_error
            result["fetched"] += 1
        except PageSkippedError as error:
            skipped[error.reason] += 1
            if error.reason != "hidden" and skipped[error.reason] <= SAMPLES_PER_REASON:
                sample = {"item": page.item_id, "reason": error.reason, "detail": str(error)}
                result["errors"].append(sample)
        except FetchDeferredError as error:
            if page.has_failed:  # Otherwise `remaining` would never reach 0.
                skipped["failed_before"] += 1
            else:
                result["remaining"] += 1
                result["note"] = f"{error} Fetch again for the pages that remain."
    with site.transaction():
        run.mark_succeeded(result)


def _resolve_base_url(request: Json, allowlist: Collection[Endpoint]) -> FetchTarget | None:
    url = request.get("base_url")
    return targets.infer_base_target(allowlist) if url is None else parse_target(url)


def _select_pages(run: JobRun) -> tuple[list[_Page], Counter[str], set[str]]:
    """Return the pages to fetch, the counts of the others by reason, and the hidden items' URLs.

    New pages come first, the most visited leading, so that failing pages cannot block a rerun.
    """
    # Read before the catalogue, which then has every one of these items that is hidden.
    items, eligibility = load_visitor_counts(run.site, lambda: run.report_progress("choosing", 0))
    entries: dict[int, catalogue.Item] = {
        key: item | {"text": bool(item["text"])}
        for key, item in catalogue.iterate_items(run.site, ["hidden", "url", "text"])
    }
    suppressed_keys = set() if items.hidden is None else set(items.keys[items.hidden].tolist())
    attempts = pages.read_attempts(run.site)
    candidates, skipped, hidden_urls = [], Counter[str](), set[str]()
    for index, (key, item_id) in enumerate(zip(items.keys.tolist(), items.ids, strict=True)):
        entry, attempt = entries.get(key, {}), attempts.get(key)
        if entry.get("hidden"):
            skipped["hidden"] += 1
            hidden_urls.update(filter(None, [entry["url"], item_id]))
        elif not entry and key in suppressed_keys:
            skipped["hidden"] += 1
        elif not entry and not eligibility.servable[index]:
            skipped["too_few_visitors"] += 1
        elif entry.get("text"):
            skipped["has_text"] += 1
        elif attempt and attempt.has_text and not run.job.request["refresh"]:
            skipped["already_fetched"] += 1
        else:
            history = (attempt.time, not attempt.has_text) if attempt else (0, False)
            visitor_count = int(eligibility.visitors[index])
            candidates.append(_Page(key, item_id, entry.get("url"), visitor_count, *history))
    candidates.sort(key=lambda page: (page.last_attempt_time, -page.visitor_count, page.item_id))
    return candidates, skipped, hidden_urls


def _fetch_page(
    site: Site, crawler: Crawler, key: int, target: FetchTarget
) -> PageSkippedError | None:
    """Store the page's text, or record the failed attempt and return its error."""
    try:
        title, text = crawler.fetch_page(target)
    except PageSkippedError as error:
        with site.bulk_transaction():
            if error.reason == "gone":
                pages.save_page(site, key, None, None, clock.now())
            else:
                pages.record_attempt(site, key, clock.now())
        return error
    with site.bulk_transaction():
        pages.save_page(site, key, title, text, clock.now())
    return None
