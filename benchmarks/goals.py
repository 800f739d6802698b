"""Recording of performance goals, which `python -m benchmarks` prints at the end."""

import json
import os
from pathlib import Path
from typing import NamedTuple

GOALS_FILE_VARIABLE = "COTERIE_BENCHMARK_GOALS"
HEADER = ["Metric", "Coterie", "Baseline", "Goal", "Result"]


class Baseline(NamedTuple):
    name: str
    value: float


def record_minimum(
    metric: str, value: float, goal: float, unit: str = "", reference: str = ""
) -> None:
    target = f"At least {goal:,g} {unit}".strip()
    record_goal(metric, _format_value(value, unit), reference, target, value >= goal)


def record_maximum(
    metric: str, value: float, goal: float, unit: str = "", reference: str = ""
) -> None:
    target = f"At most {goal:,g} {unit}".strip()
    record_goal(metric, _format_value(value, unit), reference, target, value <= goal)


def record_min_ratio(
    metric: str, value: float, goal: float, baseline: Baseline, unit: str = ""
) -> None:
    is_met = value >= goal * baseline.value
    _record_ratio(metric, value, baseline, unit, f"At least {goal:,g}x", is_met)


def record_max_ratio(
    metric: str, value: float, goal: float, baseline: Baseline, unit: str = ""
) -> None:
    is_met = value <= goal * baseline.value
    _record_ratio(metric, value, baseline, unit, f"At most {goal:,g}x", is_met)


def record_speedup(metric: str, seconds: float, goal: float, baseline: Baseline) -> None:
    speedup = baseline.value / seconds
    result = f"{_format_value(1000 * seconds, 'ms')} ({_format_value(speedup)}x as fast)"
    reference = f"{baseline.name}: {_format_value(1000 * baseline.value, 'ms')}"
    record_goal(metric, result, reference, f"At least {goal:,g}x as fast", speedup >= goal)


def record_goal(metric: str, result: str, reference: str, goal: str, is_met: bool) -> None:
    """Append a row to the goals file immediately, so that it survives a later crash."""
    if path := os.environ.get(GOALS_FILE_VARIABLE):
        row = [metric, result, reference, goal, "met" if is_met else "**missed**"]
        with Path(path).open("a") as file:
            print(json.dumps(row), file=file)


def _record_ratio(
    metric: str, value: float, baseline: Baseline, unit: str, goal: str, is_met: bool
) -> None:
    result = f"{_format_value(value, unit)} ({_format_value(value / baseline.value)}x)"
    reference = f"{baseline.name}: {_format_value(baseline.value, unit)}"
    record_goal(metric, result, reference, goal, is_met)


def _format_value(value: float, unit: str = "") -> str:
    return f"{value:{',.0f' if value >= 100 else '.3g'}} {unit}".strip()
