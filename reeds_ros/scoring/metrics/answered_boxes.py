"""The boxes and classes inside a Detection2DArray, which is not trusted."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask
from xxhash import xxh3_64_intdigest

from reeds_ros.geometry.boxes import upright
from reeds_ros.scoring.metrics.coco import UNKNOWN
from reeds_ros.scoring.protocol import InvalidOutputError, Output
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX

MOST_NAMES_SAID = 10

TINY_BOXES = "within the first pixel, as if given in shares of the picture and not in pixels"


class AnsweredBox(NamedTuple):
    """`name` and `score` are those of the best hypothesis, or empty and zero."""

    name: str
    score: float
    xywh_px: tuple[float, float, float, float]
    id: str


def answered_boxes(output: Output) -> list[AnsweredBox]:
    """Raises InvalidOutputError."""
    return [
        AnsweredBox(*best_guess(number, each), _checked_box(number, each.bbox), each.id)
        for number, each in enumerate(output.detections)
    ]


def best_guess(number: int, detection: Output) -> tuple[str, float]:
    """The class and score of a Detection2D or Detection3D."""
    guesses = [result.hypothesis for result in detection.results]
    if not all(math.isfinite(guess.score) for guess in guesses):
        raise InvalidOutputError(f"the score of detection {number} is not finite")
    best = max(guesses, key=lambda guess: guess.score, default=None)
    return (best.class_id, best.score) if best else ("", 0.0)


def _checked_box(number: int, box: Output) -> tuple[float, float, float, float]:
    """x, y, width and height of the upright box round a BoundingBox2D."""
    x, y, theta = box.center.position.x, box.center.position.y, box.center.theta
    if not math.hypot(x, y, theta, box.size_x, box.size_y) <= MAX_COORDINATE_PX:
        raise InvalidOutputError(
            f"the box of detection {number} is not finite, or is beyond {MAX_COORDINATE_PX:g} px"
        )
    if box.size_x < 0 or box.size_y < 0:
        raise InvalidOutputError(
            f"the box of detection {number} has a negative size, {box.size_x:g} by {box.size_y:g}"
        )
    return upright(x, y, theta, box.size_x, box.size_y)


def count_tiny(xywh_px: ArrayLike) -> int:
    """Those that have an area and lie within the first pixel, as shares of the picture would."""
    corners_px, sizes_px = np.split(np.reshape(xywh_px, (-1, 4)), 2, axis=1)
    is_inside = (corners_px >= 0) & (sizes_px > 0) & (sizes_px <= 1 - corners_px)
    return int(is_inside.all(axis=1).sum())


def overlaps(
    true_xywh: NDArray[np.float64], answered_xywh: NDArray[np.float64], *, regions: bool = False
) -> NDArray[np.float64]:
    """(true, answered) IoUs, or for `regions` the share of each answer that lies inside."""
    if not len(true_xywh) or not len(answered_xywh):
        return np.zeros((len(true_xywh), len(answered_xywh)))
    boxes = (np.ascontiguousarray(each, np.float64) for each in (answered_xywh, true_xywh))
    return np.nan_to_num(np.asarray(mask.iou(*boxes, [regions] * len(true_xywh)), np.float64).T)


def class_labels(class_names: Mapping[int, str]) -> dict[int, int]:
    """A label for each class, made from its name, since its number may differ between runs."""
    uses = Counter(class_names.values())
    return {
        number: xxh3_64_intdigest(ascii((name, number) if uses[name] > 1 else name).encode()) >> 1
        for number, name in class_names.items()
    }


class Labels:
    """Gives the label of a class that is answered by name or number, and notes unknown names."""

    def __init__(self, class_names: Mapping[int, str]) -> None:
        labels = class_labels(class_names)
        # A class that is called "2" goes before class number 2.
        self._labels = {str(number): label for number, label in labels.items()}
        self._labels |= {class_names[number]: label for number, label in labels.items()}
        self.unknown: set[str] = set()

    def of(self, name: str) -> int:
        label = self._labels.get(name, UNKNOWN)
        if label == UNKNOWN and len(self.unknown) <= MOST_NAMES_SAID:
            self.unknown.add(name[:60])
        return label


def unknown_classes(
    answers: NDArray[np.void],
    unknown: Collection[object],
    known: Collection[object],
    fate: str = "false in F1 and left out of AP",
) -> dict[str, str]:
    """The remark on answers of a class that the truth does not have, if there are any."""
    if not (count := np.count_nonzero(answers["label"] == UNKNOWN)):
        return {}
    return {
        "unknown_classes": f"boxes of an unknown class, {fate}: {count} "
        f"({_some(unknown)}); the truth has {_some(known)}"
    }


def _some(names: Collection[object]) -> str:
    listed = ", ".join(sorted(map(repr, names))[:MOST_NAMES_SAID]) or "none"
    return f"{listed} and more" if len(names) > MOST_NAMES_SAID else listed
