"""Scores forecasts of a vessel's path, seen from above: ADE, FDE and misses."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.scoring.per_frame import columns, row_of
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Sketch,
    Tally,
    TaskScorer,
    spread,
)
from reeds_ros.scoring.sketches import plan_sketch
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.forecast_files import read_futures

MOST_CANDIDATES = 6
SKETCH_FORECASTS = 12
SKETCH_POINTS = 6

_METRICS = ("ade_m", "fde_m", "min_ade_m", "min_fde_m", "min_fde_ade_m", "miss_rate")
_CANDIDATE = np.dtype([("ade_m", "f8"), ("fde_m", "f8"), ("drawn_m", "f8", (SKETCH_POINTS, 2))])


class ForecastingScorer(TaskScorer):
    ROW: ClassVar[np.dtype[np.void]] = _CANDIDATE
    METRICS: ClassVar[tuple[str, ...]] = _METRICS
    SAMPLES: ClassVar[tuple[str, ...]] = _METRICS[:4]
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "ade_m": "ADE (m)",
        "fde_m": "FDE (m)",
        "min_ade_m": "minADE (m)",
        "miss_rate": "Misses",
    }
    COUNTS_SILENCE: ClassVar[bool] = False
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "miss_distance_m": Option(20.0, "a best FDE over it is a miss; Argoverse has 2")
    }
    FILES: ClassVar[str] = "paths as text rows or JSON; an Argoverse 2 scenario as the truth"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._questions = [each for each in setting.questions if each.future_m]
        self._stamps_ns = np.array([each.stamp_ns for each in self._questions], np.int64)

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        points = (each.pose.position for each in output.poses)
        path_m = np.array([(point.x, point.y) for point in points])
        if not (np.abs(path_m) <= MAX_POSITION_M).all():
            raise InvalidOutputError(f"a position is not finite, or is beyond {MAX_POSITION_M:g} m")
        (index,) = nearest(self._stamps_ns, np.array([moment.frame_ns]), SAME_STAMP_NS)
        if index < 0 or not len(path_m):
            return np.zeros(0, self.ROW)
        true_m = np.array(self._questions[index].future_m)[:, :2]
        if len(path_m) != len(true_m):
            raise InvalidOutputError(
                f"it has {len(path_m)} poses, but the prompt asks for {len(true_m)} times"
            )
        return _candidate(true_m, path_m)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        return nearest(self._stamps_ns, frames_ns, SAME_STAMP_NS) >= 0

    def judge(self, answers: Answers) -> Judgement:
        if not self.has_truth(answers.frames_ns).any():
            return Judgement(obstacle="no prompt offered has a true future")
        judgement = _judge(
            answers.frames, answers.rows, len(answers.frames_ns), self.setting.options
        )
        return replace(judgement, sketch=self._sketch(answers))

    def _sketch(self, answers: Answers) -> Sketch:
        asked = nearest(self._stamps_ns, answers.frames_ns, SAME_STAMP_NS)
        frames = np.flatnonzero(asked >= 0)
        layers: dict[str, list[NDArray[np.float64]]] = {"truth": [], "answers": [], "context": []}
        for frame in frames[spread(len(frames), SKETCH_FORECASTS)]:
            question = self._questions[asked[frame]]
            layers["truth"].append(_drawn(np.array(question.future_m)))
            layers["answers"] += list(answers.rows["drawn_m"][answers.frames == frame][:1])
            layers["context"] += [_drawn(np.array(question.past_m))] if question.past_m else []
        return plan_sketch("A few pasts, futures and first candidates, from above", **layers)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        futures, forecasts = (
            read_futures(truth, is_truth=True),
            read_futures(estimate, is_truth=False),
        )
        frames, rows = [], [np.zeros(0, _CANDIDATE)]
        for frame, (track, (true, *others)) in enumerate(futures.items()):
            place = f"track {track!s:.40}"
            if others:
                raise DataError(truth, "it has more than one future", place=place)
            for own in forecasts.get(track, ()):
                if (count := len(own.positions_m)) != len(true.positions_m):
                    cause = f"a candidate has {count} steps, and the truth {len(true.positions_m)}"
                    raise DataError(estimate, cause, place=place)
                if not (
                    own.steps is None
                    or true.steps is None
                    or np.allclose(own.steps, true.steps, rtol=0, atol=1e-6)
                ):
                    raise DataError(estimate, "its steps are not the truth's", place=place)
                frames.append(frame)
                rows.append(_candidate(true.positions_m, own.positions_m))
        judgement = _judge(np.array(frames, np.int64), np.concatenate(rows), len(futures), options)
        remarks = dict(judgement.remarks)
        if unpaired := len(futures.keys() ^ forecasts.keys()):
            remarks["unpaired_tracks"] = f"tracks that are in only one of the files: {unpaired}"
        return replace(judgement, remarks=remarks)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        return {key: float(tally[key].mean()) for key in _METRICS}


def _drawn(path_m: NDArray[np.float64]) -> NDArray[np.float64]:
    return path_m[np.linspace(0, len(path_m) - 1, SKETCH_POINTS).round().astype(int), :2]


def _candidate(true_m: NDArray[np.float64], path_m: NDArray[np.float64]) -> NDArray[np.void]:
    errors_m = np.hypot(*(path_m - true_m).T)
    return np.array([(errors_m.mean(), errors_m[-1], _drawn(path_m))], _CANDIDATE)


def _judge(
    frames: NDArray[np.int64], candidates: NDArray[np.void], count: int, options: Options
) -> Judgement:
    """The candidates are in order of frame, and best first."""
    places = np.arange(len(frames)) - np.searchsorted(frames, frames)
    kept = places < MOST_CANDIDATES
    ades_m, fdes_m = np.full((2, count, MOST_CANDIDATES), np.inf)
    for table, key in ((ades_m, "ade_m"), (fdes_m, "fde_m")):
        table[frames[kept], places[kept]] = candidates[key][kept]
    if not (scored := np.isfinite(ades_m[:, 0])).any():
        return Judgement(obstacle="no forecast was made")
    rows = np.zeros(count, row_of(*_METRICS))
    rows["ade_m"], rows["fde_m"] = ades_m[:, 0], fdes_m[:, 0]
    rows["min_ade_m"], rows["min_fde_m"] = ades_m.min(axis=1), fdes_m.min(axis=1)
    rows["min_fde_ade_m"] = ades_m[np.arange(count), fdes_m.argmin(axis=1)]
    rows["miss_rate"] = rows["min_fde_m"] > float(options["miss_distance_m"])
    surplus = f"candidates after a forecast's first {MOST_CANDIDATES}: {(~kept).sum()}"
    return Judgement(
        tally=columns(rows[scored]),
        frames_scored=int(scored.sum()),
        samples={key: np.where(scored, rows[key], np.nan) for key in ForecastingScorer.SAMPLES},
        remarks={} if kept.all() else {"surplus_candidates": surplus},
        part=lambda chosen: columns(rows[scored & chosen]),
    )


SCORER = ForecastingScorer
