"""The `ego_flow` baseline's node: takes the world to be still, and the lidar alone to move."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode, Cloud
from reeds_ros.algorithm.messages import cloud_message
from reeds_ros.baselines.lidar_registration import LidarOdometry
from reeds_ros.baselines.sweep_points import positions_m, times_s
from reeds_ros.geometry.voxels import moved


class EgoFlow(AlgorithmNode):
    task = "scene_flow"

    def __init__(self, **options: object) -> None:
        super().__init__("ego_flow", **options)
        self._odometry = LidarOdometry()
        self._previous_m, self._world_from_previous = np.zeros((0, 3)), np.eye(4)
        self._flows = self.create_result_publisher()
        self.create_loaned_subscription("lidar", self.on_sweep)

    def on_sweep(self, cloud: Cloud) -> None:
        points_m = positions_m(cloud.points)
        world_from_lidar = self._odometry.register(points_m, times_s(cloud.points))
        lidar_from_previous = np.asarray(
            np.linalg.solve(world_from_lidar, self._world_from_previous), np.float64
        )
        x, y, z = (moved(self._previous_m, lidar_from_previous) - self._previous_m).T
        self._flows.publish(cloud_message(cloud.header, {"flow_x": x, "flow_y": y, "flow_z": z}))
        self._previous_m, self._world_from_previous = points_m, world_from_lidar
