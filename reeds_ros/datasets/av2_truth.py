"""The truth of an Argoverse 2 sensor log: poses and boxes, and the flow and surface that follow."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.datasets.image_files import Progress
from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.geometry.voxels import Points, VoxelFilter, moved
from reeds_ros.truth import BOX_3D, Box3DTruth, MapKind, MapTruth, PoseTruth, SurfaceTruth, Truth
from reeds_ros.truth.cloud_files import read_true_flow
from reeds_ros.truth.records import POINT_FLOW
from reeds_ros.truth.table_files import Table, read_table

BODY_FRAME = "base_link"
LIDAR_TOPIC = "/lidar/points"
LABELLED_BY = "Argoverse 2's annotators"
POSE = ("tx_m", "ty_m", "tz_m", "qx", "qy", "qz", "qw")
SURFACE_VOXEL_M = 0.1

# The publisher's rules: a box is widened before its points are taken, and this is moving.
_MARGIN_M = (0.1, 0.1, 0.0)
_MOVING_M = 0.05
_SIZE = ("length_m", "width_m", "height_m")
_BOX = ("timestamp_ns", "track_uuid", "category", "num_interior_pts", *_SIZE, *POSE)


def read_columns(path: Path, names: Sequence[str]) -> Table:
    return read_table(path, dict.fromkeys(names, ()), names)


def read_poses(table: Table) -> Poses:
    values = table.numbers(*POSE)
    is_unit = np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < 0.02
    table.check(is_unit, "its quaternion's length is not 1")
    return from_quaternions(values[:, :3], values[:, 3:])


def log_truth(
    source: Path,
    sweeps_ns: NDArray[np.int64],
    points_m: Callable[[int], Points],
    progress: Progress,
) -> Truth:
    """A log of the test split has no annotations, and so only poses."""
    table = read_columns(source / "city_SE3_egovehicle.feather", ("timestamp_ns", *POSE))
    order = np.argsort(stamps_ns := table.stamps_ns("timestamp_ns"), kind="stable")
    path = Trajectory(stamps_ns[order], read_poses(table)[order])
    if not (known := covers(path, sweeps_ns)).all():
        raise DataError(table.path, f"it has no pose near the sweep {sweeps_ns[known.argmin()]}")
    poses = PoseTruth(BODY_FRAME, path)
    if not (annotations := source / "annotations.feather").exists():
        return Truth(poses=poses)
    labels = _Labels(read_columns(annotations, _BOX), path, sweeps_ns)
    published = source / "flow_labels.feather"

    def load(index: int) -> NDArray[np.void]:
        sweep_m = points_m(index)
        if index or not published.exists():
            return labels.flow(sweep_m, index, index + 1)
        if len(flow := read_true_flow(published)[0]) != len(sweep_m):
            raise DataError(published, f"it has {len(flow)} rows for {len(sweep_m)} points")
        return flow

    voxels, still = VoxelFilter(SURFACE_VOXEL_M), []
    for index in range(len(sweeps_ns)):
        sweep_m = points_m(index)
        flow = labels.flow(sweep_m, index, index + 1 if index + 1 < len(sweeps_ns) else index - 1)
        is_still = ~flow["moving"] & np.isfinite(flow["flow_m"][:, 0])
        still.append(voxels.new(moved(sweep_m[is_still], labels.world_from_sweep[index])))
        progress((index + 1) / len(sweeps_ns))
    flows = MapTruth(
        MapKind.SCENE_FLOW, LIDAR_TOPIC, sweeps_ns[1:], load, LABELLED_BY, sweeps_ns[:-1]
    )
    return Truth(
        poses=poses,
        boxes_3d=labels.truth,
        maps=[flows] if len(sweeps_ns) > 1 else [],
        surface=SurfaceTruth(np.concatenate(still), LABELLED_BY),
    )


class _Labels:
    def __init__(self, table: Table, path: Trajectory, sweeps_ns: NDArray[np.int64]) -> None:
        self._sweeps_ns, self.world_from_sweep = sweeps_ns, poses_at(path, sweeps_ns)
        boxes = np.zeros(len(table), BOX_3D)
        boxes["stamp_ns"] = stamps_ns = table.stamps_ns("timestamp_ns")
        table.check(covers(path, stamps_ns), "the log has no pose near its stamp")
        poses = poses_at(path, stamps_ns) @ read_poses(table)
        names, boxes["class_id"] = table.words("category")
        boxes["track_id"] = table.words("track_uuid")[1]
        boxes["centre_m"], boxes["size_m"] = poses[:, :3, 3], table.numbers(*_SIZE)
        boxes["yaw_rad"] = np.arctan2(poses[:, 1, 0], poses[:, 0, 0])
        boxes["ignored"] = table.numbers("num_interior_pts")[:, 0] == 0
        order = np.argsort(stamps_ns, kind="stable")
        self._boxes, self._world_from_box = boxes[order], poses[order]
        labelled_ns = np.union1d(stamps_ns, sweeps_ns)
        self.truth = Box3DTruth(dict(enumerate(names)), labelled_ns, self._boxes, LABELLED_BY)

    def flow(self, points_m: Points, first: int, second: int) -> NDArray[np.void]:
        """A point in a box moves with it, and is unknown if its track ends."""
        was_m = moved(points_m, self.world_from_sweep[first])
        is_m, flow = was_m.copy(), np.zeros(len(points_m), POINT_FLOW)
        order = np.argsort(was_m[:, 0])
        xs_m, later = was_m[order, 0], self._tracks(second)
        for track, row in self._tracks(first).items():
            half_m, pose = self._boxes["size_m"][row] / 2 + _MARGIN_M, self._world_from_box[row]
            reach_m = np.linalg.norm(half_m)
            near = order[
                slice(*np.searchsorted(xs_m, [pose[0, 3] - reach_m, pose[0, 3] + reach_m]))
            ]
            local_m = moved(was_m[near], np.linalg.inv(pose))
            inside = (np.abs(local_m) <= half_m).all(axis=1)
            then = self._world_from_box[later[track]] if track in later else np.full((4, 4), np.nan)
            is_m[near[inside]], flow["foreground"][near[inside]] = (
                moved(local_m[inside], then),
                True,
            )
        flow["moving"] = np.linalg.norm(is_m - was_m, axis=1) >= _MOVING_M
        flow["flow_m"] = moved(is_m, np.linalg.inv(self.world_from_sweep[second])) - points_m
        return flow

    def _tracks(self, sweep: int) -> dict[int, int]:
        rows = np.flatnonzero(self._boxes["stamp_ns"] == self._sweeps_ns[sweep])
        return dict(zip(self._boxes["track_id"][rows].tolist(), rows.tolist(), strict=True))
