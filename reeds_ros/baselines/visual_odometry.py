"""Monocular odometry by bundle adjustment over a sliding window of key frames."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.bundle import Array, Bundle, Fit, Landmarks, locate
from reeds_ros.baselines.corner_tracker import CornerTracker, Pixels
from reeds_ros.baselines.first_guesses import first_guesses
from reeds_ros.baselines.working_image import Picture, shrink
from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import lens_fault, to_rays

StampedPose = tuple[int, Array]

MIN_KEY_FRAMES = 5
_NOISE_PX = 0.25
_OUTLIER = 3.0  # In units of the noise.
_MIN_CORNERS = 12
_KEY_SHIFT_RAD = 0.05
_KEY_SURVIVORS = 0.7
_FIXED_KEY_FRAMES = 3
_TRUSTED_BASE = 0.05  # The way that a new map needs, as a share of the scene's depth.
_MAX_FOLLOWERS = 200


@dataclass(frozen=True)
class OdometrySettings:
    max_corners: int = 250
    key_frames: int = 14
    max_pixels: int = 650_000


@dataclass(eq=False)
class _Frame:
    """A key frame's `followers` come between it and the next, and are posed relative to it."""

    stamp_ns: int
    pose: Array
    ids: NDArray[np.int64]
    sightings: Array
    followers: deque["_Frame"] = field(default_factory=lambda: deque(maxlen=_MAX_FOLLOWERS))


