"""Scores the depth at each pixel of a prompt, by the rules of dense metric depth."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.answered_points import (
    Rows,
    answered_points,
    nearest_points,
    sketch_lines,
)
from reeds_ros.scoring.metrics.depth_errors import MOST_M, Limits, depth_errors
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_prompt import Drawing, PerPromptScorer
from reeds_ros.scoring.protocol import Judgement, Output, Tally
from reeds_ros.scoring.scorers.monocular_depth import MonocularDepthScorer
from reeds_ros.tasks.cropped_questions import map_points
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import Question
from reeds_ros.truth.point_files import read_depths

RADIUS_PX = 2.0
_RANGE = ("min_depth_m", "max_depth_m")
_KEYS = ("rmse_m", "absrel", "delta1", "density", "absrel_answered", "rpx_rmse_m", "rpx_absrel")


class SparseDepthScorer(PerPromptScorer[Rows, Rows]):
    """A row is u, v and the depth."""

    ROW = row_of(*_KEYS)
    METRICS = _KEYS
    SAMPLES = ("rmse_m", "absrel", "density")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "rmse_m": "RMSE (m)",
        "absrel": "AbsRel",
        "density": "Density",
    }
    OPTIONS: ClassVar[Mapping[str, Option]] = {k: MonocularDepthScorer.OPTIONS[k] for k in _RANGE}
    FILES = "rows of u, v and depth in metres, or JSON with coordinates and depths"
    FOLLOWS_FROM = "true depth maps"

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> Rows | None:
        if not question.depths_m:
            return None
        pixels_px, is_shown = map_points(question.pixels_px, crop)
        return _if_any_counts(np.column_stack([pixels_px, question.depths_m])[is_shown], options)

    @classmethod
    def answer_in(cls, output: Output) -> Rows:
        return answered_points(output, ("u", "v", "depth"))

    @classmethod
    def compare(cls, true: Rows, answer: Rows | None, options: Options) -> Numbers:
        given_m, true_m = _depths_at(true, answer), true[:, 2]
        # RPX has no range, and takes a missing depth for zero, which beats one far too long.
        off_m = np.abs(np.nan_to_num(given_m) - true_m)
        rpx = {"rpx_rmse_m": np.sqrt(np.mean(off_m**2)), "rpx_absrel": np.mean(off_m / true_m)}
        given_m[given_m <= 0] = np.nan
        given, truth = (each.clip(max=MOST_M).astype(np.float32) for each in (given_m, true_m))
        return depth_errors(given, truth, _limits(options)) | rpx

    def draw(self, question: Question, true: Rows, answer: Rows | None) -> Drawing:
        rmse_m = self.compare(true, answer, self.setting.options)["rmse_m"]
        ratios = _depths_at(true, answer) / true[:, 2]
        assert self.setting.crop is not None
        dots = np.tile(true[:, :2], 2)
        bars = dots.copy()
        bars[:, 3] -= np.clip(ratios - 1, -1, 1) * self.setting.crop.size[1] / 10
        return {
            "caption": f"RMSE {rmse_m:.3g} m. A bar goes up if the answer is too far, else down",
            "true_lines": sketch_lines(dots),
            "lines": sketch_lines(bars[ratios > 0]),
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        return {key: mean(tally, key, "no pixel with truth was answered") for key in _KEYS}

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return mean(tally, "rmse_m")

    @classmethod
    def check(cls, options: Options) -> None:
        _limits(options).check()

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        true, given = _if_any_counts(read_depths(truth), options), read_depths(estimate)
        return cls.judge_pairs([(true, given[~np.isnan(given[:, 2])])], options)


def _limits(options: Options) -> Limits:
    min_m, max_m = (float(options[key]) for key in _RANGE)
    return Limits(min_m, min_m, max_m, max_m)


def _if_any_counts(true: Rows, options: Options) -> Rows | None:
    true = true[(true[:, 2] > 1 / MOST_M) & (true[:, 2] < MOST_M)]
    return true if _limits(options).hold(true[:, 2].astype(np.float32)).any() else None


def _depths_at(true: Rows, answer: Rows | None) -> Rows:
    """NaN where no answered point is near."""
    found, distances_px = nearest_points(true[:0] if answer is None else answer, true)
    return np.where(distances_px <= RADIUS_PX, found[:, 2], np.nan)


SCORER = SparseDepthScorer
