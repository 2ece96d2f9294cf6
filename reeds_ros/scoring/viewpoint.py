"""Where an instance's sensor was in the frame of the truth, and what it is held to see."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.lenses import lens_fault, to_rays
from reeds_ros.geometry.poses import Poses, inverse
from reeds_ros.geometry.voxels import Points, moved
from reeds_ros.scoring.protocol import InvalidOutputError, Setting
from reeds_ros.tasks import ROLES, Delivery

_ALL_ROUND = np.zeros((0, 3))


class Viewpoint:
    """The sensor is that of the frames offered. An `obstacle` says why it cannot be placed.

    The truth is in the world frame of the true poses, unless `truth_frame` names one of the rig.
    """

    def __init__(self, setting: Setting, truth_frame: str = "") -> None:
        self._setting, self._sensor = setting, setting.instance.frame_id
        poses = setting.truth.poses
        self._path = None if truth_frame or poses is None else poses.trajectory
        body = truth_frame or (poses.frame_id if poses else "")
        self._body_from_sensor = setting.transform(body, self._sensor)
        self._offset_ns = setting.rig.time_offsets_ns.get(setting.topic, 0)
        self._known = {"": np.eye(4)}
        deliveries = {ROLES[role].delivery for role in setting.instance.inputs}
        is_camera = setting.crop is not None and not deliveries & {Delivery.CLOUD, Delivery.TURN}
        self._inwards = _inwards(setting) if is_camera else _ALL_ROUND
        self.obstacle: str | None = None
        if not body:
            self.obstacle = "the run has no true poses"
        elif self._body_from_sensor is None:
            self.obstacle = (
                f"the calibration does not connect the frame {self._sensor!r:.60} "
                f"with the truth's frame {body!r:.60}"
            )
        elif is_camera and self.sees_all_round:
            self.obstacle = f"{setting.topic} is not calibrated, so its field of view is unknown"

    @property
    def sees_all_round(self) -> bool:
        return not len(self._inwards)

    def sensor_from(self, frame_id: str, others: str = "") -> NDArray[np.float64]:
        """Of an output's frame. `others` ends the message of the InvalidOutputError."""
        if frame_id not in self._known:
            if (matrix := self._setting.transform(self._sensor, frame_id)) is None:
                raise InvalidOutputError(
                    f"its frame {frame_id!r:.60} is not in the calibration; answer in the input's "
                    f"frame {self._sensor!r:.60} or in another of the rig{others}"
                )
            self._known[frame_id] = matrix
        return self._known[frame_id]

    def covers(self, stamps_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self.obstacle or self._path is None:
            return np.full(len(stamps_ns), not self.obstacle)
        return covers(self._path, stamps_ns + self._offset_ns)

    def poses(self, stamps_ns: NDArray[np.int64]) -> Poses:
        """truth_from_sensor, at stamps that it `covers`."""
        assert self._body_from_sensor is not None
        if self._path is None:
            return np.tile(self._body_from_sensor, (len(stamps_ns), 1, 1))
        return poses_at(self._path, stamps_ns + self._offset_ns) @ self._body_from_sensor

    def sees(self, points_m: Points, poses: Poses) -> NDArray[np.bool_]:
        """Whether each point is in view from its pose, or from the only one. Nothing hides it."""
        return np.asarray((self._margins(points_m, poses) >= 0).all(axis=1))

    def sees_at_any_height(self, points_m: Points, poses: Poses) -> NDArray[np.bool_]:
        """Whether the upright line through each point crosses the view from its pose."""
        margins, per_m = self._margins(points_m, poses), poses[:, 2, :3] @ self._inwards.T
        with np.errstate(all="ignore"):
            rises_m = -margins / per_m
        least_m = rises_m.max(axis=1, where=per_m > 0, initial=-np.inf)
        most_m = rises_m.min(axis=1, where=per_m < 0, initial=np.inf)
        return np.asarray((least_m <= most_m) & (margins >= 0).all(axis=1, where=per_m == 0))

    def _margins(self, points_m: Points, poses: Poses) -> NDArray[np.float64]:
        """(points, sides of the view): positive on the inner side."""
        sensor_from_truth = inverse(poses)
        seen_m = moved(points_m, sensor_from_truth[0] if len(poses) == 1 else sensor_from_truth)
        return seen_m @ self._inwards.T


def _inwards(setting: Setting) -> NDArray[np.float64]:
    """The normals of the planes through the middles of the crop's sides, in the camera's frame."""
    camera, crop = setting.rig.cameras.get(setting.topic), setting.crop
    if camera is None or crop is None or not (camera.k[0] and camera.k[4]):
        return _ALL_ROUND
    shares = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])
    pixels_px = shares * crop.size / crop.scale + crop.origin_px - 0.5
    if lens_fault(camera):  # A lens of an unknown model is taken for a pinhole.
        camera = replace(camera, d=(), distortion_model="")
    (left, _), (right, _), (_, top), (_, bottom) = to_rays(camera, pixels_px)[:, :2]
    return np.array([(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom)])
