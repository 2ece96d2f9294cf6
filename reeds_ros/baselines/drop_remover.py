"""Replaces what has just come before the camera with the median of the last few frames."""

from collections import deque
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.working_image import Picture, shrink

_KEPT = 4
_WORKING_PIXELS = 200_000
_MAX_CORNERS, _MIN_CORNERS = 200, 12
_LEAST_CHANGE = 6  # grey levels
_MOST_DETAIL = 10.0  # grey levels
_UNREST_WEIGHT = 3
_BLUR_SHARE = 0.008  # of the width: waves and noise are finer than this, and drops are not


class _Past(NamedTuple):
    stamp_ns: int
    pixels: Picture
    # Takes a pixel of the newest frame that was kept to its place in this one.
    from_newest: NDArray[np.float64]


class DropRemover:
    """Keeps frames `spacing_s` apart, in which time a drop has slid off its place."""

    def __init__(self, spacing_s: float) -> None:
        self._spacing_ns = round(0.9e9 * spacing_s)
        self._past: deque[_Past] = deque(maxlen=_KEPT)
        self._newest: Picture | None = None

    def restore(self, pixels: Picture, stamp_ns: int) -> Picture:
        """Takes and gives 8-bit mono or RGB."""
        small, factor = shrink(_grey(pixels), _WORKING_PIXELS)
        motion = np.eye(3) if self._newest is None else _motion(small, self._newest, factor)
        past = [each._replace(from_newest=each.from_newest @ motion) for each in self._past]
        restored = _blend(pixels, small, past) if len(past) >= 2 else pixels
        if not past or stamp_ns - past[-1].stamp_ns >= self._spacing_ns:
            self._past = deque([*past, _Past(stamp_ns, pixels.copy(), np.eye(3))], _KEPT)
            self._newest = small
        return restored


def _grey(pixels: Picture) -> Picture:
    return (
        pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), "u1")
    )


def _motion(now: Picture, before: Picture, factor: int) -> NDArray[np.float64]:
    """A turn, shift and zoom of the whole picture, in full-size pixels."""
    corners = cv2.goodFeaturesToTrack(now, _MAX_CORNERS, 0.005, 8)
    if corners is None or len(corners) < _MIN_CORNERS:
        return np.eye(3)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(now, before, corners, corners.copy())
    if (kept := found.ravel() > 0).sum() < _MIN_CORNERS:
        return np.eye(3)
    pairs = (corners[kept] + 0.5) * factor - 0.5, (moved[kept] + 0.5) * factor - 0.5
    fit, _ = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=factor)
    return np.eye(3) if fit is None else np.vstack([fit, (0, 0, 1)])


def _blend(pixels: Picture, small: Picture, past: list[_Past]) -> Picture:
    size, flags = pixels.shape[1::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    views = [
        cv2.warpAffine(
            each.pixels, each.from_newest[:2], size, pixels.copy(), flags, cv2.BORDER_TRANSPARENT
        )
        for each in past[len(past) % 2 :]
    ]
    median = _median([pixels, *(np.asarray(view, np.uint8) for view in views)])
    usual = shrink(_grey(median), _WORKING_PIXELS)[0].astype(np.float32)
    blur_px = _BLUR_SHARE * small.shape[1]
    # Only where a frame before agrees with the median is the change a drop, and not parallax.
    before = (shrink(_grey(np.asarray(view, np.uint8)), _WORKING_PIXELS)[0] for view in views)
    change, *changes = (
        cv2.GaussianBlur(np.abs(each - usual), (0, 0), blur_px) for each in (small, *before)
    )
    weight = ((change - _UNREST_WEIGHT * np.min(changes, axis=0)) / _LEAST_CHANGE - 0.5).clip(0, 1)
    # A drop is out of focus, so what brings finer detail than it hides has moved into view.
    added = cv2.GaussianBlur(_detail(small) - _detail(usual), (0, 0), 2 * blur_px)
    weight *= (1 - added / _MOST_DETAIL).clip(0, 1)
    weight = cv2.resize(cv2.dilate(weight, np.ones((5, 5), np.uint8)), size)
    return np.asarray(cv2.blendLinear(median, pixels, weight, 1 - weight), np.uint8)


def _detail(picture: NDArray[Any]) -> NDArray[Any]:
    return np.abs(cv2.Laplacian(picture.astype(np.float32), cv2.CV_32F))


def _median(pictures: list[Picture]) -> Picture:
    """Of an odd number, by a bubble sort of whole pictures: far faster than NumPy's median."""
    for end in range(len(pictures) - 1, len(pictures) // 2 - 1, -1):
        for place in range(end):
            pair = pictures[place : place + 2]
            pictures[place : place + 2] = np.minimum(*pair), np.maximum(*pair)
    return pictures[len(pictures) // 2]
