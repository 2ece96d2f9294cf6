"""What the cameras `left` and `right` become for a task that takes them rectified."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import has_distortion, lens_fault
from reeds_ros.geometry.rectification import rectified_pair
from reeds_ros.log.calibration import Calibration, Transform

PAIR = ("left", "right")

# In ROS, the camera info beside such a stream still describes the raw pictures.
_RECTIFIED_TOPIC = re.compile(r"(^|/)image_rect")


class Rectified(NamedTuple):
    """`camera` is a pinhole. Frames are rectified by `lens`, or with none are lent as they are."""

    camera: Camera
    lens: Camera | None


class StereoPair:
    """R and P hold if they state a baseline. If not, they follow from the mounts.

    `rig` is the calibration with a frame for each camera that rectifying turns. `frame_id` gives
    that of a stream, which in a plain bag may differ from its camera info's.
    """

    def __init__(
        self,
        calibration: Calibration,
        roles: Mapping[str, str],
        frame_id: Callable[[str], str] | None = None,
    ) -> None:
        self.topics = {role: roles[role] for role in PAIR if role in roles}
        self.rig = calibration
        self._cameras: dict[str, Rectified] = {}
        self.fault: str | None = None
        found = (calibration.cameras.get(topic) for topic in self.topics.values())
        cameras = [camera for camera in found if camera and camera.k[0]]
        if len(cameras) < len(PAIR):
            return
        try:
            if frame_id:
                named = zip(cameras, self.topics.values(), strict=True)
                cameras = [replace(camera, frame_id=frame_id(topic)) for camera, topic in named]
            for role, camera in zip(PAIR, _with_r_and_p(calibration, *cameras), strict=False):
                self._cameras[role] = self._rectified(camera, self.topics[role])
        except ReedsError as error:
            self.fault = str(error)

    def rectified(self, role: str, topic: str) -> Rectified | None:
        """None unless it is one of a calibrated pair. Raises UsageError if that has a fault."""
        if self.topics.get(role) != topic:
            return None
        if self.fault:
            raise UsageError(
                f"{' and '.join(self.topics.values())} cannot be rectified: {self.fault}. "
                "`reeds calibrate intrinsics` calibrates a pair; the role camera is never rectified"
            )
        return self._cameras.get(role)

    def _rectified(self, lens: Camera, topic: str) -> Rectified:
        k = tuple(np.reshape(lens.p, (3, 4))[:, :3].ravel().tolist())
        turn = np.reshape(lens.r, (3, 3))
        is_turned = not np.allclose(turn, np.eye(3), 0, 1e-9)
        if not (is_turned or has_distortion(lens)) and np.allclose(k, lens.k, 0, 1e-6):
            return Rectified(lens, None)
        if fault := lens_fault(lens) or lens_fault(replace(lens, k=k)):
            raise ReedsError(fault)
        frame_id = f"{lens.frame_id}_rectified" if is_turned else lens.frame_id
        if is_turned and all(each.child != frame_id for each in self.rig.transforms):
            optical_from_rectified = np.eye(4)
            optical_from_rectified[:3, :3] = turn.T
            added = Transform(lens.frame_id, frame_id, optical_from_rectified)
            self.rig = replace(self.rig, transforms=[*self.rig.transforms, added])
        camera = Camera(
            frame_id, lens.width, lens.height, k, (0.0,) * 5, p=lens.p, distortion_model="plumb_bob"
        )
        return Rectified(camera, None if _RECTIFIED_TOPIC.search(topic) else lens)


def states_baseline(left: Camera, right: Camera) -> bool:
    """Whether R and P of the two are those of a rectified pair."""
    return bool(left.p[0] and right.p[0]) and left.p[3:8:4] != right.p[3:8:4]


def _with_r_and_p(calibration: Calibration, left: Camera, right: Camera) -> tuple[Camera, ...]:
    """Empty for two pinholes of which no more is known: their maker may have rectified them."""
    if states_baseline(left, right):
        return tuple(c if any(c.r) else replace(c, r=Camera.r) for c in (left, right))
    right_from_left = calibration.transform(right.frame_id, left.frame_id)
    if right_from_left is not None and left.frame_id != right.frame_id:
        return rectified_pair(left, right, right_from_left)
    if has_distortion(left) or has_distortion(right):
        raise ReedsError("neither their P matrices nor the transforms give their relative pose")
    return ()
