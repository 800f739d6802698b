"""The time and memory that a build may take."""

import os
import time

import psutil

from coterie.service.jobs.runs import JobFailedError
from coterie.storage.system.memory import get_available_bytes

MEMORY_VARIABLE = "COTERIE_MAX_BUILD_MB"
# The remainder is for requests, and for what a step allocates between two checks.
FREE_MEMORY_PERCENT = 60
# Concatenating and sorting events allocates this much at once, so it is checked in advance.
BYTES_PER_EVENT = 120

_FEWER_EVENTS_HINT = "Build from fewer events, with `since` or `types` in the recipe"


class BuildBudget:
    """Memory is measured as the growth of the resident set since the build began."""

    def __init__(self, max_minutes: float) -> None:
        self._max_minutes, self._start_time = max_minutes, time.monotonic()
        self._process = psutil.Process()
        self._baseline_rss = self._process.memory_info().rss
        if max_mb := read_positive_variable(MEMORY_VARIABLE, "a number of megabytes, such as 4096"):
            self._max_bytes, self._memory_hint = max_mb << 20, f"raise {MEMORY_VARIABLE}"
        else:
            self._max_bytes = get_available_bytes() * FREE_MEMORY_PERCENT // 100
            self._memory_hint = (
                f"give Coterie more memory. The limit is {FREE_MEMORY_PERCENT}% of what was "
                f"free, unless {MEMORY_VARIABLE} sets another"
            )

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def check_limits(self, stage: str, event_count: int = 0) -> None:
        """Raise JobFailedError if a limit is exceeded, or would be by `event_count` events."""
        if self.elapsed_seconds > self._max_minutes * 60:
            raise JobFailedError(
                f"The build passed its limit of {self._max_minutes:,} min at the stage '{stage}'. "
                f"{_FEWER_EVENTS_HINT}, or raise the site's setting `max_build_minutes`."
            )
        used_bytes = self._process.memory_info().rss - self._baseline_rss
        if max(used_bytes, event_count * BYTES_PER_EVENT) > self._max_bytes:
            raise JobFailedError(
                f"The build needs more than its limit of {self._max_bytes >> 20:,} MB of memory, "
                f"and stopped at the stage '{stage}'. {_FEWER_EVENTS_HINT}, or {self._memory_hint}."
            )


def read_positive_variable(name: str, expected: str) -> int | None:
    """Return an environment variable as a positive integer, or None if it is unset."""
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise JobFailedError(f"{name} must be {expected}, not '{text}'.")
    return int(text) if text else None
