"""Scores the boxes of the classes that a prompt names: F1 at an IoU of a half."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics import coco
from reeds_ros.scoring.metrics.asked_boxes import (
    ANY_LABEL,
    TrueBoxes,
    drawing,
    given_boxes,
    true_boxes,
)
from reeds_ros.scoring.metrics.cropped_boxes import clip_answers
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_prompt import Drawing, PerPromptScorer, uncropped
from reeds_ros.scoring.protocol import Judgement, Output, Tally
from reeds_ros.scoring.scorers.detection_2d import judge_boxes
from reeds_ros.tasks.options import Options
from reeds_ros.truth import Question, answer_files
from reeds_ros.truth.answer_files import GivenBox
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX

_RPX = ("rpx_f1", "rpx_precision", "rpx_recall")


class OpenVocabularyScorer(PerPromptScorer[TrueBoxes, list[GivenBox]]):
    ROW = row_of("true_positives", "false_positives", "missed", "unknown_classes", *_RPX)
    METRICS = ("f1", "precision", "recall", *_RPX)
    SAMPLES = ("true_positives", "false_positives", "missed", "rpx_f1")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "f1": "F1",
        "precision": "Precision",
        "recall": "Recall",
    }
    FILES = answer_files.FILES
    FOLLOWS_FROM = "true boxes"
    COUNTED: ClassVar[Mapping[str, str]] = {
        "unknown_classes": "boxes whose class is none of their prompt's labels, counted as false"
    }

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> TrueBoxes:
        """That there is nothing to find is an answer too."""
        return true_boxes(question, crop)

    @classmethod
    def answer_in(cls, output: Output) -> list[GivenBox]:
        return given_boxes(output)

    @classmethod
    def compare(cls, true: TrueBoxes, answer: list[GivenBox] | None, options: Options) -> Numbers:
        rows = [
            (0, true.labels.get(b.name, coco.UNKNOWN), b.xywh_px, b.score) for b in answer or ()
        ]
        boxes = np.array(rows, coco.ANSWERED_BOX)
        unknown = np.count_nonzero(boxes["label"] == coco.UNKNOWN)
        boxes["label"][~(np.abs(boxes["xywh_px"]) <= MAX_COORDINATE_PX).all(axis=1)] = coco.UNKNOWN
        boxes["xywh_px"], inside = clip_answers(boxes["xywh_px"], true.crop)
        answered = set(boxes["label"].tolist())
        truth = [
            (0, label, box["xywh_px"], 0, box["crowd"])
            for box in true.boxes
            for label in (answered if box["class_id"] == ANY_LABEL else [box["class_id"]])
        ]
        judged = judge_boxes(np.array(truth, coco.TRUE_BOX), boxes[inside], np.ones(1, np.bool_))
        numbers = {key: float(values[0]) for key, values in judged.samples.items()}
        shares = dict(zip(_RPX, judged.tally["frame_shares"][0].tolist(), strict=True))
        return {**numbers, **shares, "unknown_classes": unknown}

    def draw(self, question: Question, true: TrueBoxes, answer: list[GivenBox] | None) -> Drawing:
        best = sorted(answer or (), key=lambda box: -box.score)
        return drawing(", ".join(question.labels), true, best)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        found = tally["true_positives"]
        answered, true = found + tally["false_positives"], found + tally["missed"]
        if not true.any():
            return dict.fromkeys(cls.METRICS, "the questions scored have no true box")
        return {
            "f1": 2 * found.sum() / (answered + true).sum(),
            "precision": found.sum() / answered.sum() if answered.any() else "no box was answered",
            "recall": found.sum() / true.sum(),
            **{key: mean(tally, key) for key in _RPX},
        }

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        answered = answer_files.read_answered("open_vocabulary_detection", truth, estimate)
        pairs = ((true_boxes(each.question, uncropped(each.size)), each.boxes) for each in answered)
        return cls.judge_pairs(pairs, options)


SCORER = OpenVocabularyScorer
