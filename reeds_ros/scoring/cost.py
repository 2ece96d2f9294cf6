"""The axis of cost: what an instance takes per frame, and what its model weighs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.protocol import Tally
from reeds_ros.scoring.spool import SCORED_ROLE
from reeds_ros.scoring.work_files import Row
from reeds_ros.tasks import StepKind
from reeds_ros.tasks.instance import Outcome

# Real time forgives a warm-up and a few slow frames, as long as it catches up.
MOST_OVER_BUDGET = 0.05

_MEASURED = (
    "mean_ms",
    "median_ms",
    "std_ms",
    "p99_ms",
    "max_ms",
    "over_budget",
    "cpu_ms",
    "peak_memory_mb",
    "run_end_ms",
)
NUMBERS = (*_MEASURED, "budget_ms", "parameters_m", "flops_g", "peak_gpu_memory_mb")
WORDS = ("precision", "device", "model_source", "gpu_name")
KEYS = (*NUMBERS, "real_time", *WORDS)
FRAME_TIMES = ("latency_ms", "cpu_ms")


@dataclass(frozen=True)
class EarlierCost:
    """What an instance cost when it ran, for outputs that are scored again.

    `cost` is that of its row in result.json. The arrays are its columns of
    per_sample_metrics.parquet, with NaN for null.
    """

    cost: Row
    stamps_ns: NDArray[np.int64]
    latency_ms: NDArray[np.float64]
    cpu_ms: NDArray[np.float64]

    def bill(self) -> Tally:
        latency_ms, budget_ms = _known(self.latency_ms), self.cost.get("budget_ms")
        return {
            "latency_ms": latency_ms,
            "cpu_ms": _known(self.cpu_ms),
            "over_budget": latency_ms > budget_ms if budget_ms else np.zeros(0, np.bool_),
            **{key: _known([self.cost.get(key)]) for key in ("peak_memory_mb", "run_end_ms")},
        }

    def times_by_frame(self, frames_ns: NDArray[np.int64]) -> Tally:
        """A frame that was not timed has NaN."""
        rows = np.arange(len(frames_ns))
        if not np.array_equal(frames_ns, self.stamps_ns):
            places = {stamp_ns: row for row, stamp_ns in enumerate(self.stamps_ns.tolist())}
            rows = np.array([places.get(each, -1) for each in frames_ns.tolist()], np.int64)
        return {key: np.append(getattr(self, key), np.nan)[rows] for key in FRAME_TIMES}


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
        "peak_memory_mb": _known([peak_memory_mb]),
        "run_end_ms": steps["duration_ns"][ends] / 1e6,
    }


def times_by_frame(cost: Tally, given: NDArray[np.bool_]) -> Tally:
    """Of every frame offered. One that was not `given`, or not measured, has NaN."""
    times = {key: np.full(len(given), np.nan) for key in FRAME_TIMES}
    for key, values_ms in times.items():
        if len(cost[key]):
            values_ms[given] = cost[key]
    return times


def cost_of(tally: Tally, period_ns: int | None, outcome: Outcome) -> Row:
    """A result's `cost`. What was not measured is None."""
    cost = dict.fromkeys(KEYS) | _measured(tally)
    if period_ns and cost["mean_ms"] is not None:
        cost["budget_ms"] = period_ns / 1e6
        cost["real_time"] = _holds_real_time(cost)
    cost |= {"gpu_name": outcome.gpu, "peak_gpu_memory_mb": outcome.peak_gpu_memory_mb}
    if model := outcome.model:
        cost |= {"parameters_m": model.parameters_m, "flops_g": model.flops_g}
        cost |= {"precision": model.precision, "device": model.device, "model_source": model.source}
    return cost


def pooled_cost(costs: Sequence[Row], tally: Tally) -> Row:
    """`tally` is of all the runs. The tightest budget and the largest count of FLOPs stand."""
    given = {key: [cost[key] for cost in costs if cost[key] is not None] for key in KEYS}
    return {
        **{key: next(iter(values), None) for key, values in given.items()},
        **_measured(tally),
        "budget_ms": min(given["budget_ms"], default=None),
        "real_time": min(given["real_time"], default=None),
        **{key: max(given[key], default=None) for key in ("flops_g", "peak_gpu_memory_mb")},
    }


def share_of(cost: Row, samples: Tally) -> Row:
    """The cost of some of an instance's frames, with their FRAME_TIMES. Memory is the whole's."""
    tally = {key: _known(samples[key]) for key in FRAME_TIMES if key in samples}
    if is_budgeted := cost["budget_ms"] and len(tally["latency_ms"]):
        tally["over_budget"] = tally["latency_ms"] > cost["budget_ms"]
    share = cost | _measured(tally) | {"peak_memory_mb": cost["peak_memory_mb"]}
    return share | {"real_time": _holds_real_time(share) if is_budgeted else None}


def _holds_real_time(cost: Row) -> bool:
    return bool(cost["mean_ms"] <= cost["budget_ms"] and cost["over_budget"] <= MOST_OVER_BUDGET)


def _measured(tally: Tally) -> Row:
    """The figures of the keys that the tally has."""
    cost: Row = dict.fromkeys(_MEASURED)
    if len(times_ms := tally.get("latency_ms", np.zeros(0))):
        cost["mean_ms"], cost["std_ms"] = float(times_ms.mean()), float(times_ms.std())
        cost["median_ms"], cost["p99_ms"] = np.percentile(times_ms, (50, 99)).tolist()
        cost["max_ms"] = float(times_ms.max())
    for key in ("over_budget", "cpu_ms", "run_end_ms", "peak_memory_mb"):
        if len(values := tally.get(key, np.zeros(0))):
            cost[key] = float(values.max() if key == "peak_memory_mb" else values.mean())
    return cost


def _known(values: Sequence[float | None] | NDArray[np.float64]) -> NDArray[np.float64]:
    numbers = np.array(values, np.float64)
    return numbers[~np.isnan(numbers)]
