"""Scores each pixel's class, from one confusion matrix over all frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.mask_scorer import Entries, MaskScorer, mask_row
from reeds_ros.scoring.metrics.answered_boxes import class_labels
from reeds_ros.scoring.metrics.masks import Confusion, mean_iou
from reeds_ros.scoring.per_frame import Numbers
from reeds_ros.scoring.protocol import Answers, Judgement, Tally
from reeds_ros.truth import MapKind
from reeds_ros.truth.records import UNLABELLED


class SemanticSegmentationScorer(MaskScorer):
    KIND: ClassVar[MapKind] = MapKind.CLASSES
    BY_LABEL: ClassVar[tuple[str, ...]] = ("both", "either", "true")
    ROW: ClassVar[np.dtype[np.void]] = mask_row("pixel_accuracy", "unnamed", *BY_LABEL)
    METRICS: ClassVar[tuple[str, ...]] = (
        *("miou", "worst_class_iou", "pixel_accuracy", "mean_class_accuracy", "rpx_miou"),
    )
    SAMPLES: ClassVar[tuple[str, ...]] = ("pixel_accuracy", "rpx_miou", "temporal_stability")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "miou": "mIoU",
        "worst_class_iou": "Worst class",
        "pixel_accuracy": "Pixel accuracy",
    }
    FILES: ClassVar[str] = "two masks, or two folders of them: PNG or NumPy"

    @classmethod
    def compare(cls, confusion: Confusion, names: Mapping[int, str]) -> tuple[Numbers, Entries]:
        """An id that the truth does not name is wrong, but is no class of its own."""
        ids, both, either, true = confusion.by_id()
        labels = class_labels(names)
        entries: Entries = [
            (labels.get(id_, id_), {"both": both[n], "either": either[n], "true": true[n]})
            for n, id_ in enumerate(ids.tolist())
            if true[n] or id_ in names or (not names and 0 <= id_ != UNLABELLED)
        ]
        is_unnamed = ~np.isin(confusion.answered, [-1, *names, *confusion.true]) & bool(names)
        unnamed = confusion.pixels[is_unnamed].sum()
        return {"pixel_accuracy": both.sum() / true.sum(), "unnamed": unnamed}, entries

    def judge(self, answers: Answers) -> Judgement:
        judgement = super().judge(answers)
        if not (pixels := np.nansum(judgement.tally.get("unnamed", 0))):
            return judgement
        known = ", ".join(f"{id_} ({name})" for id_, name in sorted(self._names.items())[:10])
        remark = f"pixels whose number is no class of the truth: {pixels:.0f}; it has {known}"
        return replace(judgement, remarks={**judgement.remarks, "unknown_classes": remark})

    @classmethod
    def likeness(cls, confusion: Confusion) -> float:
        return mean_iou(confusion)

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        both, either, _ = _by_class(tally)
        return float((both / either).mean())

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        both, either, true = _by_class(tally)
        return {
            "miou": cls.main(tally),
            "worst_class_iou": (both / either).min(),
            "pixel_accuracy": both.sum() / true.sum(),
            "mean_class_accuracy": (both[true > 0] / true[true > 0]).mean(),
            **cls.shared_figures(tally),
        }


def _by_class(tally: Tally) -> NDArray[np.float64]:
    places = np.unique(tally["labels"], return_inverse=True)[1]
    return np.array([np.bincount(places, tally[key]) for key in SCORER.BY_LABEL], np.float64)


SCORER = SemanticSegmentationScorer
