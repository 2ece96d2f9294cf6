"""Follows boxes from frame to frame, and finds what moves before a fixed camera."""

from collections.abc import Sequence

import cv2
import numpy as np

from reeds_ros.baselines.kalman import KalmanSettings, KalmanTracker, Points
from reeds_ros.baselines.water_objects import MAX_DETECTIONS, Detection
from reeds_ros.baselines.working_image import Picture, shrink

_LEAST_IOU = 0.1
_LEAST_AREA_SHARE = 5e-4
# Of a box's centre and size, in widths of the picture.
_SETTINGS = KalmanSettings(
    noise=(0.003, 0.003, 0.006, 0.006),
    drift=(0.1, 0.1, 0.01, 0.01),
    speed=(0.1, 0.1, 0.01, 0.01),
)


class BoxTracker:
    def __init__(self) -> None:
        self._tracker = KalmanTracker[Detection](_SETTINGS, _lack_of_overlap)

    def step(
        self, stamp_ns: int, found: Sequence[Detection], width_px: int
    ) -> dict[int, Detection]:
        """The smoothed boxes of the tracks that were seen in this frame, by id."""
        points = np.array([each.xywh_px for each in found]).reshape(-1, 4) / width_px
        points[:, :2] += points[:, 2:] / 2
        seen = {}
        for track in self._tracker.step(stamp_ns, points, found):
            if track.seen_ns == stamp_ns:
                size = track.point[2:].clip(0)
                xywh_px = (np.append(track.point[:2] - size / 2, size) * width_px).tolist()
                last = track.detection
                seen[track.id] = Detection(last.class_name, tuple(xywh_px), last.score)
        return seen


def _lack_of_overlap(predicted: Points, variances: Points, measured: Points) -> Points:
    """A box that may be far from its prediction is grown by that much, and so is its partner."""
    margin = 2 * np.sqrt(variances[:, None, :2])
    own, other = predicted[:, None, 2:].clip(0) + margin, measured[:, 2:] + margin
    apart = np.abs(predicted[:, None, :2] - measured[:, :2])
    both = np.minimum((own + other) / 2 - apart, np.minimum(own, other)).clip(0).prod(axis=2)
    iou = both / (own.prod(axis=2) + other.prod(axis=2) - both)
    return np.asarray((1 - iou) / (1 - _LEAST_IOU))


class MovingObjects:
    """OpenCV's mixture of Gaussians for each pixel."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels, self._is_first = max_pixels, True
        self._background = cv2.createBackgroundSubtractorMOG2()

    def find(self, pixels: Picture) -> list[Detection]:
        picture, factor = shrink(pixels, self._max_pixels)
        moving = (self._background.apply(picture) == 255).view(np.uint8)  # a shadow is 127
        if self._is_first:
            self._is_first = False
            return []
        cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), dst=moving)
        cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((9, 5), np.uint8), dst=moving)
        patches = cv2.connectedComponentsWithStats(moving)[2][1:].tolist()
        return [
            Detection("object", tuple(float(side * factor) for side in box), 1.0)
            for *box, area in sorted(patches, key=lambda patch: -patch[4])[:MAX_DETECTIONS]
            if area >= _LEAST_AREA_SHARE * picture.size
        ]
