"""Fits a pinhole with plumb_bob distortion to views of a board, and says how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.board_views import View
from reeds_ros.calibration.corners import Floats
from reeds_ros.calibration.findings import UndeterminedError
from reeds_ros.geometry import Camera

NAMES = ("fx_px", "fy_px", "cx_px", "cy_px", "k1", "k2", "p1", "p2", "k3")
LEAST_VIEWS = 8
LEAST_TILT_DEG = 15.0
LEAST_COVERAGE = 0.4
MOST_FOCAL_DEVIATION = 0.005
MOST_CENTRE_DEVIATION = 0.01  # of the focal length, so in radians
MOST_ERROR = 1 / 1500  # of the diagonal, or half a pixel if that is more

_OUTLIER_FACTOR, _NEVER_OUTLIER_PX = 3.0, 0.05
_UNTIL_SETTLED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-10)


@dataclass(frozen=True, eq=False)
class LensFit:
    """`values` and `covariance` are in the order of NAMES. The rest has a row for each view.

    `poses` are camera_from_board, as a rotation vector and a translation.
    """

    values: Floats
    covariance: Floats
    views: Sequence[View]
    poses: Floats
    errors_px: Floats

    @property
    def deviations(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(self.errors_px**2)))

    def camera(self, frame_id: str, size: tuple[int, int]) -> Camera:
        fx, fy, cx, cy, *d = self.values.tolist()
        return replace(Camera.pinhole(frame_id, size, (fx, fy), (cx, cy)), d=tuple(d))


def k_and_d(values: Floats) -> tuple[Floats, Floats]:
    fx, fy, cx, cy = values[:4]
    return np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1)]), values[4:].copy()


def coverage(views: Sequence[View], size: tuple[int, int]) -> float:
    """The share of the picture that lies within the outline of all corners."""
    corners_px = np.concatenate([view.corners_px.reshape(-1, 2) for view in views])
    return cv2.contourArea(cv2.convexHull(corners_px.astype(np.float32))) / (size[0] * size[1])


def fit_lens(views: Sequence[View], board: Board, size: tuple[int, int], topic: str) -> LensFit:
    """Leaves out the views that fit far worse than most. Raises UndeterminedError."""
    while True:
        _check_views(views, size, topic)
        fit = _fitted(views, board, size)
        if not _is_one_to_one(fit.values, size):
            fit = _fitted(views, board, size, cv2.CALIB_FIX_K3)
        # The worst go first, as they pull the others off.
        usual_px, worst_px = float(np.median(fit.errors_px)), fit.errors_px.max()
        limit_px = max(_OUTLIER_FACTOR * usual_px, _NEVER_OUTLIER_PX, worst_px / 2)
        if not worst_px > limit_px:
            break
        views = [view for view, px in zip(views, fit.errors_px, strict=True) if px <= limit_px]
    _check_fit(fit, size, topic)
    return fit


def _fitted(views: Sequence[View], board: Board, size: tuple[int, int], flags: int = 0) -> LensFit:
    corners_m = board.corners_m
    seen_px = [view.corners_px.reshape(-1, 2) for view in views]
    _, k, d, turns, shifts = cv2.calibrateCamera(
        [corners_m.astype(np.float32)] * len(views),
        [each.astype(np.float32) for each in seen_px],
        size,
        np.eye(3),
        np.zeros(5),
        flags=flags,
        criteria=_UNTIL_SETTLED,
    )
    poses = np.c_[np.reshape(turns, (-1, 3)), np.reshape(shifts, (-1, 3))]
    free = len(NAMES) - bool(flags & cv2.CALIB_FIX_K3)
    errors_px, jacobians = [], []
    for pose, each_px in zip(poses, seen_px, strict=True):
        projected_px, slopes = cv2.projectPoints(corners_m, pose[:3], pose[3:], k, d)
        by_pose, by_lens = slopes[:, :6], slopes[:, 6 : 6 + free]
        jacobians.append(by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens, rcond=None)[0])
        errors_px.append(each_px.ravel() - projected_px.ravel())
    covariance = np.pad(
        _covariance(np.array(jacobians), np.array(errors_px)), (0, len(NAMES) - free)
    )
    values = np.r_[k[0, 0], k[1, 1], k[:2, 2], d.ravel()]
    return LensFit(values, covariance, views, poses, np.sqrt(2 * np.square(errors_px).mean(axis=1)))


def _covariance(jacobians: Floats, errors_px: Floats) -> Floats:
    """A view's errors hang together, as when the board bends, and OpenCV's deviations miss that.

    So this adds to theirs the covariance of the jackknife, which leaves out one view at a time.
    """
    scales = np.linalg.norm(jacobians, axis=(0, 1)).clip(min=1e-12)
    jacobians = jacobians / scales
    each = jacobians.transpose(0, 2, 1) @ jacobians
    whole = each.sum(axis=0) + 1e-14 * np.eye(len(scales))
    moves = np.linalg.solve(whole - each, jacobians.transpose(0, 2, 1) @ errors_px[..., None])[
        ..., 0
    ]
    both = np.linalg.inv(whole) * errors_px.var() + moves.T @ moves
    return np.asarray(both / np.outer(scales, scales))


def _is_one_to_one(values: Floats, size: tuple[int, int]) -> bool:
    """Whether the distortion reaches the picture's corners before its polynomial folds back."""
    k1, k2, _, _, k3 = values[4:]
    reach = np.hypot(*(np.maximum(values[2:4], size - values[2:4]) / values[:2]))
    radii = np.linspace(0, 3 * reach, 300)
    bent = radii * np.polyval([k3, k2, k1, 1], radii**2)
    return bool((bent[1:][np.logical_and.accumulate(np.diff(bent) > 0)] >= reach).any())


