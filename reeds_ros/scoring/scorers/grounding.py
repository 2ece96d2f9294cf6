"""Scores the one box that a phrase refers to: right from an IoU of a half."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.answered_boxes import overlaps
from reeds_ros.scoring.metrics.asked_boxes import TrueBoxes, drawing, given_boxes, true_boxes
from reeds_ros.scoring.metrics.cropped_boxes import clip_answers
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_prompt import Drawing, PerPromptScorer, uncropped
from reeds_ros.scoring.protocol import Judgement, Output, Tally
from reeds_ros.tasks.options import Options
from reeds_ros.truth import Question, answer_files
from reeds_ros.truth.answer_files import GivenBox
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX


class GroundingScorer(PerPromptScorer[TrueBoxes, list[GivenBox]]):
    """The answer is the box of the highest score, and RPX's the first of the list."""

    TASK: ClassVar[str] = "grounding"
    ROW = row_of("iou", "rpx_iou")
    METRICS: ClassVar[tuple[str, ...]] = ("accuracy", "iou", "rpx_accuracy", "rpx_iou")
    SAMPLES: ClassVar[tuple[str, ...]] = ("iou",)
    HEADLINE: ClassVar[Mapping[str, str]] = {"accuracy": "Accuracy", "iou": "IoU"}
    FILES = answer_files.FILES
    FOLLOWS_FROM = "true boxes that a class's name singles out"

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> TrueBoxes | None:
        true = true_boxes(question, crop)
        return true if len(true.whole_px) else None

    @classmethod
    def answer_in(cls, output: Output) -> list[GivenBox]:
        return given_boxes(output)

    @classmethod
    def compare(cls, true: TrueBoxes, answer: list[GivenBox] | None, options: Options) -> Numbers:
        boxes = {"iou": best_box(answer), "rpx_iou": answer[0]} if answer else {}
        return {key: _iou(true, boxes[key]) if boxes else 0.0 for key in ("iou", "rpx_iou")}

    def draw(self, question: Question, true: TrueBoxes, answer: list[GivenBox] | None) -> Drawing:
        return drawing(question.text, true, [best_box(answer)] if answer else [])

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        return {
            "accuracy": cls.main(tally),
            "iou": mean(tally, "iou"),
            "rpx_accuracy": share_from(0.5, tally, "rpx_iou"),
            "rpx_iou": mean(tally, "rpx_iou"),
        }

    @classmethod
    def main(cls, tally: Tally) -> float:
        return share_from(0.5, tally)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        pairs = (
            (cls.true_answer(each.question, uncropped(each.size), options), each.boxes)
            for each in answer_files.read_answered(cls.TASK, truth, estimate)
        )
        return cls.judge_pairs(pairs, options)


def best_box(boxes: list[GivenBox]) -> GivenBox:
    return max(boxes, key=lambda box: box.score)


def share_from(least: float, tally: Tally, key: str = "iou") -> float:
    return float(np.mean(tally[key] >= least))


def _iou(true: TrueBoxes, box: GivenBox) -> float:
    xywh_px = np.array([box.xywh_px])
    if not (np.abs(xywh_px) <= MAX_COORDINATE_PX).all():
        return 0.0
    return float(overlaps(true.whole_px, clip_answers(xywh_px, true.crop)[0]).max())


SCORER = GroundingScorer
