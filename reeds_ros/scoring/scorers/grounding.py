"""Scores the one box that a phrase refers to: right from an IoU of a half."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.answered_boxes import TINY_BOXES, count_tiny, overlaps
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
    NEEDS_SIZE: ClassVar[bool] = False
    ROW = row_of("iou", "rpx_iou", "tiny_boxes")
    METRICS: ClassVar[tuple[str, ...]] = ("accuracy", "iou", "rpx_accuracy", "rpx_iou")
    SAMPLES: ClassVar[tuple[str, ...]] = ("iou",)
    HEADLINE: ClassVar[Mapping[str, str]] = {"accuracy": "Accuracy", "iou": "IoU"}
    FILES = answer_files.FILES
    FOLLOWS_FROM = "true boxes that a class's name singles out"
    COUNTED: ClassVar[Mapping[str, str]] = {"tiny_boxes": f"answers {TINY_BOXES}"}

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> TrueBoxes | None:
        true = true_boxes(question, crop)
        return true if len(true.whole_px) else None

    @classmethod
    def answer_in(cls, output: Output) -> list[GivenBox]:
        return given_boxes(output)

    @classmethod
    def compare(cls, true: TrueBoxes, answer: list[GivenBox] | None, options: Options) -> Numbers:
        if not answer:
            return {"iou": 0.0, "rpx_iou": 0.0, "tiny_boxes": 0}
        best = best_box(answer)
        return {
            "iou": _iou(true, best),
            "rpx_iou": _iou(true, answer[0]),
            "tiny_boxes": count_tiny([best.xywh_px]),
        }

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
        answered = answer_files.read_answered(cls.TASK, truth, estimate)
        pairs = (
            (cls.true_answer(each.question, uncropped(each.size), options), each.boxes)
            for each in answered
        )
        judgement = cls.judge_pairs(pairs, options)
        if cls.NEEDS_SIZE and (
            count := sum(each.size == answer_files.NO_SIZE for each in answered)
        ):
            remark = (
                f"questions with no img_w and img_h, so no box is past their far edges: {count}"
            )
            return replace(judgement, remarks={**judgement.remarks, "unknown_sizes": remark})
        return judgement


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
