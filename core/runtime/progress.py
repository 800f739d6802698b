"""Progress reporting and cancellation of a build, by named step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from coterie.core.runtime.arrays import Integers

# The steps in order, each with its approximate relative duration.
STEP_WEIGHTS = {
    "sessions": 4,
    "topics": 8,
    "similar items": 4,
    "features": 1,
    "steps": 1,
    "order": 1,
    "co-occurrence": 4,
    "communities": 6,
    "members": 3,
    "paths": 1,
    "themes": 4,
    "held-out model": 12,
    "weights": 20,
    "signals": 12,
    "publishing": 0,
}
_STEP_OFFSETS = dict(zip(STEP_WEIGHTS, accumulate(STEP_WEIGHTS.values(), initial=0), strict=False))


@dataclass(frozen=True)
class Progress:
    """`callback(step, fraction_done)` is called often, and raises an exception to cancel."""

    callback: Callable[[str, float], None]
    step: str | None = None

    def start(self, step: str) -> Progress:
        """Report the start of `step` and return its progress. A nested step is not reported."""
        progress = Progress(self.callback, self.step or step)
        progress.check_cancelled()
        return progress

    def check_cancelled(self) -> None:
        step = self.step or "sessions"
        self.callback(step, _STEP_OFFSETS[step] / sum(STEP_WEIGHTS.values()))


def _ignore_progress(step: str, fraction_done: float) -> None:
    pass


NO_PROGRESS = Progress(_ignore_progress)


def split_by_cost(costs: Integers, budget: int, progress: Progress) -> Iterator[tuple[int, int]]:
    """Yield row ranges that cost at most `budget` or hold one row, checking for cancellation."""
    cumulative_costs = np.concatenate(([0], np.cumsum(costs)))
    start = 0
    while start < len(costs):
        progress.check_cancelled()
        end = int(np.searchsorted(cumulative_costs, cumulative_costs[start] + budget, "right")) - 1
        end = max(end, start + 1)
        yield start, end
        start = end
