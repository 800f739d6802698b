"""Recording the events of one request."""

from collections.abc import Sequence

from coterie.core.ingestion.records.events import (
    DEFAULT_EVENT_TYPE,
    build_event_batch,
    hash_ip_users,
    normalise_event_type,
)
from coterie.core.ingestion.records.times import FUTURE_REASON, MAX_CLOCK_SKEW_MS, parse_time
from coterie.service import clock, tombstone_filter
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Json
from coterie.service.identifier_hashing import create_identifier_hasher
from coterie.service.settings import get_settings
from coterie.storage.repositories import events, sites
from coterie.storage.repositories.sites import Site


def record_events(site: Site, records: Sequence[Json], from_public_key: bool = False) -> Json:
    """Store validated events atomically and durably, and return the counts."""
    zone, max_time = get_settings(site).zone, clock.now() + MAX_CLOCK_SKEW_MS
    errors = []
    for index, event in enumerate(records):
        event["type"] = normalise_event_type(event.get("type") or "") or DEFAULT_EVENT_TYPE
        if event.get("time") is not None:
            try:
                event["time"] = parse_time(event["time"], zone)
            except ValueError as error:
                errors.append((f"[{index}].time", str(error)))
                continue
            if event["time"] > max_time and from_public_key:
                event["time"] = None  # A browser's clock cannot be fixed: use the server's.
            elif event["time"] > max_time:
                errors.append((f"[{index}].time", FUTURE_REASON))
    if errors:
        raise InvalidInputError(errors)
    batch = hash_ip_users(build_event_batch(records), create_identifier_hasher(site))
    filtered = tombstone_filter.drop_erased_events(site, batch)
    with site.transaction():
        # An erasure may have committed since `site` was read.
        current = sites.get_site_by_key(site.db, site.key)
        if current.erasure_revision != site.erasure_revision:
            filtered = tombstone_filter.drop_erased_events(current, batch)
        accepted_count = events.add_events(site, filtered, clock.now(), from_public_key)
    return {"accepted": accepted_count, "duplicates": len(records) - accepted_count}
