"""Puts sensors that were found in the lidar's frame onto the boat, and says how sure each is."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.imu_fit import Found
from reeds_ros.calibration.antennas.motion import Placement
from reeds_ros.calibration.findings import Estimate
from reeds_ros.calibration.increments import Floats
from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import UsageError
from reeds_ros.log import Calibration, Transform

PLACE_KEYS, TURN_KEYS = ("x_m", "y_m", "z_m"), ("roll_deg", "pitch_deg", "yaw_deg")

# What the lidar's poses are off in step with the boat's motion, no fit's residuals show.
_UNSEEN = np.diag(np.repeat([0.0015, np.radians(0.001)], 3) ** 2)


@dataclass(frozen=True, eq=False)
class Mount:
    """`covariance` (6, 6) is of the place and of a small turn, in the boat's axes."""

    base_from_sensor: Floats
    covariance: Floats

    def estimates(self, before: Floats | None) -> dict[str, Estimate]:
        values = _numbers(self.base_from_sensor)
        unyaw = np.eye(6)
        unyaw[3:, 3:] = np.degrees(Rotation.from_euler("z", -values[5], degrees=True).as_matrix())
        deviations = np.sqrt(np.diag(unyaw @ self.covariance @ unyaw.T)).tolist()
        earlier = [None] * 6 if before is None else _numbers(before)
        rows = zip((*PLACE_KEYS, *TURN_KEYS), values, deviations, earlier, strict=True)
        return {key: Estimate(value=v, deviation=d, before=b) for key, v, d, b in rows}


def pose_in(calibration: Calibration, target_frame: str, frame: str) -> Floats:
    """Of frames that are known to be connected."""
    pose = calibration.transform(target_frame, frame)
    assert pose is not None
    return pose


def placement_of(lidar_from_sensor: Floats, lag_s: float) -> Placement:
    return Placement(
        Rotation.from_matrix(lidar_from_sensor[:3, :3]), lidar_from_sensor[:3, 3], lag_s
    )


def mount_of(sensor: Found, held: Found, base_from_held: Floats) -> Mount:
    """The boat is where the `held` sensor says, so that one's doubt joins the sensor's own."""
    base_from_lidar = base_from_held @ np.linalg.inv(_matrix(held.placement))
    arm_m = sensor.placement.place_m - held.placement.place_m
    lever = np.eye(6)
    lever[:3, 3:] = np.cross(np.eye(3), arm_m).T
    covariance = _UNSEEN + sensor.covariance[:6, :6] + lever @ held.covariance[:6, :6] @ lever.T
    to_base = np.kron(np.eye(2), base_from_lidar[:3, :3])
    return Mount(base_from_lidar @ _matrix(sensor.placement), to_base @ covariance @ to_base.T)


def check_movable(calibration: Calibration, frames: Collection[str], held: str) -> None:
    for frame in frames:
        if calibration.transform(BASE_FRAME, frame) is None:
            raise UsageError(
                f"no transform leads from {BASE_FRAME} to {frame!r:.60}. Give its device a mount "
                "in the rig file, right to 10° and a metre, or carry a calibration to this run"
            )
        if frame != held and frame in _line(calibration, BASE_FRAME):
            raise UsageError(f"the frame {frame!r:.60} is the boat's own; hold it with --keep")


def with_mounts(calibration: Calibration, poses: Mapping[str, Floats]) -> Calibration:
    """With each frame at its base_from_frame. What hangs with it, and with no other, follows."""
    loose = [frame for frame in poses if calibration.transform(BASE_FRAME, frame) is None]
    added = [Transform(BASE_FRAME, _line(calibration, frame)[-1], np.eye(4)) for frame in loose]
    calibration = replace(calibration, transforms=[*calibration.transforms, *added])
    lines = {frame: _line(calibration, frame) for frame in (*poses, BASE_FRAME)}
    for frame in sorted(poses, key=lambda each: len(lines[each])):
        shared = {above for line in lines.values() if frame not in line for above in line}
        if anchor := next((above for above in lines[frame][1:] if above in shared), None):
            pose = pose_in(calibration, anchor, BASE_FRAME) @ poses[frame]
            # A held mount stays to the last bit.
            if np.abs(pose - pose_in(calibration, anchor, frame)).max() > 1e-9:
                calibration = calibration.remounted(frame, anchor, pose)
    return calibration


def _line(calibration: Calibration, frame: str) -> list[str]:
    """The frame, its parent, and so on up to the root."""
    parents, line = {each.child: each.parent for each in calibration.transforms}, [frame]
    while line[-1] in parents:
        line.append(parents[line[-1]])
    return line


def _matrix(placement: Placement) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = placement.turn.as_matrix(), placement.place_m
    return matrix


def _numbers(pose: Floats) -> list[float]:
    """As a rig file's xyz_m and rpy_deg."""
    with warnings.catch_warnings(action="ignore"):  # of a pitch of 90°, where any roll will do
        angles_deg = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz", degrees=True)
    return [*pose[:3, 3].tolist(), *angles_deg.tolist()]
