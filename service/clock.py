"""Timestamps in Unix milliseconds."""

import time
from datetime import UTC, datetime


def now() -> int:
    return time.time_ns() // 1_000_000


def format_iso(timestamp_ms: int | None) -> str | None:
    if timestamp_ms is None:
        return None
    text = datetime.fromtimestamp(timestamp_ms / 1000, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")
