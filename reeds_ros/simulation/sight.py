"""What lies on the ray through the centre of each of a camera's pixels.

The inverse of a plane's depth is linear in the pixels, so no ray has to be cast.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.simulation.canvas import Window, clip_polygon
from reeds_ros.simulation.renderer import view_bounds
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Face, Points
from reeds_ros.simulation.surfaces import Floats

SKY, WATER, GROUND = -3, -2, -1
_SEAM_PX = 1e-6  # Faces that meet overlap by this, so that rounding leaves no crack.


@dataclass(frozen=True, eq=False)
class Sight:
    """(height, width). `owners` holds the number of a body, or SKY, WATER or GROUND.

    `per_m` is one over the depth, and zero for the sky.
    """

    owners: NDArray[np.int16]
    per_m: Floats
    world_from_pixel: Points  # (4, 4): takes (x, y, 1, per_m) to a homogeneous point

    def homogeneous(self, pixels: NDArray[np.intp]) -> Points:
        """(4, N): x, y, 1 and `per_m`, of pixels that are counted row by row."""
        y, x = np.divmod(pixels, self.owners.shape[1])
        return np.array([x, y, np.ones(len(x)), self.per_m.take(pixels)])


def pixel_from_world(camera: Camera, world_from_camera: Points) -> Points:
    """(4, 4): takes a point to (x, y, 1, one over the depth), times the depth."""
    k = np.eye(4)
    k[:3, :3] = np.reshape(camera.k, (3, 3))
    return k @ np.linalg.inv(world_from_camera)


def look(scene: Scene, camera: Camera, time_s: float, world_from_camera: Points) -> Sight:
    to_pixels = pixel_from_world(camera, world_from_camera)
    from_pixels = np.asarray(np.linalg.inv(to_pixels), np.float64)
    bounds = view_bounds(camera) @ np.linalg.inv(world_from_camera)
    whole = np.s_[0 : camera.height, 0 : camera.width]
    per_m = np.maximum(_inverse_depths(from_pixels[2], whole), 0)
    owners = np.where(per_m > 0, np.int16(WATER), np.int16(SKY))

    for face in scene.ground:  # It lies in the water's plane.
        if found := _pixels_of(face, bounds, to_pixels, camera):
            window, inside = found
            owners[window][inside] = GROUND
    for number, body in enumerate(scene.bodies):
        pose = body.motion.world_from_body(time_s)
        own_bounds = bounds @ pose
        if ((body.corners_m @ own_bounds[:, :3].T).max(0) + own_bounds[:, 3]).min() < 0:
            continue
        body_from_pixel = np.linalg.inv(pose) @ from_pixels
        for face in (face for tier in body.shape for face in tier.faces):
            plane = np.append(face.normal, -face.normal @ face.corners_m[0]) @ body_from_pixel
            is_facing = plane[3] > 1e-6  # This is the camera's height above the face.
            if is_facing and (found := _pixels_of(face, own_bounds, to_pixels @ pose, camera)):
                window, inside = found
                own_per_m = _inverse_depths(plane, window)
                inside &= own_per_m > per_m[window]
                np.copyto(per_m[window], own_per_m, where=inside)
                np.copyto(owners[window], number, where=inside)
    return Sight(owners, per_m, from_pixels)


def _inverse_depths(plane: Points, window: Window) -> Floats:
    """Of the points at which `plane` times (x, y, 1, one over the depth) is zero."""
    rows, columns = (np.arange(part.start, part.stop) for part in window)
    across, down, offset = plane[:3] / -plane[3]
    # Counted from the window's corner, so that float32 is not spent on terms that cancel.
    first = (offset + across * columns[0] + down * rows).astype(np.float32)
    return np.asarray(np.add.outer(first, (across * (columns - columns[0])).astype(np.float32)))


def _pixels_of(
    face: Face, bounds: Points, pixel_from_body: Points, camera: Camera
) -> tuple[Window, NDArray[np.bool_]] | None:
    """A window round the face, and which of its pixels have their centres on the face."""
    if len(corners_m := clip_polygon(face.corners_m, bounds)) < 3:
        return None
    projected = corners_m @ pixel_from_body[:3, :3].T + pixel_from_body[:3, 3]
    x, y = (projected[:, :2] / projected[:, 2:]).T
    rows, columns = _span(y, camera.height), _span(x, camera.width)
    if not (len(rows) and len(columns)):
        return None
    next_x, next_y = np.roll(x, -1), np.roll(y, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (rows[:, np.newaxis] - y) / (next_y - y)
        crossings = np.where((shares >= 0) & (shares <= 1), x + shares * (next_x - x), np.nan)
    left = np.ceil(np.fmin.reduce(crossings, 1, initial=camera.width) - _SEAM_PX)
    right = np.floor(np.fmax.reduce(crossings, 1, initial=-1) + _SEAM_PX)
    inside = columns >= left.astype(np.int16)[:, np.newaxis]
    inside &= columns <= right.astype(np.int16)[:, np.newaxis]
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], inside


def _span(places_px: Points, size: int) -> NDArray[np.int16]:
    first, last = math.ceil(places_px.min()), math.floor(places_px.max())
    return np.arange(max(first, 0), min(last + 1, size), dtype=np.int16)
