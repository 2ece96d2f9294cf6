"""Where the marks of the report's charts go, in the units of their SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reeds_ros.scoring.protocol import Sketch
from reeds_ros.scoring.work_files import Row, main_value

SCATTER_X = (64.0, 940.0)
SCATTER_Y = (310.0, 14.0)
MAP_SIZE = (320, 240)

# Where a logarithmic axis puts zero, and what is as good as zero.
_LEAST = 1e-6


@dataclass(frozen=True)
class Axis:
    """Maps `low` and `high` to the two `ends`. On a logarithmic axis they are powers of ten."""

    low: float
    high: float
    ends: tuple[float, float]
    logarithmic: bool

    def place(self, value: float) -> float:
        if self.logarithmic:
            value = math.log10(max(value, _LEAST))
        share = (value - self.low) / (self.high - self.low)
        return round(self.ends[0] + share * (self.ends[1] - self.ends[0]), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if not self.logarithmic:
            step = round_down((self.high - self.low) / 4)
            values = [step * n for n in range(math.floor(self.high / step + 1e-9) + 1)]
        else:
            span = self.high - self.low
            digits = range(1, 10) if span < 0.7 else (1, 2, 5) if span < 3 else (1,)
            powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil(span / 8))
            values = [digit * 10.0**power for power in powers for digit in digits]
            values = [value for value in values if self.low <= math.log10(value) <= self.high]
        return [(self.place(value), f"{value:g}") for value in values]


def logarithmic_axis(values: Sequence[float], ends: tuple[float, float]) -> Axis:
    powers = np.log10(np.maximum(values, _LEAST))
    return Axis(float(powers.min()) - 0.2, float(powers.max()) + 0.2, ends, logarithmic=True)


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return max(digit * power for digit in (1, 2, 5) if digit * power <= value * (1 + 1e-9))


def scatter(rows: Sequence[Row], colours: Mapping[str, int], *, higher_is_better: bool) -> Row:
    """Accuracy against time, with the best at the top. Empty if nothing has both."""
    points = [
        (row["cost"]["mean_ms"], value, row)
        for row in rows
        if (value := main_value(row)) is not None and row["cost"]["mean_ms"] is not None
    ]
    if not points:
        return {}
    times_ms, values, _ = zip(*points, strict=True)
    x = logarithmic_axis(times_ms, SCATTER_X)
    if higher_is_better:
        y = Axis(0, 1.05 * (max(values) or 1), SCATTER_Y, logarithmic=False)
    else:
        y = logarithmic_axis(values, SCATTER_Y[::-1])
    # Coloured marks go last, and so on top.
    points.sort(key=lambda point: point[2]["algorithm"] in colours)
    marks = [(x.place(time_ms), y.place(value), value, row) for time_ms, value, row in points]
    return {"x": x, "y": y, "marks": marks}


def path_map(sketch: Sketch) -> Row:
    """Both paths, seen along the axis on which the truth moves least, to one scale."""
    truth, path = np.array(sketch["truth"]), np.array(sketch["path"])
    flattest = 2 - int(np.argmin(np.ptp(truth, axis=0)[::-1]))
    axes = [axis for axis in range(3) if axis != flattest]
    truth, path = truth[:, axes], path[:, axes]
    # A path that runs away leaves the picture, instead of shrinking the truth to a dot.
    reach = max(float(np.ptp(truth, axis=0).max()), 0.01) / 2
    seen = np.vstack([truth, path.clip(truth.min(axis=0) - reach, truth.max(axis=0) + reach)])
    size = np.array(MAP_SIZE)
    per_m = float(((size - 56) / np.ptp(seen, axis=0).clip(min=0.01)).min())
    centre = (seen.min(axis=0) + seen.max(axis=0)) / 2
    truth, path = (
        ((points - centre) * (per_m, -per_m) + size / 2).clip(-1e5, 1e5).round(1).tolist()
        for points in (truth, path)
    )
    bar_m = round_down(80 / per_m)
    return {
        "truth": " ".join(f"{x:g},{y:g}" for x, y in truth),
        "path": " ".join(f"{x:g},{y:g}" for x, y in path),
        "start": truth[0],
        "bar": (round(bar_m * per_m, 1), f"{bar_m:g} m"),
        "axes": ["xyz"[axis] for axis in axes],
    }
