"""Which of a lidar's points a camera sees from its own place, and at which pixels."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_pixels, to_rays
from reeds_ros.geometry.voxels import Points
from reeds_ros.log.placed_sweeps import Flags, Floats, Indexes, polar

_CELL_RAD = math.radians(0.05)
_WIDEST_CELLS = 128
_ENDLESS = 0  # in place of a size
# What is outside the picture by this much can still hide something within it.
_MARGIN_RAD = math.radians(4)
_SAME_M, _SAME_SHARE = 0.1, 0.02


class Sight:
    """Points in an optical frame, each of which stands for a patch of surface.

    A sweep is mostly gaps, through which points of what lies behind would show. So each point is
    spread as far as the beams beside it. `up` is the boat's, in the optical frame, and
    `footprints_m` are those of `Sweep`. There must be a point.
    """

    def __init__(self, points_m: Points, footprints_m: Floats, up: Floats) -> None:
        left = np.cross(up, (0, 0, 1) if abs(up[2]) < 0.9 else (0, 1, 0))
        left /= np.linalg.norm(left)
        *angles_rad, ranges_m = polar(points_m @ np.column_stack([np.cross(left, up), left, up]))
        columns, rows = (np.floor((a - a.min()) / _CELL_RAD).astype(np.intp) for a in angles_rad)
        self._shape = int(rows.max()) + 1, int(columns.max()) + 1
        self._cells = rows * self._shape[1] + columns
        self._ranges_m = ranges_m.astype(np.float32)
        self._same_m = _SAME_M + _SAME_SHARE * self._ranges_m
        reaches = (footprints_m / (_CELL_RAD * ranges_m[:, None])).clip(2, _WIDEST_CELLS)
        # In a few sizes, so that each is spread at once.
        self._sizes = np.ceil(np.log2(reaches) * 1.5).astype(np.intp)
        self._sizes[np.isinf(footprints_m)] = _ENDLESS

    def nearest_m(self, chosen: Flags) -> NDArray[np.float32]:
        """A picture of the range to the nearest patch of the chosen points."""
        nearest_m = np.full(self._shape, np.inf, np.float32)
        kinds = np.where(chosen, self._sizes @ (100, 1), 0)
        for kind in np.flatnonzero(np.bincount(kinds)[1:]) + 1:
            own, layer_m = kinds == kind, np.full(self._shape, np.inf, np.float32)
            np.minimum.at(layer_m.ravel(), self._cells[own], self._ranges_m[own])
            across, upward = divmod(int(kind), 100)
            if upward == _ENDLESS:
                np.minimum.accumulate(layer_m, axis=0, out=layer_m)
            patch = np.ones((_side(upward), _side(across)))
            np.minimum(nearest_m, cv2.erode(layer_m, patch), out=nearest_m)
        return nearest_m

    def is_unhidden(self, chosen: Flags) -> Flags:
        """Of every point, whether none of the chosen is in front of it."""
        return np.asarray(self.nearest_m(chosen).take(self._cells) > self._ranges_m - self._same_m)

    def is_amid(self, chosen: Flags) -> Flags:
        """Of every point, whether the chosen show a surface at its range, to both sides of it."""
        if not chosen.any():
            return np.zeros(len(chosen), np.bool_)
        nearest_m, across = self.nearest_m(chosen), _side(np.median(self._sizes[chosen, 0]) + 1)
        farthest_m = cv2.dilate(nearest_m, np.ones((1, across)))
        return np.asarray(
            (nearest_m.take(self._cells) > self._ranges_m - self._same_m)
            & (farthest_m.take(self._cells) < self._ranges_m + self._same_m)
        )


def near_view(camera: Camera, points_m: Points, margin_rad: float = _MARGIN_RAD) -> Indexes:
    """Those of the points, in the optical frame, that are in the cone around the picture."""
    least_cosine = math.cos(_corner_rad(camera) + margin_rad)
    ranges_m = np.sqrt(np.einsum("ni,ni->n", points_m, points_m))
    return np.flatnonzero(points_m[:, 2] > least_cosine * ranges_m)


def projected(camera: Camera, points_m: Points) -> Floats:
    """Raw pixels. NaN far outside the picture, from where a lens's polynomial can fold back."""
    pixels_px = np.full((len(points_m), 2), np.nan)
    near = near_view(camera, points_m, math.radians(1))
    pixels_px[near] = to_pixels(camera, points_m[near])
    return pixels_px


def is_in_picture(camera: Camera, pixels_px: Floats) -> Flags:
    ends_px = camera.width - 0.5, camera.height - 0.5
    return np.asarray(((pixels_px > -0.5) & (pixels_px < ends_px)).all(axis=1))


@lru_cache(maxsize=64)
def _corner_rad(camera: Camera) -> float:
    corners_px = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (camera.width, camera.height) - 0.5
    return math.atan(np.hypot(*to_rays(camera, corners_px)[:, :2].T).max())


def _side(size: float) -> int:
    return 2 * math.ceil(2 ** (size / 1.5) - 1e-9) + 1
