"""The `kiss_icp` baseline's node."""

from std_msgs.msg import Header

from reeds_ros.algorithm import AlgorithmNode, Cloud
from reeds_ros.algorithm.messages import pose_message
from reeds_ros.baselines.lidar_registration import MAX_RANGE_M, LidarOdometry
from reeds_ros.baselines.settings import declare_number
from reeds_ros.baselines.sweep_points import positions_m, times_s


class KissIcp(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options: object) -> None:
        super().__init__("kiss_icp", **options)
        self._odometry = LidarOdometry(
            max_range_m=declare_number(
                self, "max_range_m", MAX_RANGE_M, (5, 1000), "further points are left out"
            ),
            voxel_m=declare_number(self, "voxel_m", 0.0, (0, 10), "0 is a hundredth of the range"),
            threads=declare_number(self, "threads", 1, (1, 256), "more may change the last digits"),
        )
        self._poses = self.create_result_publisher()
        self.create_loaned_subscription("lidar", self.on_sweep)

    def on_sweep(self, cloud: Cloud) -> None:
        pose = self._odometry.register(positions_m(cloud.points), times_s(cloud.points))
        self._poses.publish(pose_message(Header(stamp=cloud.header.stamp, frame_id="odom"), pose))
