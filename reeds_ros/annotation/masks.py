"""Carries a track's masks through the frames between those on which they were drawn."""

from bisect import bisect_right
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.annotation.boxes import Box, Floats, box_at
from reeds_ros.annotation.labels import Mask, Track
from reeds_ros.annotation.outlines import clipped, outline_px, view_planes
from reeds_ros.annotation.recording import FRAME_REACH_MS, Recording, Shot
from reeds_ros.geometry.lenses import to_rays
from reeds_ros.geometry.voxels import moved

Shape = list[Floats]

_MOST_SIDE_PX = 1024
_SHIFT = 4  # bits of a pixel's fraction, for OpenCV's drawing


def masks_around(track: Track, topic: str, time_ms: int) -> tuple[Mask, Mask] | None:
    """Twice the same on a frame that has one. None before the first and after the last."""
    own = [mask for mask in track.masks if mask.camera == topic]
    if not (count := bisect_right(own, time_ms, key=lambda mask: mask.time_ms)):
        return None
    if (before := own[count - 1]).time_ms == time_ms:
        return before, before
    return (before, own[count]) if count < len(own) else None


def shape_at(recording: Recording, track: Track, shot: Shot, time_ms: int) -> Shape:
    """Both neighbours move as the box and the camera do, and then one turns into the other."""
    if not (around := masks_around(track, shot.lens.topic, time_ms)):
        return []
    first, second = around
    if first is second:
        return [np.array(polygon) for polygon in first.polygons_px]
    start, end = (_carried(recording, track, mask, shot) for mask in around)
    if not (start and end):
        return start or end
    # One that the picture's edge has cut tells less of the object than one that is whole.
    if (is_cut := _is_cut(first, shot)) != _is_cut(second, shot):
        return end if is_cut else start
    return _blended(start, end, (time_ms - first.time_ms) / (second.time_ms - first.time_ms))


def fill(picture: NDArray[np.integer], shape: Sequence[Floats], value: int) -> None:
    polygons = [np.rint(each * (1 << _SHIFT)).astype(np.int32) for each in shape]
    cv2.fillPoly(picture, polygons, (value,), cv2.LINE_8, _SHIFT)


def _is_cut(mask: Mask, shot: Shot) -> bool:
    corners_px, camera = np.concatenate(mask.polygons_px), shot.lens.camera
    return bool(((corners_px < 1) | (corners_px > (camera.width - 2, camera.height - 2))).any())


def _carried(recording: Recording, track: Track, mask: Mask, to: Shot) -> Shape:
    drawn = recording.shot(to.lens, mask.time_ms)
    if drawn is None or drawn.camera_from_world is None or to.camera_from_world is None:
        return []
    then, now = (box_at(track, shot.time_ms, FRAME_REACH_MS) for shot in (drawn, to))
    if then is None or now is None:
        return []
    box_from_camera = np.linalg.inv(drawn.camera_from_world @ _world_from_box(then))
    camera_from_box, camera = to.camera_from_world @ _world_from_box(now), to.lens.camera
    eye_m, shape = box_from_camera[:3, 3], []
    # The mask is laid on that of the box's middle planes which looks largest.
    axis = int(np.argmax(np.abs(eye_m) / track.size_m))
    for polygon in mask.polygons_px:
        directions = to_rays(camera, np.array(polygon)) @ box_from_camera[:3, :3].T
        towards = (-np.sign(eye_m[axis]) * directions[:, axis]).clip(min=1e-9)
        depths_m = (abs(eye_m[axis]) / towards).clip(max=np.linalg.norm(eye_m) + max(track.size_m))
        points_m = moved(eye_m + depths_m[:, None] * directions, camera_from_box)
        points_m = points_m[points_m[:, 2] > 0]
        rays = clipped(points_m[:, :2] / points_m[:, 2:], view_planes(camera))
        if len(rays) and len(pixels_px := outline_px(camera, rays)):
            shape.append(pixels_px)
    return shape


def _world_from_box(box: Box) -> Floats:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = box.rotation, box.centre_m
    return pose


def _blended(start: Shape, end: Shape, share: float) -> Shape:
    """By their signed distances, about one middle, so that two that do not overlap still meet."""
    corners_px = [np.concatenate(shape) for shape in (start, end)]
    middles_px = [(each.min(axis=0) + each.max(axis=0)) / 2 for each in corners_px]
    size_px = np.maximum(*(np.ptp(each, axis=0) for each in corners_px))
    scale = min(4, _MOST_SIDE_PX / max(size_px.max(), 1))
    half = np.ceil(scale * size_px / 2).astype(int) + 2
    distances = np.zeros(2 * half[::-1] + 1, np.float32)
    for shape, middle_px, weight in zip((start, end), middles_px, (1 - share, share), strict=True):
        inside = np.zeros(distances.shape, np.uint8)
        fill(inside, [scale * (polygon - middle_px) + half for polygon in shape], 1)
        for sign, region in ((1, inside), (-1, 1 - inside)):
            distances += sign * weight * cv2.distanceTransform(region, cv2.DIST_L2, 5)
    found = cv2.findContours(
        (distances > 0).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )[0]
    middle_px = (1 - share) * middles_px[0] + share * middles_px[1]
    return [
        (cv2.approxPolyDP(each, 1, closed=True)[:, 0] - half) / scale + middle_px for each in found
    ]
