"""The `cloud_accumulator` baseline's node: lays each sweep where lidar odometry puts it."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from reeds_ros.algorithm import AlgorithmNode, Cloud
from reeds_ros.algorithm.messages import cloud_message
from reeds_ros.baselines.lidar_registration import LidarOdometry
from reeds_ros.baselines.settings import declare_number
from reeds_ros.baselines.sweep_points import positions_m, times_s
from reeds_ros.geometry.voxels import Points, VoxelFilter, moved

_MAX_RANGE_M = 1000.0


class CloudAccumulator(AlgorithmNode):
    """A sweep waits for the next, which tells how the lidar moved while it turned."""

    task = "reconstruction_3d"

    def __init__(self, **options: object) -> None:
        super().__init__("cloud_accumulator", **options)
        voxel_m = declare_number(self, "voxel_m", 0.25, (0.01, 10), "it keeps one point in each")
        self._odometry, self._voxels = LidarOdometry(), VoxelFilter(voxel_m)
        self._waiting: tuple[Points, NDArray[np.float64] | None] | None = None
        self._header, self._world_from_lidar = Header(), np.eye(4)
        self._twist_per_s = np.zeros((2, 3))
        self._map = self.create_result_publisher()
        self.create_loaned_subscription("lidar", self.on_sweep)

    def on_sweep(self, cloud: Cloud) -> None:
        sweep = positions_m(cloud.points), times_s(cloud.points)
        world_from_lidar = self._odometry.register(*sweep)
        now, then = cloud.header.stamp, self._header.stamp
        if self._waiting and (step_s := now.sec - then.sec + (now.nanosec - then.nanosec) / 1e9):
            motion = np.linalg.solve(self._world_from_lidar, world_from_lidar)
            turn_rad = Rotation.from_matrix(motion[:3, :3]).as_rotvec()
            self._twist_per_s = np.array([turn_rad, motion[:3, 3]]) / step_s
        self._header = Header(stamp=now, frame_id="odom")
        self._publish()
        self._waiting, self._world_from_lidar = sweep, world_from_lidar

    def on_run_end(self) -> None:
        if self._waiting:
            self._publish()

    def _publish(self) -> None:
        points_m, after_s = self._waiting or (np.zeros((0, 3)), None)
        if after_s is not None:
            turn_rad_s, speed_m_s = self._twist_per_s
            points_m = points_m + after_s[:, None] * (np.cross(turn_rad_s, points_m) + speed_m_s)
        points_m = points_m[(np.abs(points_m) < _MAX_RANGE_M).all(axis=1)]
        x, y, z = self._voxels.new(moved(points_m, self._world_from_lidar)).T
        self._map.publish(cloud_message(self._header, {"x": x, "y": y, "z": z}))
