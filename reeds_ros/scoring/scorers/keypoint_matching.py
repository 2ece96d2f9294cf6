"""Scores matches between a prompt's two frames: the share of the true ones that they recover."""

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
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_prompt import Drawing, PerPromptScorer
from reeds_ros.scoring.protocol import Judgement, Output, Tally
from reeds_ros.tasks.cropped_questions import shown
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import Question
from reeds_ros.truth.point_files import read_matches

_RPX_LIMIT_PX = 3.0
_KEYS = ("accuracy", "coverage", "error_px", "matches", "rpx_accuracy", "rpx_error_px")


class KeypointScorer(PerPromptScorer[Rows, Rows]):
    """A row is u and v in the first frame, then in the second."""

    ROW = row_of(*_KEYS, "excess_matches")
    METRICS = _KEYS
    SAMPLES = ("accuracy", "coverage", "error_px")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "accuracy": "Accuracy",
        "coverage": "Coverage",
        "error_px": "Error (px)",
    }
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "match_error_px": Option(3.0, "a match is right if it ends nearer than this to the truth"),
        "match_radius_px": Option(8.0, "how far from a true match an answered one may start"),
        "max_matches": Option(4096.0, "only an answer's first so many matches count"),
    }
    FILES = "rows of u0, v0, u1, v1, or JSON with points0, points1 and the truth's visibility"
    FOLLOWS_FROM = "true flow, or true depth maps and poses of a calibrated camera"
    COUNTED: ClassVar[Mapping[str, str]] = {
        "excess_matches": "matches beyond an answer's first max_matches, not counted"
    }

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> Rows | None:
        matches_px = shown(question, crop).matches_px
        return np.array(matches_px) if matches_px else None

    @classmethod
    def answer_in(cls, output: Output) -> Rows:
        return answered_points(output, ("u0", "v0", "u1", "v1"))

    @classmethod
    def compare(cls, true: Rows, answer: Rows | None, options: Options) -> Numbers:
        answer = true[:0] if answer is None else answer
        counted = answer[: int(min(float(options["max_matches"]), len(answer)))]
        found, distances_px = nearest_points(counted, true)
        # The motions are compared, so a match is not blamed for starting a little way off.
        off_px = found - true
        errors_px = np.hypot(*(off_px[:, 2:] - off_px[:, :2]).T)
        errors_px = errors_px[distances_px <= float(options["match_radius_px"])]
        if len(counted) < len(answer):
            off_px = nearest_points(answer, true)[0] - true
        rpx_px = np.hypot(*off_px[:, 2:].T)
        return {
            "accuracy": np.count_nonzero(errors_px < float(options["match_error_px"])) / len(true),
            "coverage": len(errors_px) / len(true),
            "error_px": errors_px.mean() if len(errors_px) else np.nan,
            "matches": len(counted),
            "excess_matches": len(answer) - len(counted),
            "rpx_accuracy": np.mean(rpx_px < _RPX_LIMIT_PX),
            "rpx_error_px": rpx_px.mean(),
        }

    def draw(self, question: Question, true: Rows, answer: Rows | None) -> Drawing:
        accuracy = self.compare(true, answer, self.setting.options)["accuracy"]
        return {
            "caption": f"Where points of this frame are in the second. {accuracy:.0%} are right",
            "true_lines": sketch_lines(true),
            "lines": [] if answer is None else sketch_lines(answer),
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        figures = {key: mean(tally, key, "no match starts near a true one") for key in _KEYS}
        if np.isnan(tally["rpx_error_px"]).any():
            figures["rpx_error_px"] = "an answer has no match, which RPX counts as infinite"
        return figures

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return mean(tally, "accuracy")

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        true, given = read_matches(truth, is_truth=True), read_matches(estimate, is_truth=False)
        return cls.judge_pairs([(true if len(true) else None, given)], options)


SCORER = KeypointScorer
