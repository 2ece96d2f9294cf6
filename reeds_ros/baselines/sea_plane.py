"""Depth from where a pixel's ray meets the sea. What is above the waterline stands upright."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.water_model import find_water
from reeds_ros.baselines.working_image import Picture, shrink

Vector = NDArray[np.float64]
# The water model needs a few of its cells to fit.
_LEAST_SIDE_PX = 16


@dataclass(frozen=True, eq=False)
class SeaView:
    """One picture's geometry. `k` is the camera's 3x3, and `up` a unit vector in its optical frame.

    `waterline_px` is the row at which the water begins in each column, if that is in view.
    """

    k: NDArray[np.float64]
    up: Vector
    height_m: float
    farthest_m: float
    waterline_px: Vector | None

    def depths_m(self, x_px: NDArray[np.float32], y_px: NDArray[np.float32]) -> NDArray[np.float32]:
        """The arrays broadcast, so a row and a column give a whole picture."""
        # Across a plane, inverse depth is linear in the pixel.
        across, down, constant = (-self.up @ np.linalg.inv(self.k) / self.height_m).tolist()
        by_column = across * x_px + constant
        least = np.full_like(by_column, 1 / self.farthest_m)
        if self.waterline_px is not None:
            feet_px = np.interp(x_px, np.arange(len(self.waterline_px)), self.waterline_px)
            least = np.maximum(least, by_column + down * feet_px.astype(np.float32))
        nearness: NDArray[np.float32] = by_column + down * y_px
        np.reciprocal(np.maximum(nearness, least, out=nearness), out=nearness)
        return nearness


def find_waterline(pixels: Picture, max_pixels: int) -> Vector | None:
    small, factor = shrink(pixels, max_pixels)
    if min(small.shape) < _LEAST_SIDE_PX or (rows := find_water(small).first_rows) is None:
        return None
    centres_px = (np.arange(len(rows)) + 0.5) * factor - 0.5
    return np.asarray(np.interp(np.arange(pixels.shape[1]), centres_px, rows * factor - 0.5))


def up_from_horizon(k: NDArray[np.float64], horizon_px: Vector) -> Vector:
    slope, offset = np.polyfit(np.arange(len(horizon_px)), horizon_px, 1)
    up = k.T @ (slope, -1.0, offset)
    return np.asarray(up / np.linalg.norm(up))


class Leveller:
    """Follows which way is up with a gyro, taking the boat to be level on average.

    An accelerometer would do worse: a boat's turns tilt its reading by more than its roll does.
    """

    MEMORY_S = 20.0
    _LONGEST_STEP_S = 0.5

    def __init__(self, up_at_rest: Vector) -> None:
        self.up = self._at_rest = up_at_rest
        self._stamp_ns: int | None = None
        self._seen_s = 0.0

    def turn(self, stamp_ns: int, rate_rad_s: Vector) -> None:
        """The rate is in the frame of `up`."""
        step_s = 0.0 if self._stamp_ns is None else (stamp_ns - self._stamp_ns) / 1e9
        self._stamp_ns = stamp_ns
        if not (0 < step_s < self._LONGEST_STEP_S and np.isfinite(rate_rad_s).all()):
            return
        self._seen_s = min(self._seen_s + step_s, self.MEMORY_S)
        up = cv2.Rodrigues(-step_s * rate_rad_s)[0] @ self.up
        up += (self._at_rest - up) * (step_s / self._seen_s)
        self.up = up / np.linalg.norm(up)
