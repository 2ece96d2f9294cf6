"""A camera sees the board's corners."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.calibration.corners import find_corners
from reeds_ros.calibration.extrinsics.sensor import BOUNDS, Guess, Sensor, Sighting
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_pixels, to_rays
from reeds_ros.geometry.poses import Poses

_LEAST_SQUARE_PX = 5.0
_FOCAL_SHARE = 0.003
# Four corners' misses as their mean, and their stretch across, down and askew.
_MODES = np.array([[1, 1, 1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1], [1, -1, -1, 1]]) / 4


class CameraSensor(Sensor):
    """Its marks are the rays of the four outermost corners, as all the corners place them.

    An error of the boat's pose moves them together, so their mean is weighed apart, in metres at
    the board, from their shape, in pixels. OWN is the share by which the focal length is wrong.
    """

    spacing_ns = 250_000_000
    most_looks = 120
    most_range_m = 100.0
    doubts = np.append(BOUNDS, _FOCAL_SHARE)
    scatters = np.repeat([[0.0005, 0.01], [0.03, 0.5]], [2, 6], axis=1)
    sensor_from_shown = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0.0]])
    if_unseen = "Turn the camera to the board from 10 to 30 m, with all of it sharp and in view"

    @cached_property
    def camera(self) -> Camera:
        return self.run.calibration.cameras[self.topic]

    def in_view(self, sensor_from_board: Poses) -> NDArray[np.bool_]:
        right, bottom = self.camera.width - 1, self.camera.height - 1
        low, high = to_rays(self.camera, np.array([[0.0, 0], [right, bottom]]))[:, :2]
        across_m, depths_m = sensor_from_board[:, :2, 3], sensor_from_board[:, 2:3, 3]
        is_inside = ((across_m > low * depths_m) & (across_m < high * depths_m)).all(axis=1)
        is_near = depths_m[:, 0] * _LEAST_SQUARE_PX < self.camera.k[0] * self.board.square_m
        return np.asarray(super().in_view(sensor_from_board) & is_inside & is_near)

    def look(self, stamp_ns: int, guess: Guess) -> Iterator[Sighting]:
        centre_m = self.predict(np.array([stamp_ns]), guess.correction)[:, :3, 3]
        depth_m = centre_m[0, 2]
        reach_px = self.camera.k[0] * (self.board.half_size_m + guess.reach_m(depth_m)) / depth_m
        window_px = to_pixels(self.camera, centre_m) + np.array([-reach_px, reach_px])
        (left, top), (right, bottom) = window_px.clip(0).astype(int) // 2 * 2
        stored, pixels = next(self.run.frames(self.topic, stamp_ns, stamp_ns))
        near = pixels[top:bottom, left:right]
        corners_px = find_corners(near, stored.format, self.board.inner_size)
        if corners_px is None:
            return
        rays = to_rays(self.camera, corners_px + np.array([left, top]))[:, :2].copy()
        ray_from_board = cv2.findHomography(self.board.own_corners_m[:, :2].copy(), rays)[0]
        marks = cv2.perspectiveTransform(self._outermost_m[None, :, :2].copy(), ray_from_board)[0]
        is_solved, _, shift_m = cv2.solvePnP(
            self._outermost_m, marks, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE
        )
        if is_solved:
            yield Sighting(stored.stamp_ns, np.ravel(shift_m), np.asarray(marks, np.float64))

    def misses(self, marks: Floats, sensor_from_board: Poses, own: float) -> Floats:
        centres_m = sensor_from_board[:, None, :3, 3]
        corners_m = self._outermost_m @ sensor_from_board[:, :3, :3].transpose(0, 2, 1) + centres_m
        modes = _MODES @ (marks - (1 + own) * corners_m[..., :2] / corners_m[..., 2:])
        modes[:, :1] *= centres_m[..., 2:]
        modes[:, 1:] *= self.camera.k[0]
        return np.asarray(modes.reshape(-1, 8))

    def residuals(self, misses: Floats) -> dict[str, float]:
        shape_px = super().residuals(misses[:, 2:])["miss_m"]
        return {**super().residuals(misses[:, :2]), "shape_px": shape_px}

    def own_fault(self, own: float, deviation: float) -> str | None:
        if abs(own) < _FOCAL_SHARE + 2 * deviation:
            return None
        return (
            f"its focal length seems to be {abs(own):.1%} too {'short' if own > 0 else 'long'}. "
            "Run `reeds calibrate intrinsics` first, and check --square-m, which acts alike"
        )

    @cached_property
    def _outermost_m(self) -> Floats:
        columns = self.board.inner_size[0]
        return self.board.own_corners_m[[0, columns - 1, -columns, -1]]