class VisualOdometry:
    """Poses are world_from_camera, in the first camera's frame and at an arbitrary scale.

    Attributes:
        restarts: On how many frames too few corners were left. The pose is then held, and a new
            map begun.

    Raises:
        UsageError: The camera is uncalibrated, or its distortion model is unknown.
    """

    def __init__(self, camera: Camera, settings: OdometrySettings) -> None:
        if fault := lens_fault(camera):
            raise UsageError(f"{fault}, and odometry needs its intrinsics")
        self.restarts = 0
        self._camera = camera
        self._settings = settings
        self._factor = 1
        self._tracker = CornerTracker(settings.max_corners)
        self._window: list[_Frame] = []
        self._pose = np.eye(4)
        self._flow_px: Pixels = np.zeros(2, np.float32)
        self._inverse_depth = 1.0
        self._trusted = False
        self._fixed = 1
        self._landmarks = self._new_landmarks(0)

    def track(self, stamp_ns: int, pixels: Picture) -> list[StampedPose]:
        """Better poses for some earlier frames, then the pose of this 8-bit mono frame."""
        picture, self._factor = shrink(pixels, self._settings.max_pixels)
        tracker = self._tracker
        ids, before_px = tracker.ids, tracker.now_px
        tracker.follow(picture, before_px + self._flow_px)
        if len(tracker.ids) >= _MIN_CORNERS:
            moved_px = tracker.now_px - before_px[np.searchsorted(ids, tracker.ids)]
            self._flow_px = np.median(moved_px, axis=0)
        if is_key := self._wants_key_frame():
            tracker.check_round_trip(picture)
        if len(tracker.ids) < _MIN_CORNERS:
            return [*self._restart(stamp_ns, picture), (stamp_ns, self._pose)]

        frame = _Frame(stamp_ns, self._pose, tracker.ids, self._sightings())
        frame.pose = self._pose = self._locate(frame, self._pose)
        if is_key:
            return [*self._add_key_frame(frame, picture), (stamp_ns, self._pose)]
        frame.pose = np.linalg.inv(self._window[-1].pose) @ frame.pose
        self._window[-1].followers.append(frame)
        return [(stamp_ns, self._pose)]

    def finish(self) -> list[StampedPose]:
        """The last word on the frames that are still in the window."""
        return [pose for key in self._window for pose in self._revise(key)]

    @property
    def _focal_px(self) -> float:
        return self._camera.k[0] / self._factor

    def _sightings(self) -> Array:
        full_px = (self._tracker.now_px.astype(np.float64) + 0.5) * self._factor - 0.5
        return to_rays(self._camera, full_px)[:, :2].copy()

    def _wants_key_frame(self) -> bool:
        tracker = self._tracker
        if not len(tracker.ids):
            return False
        shift_px = np.median(np.hypot(*(tracker.now_px - tracker.key_px).T))
        survivors = len(tracker.ids) / len(self._window[-1].ids)
        return bool(shift_px > _KEY_SHIFT_RAD * self._focal_px or survivors < _KEY_SURVIVORS)

    def _locate(self, frame: _Frame, guess: Array) -> Array:
        """By the landmarks that have a depth, or by all of them while too few have."""
        usable = np.isin(frame.ids, self._landmarks.ids)
        if len(self._window) > 1:
            settled = usable & (frame.ids <= self._window[-2].ids.max(initial=-1))
            usable = settled if settled.sum() >= _MIN_CORNERS else usable
        if usable.sum() < _MIN_CORNERS:
            return guess
        landmarks = self._landmarks.select(np.searchsorted(self._landmarks.ids, frame.ids[usable]))
        return locate(guess, landmarks, frame.sightings[usable], _NOISE_PX / self._focal_px)

    def _add_key_frame(self, frame: _Frame, picture: Picture) -> list[StampedPose]:
        revised = []
        if len(self._window) == self._settings.key_frames:
            revised = self._revise(self._window.pop(0))
            self._fixed = _FIXED_KEY_FRAMES if self._trusted else 1
        self._window.append(frame)
        fit = self._adjust()
        for key, pose in zip(self._window, fit.poses, strict=True):
            key.pose = pose
        self._pose = frame.pose
        self._inverse_depth = max(float(fit.landmarks.inverse_depths.mean()), 1e-6)
        baseline = np.linalg.norm(frame.pose[:3, 3] - self._window[0].pose[:3, 3])
        if len(self._window) >= MIN_KEY_FRAMES and baseline * self._inverse_depth > _TRUSTED_BASE:
            self._trusted = True
        # A wrong map would throw out the very landmarks that speak against it.
        limit = max(_OUTLIER, 2 * np.median(fit.errors)) if self._trusted else np.inf
        self._landmarks = fit.landmarks.select(fit.errors <= limit)
        self._tracker.keep(np.isin(self._tracker.ids, self._landmarks.ids))
        self._top_up(frame, picture)
        return revised

    def _adjust(self) -> Fit:
        sightings = np.full((len(self._window), len(self._landmarks.ids), 2), np.nan)
        for row, key in zip(sightings, self._window, strict=True):
            _, ours, theirs = np.intersect1d(self._landmarks.ids, key.ids, True, True)
            row[ours] = key.sightings[theirs]
        seen_twice = np.isfinite(sightings[..., 0]).sum(0) > 1
        landmarks, sightings = self._landmarks.select(seen_twice), sightings[:, seen_twice]
        poses = np.array([key.pose for key in self._window])
        noise = _NOISE_PX / self._focal_px
        bundle = Bundle(sightings, fixed=self._fixed, noise=noise)
        fits = [bundle.adjust(poses, landmarks, rounds=4)]
        if not self._trusted:
            guesses = first_guesses(poses[0], landmarks.ids, sightings, self._inverse_depth, noise)
            fits += [bundle.adjust(*guess, rounds=10) for guess in guesses]
        return min(fits, key=Fit.cost)

    def _top_up(self, key: _Frame, picture: Picture) -> None:
        added = self._tracker.set_key_frame(picture)
        key.ids, key.sightings = self._tracker.ids, self._sightings()
        self._landmarks = self._landmarks.joined(self._new_landmarks(added))

    def _new_landmarks(self, count: int) -> Landmarks:
        newest = slice(len(self._tracker.ids) - count, None)
        ids, sightings = self._tracker.ids[newest], self._sightings()[newest]
        return Landmarks.first_seen(ids, sightings, self._pose, self._inverse_depth)

    def _restart(self, stamp_ns: int, picture: Picture) -> list[StampedPose]:
        revised = self.finish()
        self.restarts += bool(self._window)
        self._tracker.keep(np.zeros(len(self._tracker.ids), np.bool_))
        self._landmarks = self._new_landmarks(0)
        self._flow_px = np.zeros(2, np.float32)
        self._trusted = False
        self._fixed = 1
        self._window = [_Frame(stamp_ns, self._pose, self._tracker.ids, self._sightings())]
        self._top_up(self._window[0], picture)
        return revised

    def _revise(self, key: _Frame) -> list[StampedPose]:
        followers = [(f.stamp_ns, self._locate(f, key.pose @ f.pose)) for f in key.followers]
        return [(key.stamp_ns, key.pose), *followers]
