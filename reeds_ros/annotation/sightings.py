"""Which boxes a camera sees, and how much of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from reeds_ros.annotation.boxes import Box, Floats
from reeds_ros.annotation.outlines import outline_px, outline_rays, view_planes
from reeds_ros.annotation.recording import Shot
from reeds_ros.geometry.lenses import to_pixels
from reeds_ros.geometry.voxels import moved

_WITHIN = np.array(list(product((np.arange(6) + 0.5) / 6 - 0.5, repeat=3)))
_ACROSS = np.array(list(product((np.arange(12) + 0.5) / 12, repeat=2)))
_CELL = 0.006  # in radians, about: two of a lidar's steps
_CLEAR_M, _CLEAR_SHARE = 2.0, 0.05
_AWASH_M = 0.5


@dataclass(frozen=True, eq=False)
class Sighting:
    """`visibility` is the box's share in the picture, times the share of that left uncovered."""

    box: Box
    outline_px: Floats
    visibility: float


def sightings(
    shot: Shot, boxes: Sequence[Box], lidar_m: Floats, only: int | None = None
) -> Iterator[Sighting]:
    """Other boxes cover a box, and so do the lidar's points, for what has no label.

    With `only`, the others are not given.
    """
    if (pose := shot.camera_from_world) is None:
        return
    camera = shot.lens.camera
    outlined = [(box, outline_rays(camera, moved(box.corners_m, pose))) for box in boxes]
    outlined = [(box, rays) for box, rays in outlined if len(rays)]
    if not (wanted := [each for each in outlined if only in (None, each[0].track.id)]):
        return
    eye_m, planes = -pose[:3, :3].T @ pose[:3, 3], view_planes(camera)
    cover = _Cover(lidar_m, pose, np.concatenate([rays for _, rays in wanted]))
    for box, outline in wanted:
        if not len(pixels_px := outline_px(camera, outline)):
            continue
        within_m = moved((_WITHIN * box.track.size_m) @ box.rotation.T + box.centre_m, pose)
        within_px = to_pixels(camera, within_m[(within_m @ planes.T <= 0).all(axis=1)]) + 0.5
        is_inside = (within_px >= 0) & (within_px <= (camera.width, camera.height))
        in_picture = is_inside.all(axis=1).sum() / len(_WITHIN)
        rays = np.r_[outline.min(axis=0) + _ACROSS * np.ptp(outline, axis=0), [outline.mean(0)]]
        directions = np.c_[rays, np.ones(len(rays))] @ pose[:3, :3]
        hits = np.isfinite(depths_m := _depths_m(box, eye_m, directions))
        is_hidden = cover.hides(box, rays[hits], depths_m[hits])
        for other, _ in outlined:
            if other is not box and not _holds(other, box.centre_m) and not _holds(other, eye_m):
                is_hidden |= _depths_m(other, eye_m, directions[hits]) < depths_m[hits]
        yield Sighting(box, pixels_px, float(in_picture * (~is_hidden).sum() / max(hits.sum(), 1)))


class _Cover:
    """The nearest of the lidar's points in each cell of the view."""

    def __init__(self, lidar_m: Floats, camera_from_world: Floats, wanted: Floats) -> None:
        self._low = wanted.min(axis=0)
        self._cell = max(_CELL, np.ptp(wanted, axis=0).max() / 1000)
        shape = (np.ptp(wanted, axis=0) / self._cell).astype(int) + 2
        own_m = moved(lidar_m, camera_from_world)
        ahead = np.flatnonzero(own_m[:, 2] > 0.5)
        cells = self._cells(own_m[ahead, :2] / own_m[ahead, 2:])
        inside = np.flatnonzero(((cells >= 0) & (cells < shape)).all(axis=1))
        order = inside[np.argsort(-own_m[ahead[inside], 2])]  # The last to be written stays.
        self._nearest_m = np.full((*shape, 2), np.inf)
        points = ahead[order]
        self._nearest_m[*cells[order].T] = np.c_[own_m[points, 2], lidar_m[points, 2]]

    def hides(self, box: Box, rays: Floats, depths_m: Floats) -> np.typing.NDArray[np.bool_]:
        nearest_m, heights_m = self._nearest_m[*self._cells(rays).T].T
        clear_m = _CLEAR_M + _CLEAR_SHARE * depths_m + 3 * box.deviation_m
        is_above_water = heights_m > box.corners_m[:, 2].min() + _AWASH_M
        return np.asarray((nearest_m < depths_m - clear_m) & is_above_water)

    def _cells(self, rays: Floats) -> np.typing.NDArray[np.intp]:
        return np.asarray(np.floor((rays - self._low) / self._cell), np.intp)


def _holds(box: Box, point_m: Floats) -> bool:
    """As a ferry's box holds the people on its deck."""
    return bool((2 * np.abs((point_m - box.centre_m) @ box.rotation) <= box.track.size_m).all())


def _depths_m(box: Box, eye_m: Floats, directions: Floats) -> Floats:
    """Where each ray enters the box, or infinity."""
    start_m, half_m = (eye_m - box.centre_m) @ box.rotation, np.array(box.track.size_m) / 2
    own = directions @ box.rotation
    faces = np.stack([-half_m - start_m, half_m - start_m])[:, None] / np.where(own, own, 1e-12)
    enters, leaves = faces.min(axis=0).max(axis=1).clip(min=0), faces.max(axis=0).min(axis=1)
    return np.where(enters <= leaves, enters, np.inf)
