"""Scores the box that answers a question, by RPX's rules: one that leaves the picture is wrong."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from reeds_ros.scoring.metrics.answered_boxes import count_tiny, overlaps
from reeds_ros.scoring.metrics.asked_boxes import TrueBoxes
from reeds_ros.scoring.metrics.cropped_boxes import clip_answers
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.protocol import Tally
from reeds_ros.scoring.scorers.grounding import GroundingScorer, best_box, share_from
from reeds_ros.tasks.options import Options
from reeds_ros.truth.answer_files import GivenBox
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX

_ROUNDING_PX = 0.01
_MEANS = ("iou", "giou", "valid_giou", "centre_accuracy", "answer_rate", "valid_rate")
_WRONG = {"iou": 0.0, "giou": -1.0, "centre_accuracy": 0.0, "valid_rate": 0.0}


class VqaScorer(GroundingScorer):
    TASK = "vqa"
    NEEDS_SIZE = True
    ROW = row_of(*_MEANS, "tiny_boxes")
    METRICS = ("accuracy", "accuracy25", "accuracy75", "accuracy50_95", *_MEANS)
    SAMPLES = ("iou", "giou")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "accuracy": "Accuracy",
        "iou": "IoU",
        "giou": "GIoU",
        "valid_rate": "Valid",
    }

    @classmethod
    def compare(cls, true: TrueBoxes, answer: list[GivenBox] | None, options: Options) -> Numbers:
        if not answer:
            return {**_WRONG, "answer_rate": 0.0}
        best = best_box(answer)
        return {
            **_compare(true, best),
            "answer_rate": 1.0,
            "tiny_boxes": count_tiny([best.xywh_px]),
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        shares = {percent: share_from(percent / 100, tally) for percent in range(50, 100, 5)}
        return {
            "accuracy": shares[50],
            "accuracy25": share_from(0.25, tally),
            "accuracy75": shares[75],
            "accuracy50_95": sum(shares.values()) / len(shares),
            **{key: mean(tally, key, "no answer is a box inside the picture") for key in _MEANS},
        }


def _compare(true: TrueBoxes, answer: GivenBox) -> Numbers:
    given_px = np.array([answer.xywh_px])
    if not (np.abs(given_px) <= MAX_COORDINATE_PX).all():
        return _WRONG
    (box,), _ = clip_answers(given_px, true.crop)
    ious = overlaps(true.whole_px, box[None])[:, 0]
    iou, wanted = float(ious.max()), true.whole_px[ious.argmax()]
    low, high = box[:2], box[:2] + box[2:]
    true_low, true_high = wanted[:2], wanted[:2] + wanted[2:]
    # Where the true box itself leaves the picture, the answer may follow it.
    beyond_px = np.r_[np.minimum(true_low, 0) - low, high - np.maximum(true_high, true.crop.size)]
    if beyond_px.max() > _ROUNDING_PX or box[2:].min() <= 0:
        return _WRONG
    union_px2 = (box[2:].prod() + wanted[2:].prod()) / (1 + iou)
    hull_px2 = (np.maximum(high, true_high) - np.minimum(low, true_low)).prod()
    giou = iou - 1 + union_px2 / max(hull_px2, np.finfo(float).tiny)
    # RPX measures between the centres of the box's outermost pixels.
    reach_px = np.maximum(wanted[2:] - 1, _ROUNDING_PX)
    is_centred = (np.abs(low + high - true_low - true_high) <= reach_px).all()
    numbers = {"iou": iou, "giou": giou, "valid_giou": giou, "valid_rate": 1.0}
    return numbers | {"centre_accuracy": float(is_centred)}


SCORER = VqaScorer
