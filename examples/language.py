"""Plain functions for the three tasks that ask in words, with no language model.

They know only boats and swimmers, and the words leftmost, rightmost and largest. A real model goes
in their place: load it once at the top of the file, and give it the same arguments.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.water_objects import DetectorSettings, find_objects

Image = NDArray[np.uint8]
Box = tuple[float, float, float, float, float, str]  # x1, y1, x2, y2, score, label

LEAST_SCORE = 0.5
RELATIONS = {
    "leftmost": lambda box: -box[0],
    "rightmost": lambda box: box[2],
    "largest": lambda box: (box[2] - box[0]) * (box[3] - box[1]),
}


def detect(image: Image, labels: list[str]) -> list[Box]:
    """open_vocabulary_detection. OWLv2 or Grounding DINO would go here."""
    boxes = []
    for found in find_objects(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), DetectorSettings()):
        x, y, width, height = found.xywh_px
        if found.class_name in labels and found.score >= LEAST_SCORE:
            boxes.append((x, y, x + width, y + height, found.score, found.class_name))
    return boxes


def ground(image: Image, text: str) -> Box | None:
    """grounding. `text` is a phrase, such as "the leftmost boat"."""
    words = text.lower().rstrip("?.").split()
    rank = next((RELATIONS[word] for word in words if word in RELATIONS), lambda box: box[4])
    return max(detect(image, words), key=rank, default=None)


def answer(image: Image, text: str) -> Box | None:
    """vqa. A vision-language model would go here; many give boxes from 0 to 1000, not in pixels."""
    return ground(image, text)
