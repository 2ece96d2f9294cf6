"""Turns a stereo pair into two pinhole cameras that share their rows."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError
from reeds_ros.geometry.camera import Camera
from reeds_ros.geometry.lenses import FISHEYE, has_distortion, lens_fault

_LEAST_BASELINE_M = 0.001
_MOST_TURN_DEG = 45.0
_MOST_ZOOM = 1.5


def rectified_pair(
    left: Camera, right: Camera, right_from_left: NDArray[np.float64]
) -> tuple[Camera, Camera]:
    """With R and P as ROS has them. Raises ReedsError with the cause."""
    if fault := lens_fault(left) or lens_fault(right) or _mount_fault(left, right, right_from_left):
        raise ReedsError(fault)
    baseline_m = float(np.linalg.norm(right_from_left[:3, 3]))
    side_by_side = np.eye(4)
    side_by_side[0, 3] = -baseline_m
    is_pinhole = not (has_distortion(left) or has_distortion(right))
    if is_pinhole and left.k == right.k and np.allclose(right_from_left, side_by_side, 0, 1e-9):
        turns, k = (np.eye(3), np.eye(3)), np.reshape(left.k, (3, 3))
    else:
        turns, k = _common_view(left, right, right_from_left)
    first, second = (
        replace(
            camera,
            r=tuple(turn.ravel().tolist()),
            p=tuple(np.c_[k, (0.0 - k[0, 0] * offset_m, 0, 0)].ravel().tolist()),
        )
        for camera, turn, offset_m in zip((left, right), turns, (0.0, baseline_m), strict=True)
    )
    return first, second


def _mount_fault(left: Camera, right: Camera, right_from_left: NDArray[np.float64]) -> str | None:
    if (left.width, left.height) != (right.width, right.height):
        return f"one camera is {left.width}x{left.height}, the other {right.width}x{right.height}"
    if (left.distortion_model == FISHEYE) != (right.distortion_model == FISHEYE):
        return "only one of the cameras has a fisheye model"
    turn, left_m = right_from_left[:3, :3], right_from_left[:3, 3]
    if (baseline_m := np.linalg.norm(left_m)) < _LEAST_BASELINE_M:
        return "the cameras are mounted at the same place"
    least_cosine = np.cos(np.radians(_MOST_TURN_DEG))
    if (np.trace(turn) - 1) / 2 < least_cosine:
        return f"the cameras are turned more than {_MOST_TURN_DEG:g}° from each other"
    x, y, z = right_m = -turn.T @ left_m + 0.0
    if min(right_m[0], -left_m[0]) < least_cosine * baseline_m:
        return (
            f"the right camera is not to the right of the left one, but at {x:.3f}, {y:.3f}, "
            f"{z:.3f} m in its optical frame"
        )
    return None


def _common_view(
    left: Camera, right: Camera, right_from_left: NDArray[np.float64]
) -> tuple[tuple[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64]]:
    """Each camera's R, and the K of both: without empty borders, unless little would be left."""
    (k1, d1), (k2, d2) = (
        (np.reshape(each.k, (3, 3)), np.array(each.d if any(each.d) else (0.0,) * 4))
        for each in (left, right)
    )
    size = left.width, left.height
    pair = k1, d1, k2, d2, size, right_from_left[:3, :3].copy(), right_from_left[:3, 3:].copy()
    if left.distortion_model == FISHEYE:
        found = cv2.fisheye.stereoRectify(*pair, cv2.CALIB_ZERO_DISPARITY)[:3]
    else:
        found = cv2.stereoRectify(*pair, flags=cv2.CALIB_ZERO_DISPARITY, alpha=0)[:3]
        if not 0 < found[2][0, 0] < _MOST_ZOOM * max(left.k[0], right.k[0]):
            found = cv2.stereoRectify(*pair, flags=cv2.CALIB_ZERO_DISPARITY, alpha=-1)[:3]
    left_turn, right_turn, p = (np.asarray(each, np.float64) for each in found)
    if not (np.isfinite(p).all() and p[0, 0] > 0):
        raise ReedsError("the lenses' distortion leaves no common view")
    return (left_turn, right_turn), p[:, :3]
