"""Between a camera's pixels and its rays. Apart from `camera`, as OpenCV is slow to import."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.camera import Camera

FISHEYE = "equidistant"
_COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), FISHEYE: (4,)}
# OpenCV's usual five rounds leave pixels of error in the corners of a wide lens.
_UNTIL_SETTLED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)
_undistorted = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # its name before OpenCV 5


def lens_fault(camera: Camera) -> str | None:
    """Why the other functions cannot take this camera, if they cannot."""
    if not (camera.k[0] > 0 and camera.k[4] > 0):
        return (
            f"the camera {camera.frame_id!r} is uncalibrated (its camera info has no focal length)"
        )
    lengths = _COEFFICIENTS.get(camera.distortion_model, ())
    if has_distortion(camera) and len(camera.d) not in lengths:
        return (
            f"the distortion model {camera.distortion_model!r} with {len(camera.d)} coefficients "
            "is not plumb_bob (4 or 5), rational_polynomial (8, 12 or 14) or equidistant (4)"
        )
    return None


def has_distortion(camera: Camera) -> bool:
    return any(camera.d) or camera.distortion_model == FISHEYE


def to_rays(camera: Camera, pixels_px: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, 3) in the optical frame, each with a z of 1."""
    k, d = np.reshape(camera.k, (3, 3)), np.array(camera.d, np.float64)
    points = np.array(pixels_px, np.float64).reshape(-1, 1, 2)
    if len(points) and camera.distortion_model == FISHEYE:
        flat = cv2.fisheye.undistortPoints(points, k, d)
    elif len(points) and d.any():
        flat = _undistorted(points, k, d, R=None, P=None, criteria=_UNTIL_SETTLED)
    else:
        flat = (points - k[:2, 2]) / k.diagonal()[:2]
    return np.column_stack([flat.reshape(-1, 2), np.ones(len(points))])


def to_pixels(camera: Camera, points_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, 2) of points in the optical frame. One that is not ahead of the camera gives NaN."""
    k, d = np.reshape(camera.k, (3, 3)), np.array(camera.d, np.float64)
    rays = points_m / np.where(points_m[:, 2:] > 0, points_m[:, 2:], np.nan)
    if len(rays) and camera.distortion_model == FISHEYE:
        pixels_px = cv2.fisheye.distortPoints(rays[:, None, :2].copy(), k, d)
    elif len(rays) and d.any():
        pixels_px = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), k, d)[0]
    else:
        pixels_px = rays[:, :2] * k.diagonal()[:2] + k[:2, 2]
    return np.asarray(pixels_px, np.float64).reshape(-1, 2)
