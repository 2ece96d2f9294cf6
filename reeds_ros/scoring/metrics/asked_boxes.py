"""The boxes that answer a question, as a preset shows them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.answered_boxes import answered_boxes
from reeds_ros.scoring.metrics.cropped_boxes import map_truth
from reeds_ros.scoring.protocol import Output
from reeds_ros.truth import BOX, Question
from reeds_ros.truth.answer_files import GivenBox

SKETCH_BOXES = 30
# The class of a region that counts neither way for any label.
ANY_LABEL = -1


class TrueBoxes(NamedTuple):
    """`boxes` have the dtype BOX, and a class is an index into `labels`."""

    boxes: NDArray[np.void]
    labels: dict[str, int]
    crop: Crop

    @property
    def whole_px(self) -> NDArray[np.float64]:
        return np.asarray(self.boxes["xywh_px"][~self.boxes["crowd"]])


def true_boxes(question: Question, crop: Crop) -> TrueBoxes:
    names = dict.fromkeys((*question.labels, *question.box_labels))
    labels = {name: number for number, name in enumerate(names)}
    classes = [labels[name] for name in question.box_labels] or [0] * len(question.boxes_px)
    rows = [(0, *each, 0, False) for each in zip(classes, question.boxes_px, strict=True)]
    rows += [(0, ANY_LABEL, box, 0, True) for box in question.ignored_px]
    return TrueBoxes(map_truth(np.array(rows, BOX), crop), labels, crop)


def given_boxes(output: Output) -> list[GivenBox]:
    return [GivenBox(box.name, box.score, box.xywh_px) for box in answered_boxes(output)]


def drawing(caption: str, true: TrueBoxes, answers: Sequence[GivenBox]) -> dict[str, Any]:
    return {
        "caption": caption[:200],
        "truth": true.whole_px[:SKETCH_BOXES].tolist(),
        "neither": true.boxes["xywh_px"][true.boxes["crowd"]][:SKETCH_BOXES].tolist(),
        "answers": [list(box.xywh_px) for box in answers[:SKETCH_BOXES]],
    }
