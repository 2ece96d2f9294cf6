"""Odometry from a lidar's loaned clouds."""

from scan_matching import ScanMatcher

from reeds_ros.algorithm import AlgorithmNode


class LidarOdometry(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options):
        super().__init__("lidar_odometry", **options)
        self.create_loaned_subscription("lidar", self.on_cloud)
        self.poses = self.create_result_publisher()
        self.matcher = ScanMatcher()

    def on_cloud(self, cloud):  # cloud.points is a read-only structured array in shared memory.
        self.poses.publish(self.matcher.locate(cloud.header.stamp, cloud.points))
