"""Prometheus metrics. Web workers count in shared files; gauges are read at scrape time."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from coterie.api.auth.access import METRICS
from coterie.api.context import get_context
from coterie.api.middleware.request_log import RequestRecord
from coterie.api.routing import Resource
from coterie.service import clock
from coterie.storage.repositories.jobs import count_jobs_by_state
from coterie.storage.repositories.sites import read_site_statistics

resource = Resource("Metrics", "For Prometheus.")

_REQUEST_COUNTER = Counter("coterie_requests", "Requests answered.", ["method", "route", "status"])
_LATENCY_HISTOGRAM = Histogram(
    "coterie_request_seconds",
    "The time that a request took in its worker.",
    ["method", "route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 10),
)
_FALLBACK_COUNTER = Counter(
    "coterie_answers", "Lists and directories, by whether they fell back.", ["site", "fallback"]
)


def record_requests(batch: Sequence[RequestRecord]) -> None:
    _ensure_metrics_directory()
    seconds = collections.defaultdict(list)
    for record in batch:
        seconds[record.method, record.route or "", record.status].append(record.duration_seconds)
    for (method, route, status), times in seconds.items():
        _REQUEST_COUNTER.labels(method, route, status).inc(len(times))
        histogram = _LATENCY_HISTOGRAM.labels(method, route)
        for time in times:
            histogram.observe(time)
    fallback_counts = collections.Counter((record.site, record.fallback) for record in batch)
    for (site, fallback), count in fallback_counts.items():
        if fallback is not None:
            _FALLBACK_COUNTER.labels(site, str(fallback).lower()).inc(count)


def _ensure_metrics_directory() -> Path:
    """Recreate the directory if the system has cleared its temporary files."""
    directory = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"])
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


class _ServiceCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        db = get_context().db
        sites = read_site_statistics(db)
        site_names = {None, *(site for site, _, _ in sites)}
        for metric in MultiProcessCollector(None, _ensure_metrics_directory()).collect():  # type: ignore[no-untyped-call]
            metric.samples = [
                sample for sample in metric.samples if sample.labels.get("site") in site_names
            ]
            yield metric
        events = GaugeMetricFamily("coterie_events", "Events stored.", labels=["site"])
        age = GaugeMetricFamily(
            "coterie_model_age_seconds", "Since the active model was built.", labels=["site"]
        )
        for site, event_count, build_time in sites:
            events.add_metric([site], event_count)
            if build_time is not None:
                age.add_metric([site], (clock.now() - build_time) / 1000)
        jobs = GaugeMetricFamily("coterie_jobs", "Jobs.", labels=["site", "kind", "state"])
        for *labels, count in count_jobs_by_state(db):
            jobs.add_metric(labels, count)
        yield from (events, age, jobs)
        yield GaugeMetricFamily("coterie_job_worker_up", "1 if running.", db.has_job_worker())


@resource.route("GET", "/metrics", "text/plain", METRICS)
def get_metrics() -> Response:
    """Requests, latency, events, jobs, the age of models and the share of fallbacks

    It takes the admin key, or COTERIE_METRICS_KEY.
    """
    return Response(generate_latest(_ServiceCollector()), content_type=CONTENT_TYPE_LATEST)
