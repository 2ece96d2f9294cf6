"""What the scorers of boxes in pictures share: which frames and answers count, and the sketch."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.answered_boxes import Labels
from reeds_ros.scoring.metrics.cropped_boxes import clip_answers
from reeds_ros.scoring.protocol import Answers, Judgement, Setting, Sketch, TaskScorer, spread
from reeds_ros.scoring.sketches import frames_sketch
from reeds_ros.truth import BoxTruth

SKETCH_FRAMES = 3
SKETCH_BOXES = 30


class Boxes2DScorer(TaskScorer):
    """Its rows have at least `frame`, `xywh_px` and `score`."""

    COUNTS_SILENCE: ClassVar[bool] = True
    NEEDS_TRACKS: ClassVar[bool] = False

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        truth = setting.truth.boxes_2d.get(setting.topic)
        self._labels = Labels(truth.class_names if truth else {})
        self._truth = None if self.NEEDS_TRACKS and truth and truth.track_ids is None else truth

    @abstractmethod
    def judge_shown(
        self,
        whole: BoxTruth,
        crop: Crop,
        answers: Answers,
        boxes: NDArray[np.void],
        labelled: NDArray[np.bool_],
    ) -> Judgement:
        """`boxes` are the answers' rows in the `labelled` frames, clipped as the crop clips."""

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self._truth is None:
            return np.zeros(len(frames_ns), np.bool_)
        return nearest(self._truth.stamps_ns, frames_ns, SAME_STAMP_NS) >= 0

    def judge(self, answers: Answers) -> Judgement:
        if (crop := self.setting.crop) is None:
            return Judgement(
                obstacle="boxes are scored in a camera's picture, and it has no camera"
            )
        if self._truth is None:
            lacking = "tracks" if self.NEEDS_TRACKS else "boxes"
            return Judgement(obstacle=f"the run has no true {lacking} for {self.setting.topic}")
        if not (labelled := self.has_truth(answers.frames_ns)).any():
            return Judgement(obstacle="none of the frames offered is labelled")
        boxes = answers.rows.copy()
        boxes["frame"] = answers.frames
        boxes["xywh_px"], inside = clip_answers(boxes["xywh_px"], crop)
        boxes = boxes[inside & labelled[answers.frames]]
        return self.judge_shown(self._truth, crop, answers, boxes, labelled)


def boxes_sketch(
    setting: Setting,
    truth: NDArray[np.void],
    answers: NDArray[np.void],
    frames_ns: NDArray[np.int64],
) -> Sketch:
    """A few frames that have something to find. The choice does not depend on the answers."""
    candidates = np.unique(truth["frame"])
    frames = []
    for frame in candidates[spread(len(candidates), SKETCH_FRAMES)]:
        true, own = truth[truth["frame"] == frame], answers[answers["frame"] == frame]
        best = own[np.argsort(-own["score"], kind="stable")[:SKETCH_BOXES]]
        frames.append(
            {
                "stamp_ns": int(frames_ns[frame]),
                "truth": true["xywh_px"][~true["crowd"]][:SKETCH_BOXES].tolist(),
                "neither": true["xywh_px"][true["crowd"]][:SKETCH_BOXES].tolist(),
                "answers": best["xywh_px"].tolist(),
            }
        )
    return frames_sketch(setting, frames)
