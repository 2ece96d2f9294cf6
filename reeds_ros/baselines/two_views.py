"""Matches ORB features between two pictures, and finds the camera's motion from them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from reeds_ros.baselines.working_image import Picture, shrink
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_rays

Array = NDArray[np.float64]

_LEAST_MATCHES = 12
_LEAST_SIDE_PX = 48
_BORDER_PX = 15
_RATIO = 0.8  # of the best descriptor's distance to the second best's
_OUTLIER_PX = 1.0
_NOISE_PX = 0.25
_WINDOW_PX = (15, 15)
_NEIGHBOURS = 5


@dataclass(frozen=True)
class MatcherSettings:
    max_features: int = 3000
    max_pixels: int = 1_000_000


class TwoViews:
    """Pixels are those of the 8-bit mono pictures given, with the first centre at (0, 0)."""

    def __init__(self, first: Picture, second: Picture, settings: MatcherSettings) -> None:
        self._first, self._factor = shrink(first, settings.max_pixels)
        self._second = shrink(second, settings.max_pixels)[0]
        self._matches = self._match(settings.max_features)

    def matches_px(self, asked_px: Array) -> Array:
        """(N, 4): the pixels asked about, and then the features that fit one rigid motion."""
        matches = self._matches
        if len(matches) >= _LEAST_MATCHES:
            fits = cv2.findFundamentalMat(matches[:, :2], matches[:, 2:], cv2.FM_RANSAC, 2.0)[1]
            matches = matches if fits is None else matches[fits.ravel() > 0]
        if len(matches) and len(asked_px):
            starts = (asked_px + 0.5) / self._factor - 0.5
            near = KDTree(matches[:, :2]).query(
                starts, range(1, min(_NEIGHBOURS, len(matches)) + 1)
            )
            moves = np.median((matches[:, 2:] - matches[:, :2])[near[1]], axis=1)
            matches = np.vstack([self._refined(starts, starts + moves, levels=2)[0], matches])
        return self._full_size(matches)

    def first_from_second(self, camera: Camera) -> Array | None:
        """4x4, with a translation of unit length. None if too few features match."""
        if len(self._matches) < _LEAST_MATCHES:
            return None
        matches_px, pixel_rad = self._full_size(self._matches), self._factor / camera.k[0]
        firsts, seconds = to_rays(camera, matches_px[:, :2]), to_rays(camera, matches_px[:, 2:])
        flat = seconds[:, :2].copy(), firsts[:, :2].copy()
        essential, fits = cv2.findEssentialMat(
            *flat, np.eye(3), cv2.RANSAC, 0.999, _OUTLIER_PX * pixel_rad
        )
        if essential is None or fits.sum() < _LEAST_MATCHES:
            return None
        # Of the two turns that fit, the other faces the camera backwards. OpenCV's own test, by
        # depth, fails on a scene that is far off or a camera that only turns.
        *turns, step = cv2.decomposeEssentialMat(essential[:3])
        firsts, seconds = firsts[fits.ravel() > 0], seconds[fits.ravel() > 0]
        turn = max(turns, key=lambda each: float(np.sum(firsts * (seconds @ each.T))))
        return _polished(
            np.asarray(turn),
            np.asarray(step, np.float64).ravel(),
            firsts,
            seconds,
            _NOISE_PX * pixel_rad,
        )

    def _match(self, max_features: int) -> Array:
        if min(self._first.shape) < _LEAST_SIDE_PX:
            return np.zeros((0, 4))
        orb = cv2.ORB.create(max_features, edgeThreshold=_BORDER_PX, fastThreshold=7)
        (firsts, looks), (seconds, later_looks) = (
            orb.detectAndCompute(each, None) for each in (self._first, self._second)
        )
        if min(len(firsts), len(seconds)) < 2:
            return np.zeros((0, 4))
        pairs = [
            (*firsts[best.queryIdx].pt, *seconds[best.trainIdx].pt)
            for best, other in cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(looks, later_looks, 2)
            if best.distance < _RATIO * other.distance
        ]
        if not pairs:
            return np.zeros((0, 4))
        # ORB places a corner only to the nearest pixel of its pyramid level.
        starts, guesses = np.hsplit(np.array(pairs), 2)
        refined, is_found = self._refined(starts, guesses, levels=0)
        is_near = np.abs(refined - pairs).max(axis=1) < _WINDOW_PX[0] / 4
        return np.asarray(refined[is_found & is_near])

    def _refined(
        self, starts: Array, guesses: Array, levels: int
    ) -> tuple[Array, NDArray[np.bool_]]:
        """By Lucas and Kanade's method. One that it cannot find keeps its guess."""
        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            self._first,
            self._second,
            starts.astype(np.float32),
            guesses.astype(np.float32),
            winSize=_WINDOW_PX,
            maxLevel=levels,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return np.hstack([starts, np.where(found > 0, ends, guesses)]), found.ravel() > 0

    def _full_size(self, matches: Array) -> Array:
        return (matches + 0.5) * self._factor - 0.5


def _polished(turn: Array, step: Array, firsts: Array, seconds: Array, noise_rad: float) -> Array:
    """The pose that best fits all the rays; RANSAC's fits only five."""

    def sampson_errors(values: Array) -> Array:
        rotation = Rotation.from_rotvec(values[:3]).as_matrix()
        essential = np.cross(values[3:], rotation.T).T
        lines, back = seconds @ essential.T, firsts @ essential
        slopes = np.linalg.norm(np.hstack([lines[:, :2], back[:, :2]]), axis=1)
        return np.asarray((firsts * lines).sum(axis=1) / np.maximum(slopes, 1e-12) / noise_rad)

    start = np.r_[Rotation.from_matrix(turn).as_rotvec(), step]
    best = least_squares(sampson_errors, start, loss="cauchy", x_scale="jac", max_nfev=50).x
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(best[:3]).as_matrix()
    # The step's sign is the one that puts most points ahead of the cameras.
    turned = seconds @ pose[:3, :3].T
    ahead = (np.cross(best[3:], turned) * np.cross(firsts, turned)).sum(axis=1) > 0
    pose[:3, 3] = best[3:] / np.linalg.norm(best[3:]) * (1 if ahead.mean() >= 0.5 else -1)
    return pose
