"""Odometry in metres: a rectified pair gives corners their depths, and those locate each frame."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.bundle import Array, Landmarks, locate
from reeds_ros.baselines.corner_tracker import CornerTracker, Pixels, match
from reeds_ros.baselines.working_image import Picture, shrink

MAX_CORNERS = 400
MAX_PIXELS = 2_500_000

_NOISE_PX = 0.25
_MIN_CORNERS = 12
_KEY_SHIFT_RAD = 0.05
_KEY_SURVIVORS = 0.7
_LEVELS = 4
_MISMATCH_PX = 0.5


class StereoTracker:
    """Poses are world_from_left, in the first frame's. `k` is the rectified camera's matrix.

    Attributes:
        restarts: On how many frames too few corners were left. The pose is then held.
    """

    def __init__(self, k: Array, baseline_m: float, max_corners: int, max_pixels: int) -> None:
        self.restarts = 0
        self._k = k
        self._baseline_m = baseline_m
        self._max_pixels = max_pixels
        self._factor = 1
        self._tracker = CornerTracker(max_corners)
        self._landmarks: Landmarks | None = None
        self._pose = np.eye(4)
        self._flow_px: Pixels = np.zeros(2, np.float32)

    def track(self, left: Picture, right: Picture) -> Array:
        """Of two 8-bit mono frames."""
        picture, self._factor = shrink(left, self._max_pixels)
        if self._landmarks is None or not self._follow(self._landmarks, picture):
            self._set_key_frame(picture, shrink(right, self._max_pixels)[0])
        return self._pose

    def _follow(self, landmarks: Landmarks, picture: Picture) -> bool:
        """Locates the frame, and says whether the key frame will do for the next too."""
        tracker, focal_px = self._tracker, self._k[0, 0] / self._factor
        ids, before_px = tracker.ids, tracker.now_px
        tracker.follow(picture, before_px + self._flow_px)
        tracker.check_round_trip(picture)
        if len(tracker.ids) < _MIN_CORNERS:
            self.restarts += 1
            self._flow_px = np.zeros(2, np.float32)
            return False
        self._flow_px = np.median(tracker.now_px - before_px[ids.searchsorted(tracker.ids)], axis=0)
        seen = landmarks.select(landmarks.ids.searchsorted(tracker.ids))
        for noise_px in (8 * _NOISE_PX, _NOISE_PX):  # The last pose may be many pixels off.
            self._pose = locate(self._pose, seen, self._sightings(), noise_px / focal_px)
        shift_px = np.median(np.hypot(*(tracker.now_px - tracker.key_px).T))
        survivors = len(tracker.ids) / len(landmarks.ids)
        return bool(shift_px < _KEY_SHIFT_RAD * focal_px and survivors > _KEY_SURVIVORS)

    def _set_key_frame(self, left: Picture, right: Picture) -> None:
        tracker = self._tracker
        tracker.set_key_frame(left)
        disparities_px = _disparities_px(left, right, tracker.now_px) * self._factor
        tracker.keep(matched := np.isfinite(disparities_px))
        sightings = self._sightings()
        self._landmarks = Landmarks.first_seen(tracker.ids, sightings, self._pose, 0.0)
        # A landmark's inverse depth is along its bearing, and a disparity's along the axis.
        per_m = disparities_px[matched] / (self._k[0, 0] * self._baseline_m)
        self._landmarks.inverse_depths = per_m / np.sqrt(1 + (sightings**2).sum(1))

    def _sightings(self) -> Array:
        full_px = (self._tracker.now_px.astype(np.float64) + 0.5) * self._factor - 0.5
        return np.asarray((full_px - self._k[:2, 2]) / self._k.diagonal()[:2])


def _disparities_px(left: Picture, right: Picture, left_px: Pixels) -> NDArray[np.float32]:
    """NaN unless the match is on the corner's row, and leads back to the corner."""
    if not len(left_px):
        return np.empty(0, np.float32)
    right_px, found = match(left, right, left_px, left_px, _LEVELS)
    back_px, found_back = match(right, left, right_px, right_px, _LEVELS)
    across_px, rise_px = (left_px - right_px).T
    mismatch_px = np.maximum(np.abs(rise_px), np.hypot(*(back_px - left_px).T))
    is_good = found & found_back & (mismatch_px < _MISMATCH_PX) & (across_px > 0)
    return np.where(is_good, across_px, np.float32(np.nan))
