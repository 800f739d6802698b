"""Loading a site's events on a Dask cluster, whose workers each read from the database."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple

import numpy as np

from coterie.core.preprocessing.events import EventLog
from coterie.core.runtime.partitions import PartitionedDataset
from coterie.service.jobs.runs import JobFailedError, JobRun
from coterie.service.training.budget import read_positive_variable
from coterie.service.usage import loading
from coterie.service.usage.filtering import EventColumns, concatenate_pages, select_rows
from coterie.service.usage.loading import BuildData, RangeData, UsageSnapshot, VisitorRange
from coterie.storage.backends.sqlite import DATABASE_FILE
from coterie.storage.connection import DATABASE_URL_VARIABLE, get_database_url, open_store
from coterie.storage.errors import StorageError
from coterie.storage.repositories import events, jobs
from coterie.storage.repositories.sites import Site

SCHEDULER_VARIABLE = "COTERIE_DASK_SCHEDULER"
PARTITIONS_VARIABLE = "COTERIE_DASK_PARTITIONS"
EVENTS_PER_PARTITION = 1_000_000

_WRONG_DATABASE_MESSAGE = (
    "A Dask worker does not have this service's database. Give every worker the same "
    f"{DATABASE_URL_VARIABLE} as the service. Without PostgreSQL, run them on this machine, as the "
    "service's user, and without that variable."
)

log = logging.getLogger(__name__)

# The event count, and the sums of the visitor keys and of the arrival numbers.
type _Checksum = tuple[int, int, int]


class PartitionChangedError(Exception):
    """A lost partition was read again, and differs from what the earlier steps used."""


class _DatabaseLocator(NamedTuple):
    """How a worker finds the database and verifies its identity."""

    data_directory: Path | None  # None for PostgreSQL
    site_key: int
    job_id: int
    job_created: int


def get_scheduler_address() -> str:
    return os.environ.get(SCHEDULER_VARIABLE, "").strip()


def load_partitioned_data(
    run: JobRun,
    since: int,
    types: Sequence[str] | None,
    create_dataset: Callable[[Sequence[Any]], PartitionedDataset[Any]],
    check_cancelled: Callable[[], None],
) -> BuildData[PartitionedDataset[EventLog]]:
    site, ranges = run.site, []
    data_directory = None if site.db.is_shared else site.db.data_directory
    locator = _DatabaseLocator(data_directory, site.key, run.job.id, run.job.created)
    snapshot, items = loading.take_snapshot(site, since, types)
    default_count = math.ceil(site.events / EVENTS_PER_PARTITION)
    count = read_positive_variable(PARTITIONS_VARIABLE, "a number, such as 16") or default_count
    for visitors in loading.split_visitors(site, count):
        check_cancelled()
        ranges.append(visitors)
    partitions = create_dataset(ranges).map(_read_partition, locator, snapshot)
    checksums, pages, counts = zip(*partitions.map_collect(_summarise_partition), strict=True)
    ignored, others = sum(counts, Counter[str]()), concatenate_pages(list(pages))
    others = select_rows(others, np.argsort(others["visitor"], kind="stable"))
    queries = loading.extract_queries(site, others, ignored)
    usage = partitions.map(_verify_partition, create_dataset(checksums))
    return BuildData(usage, items, queries, +ignored, sum(checksum[0] for checksum in checksums))


def _read_partition(
    visitors: VisitorRange, locator: _DatabaseLocator, snapshot: UsageSnapshot
) -> RangeData:
    with _open_site(locator) as site:
        job = jobs.find_job(site, locator.job_id)
        # A copy of the database from before the build lacks its job or its latest events.
        has_job = job and job.created == locator.job_created and job.state != "queued"
        if not has_job or events.get_next_arrival(site) < snapshot.next_arrival:
            raise JobFailedError(_WRONG_DATABASE_MESSAGE)
        return loading.read_range(site, snapshot, visitors)


@contextmanager
def _open_site(locator: _DatabaseLocator) -> Iterator[Site]:
    directory = locator.data_directory
    try:
        # Opening a directory without a database would create one.
        is_missing = directory and not (directory / DATABASE_FILE).exists()
        if is_missing or bool(get_database_url()) == bool(directory):
            raise JobFailedError(_WRONG_DATABASE_MESSAGE)
        db = open_store(directory or Path(gettempdir()), "dask")
    except (StorageError, OSError) as error:
        log.error("%s", error)  # Not in the job's error: it may contain the database's address.
        raise JobFailedError(
            "A Dask worker cannot open the database: its log says why. Check its "
            f"{DATABASE_URL_VARIABLE} and the extra `postgres`, or its access to the data folder."
        ) from None
    with closing(db):
        yield Site(db, locator.site_key, "", "{}")


def _summarise_partition(data: RangeData) -> tuple[_Checksum, EventColumns, Counter[str]]:
    return _compute_checksum(data.usage), data.non_item_events, data.ignored


def _verify_partition(data: RangeData, expected: _Checksum) -> EventLog:
    if _compute_checksum(data.usage) != expected:
        raise PartitionChangedError
    return data.usage


def _compute_checksum(usage: EventLog) -> _Checksum:
    return len(usage.item), int(usage.visitor.sum()), int(usage.arrival.sum())
