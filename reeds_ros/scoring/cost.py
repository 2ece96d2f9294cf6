"""What an instance costs per frame."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.protocol import Tally
from reeds_ros.scoring.spool import SCORED_ROLE
from reeds_ros.tasks import StepKind

KEYS = (
    "mean_ms",
    "std_ms",
    "p99_ms",
    "max_ms",
    "over_budget",
    "cpu_ms",
    "peak_memory_mb",
    "run_end_ms",
)
FRAME_TIMES = ("latency_ms", "cpu_ms")


def is_frame(steps: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.asarray((steps["kind"] == StepKind.INPUT) & (steps["role"] == SCORED_ROLE))


def bill(steps: NDArray[np.void], period_ns: int | None, peak_memory_mb: float | None) -> Tally:
    """Bills each step but the run's end to the latest frame, or to the first if it came before."""
    frames, ends = is_frame(steps), steps["kind"] == StepKind.RUN_END
    payers, count = (np.cumsum(frames) - 1).clip(min=0)[~ends], np.count_nonzero(frames)
    time_ns, cpu_ns = (
        np.bincount(payers, steps[column][~ends])[:count] for column in ("duration_ns", "cpu_ns")
    )
    return {
        "latency_ms": time_ns / 1e6,
        "cpu_ms": cpu_ns / 1e6,
        "over_budget": time_ns > period_ns if period_ns else np.zeros(0, np.bool_),
        "peak_memory_mb": np.array([] if peak_memory_mb is None else [peak_memory_mb]),
        "run_end_ms": steps["duration_ns"][ends] / 1e6,
    }


def times_by_frame(cost: Tally, given: NDArray[np.bool_]) -> Tally:
    """Of every frame offered. One that was not `given` has NaN."""
    times = {key: np.full(len(given), np.nan) for key in FRAME_TIMES}
    for key, values_ms in times.items():
        values_ms[given] = cost[key]
    return times


def cost_of(tally: Tally) -> dict[str, float | None]:
    """A result's `cost`. What was not measured is None."""
    cost: dict[str, float | None] = dict.fromkeys(KEYS)
    if len(times_ms := tally["latency_ms"]):
        cost["mean_ms"], cost["std_ms"] = float(times_ms.mean()), float(times_ms.std())
        cost["p99_ms"], cost["max_ms"] = float(np.percentile(times_ms, 99)), float(times_ms.max())
    for key in ("over_budget", "cpu_ms", "run_end_ms", "peak_memory_mb"):
        if len(values := tally[key]):
            cost[key] = float(values.max() if key == "peak_memory_mb" else values.mean())
    return cost
