"""Reads poses from the standard messages that hold one."""

import logging
import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError, suggest
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import MAX_POSITION_M, Poses
from reeds_ros.log.messages import nanoseconds
from reeds_ros.log.streams import Message
from reeds_ros.truth import PoseTruth

if TYPE_CHECKING:
    from reeds_ros.log.run import Run

POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)
NO_POSE = "the position is not finite, or the quaternion is zero or not finite"


@dataclass(frozen=True, slots=True)
class StoredPose:
    """The frame `frame_id` moves in `world_frame_id`. Either is empty if nothing names it.

    `stamp_ns` is the header's.
    """

    stamp_ns: int
    frame_id: str
    world_frame_id: str


@dataclass(frozen=True, eq=False)
class StoredTrajectory(Trajectory):
    """With its frames, as in StoredPose."""

    frame_id: str
    world_frame_id: str


@dataclass(frozen=True, eq=False)
class TruePose:
    """`world_from_body` is the 4x4 of `frame_id`, in metres.

    `covariance` is 6x6: of x, y and z in metres, and of a small turn about each of the world's
    axes in radians. It is None if the truth states none.
    """

    frame_id: str
    world_from_body: NDArray[np.float64]
    covariance: NDArray[np.float64] | None


class PoseRow(NamedTuple):
    message: Message
    pose: StoredPose
    position_m: tuple[float, float, float]
    xyzw: tuple[float, float, float, float]

    @property
    def usable(self) -> bool:
        return (
            math.hypot(*self.position_m) <= MAX_POSITION_M and 1e-6 < math.hypot(*self.xyzw) < 1e6
        )

    def world_from_body(self) -> Poses:
        return _matrices(np.array([self.position_m + self.xyzw])).reshape(4, 4)


def pose_rows(
    run: "Run", topic: str, start_ns: int | None = None, end_ns: int | None = None
) -> Iterator[PoseRow]:
    if (stream := run.stream(topic)).type not in POSE_TYPES:
        raise UsageError(f"{stream.topic} in {run.path} holds {stream.type}, which is not a pose")
    return (_row(run, message) for message in run.messages([topic], start_ns, end_ns))


def usable_rows(rows: Iterable[PoseRow]) -> Iterator[PoseRow]:
    """Logs a warning that counts the others, once the reading ends or is given up."""
    count, topic = 0, ""
    try:
        for row in rows:
            if row.usable:
                yield row
            else:
                count, topic = count + 1, row.message.topic
    finally:
        if count:
            logging.getLogger(__name__).warning(
                "%d poses of %s are left out: %s", count, topic, NO_POSE
            )


def trajectory_of(rows: Iterable[PoseRow]) -> StoredTrajectory:
    """In order of stamp. Raises DataError if the frames change."""
    stamps_ns, values, frames = array("q"), array("d"), ("", "")
    for message, pose, position_m, xyzw in rows:
        named = pose.frame_id, pose.world_frame_id
        if stamps_ns and named != frames:
            cause = "the pose is of {!r:.60} in {!r:.60}, but those before of {!r:.60} in {!r:.60}"
            raise message.error(cause.format(*named, *frames))
        frames = named
        stamps_ns.append(pose.stamp_ns)
        values.extend(position_m + xyzw)
    order = np.argsort(stamps_ns, kind="stable")
    poses = _matrices(np.array(values).reshape(-1, 7)[order])
    return StoredTrajectory(np.array(stamps_ns, np.int64)[order], poses, *frames)


def stored_poses(run: "Run") -> PoseTruth:
    if (true := run.truth().poses) is None:
        streams = (each.topic for each in run.streams.values() if each.type in POSE_TYPES)
        raise UsageError(
            f"{run.path} has no true poses; of its streams of poses, {suggest('', streams)}"
        )
    return true


def true_trajectory(run: "Run") -> StoredTrajectory:
    path = (true := stored_poses(run)).trajectory
    return StoredTrajectory(path.stamps_ns, path.world_from_body, true.frame_id, "")


def true_pose(true: PoseTruth, stamp_ns: int) -> TruePose | None:
    from reeds_ros.geometry.interpolation import covers, poses_at  # SciPy is slow to import

    if not covers(true.trajectory, stamps_ns := np.array([stamp_ns], np.int64))[0]:
        return None
    covariance = None
    if true.covariances is not None and len(rows := true.covariances):
        # Not NumPy's search, which would first copy the column.
        after = bisect_left(rows["stamp_ns"], stamp_ns)
        first, second = rows[max(after - 1, 0)], rows[min(after, len(rows) - 1)]
        share = (stamp_ns - first["stamp_ns"]) / max(second["stamp_ns"] - first["stamp_ns"], 1)
        covariance = first["covariance"] + share * (second["covariance"] - first["covariance"])
    return TruePose(true.frame_id, poses_at(true.trajectory, stamps_ns)[0], covariance)


def poses_between(
    path: StoredTrajectory, start_ns: int, end_ns: int
) -> Iterator[tuple[StoredPose, Poses]]:
    first = np.searchsorted(path.stamps_ns, start_ns)
    for n in range(first, np.searchsorted(path.stamps_ns, end_ns, side="right")):
        pose = StoredPose(int(path.stamps_ns[n]), path.frame_id, path.world_frame_id)
        yield pose, path.world_from_body[n]


def _row(run: "Run", message: Message) -> PoseRow:
    fields = run.deserialize(message)
    try:
        if hasattr(fields, "transform"):
            p, q = fields.transform.translation, fields.transform.rotation
        else:
            pose = getattr(fields.pose, "pose", fields.pose)
            p, q = pose.position, pose.orientation
        # ROS 1 allowed a slash before a frame's name, which tf2 drops.
        frames = getattr(fields, "child_frame_id", ""), fields.header.frame_id
        stamp_ns = nanoseconds(fields.header.stamp)
        stored = StoredPose(stamp_ns, *(frame.removeprefix("/") for frame in frames))
        return PoseRow(message, stored, (p.x, p.y, p.z), (q.x, q.y, q.z, q.w))
    except AttributeError as error:
        raise message.error(f"the bag's {message.type} is not the standard one") from error


def _matrices(table: Poses) -> Poses:
    from reeds_ros.geometry.rotations import from_quaternions  # SciPy is slow to import

    return from_quaternions(table[:, :3], table[:, 3:])
