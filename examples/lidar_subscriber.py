"""The odometry of lidar.py as a plain node for stock ROS, which imports nothing of reeds_ros.

Next to `reeds replay RUN`, start it with the topic of the run's clouds:

    python3 lidar_subscriber.py --ros-args -r points:=/lidar/points
"""

from contextlib import suppress

import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from scan_matching import ScanMatcher
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py import point_cloud2


class LidarSubscriber(Node):
    def __init__(self):
        super().__init__("lidar_subscriber")
        self.matcher = ScanMatcher()
        self.poses = self.create_publisher(PoseStamped, "pose", 10)
        self.create_subscription(PointCloud2, "points", self.on_cloud, 10)

    def on_cloud(self, cloud):
        points = point_cloud2.read_points(cloud, field_names=["x", "y", "z"])
        self.poses.publish(self.matcher.locate(cloud.header.stamp, points))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(LidarSubscriber())
