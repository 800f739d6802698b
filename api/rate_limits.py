"""Per-minute rate limits for public keys."""

import ipaddress
import mmap
from functools import lru_cache

from flask import Request
from werkzeug.exceptions import TooManyRequests

from coterie.core.ingestion.records.ids import normalise_address
from coterie.service import clock
from coterie.service.settings import get_settings
from coterie.storage.repositories.sites import Site

_SLOT_COUNT = 1 << 18
_SLOT_BYTES = 16
_MAX_HOPS = 10


class RateLimiter:
    """Fixed-window counters, in memory shared with the processes that are forked later.

    A slot holds a hash of (site, client, minute) and a count. There is no lock, and colliding
    clients reset each other's count, so a race or collision can only undercount.
    """

    def __init__(self) -> None:
        self._counters = memoryview(mmap.mmap(-1, _SLOT_COUNT * _SLOT_BYTES)).cast("q")

    def check_request(self, request: Request, site: Site) -> None:
        """Count the request. One over the client's limit does not count towards the site's."""
        settings = get_settings(site)
        minute, second = divmod(clock.now() // 1000, 60)
        for client, limit, setting in (
            (_identify_client(request), settings.public_rate_per_client, "public_rate_per_client"),
            (None, settings.public_rate, "public_rate"),
        ):
            if self._increment_counter(hash((site.key, client, minute))) > limit:
                raise TooManyRequests(
                    f"Public keys are limited to {limit:,} requests a minute by the setting "
                    f"{setting}. Try again in {60 - second} s.",
                    retry_after=60 - second,
                )

    def _increment_counter(self, tag: int) -> int:
        counters, slot = self._counters, 2 * (tag % _SLOT_COUNT)
        count = counters[slot + 1] + 1 if counters[slot] == tag else 1
        counters[slot], counters[slot + 1] = tag, count
        return count


def _identify_client(request: Request) -> str:
    """Return the nearest hop with a public address.

    Private addresses are assumed to be the site's proxies. More distant hops may be forged.
    """
    forwarded = request.environ.get("HTTP_X_FORWARDED_FOR", "").split(",")[-_MAX_HOPS:]
    hops = [normalise_address(hop) for hop in (request.remote_addr or "", *forwarded[::-1]) if hop]
    return next(filter(None, map(_get_public_network, hops)), hops[-1] if hops else "")


@lru_cache(maxsize=4096)
def _get_public_network(hop: str) -> str | None:
    try:
        address = ipaddress.ip_address(hop)
    except ValueError:
        return hop
    if not address.is_global:
        return None
    # An IPv6 subscriber controls a whole /64.
    return address.packed[:8].hex() if address.version == 6 else hop
