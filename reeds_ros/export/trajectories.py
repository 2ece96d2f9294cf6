"""Poses as a TUM or a KITTI file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.errors import UsageError
from reeds_ros.export.footage import only_footage
from reeds_ros.export.selection import Selection
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.log import StoredTrajectory, Stream
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.pose_streams import NO_POSE, POSE_TYPES, PoseRow, pose_rows, trajectory_of


def write_tum(selection: Selection, path: Path) -> None:
    _write(selection, path, tum_lines)


def write_kitti(selection: Selection, path: Path) -> None:
    _write(selection, path, _kitti_lines)


def true_poses(selection: Selection) -> StoredTrajectory:
    """In the span. Where the span is open, the truth may reach beyond the run."""
    path, request = selection.run.trajectory(), selection.request
    kept = (path.stamps_ns >= selection.start_ns) | (not request.start_s)
    kept &= (path.stamps_ns <= selection.end_ns) | (request.end_s is None)
    return replace(path, stamps_ns=path.stamps_ns[kept], world_from_body=path.world_from_body[kept])


def _write(
    selection: Selection, path: Path, lines: Callable[[StoredTrajectory], Iterator[str]]
) -> None:
    name, poses = _chosen(selection)
    if not len(poses):
        raise selection.nothing_to_export("poses in this span")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines(poses))
    whose = f" of {poses.frame_id}" * bool(poses.frame_id)
    selection.report.written[name] = f"{len(poses)} poses{whose}"


def _chosen(selection: Selection) -> tuple[str, StoredTrajectory]:
    run, named = selection.run, selection.named
    if len(named) > 1:
        raise UsageError("this format holds one trajectory; give --stream once")
    if named and named[0].type in FRAME_TYPES:
        return "truth", _at_frames(selection)
    if selection.request.preset:
        raise UsageError("--preset chooses frames, so name a camera with --stream")
    if not named and run.truth().poses:
        return "truth", true_poses(selection)
    streams = [each for each in selection.streams if each.type in POSE_TYPES and each.messages]
    if named and not streams:
        selection.leave_out(named[0], "it holds neither poses nor a camera's frames")
    if not streams:
        raise selection.nothing_to_export("true poses and no stream of poses")
    if len(streams) > 1:
        topics = ", ".join(each.topic for each in streams)
        raise UsageError(f"{run.path} has no true poses; name one of {topics} with --stream")
    return streams[0].topic, _published(selection, streams[0])


def _published(selection: Selection, stream: Stream) -> StoredTrajectory:
    """As in scoring, a later pose revises one of the same stamp, and a stamp of zero means now."""
    unusable = 0

    def rows() -> Iterator[PoseRow]:
        nonlocal unusable
        for row in pose_rows(selection.run, stream.topic, selection.start_ns, selection.end_ns):
            selection.reached(row.message.stamp_ns)
            unusable += not row.usable
            if row.usable:
                stamp_ns = row.pose.stamp_ns or row.message.stamp_ns
                yield row._replace(pose=replace(row.pose, stamp_ns=stamp_ns))

    path = trajectory_of(rows())
    last = np.diff(path.stamps_ns, append=np.iinfo(np.int64).max) != 0
    if unusable:
        selection.report.notes.append(f"{unusable} poses are left out: {NO_POSE}.")
    if revised := int((~last).sum()):
        selection.report.notes.append(f"{revised} poses gave way to later ones of the same stamp.")
    return replace(path, stamps_ns=path.stamps_ns[last], world_from_body=path.world_from_body[last])


def _at_frames(selection: Selection) -> StoredTrajectory:
    """The camera's true pose at each of its frames, which is what an algorithm estimates."""
    run, footage = selection.run, only_footage(selection)
    truth, frame_id = run.trajectory(), footage.camera.frame_id
    if (body_from_camera := run.calibration.transform(truth.frame_id, frame_id)) is None:
        raise UsageError(
            f"{run.path}: the calibration does not connect the frame {frame_id!r} with the "
            f"truth's frame {truth.frame_id!r}"
        )
    frames_ns = np.fromiter(footage.stamps_ns(), np.int64)
    times_ns = frames_ns + run.calibration.time_offsets_ns.get(footage.stream.topic, 0)
    known = covers(truth, times_ns)
    if unknown := int((~known).sum()):
        selection.report.notes.append(f"{unknown} frames have no true pose, and so no row.")
    if not known.any():
        raise selection.nothing_to_export("true poses at these frames")
    poses = poses_at(truth, times_ns[known])
    return StoredTrajectory(frames_ns[known], poses @ body_from_camera, frame_id, "")


def tum_lines(path: Trajectory) -> Iterator[str]:
    yield "# timestamp tx ty tz qx qy qz qw"
    quaternions = Rotation.from_matrix(path.world_from_body[:, :3, :3]).as_quat(canonical=True)
    for stamp_ns, pose, xyzw in zip(path.stamps_ns, path.world_from_body, quaternions, strict=True):
        numbers = map(repr, [*pose[:3, 3].tolist(), *xyzw.tolist()])
        yield " ".join([f"{Decimal(int(stamp_ns)).scaleb(-9):.9f}", *numbers])


def _kitti_lines(path: StoredTrajectory) -> Iterator[str]:
    for pose in path.world_from_body:
        yield " ".join(map(repr, pose[:3].ravel().tolist()))
