"""Where the marks of the report's charts go, in the units of their SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.axes.ranks import AXES
from reeds_ros.scoring.protocol import Sketch, spread
from reeds_ros.scoring.tables import rank_of
from reeds_ros.scoring.work_files import Row, main_value

SCATTER_X = (64.0, 940.0)
SCATTER_Y = (310.0, 14.0)
MAP_SIZE = (320, 240)
PLAN_POINTS = 800
LADDER_X = (250, 710)
LADDER_STEP = 24
LADDER_ROWS = 12

# Where a logarithmic axis puts zero, and what is as good as zero.
_LEAST = 1e-6

Points = NDArray[np.float64]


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


def ladder(rows: Sequence[Row]) -> Row:
    """A line for each of the most accurate rows through its place on each axis that has ranks."""
    rows = [row for row in rows if main_value(row) is not None][:LADDER_ROWS]
    axes = [axis for axis in AXES if any(row["ranks"][axis] for row in rows)]
    if len(rows) < 2 or len(axes) < 2:
        return {}
    xs = np.linspace(LADDER_X[0], LADDER_X[-1], len(axes)).tolist()
    stops: dict[str, list[tuple[float, int, str]]] = {row["algorithm"]: [] for row in rows}
    for x, axis in zip(xs, axes, strict=True):
        ranked = sorted((r for r in rows if r["ranks"][axis]), key=lambda r: r["ranks"][axis])
        for place, row in enumerate(ranked):
            stops[row["algorithm"]].append((x, 40 + place * LADDER_STEP, rank_of(row, axis)))
    height = 32 + len(rows) * LADDER_STEP
    return {"axes": list(zip(xs, axes, strict=True)), "stops": stops, "height": height}


def whiskers(rows: Sequence[Row]) -> dict[str, list[float]]:
    """By algorithm, its interval's ends and its figure, from 0 to 100 on one scale."""
    marks = {
        row["algorithm"]: np.array([*row["accuracy"]["interval"], main_value(row)])
        for row in rows
        if row["accuracy"]["interval"]
    }
    low = min((each.min() for each in marks.values()), default=0)
    reach = max((each.max() for each in marks.values()), default=0) - low
    scale = 100 / reach if reach > _LEAST else 0
    return {name: ((each - low) * scale).round(1).tolist() for name, each in marks.items()}


def path_map(sketch: Sketch) -> Row:
    """Both paths, seen along the axis on which the truth moves least, to one scale."""
    truth, path = np.array(sketch["truth"]), np.array(sketch["path"])
    flattest = 2 - int(np.argmin(np.ptp(truth, axis=0)[::-1]))
    axes = [axis for axis in range(3) if axis != flattest]
    view = _View(truth[:, axes], path[:, axes])
    true_places, places = (view.places(each[:, axes]) for each in (truth, path))
    return {
        "truth": " ".join(true_places),
        "path": " ".join(places),
        "start": true_places[0].split(","),
        "bar": view.bar(),
        "axes": ["xyz"[axis] for axis in axes],
    }


def plan_map(sketch: Sketch) -> Row:
    """For each layer, an SVG path of its lines and one of its dots. Empty if there is nothing."""
    layers = {name: _thinned(lines) for name, lines in sketch["plan"].items()}
    points = {name: np.vstack([np.zeros((0, 2)), *lines]) for name, lines in layers.items()}
    known = np.vstack([points["truth"], points["context"]])
    if not len(known := known if len(known) else points["answers"]):
        return {}
    view, drawn = _View(known, points["answers"]), {}
    for name in ("context", "truth", "answers"):
        lines = [view.places(line) for line in layers[name]]
        drawn[name] = (
            "".join(f"M{' '.join(line)}" for line in lines if len(line) > 1),
            "".join(dict.fromkeys(f"M{line[0]}h0" for line in lines if len(line) == 1)),
        )
    return {"layers": drawn, "bar": view.bar(), "axes": ["x", "y"]}


def _thinned(lines: Sequence[Sequence[Sequence[float]]]) -> list[Points]:
    """To about PLAN_POINTS, without those that are not finite."""
    most = PLAN_POINTS * len(lines) // max(sum(map(len, lines)), 1)
    chosen = (np.reshape(lines[n], (-1, 2)) for n in spread(len(lines), max(most, 1)))
    finite = (line[np.isfinite(line).all(axis=1)] for line in chosen)
    return [line[spread(len(line), PLAN_POINTS)] for line in finite if len(line)]


class _View:
    """Fits points into a map. Answers that run away leave it, instead of shrinking the truth."""

    def __init__(self, truth_m: Points, answers_m: Points) -> None:
        reach_m = max(float(np.ptp(truth_m, axis=0).max()), 0.01) / 2
        bounds_m = truth_m.min(axis=0) - reach_m, truth_m.max(axis=0) + reach_m
        seen_m = np.vstack([truth_m, answers_m.clip(*bounds_m)])
        self._size = np.array(MAP_SIZE)
        self._per_m = float(((self._size - 56) / np.ptp(seen_m, axis=0).clip(min=0.01)).min())
        self._centre_m = (seen_m.min(axis=0) + seen_m.max(axis=0)) / 2

    def places(self, points_m: Points) -> list[str]:
        places = (points_m - self._centre_m) * (self._per_m, -self._per_m) + self._size / 2
        return [f"{x:g},{y:g}" for x, y in places.clip(-1e5, 1e5).round(1).tolist()]

    def bar(self) -> tuple[float, str]:
        length_m = round_down(80 / self._per_m)
        return round(length_m * self._per_m, 1), f"{length_m:g} m"
