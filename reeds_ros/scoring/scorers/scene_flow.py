"""Scores the motion of a sweep's points as Argoverse 2 does, with the moving ones apart."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.scoring.payloads import cloud_columns
from reeds_ros.scoring.per_frame import Numbers, PerFrameScorer, row_of
from reeds_ros.scoring.protocol import (
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Sketch,
    Tally,
    spread,
)
from reeds_ros.scoring.sketches import plan_sketch
from reeds_ros.tasks.options import Options
from reeds_ros.truth import MapKind
from reeds_ros.truth.cloud_files import read_flow, read_true_flow

SKETCH_POINTS = 200
SKETCH_GAIN = 5

_FIELDS = ("flow_x", "flow_y", "flow_z")
_MEANS = ("epe_m", "accuracy_strict", "accuracy_relaxed", "angle_rad")
# Each group of points by the start of its keys.
_GROUPS = ("", "moving_", "still_")
_THREE_WAYS = ("moving_", "still_foreground_", "background_")
_SWEEP_S = 0.1  # Argoverse's fourth component, which gives a still point a direction


class SceneFlowScorer(PerFrameScorer):
    ROW: ClassVar[np.dtype[np.void]] = row_of(
        *(group + key for group in _GROUPS for key in ("points", *_MEANS)),
        *(group + key for group in _THREE_WAYS[1:] for key in ("points", "epe_m")),
    )
    METRICS: ClassVar[tuple[str, ...]] = (
        *(group + key for group in _GROUPS for key in _MEANS),
        "three_way_epe_m",
    )
    SAMPLES: ClassVar[tuple[str, ...]] = ("epe_m", "moving_epe_m", "points", "moving_points")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "epe_m": "EPE (m)",
        "moving_epe_m": "Moving (m)",
        "three_way_epe_m": "Three-way (m)",
        "accuracy_strict": "Strict",
    }
    COUNTS_SILENCE: ClassVar[bool] = False
    FILES: ClassVar[str] = "a flow for each point, as text rows, .npy or Argoverse 2's Feather"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._truth = setting.truth.map(MapKind.SCENE_FLOW, setting.topic)
        self._sketch: Sketch = {}

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self._truth is None or self._truth.from_ns is None:
            return np.zeros(len(frames_ns), np.bool_)
        known = nearest(self._truth.stamps_ns, frames_ns, SAME_STAMP_NS) >= 0
        known[:1] = False
        return known

    def obstacle(self) -> str:
        if self._truth is None:
            return f"the run has no true scene flow for {self.setting.topic}"
        return "no two sweeps offered have a true flow between them"

    def score(self, output: Output, moment: Moment) -> Numbers | None:
        flow_m = cloud_columns(output, _FIELDS)
        if (own := output.header.frame_id) not in ("", lidar := self.setting.instance.frame_id):
            raise InvalidOutputError(
                f"its frame is {own!r:.60}, but a flow is in the lidar's frame {lidar!r:.60}"
            )
        truth = self._truth
        if truth is None or truth.from_ns is None or moment.previous_ns is None:
            return None
        bounds_ns = [moment.frame_ns - SAME_STAMP_NS, moment.frame_ns + SAME_STAMP_NS + 1]
        for index in range(*np.searchsorted(truth.stamps_ns, bounds_ns)):
            if abs(int(truth.from_ns[index]) - moment.previous_ns) <= SAME_STAMP_NS and len(flow_m):
                true = truth.load(index)
                if fault := _fault(true, flow_m):
                    raise InvalidOutputError(fault)
                self._sketch = self._sketch or self._draw(moment.previous_ns, true, flow_m)
                return _numbers(true, flow_m)
        return None

    def sketch(self) -> Sketch:
        return self._sketch

    def _draw(self, sweep_ns: int, true: NDArray[np.void], flow_m: NDArray[np.float64]) -> Sketch:
        caption = f"The first flow scored, from above, drawn {SKETCH_GAIN} times as long"
        run, topic = self.setting.run, self.setting.topic
        sweeps = run.clouds(topic, sweep_ns - SAME_STAMP_NS, sweep_ns + 10**9)
        points = next((each for _, each in sweeps), None)
        if points is None or points.size != len(true) or {*"xy"} - {*(points.dtype.names or ())}:
            return plan_sketch(caption)
        starts_m = np.c_[points["x"].ravel(), points["y"].ravel()].astype(float)
        known = np.isfinite(np.c_[starts_m, true["flow_m"]]).all(axis=1)
        groups = (np.flatnonzero(known & each) for each in (true["moving"], ~true["moving"]))
        shown = np.concatenate([each[spread(len(each), SKETCH_POINTS // 2)] for each in groups])
        true_lines, lines = (
            np.stack([starts_m[shown], starts_m[shown] + SKETCH_GAIN * each[shown, :2]], axis=1)
            for each in (true["flow_m"], flow_m)
        )
        return plan_sketch(caption, truth=true_lines, answers=lines)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        (true, has_groups), flow_m = read_true_flow(truth), read_flow(estimate)
        if fault := _fault(true, flow_m):
            raise DataError(estimate, fault)
        if (numbers := _numbers(true, flow_m)) is None:
            return Judgement(obstacle="no point has a true flow")
        kept = numbers if has_groups else ("points", *_MEANS)
        return cls.judgement_of([{key: numbers[key] for key in kept}])

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return _pooled(tally, "", "epe_m")

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        values = {group + key: _pooled(tally, group, key) for group in _GROUPS for key in _MEANS}
        ways = [_pooled(tally, group, "epe_m") for group in _THREE_WAYS]
        lacking = next((each for each in ways if isinstance(each, str)), None)
        return values | {"three_way_epe_m": lacking or sum(map(float, ways)) / len(ways)}


def _fault(true: NDArray[np.void], flow_m: NDArray[np.float64]) -> str | None:
    if len(flow_m) != len(true):
        return f"it has {len(flow_m)} points, but the sweep that the flow starts at has {len(true)}"
    good = (np.abs(flow_m) <= MAX_POSITION_M).all(axis=1) | ~np.isfinite(true["flow_m"]).all(axis=1)
    if not good.all():
        return f"the flow of point {good.argmin()} is not finite, or is over {MAX_POSITION_M:g} m"
    return None


def _numbers(true: NDArray[np.void], flow_m: NDArray[np.float64]) -> Numbers | None:
    if not (known := np.isfinite(true["flow_m"]).all(axis=1)).any():
        return None
    true, flow_m = true[known], flow_m[known]
    true_m = true["flow_m"].astype(np.float64)
    squares, own_squares, error_squares = (
        np.einsum("ij,ij->i", each, each) for each in (true_m, flow_m, flow_m - true_m)
    )
    errors_m, scales = np.sqrt(error_squares), np.sqrt(squares).clip(min=1)
    products = np.einsum("ij,ij->i", true_m, flow_m) + _SWEEP_S**2
    cosines = products / np.sqrt((squares + _SWEEP_S**2) * (own_squares + _SWEEP_S**2))
    columns = (errors_m, errors_m < 0.05 * scales, errors_m < 0.1 * scales)
    values = dict(zip(_MEANS, (*columns, np.arccos(cosines.clip(-1, 1))), strict=True))
    moving, foreground = true["moving"], true["foreground"]
    groups = {"": np.ones_like(moving), "moving_": moving, "still_": ~moving}
    groups |= {"still_foreground_": ~moving & foreground, "background_": ~moving & ~foreground}
    numbers = {}
    for group, chosen in groups.items():
        numbers[f"{group}points"] = count = float(np.count_nonzero(chosen))
        for key in _MEANS if group in _GROUPS else _MEANS[:1]:
            numbers[group + key] = float(values[key][chosen].mean()) if count else np.nan
    return numbers


def _pooled(tally: Tally, group: str, key: str) -> float | str:
    """Over the points of all sweeps."""
    points = tally[f"{group}points"]
    if not (total := np.nansum(points)):
        return f"the truth marks no point as {group.replace('_', ' ').strip()}"
    return float(np.nansum(points * tally[group + key]) / total)


SCORER = SceneFlowScorer
