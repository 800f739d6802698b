"""Scheduling purges for sites with expired rows, or with an incomplete erasure or deletion."""

from coterie.core.ingestion.records.times import DAY_MS, MINUTE_MS
from coterie.service import clock
from coterie.service.settings import get_settings
from coterie.storage.backends.database import Database
from coterie.storage.maintenance import expiry
from coterie.storage.repositories import purge_jobs, sites
from coterie.storage.repositories.sites import Site

# A busy site has events that expire every second, and finding them takes a table scan.
GRACE_MS = 60 * MINUTE_MS
RETRY_MS = 10 * MINUTE_MS


def enqueue_due_purges(db: Database) -> None:
    """Queue the purges that are due, without reading `events`."""
    due_sites = [site for site in sites.list_sites(db) if find_expiry_cutoff(site) is not None]
    due_sites += [sites.get_site_by_key(db, key) for key in purge_jobs.list_unpurged_sites(db)]
    for site in due_sites:
        if not purge_jobs.has_pending_or_failed(site, clock.now() - RETRY_MS):
            with db.transaction():
                purge_jobs.enqueue_purge(site, clock.now())


def count_expired_events(site: Site, retention_days: int) -> int:
    """Return the number of stored events that `retention_days` would delete now."""
    return expiry.count_events_before(site, clock.now() - retention_days * DAY_MS)


def find_expiry_cutoff(site: Site) -> int | None:
    """Return the time before which rows are expired, or None if none is past the grace period."""
    if (retention_days := get_settings(site).retention_days) is None:
        return None
    cutoff = clock.now() - retention_days * DAY_MS
    return cutoff if expiry.may_have_rows_before(site, cutoff - GRACE_MS) else None
