"""Hides the boats and the people in a frame."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from reeds_ros.annotation.boxes import Box, Floats, between, box_at, keys_around, keys_within
from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.labels import Labels, Track
from reeds_ros.annotation.masks import shape_at
from reeds_ros.annotation.outlines import outline_px, outline_rays
from reeds_ros.annotation.recording import Recording, Shot
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import FISHEYE, to_pixels
from reeds_ros.geometry.voxels import moved
from reeds_ros.log.pictures import Pixels

MARGIN_M, MARGIN_SHARE, DEVIATIONS = 0.5, 0.1, 3
PICTURE_MARGIN = 0.005  # of its width, for what the calibration gets wrong
# An object may have been there since just after the last frame that lacks it.
LINGER_MS = 1100
CELLS, LEAST_CELL_PX = 4, 16
WIDEST_DEG = 85


def is_reviewed(labels: Labels, time_ms: int) -> bool:
    """Between two whole seconds, both must be."""
    return time_ms // 1000 in labels.reviews and -(-time_ms // 1000) in labels.reviews


def also_hiding(labels: Labels, classes: Classes) -> Labels:
    """A class that is to be blurred now is so in labels that were published before."""
    hidden = {name: each for name, each in classes.items() if each.blur}
    return labels.model_copy(update={"classes": {**labels.classes, **hidden}})


def blur(pixels: Pixels, recording: Recording, labels: Labels, shot: Shot, time_ms: int) -> int:
    """In place, in a shot that has a pose. Gives the count of regions.

    Each keeps only the means of a few cells, so no sharpening can bring its detail back.
    """
    height, width = pixels.shape[:2]
    margin_px, count = 2 + PICTURE_MARGIN * width, 0
    for points_px in _private_px(recording, labels, shot, time_ms):
        left, top = np.floor(points_px.min(axis=0) - margin_px).clip(min=0).astype(int)
        right, bottom = np.ceil(points_px.max(axis=0) + margin_px + 1).clip(min=0).astype(int)
        if (region := pixels[top : min(bottom, height), left : min(right, width)]).size:
            size = region.shape[1], region.shape[0]
            cell_px = max(LEAST_CELL_PX, max(size) / CELLS)
            cells = [max(1, math.floor(side / cell_px)) for side in size]
            region[:] = cv2.resize(cv2.resize(region, cells, interpolation=cv2.INTER_AREA), size)
            count += 1
    if shot.lens.camera.distortion_model == FISHEYE:
        _blacken_rim(pixels, shot.lens.camera)
    return count


def _blacken_rim(pixels: Pixels, camera: Camera) -> None:
    """No box can be placed beyond a right angle from the lens's axis."""
    slopes = np.tan(np.radians(np.arange(WIDEST_DEG + 1)))
    reach_px = (
        to_pixels(camera, np.c_[slopes, 0 * slopes, 1 + 0 * slopes])[:, 0].max() - camera.k[2]
    )
    rows, columns = np.ogrid[: camera.height, : camera.width]
    down_px = (rows - camera.k[5]) * camera.k[0] / camera.k[4]
    pixels[np.hypot(columns - camera.k[2], down_px) > reach_px] = 0


def _private_px(recording: Recording, labels: Labels, shot: Shot, time_ms: int) -> Iterator[Floats]:
    assert shot.camera_from_world is not None
    camera = shot.lens.camera
    for track in labels.tracks:
        if track.class_name and not labels.classes[track.class_name].blur:
            continue
        found = shape_at(recording, track, shot, time_ms)
        for box in _possible(track, shot.time_ms):
            margins_m = MARGIN_M + MARGIN_SHARE * np.array(track.size_m)
            corners_m = box.grown_m(margins_m + DEVIATIONS * box.deviation_m)
            if len(rays := outline_rays(camera, moved(corners_m, shot.camera_from_world))):
                found.append(outline_px(camera, rays))
        if len(points_px := np.concatenate([np.zeros((0, 2)), *found])):
            yield points_px


def _possible(track: Track, time_ms: float) -> Iterator[Box]:
    """Just before and after its labels, it may have stayed where it was or gone on as it went."""
    if box := box_at(track, time_ms):
        yield box
        return
    for key in keys_within(track, time_ms - LINGER_MS, time_ms + LINGER_MS):
        yield between(track, key, key, time_ms)
        if around := keys_around(track, key.time_ms + math.copysign(0.5, key.time_ms - time_ms)):
            yield between(track, *around, time_ms)
