"""Where each pixel is in a second picture: along its row by SGBM, or anywhere by DIS."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.working_image import Picture, shrink

Map = NDArray[np.float32]
MAX_PIXELS = 650_000
_BLOCK_PX = 5
_SUBPIXELS = 16
_LEAST_SIDE_PX = 64  # DIS refuses a picture that is too small for its pyramid


def find_disparity(left: Picture, right: Picture, max_share: float, max_pixels: int) -> Map:
    """Of a rectified pair, up to `max_share` of the width. It has no holes."""
    (small, factor), (other, _) = shrink(left, max_pixels), shrink(right, max_pixels)
    count = 16 * math.ceil(max_share * small.shape[1] / 16)
    matcher = cv2.StereoSGBM.create(
        numDisparities=count,
        blockSize=_BLOCK_PX,
        P1=8 * _BLOCK_PX**2,
        P2=32 * _BLOCK_PX**2,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
    )
    # SGBM skips the columns that cannot try every disparity, so it is given others to skip.
    padded = (np.pad(each, ((0, 0), (count, _BLOCK_PX)), mode="edge") for each in (small, other))
    found = np.asarray(matcher.compute(*padded), np.int16)[:, count:-_BLOCK_PX]
    disparity_px = _filled(found).astype(np.float32) * np.float32(factor / _SUBPIXELS)
    return _enlarged(disparity_px, factor, left.shape)


def _filled(found: NDArray[np.int16]) -> NDArray[np.int16]:
    """A hole is mostly background that the other camera cannot see: it takes the farther side."""
    sides = []
    for values in (found, found[:, ::-1]):
        last = np.maximum.accumulate(np.where(values >= 0, np.arange(values.shape[1]), 0), axis=1)
        sides.append(np.take_along_axis(values, last, axis=1))
    before, after = sides[0], sides[1][:, ::-1]
    farther = np.minimum(before, after)
    return np.where(farther >= 0, farther, np.maximum(before, after)).clip(min=0)


class FlowTracker:
    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._previous: Picture | None = None

    def track(self, pixels: Picture) -> Map | None:
        """Where each pixel of the picture before has moved. None for the first."""
        small, factor = shrink(pixels, self._max_pixels)
        height, width = small.shape
        margins = [(0, max(_LEAST_SIDE_PX - side, 0)) for side in small.shape]
        previous, self._previous = self._previous, np.pad(small, margins, mode="edge")
        if previous is None:
            return None
        flow_px = self._dis.calc(previous, self._previous, None)  # type: ignore[call-overload]
        return _enlarged(flow_px[:height, :width] * np.float32(factor), factor, pixels.shape)


def _enlarged(values: Map, factor: int, shape: tuple[int, ...]) -> Map:
    """Undoes `shrink`, which also drops the last odd rows and columns."""
    if factor == 1:
        return values
    whole = cv2.resize(values, None, fx=factor, fy=factor)
    below, beside = shape[0] - whole.shape[0], shape[1] - whole.shape[1]
    if below or beside:
        whole = cv2.copyMakeBorder(whole, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return np.asarray(whole, np.float32)