def _check_views(views: Sequence[View], size: tuple[int, int], topic: str) -> None:
    if len(views) < LEAST_VIEWS:
        raise UndeterminedError(
            f"The lens of {topic} is unknown: it takes {LEAST_VIEWS} sharp and different views of "
            f"the board, and there are {len(views)}. Hold it still in 20 places or more."
        )
    if (share := coverage(views, size)) < LEAST_COVERAGE:
        raise UndeterminedError(
            f"The distortion of {topic} is unknown: the board covered only {share:.0%} of the "
            "picture. Take it to each side and each corner."
        )


def _check_fit(fit: LensFit, size: tuple[int, int], topic: str) -> None:
    normals = np.array([cv2.Rodrigues(pose[:3])[0][:, 2] for pose in fit.poses])
    tilt_deg = np.degrees(np.arccos((normals @ normals.T).min().clip(-1, 1)))
    focal, centre = (fit.deviations[:4] / fit.values[0]).reshape(2, 2).max(axis=1)
    tilting = (
        "Tilt the board by 30° or so to the left, the right, up and down, close to the camera."
    )
    if not fit.rms_px <= max(0.5, MOST_ERROR * np.hypot(*size)):
        cause = (
            f"The lens of {topic} is unknown: the best fit is off by {fit.rms_px:.2g} px. Use a "
            "flat, stiff board, and lock the focus and zoom. A fisheye needs another tool."
        )
    elif not tilt_deg >= LEAST_TILT_DEG:
        cause = f"The focal length of {topic} is unknown: the board always faced one way. {tilting}"
    elif not focal <= MOST_FOCAL_DEVIATION:
        cause = f"The focal length of {topic} is good to only {focal:.1%}. {tilting}"
    elif not centre <= MOST_CENTRE_DEVIATION:
        pixels = centre * fit.values[0]
        cause = f"The centre of {topic} is good to only {pixels:.0f} px. {tilting}"
    elif not _is_one_to_one(fit.values, size):
        cause = f"The distortion of {topic} is unknown in the corners. Take the board into each."
    else:
        return
    raise UndeterminedError(cause)
