"""Scores each pixel's object. In each frame, true and answered objects are paired optimally."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from reeds_ros.scoring.mask_scorer import Entries, MaskScorer, mask_row
from reeds_ros.scoring.metrics import coco
from reeds_ros.scoring.metrics.masks import Confusion
from reeds_ros.scoring.per_frame import Numbers, ratio
from reeds_ros.scoring.protocol import Judgement, Tally
from reeds_ros.tasks.options import Options
from reeds_ros.truth import MapKind
from reeds_ros.truth.coco_masks import read_coco_masks

_OWN = ("miou", "true_miou", "pq", "precision", "recall")
_COCO = (*coco.AP, *coco.AR)
_NO_OBJECT = "the frames scored hold no true object"


class InstanceSegmentationScorer(MaskScorer):
    KIND: ClassVar[MapKind] = MapKind.INSTANCES
    ROW: ClassVar[np.dtype[np.void]] = mask_row(
        "miou", "ious", "terms", "found", "found_ious", "true", "answered"
    )
    METRICS: ClassVar[tuple[str, ...]] = (*_OWN, "rpx_miou", *_COCO)
    SAMPLES: ClassVar[tuple[str, ...]] = ("miou", "rpx_miou", "temporal_stability")
    HEADLINE: ClassVar[Mapping[str, str]] = {"miou": "mIoU", "pq": "PQ", "recall": "Recall"}
    FILES: ClassVar[str] = "two masks or folders of them (PNG, NumPy), or COCO's JSON files"

    @classmethod
    def compare(cls, confusion: Confusion, names: Mapping[int, str]) -> tuple[Numbers, Entries]:
        ious, true, answered = confusion.matched_ious()
        terms = true + answered - len(ious)
        return {
            "miou": ious.sum() / terms if terms else np.nan,
            "ious": ious.sum(),
            "terms": terms,
            "found": (ious > 0.5).sum(),
            "found_ious": ious[ious > 0.5].sum(),
            "true": true,
            "answered": answered,
        }, []

    @classmethod
    def likeness(cls, confusion: Confusion) -> float:
        return cls.compare(confusion, {})[0]["miou"]

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return ratio(tally, "ious", "terms", "") if np.nansum(tally["true"]) else _NO_OBJECT

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        if "ap" in tally:
            others = dict.fromkeys((*cls.METRICS, *cls.ROBUSTNESS), "it needs masks of ids")
            return others | {
                key: tally[key][0] if tally[key][0] >= 0 else "no true mask is of this size"
                for key in _COCO
            }
        values = cls.shared_figures(tally)
        values |= dict.fromkeys(_COCO, "it needs masks with scores, as in COCO's files")
        if not (true := np.nansum(tally["true"])):
            return values | dict.fromkeys(_OWN, _NO_OBJECT)
        return values | {
            "miou": cls.main(tally),
            "true_miou": ratio(tally, "ious", "true", _NO_OBJECT),
            "pq": 2 * np.nansum(tally["found_ious"]) / (true + np.nansum(tally["answered"])),
            "precision": ratio(tally, "found", "answered", "no object was answered"),
            "recall": ratio(tally, "found", "true", _NO_OBJECT),
        }

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        if truth.suffix.lower() != ".json":
            return super().judge_files(truth, estimate, options)
        true, answered = read_coco_masks(truth, estimate)
        figures = coco.mask_averages(true, answered)
        tally = {key: np.array([value]) for key, value in figures.items()}
        return Judgement(tally=tally, frames_scored=len(true["images"]))


SCORER = InstanceSegmentationScorer
