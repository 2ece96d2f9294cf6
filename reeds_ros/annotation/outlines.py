"""Where a box lies in a camera's picture."""

from functools import lru_cache
from itertools import combinations

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from reeds_ros.annotation.boxes import Floats
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import has_distortion, to_pixels, to_rays

_NEAREST_M = 0.05
_STEPS = 12  # A lens bends each side of an outline.
_EDGES = np.array([pair for pair in combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)])


@lru_cache(maxsize=64)
def view_planes(camera: Camera) -> Floats:
    """(N, 3): a point in the optical frame can be in the picture only if no product is positive.

    Far outside them, a lens's polynomial can fold back into the picture.
    """
    border_px = _rectangle_px(camera)
    border_px = _divided(border_px) if has_distortion(camera) else border_px
    return np.asarray(ConvexHull(to_rays(camera, border_px)[:, :2]).equations)


def outline_rays(camera: Camera, corners_m: Floats) -> Floats:
    """(N, 2) at a depth of 1, of a box's corners in the optical frame. Empty if out of view."""
    planes = view_planes(camera)
    if (corners_m @ planes.T > 0).all(axis=0).any():
        return np.zeros((0, 2))
    is_ahead = corners_m[:, 2] >= _NEAREST_M
    starts_m, ends_m = corners_m[_EDGES[is_ahead[_EDGES].sum(axis=1) == 1].T]
    shares = (_NEAREST_M - starts_m[:, 2:]) / (ends_m - starts_m)[:, 2:]
    points_m = np.concatenate([corners_m[is_ahead], starts_m + shares * (ends_m - starts_m)])
    if not len(rays := points_m[:, :2] / points_m[:, 2:]):
        return rays
    hull = cv2.convexHull(rays.astype(np.float32), returnPoints=False).ravel().astype(int)
    return clipped(rays[hull], planes)


def outline_px(camera: Camera, rays: Floats) -> Floats:
    """What the picture holds of a polygon of rays that is within its `view_planes`."""
    rays = _divided(rays) if has_distortion(camera) else rays
    sides = [(-1, 0, -0.5), (0, -1, -0.5), (1, 0, 0.5 - camera.width), (0, 1, 0.5 - camera.height)]
    return clipped(to_pixels(camera, np.c_[rays, np.ones(len(rays))]), np.array(sides))


def bounds_px(points_px: Floats) -> Floats:
    """x, y, width and height, from the first pixel's outer corner, as true boxes are."""
    return np.concatenate([points_px.min(axis=0) + 0.5, np.ptp(points_px, axis=0)])


def clipped(polygon: Floats, lines: Floats) -> Floats:
    """The part in which a·x + b·y + c is not positive for any line."""
    for line in lines[(polygon @ lines[:, :2].T + lines[:, 2] > 0).any(axis=0)]:
        beyond = polygon @ line[:2] + line[2]
        onward, later = np.roll(beyond, -1), np.roll(polygon, -1, axis=0)
        crosses = (beyond > 0) != (onward > 0)
        shares = beyond / np.where(crosses, beyond - onward, 1)
        both = np.stack([polygon, polygon + shares[:, None] * (later - polygon)], axis=1)
        polygon = both[np.c_[beyond <= 0, crosses]]
    return polygon


def _rectangle_px(camera: Camera) -> Floats:
    right, bottom = camera.width - 0.5, camera.height - 0.5
    return np.array([(-0.5, -0.5), (right, -0.5), (right, bottom), (-0.5, bottom)])


def _divided(polygon: Floats) -> Floats:
    shares = np.arange(_STEPS)[:, None] / _STEPS
    sides = np.roll(polygon, -1, axis=0) - polygon
    return np.asarray((polygon[:, None] + shares * sides[:, None]).reshape(-1, 2))
