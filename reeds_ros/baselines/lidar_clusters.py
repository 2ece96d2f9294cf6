"""The `lidar_clusters` baseline's node."""

from collections.abc import Callable

from rcl_interfaces.msg import ParameterDescriptor

from reeds_ros.algorithm import AlgorithmNode, Cloud
from reeds_ros.algorithm.messages import Box3D, boxes_3d_message
from reeds_ros.baselines.settings import declare_number
from reeds_ros.baselines.sweep_objects import ClusterSettings, find_clusters
from reeds_ros.baselines.sweep_points import positions_m

MOST_BOXES = 200


class LidarClusters(AlgorithmNode):
    task = "detection_3d"

    def __init__(self, **options: object) -> None:
        super().__init__("lidar_clusters", **options)
        self._detect = declare_detector(self)
        self._boxes = self.create_result_publisher()
        self.create_loaned_subscription("lidar", self.on_sweep)

    def on_sweep(self, cloud: Cloud) -> None:
        self._boxes.publish(boxes_3d_message(cloud.header, self._detect(cloud)))


def declare_detector(node: AlgorithmNode) -> Callable[[Cloud], list[Box3D]]:
    default = ClusterSettings()
    settings = ClusterSettings(
        declare_number(
            node, "max_range_m", default.max_range_m, (1, 1000), "points beyond are left"
        ),
        declare_number(node, "gap_m", default.gap_m, (0, 50), "things this close are one"),
        declare_number(node, "min_length_m", default.min_length_m, (0, 1000), "of a vessel"),
        declare_number(node, "max_length_m", default.max_length_m, (0, 1000), "longer is shore"),
    )
    described = ParameterDescriptor(description="of all boxes", read_only=True, dynamic_typing=True)
    label = str(node.declare_parameter("class_name", "boat", described).value)

    def detect(cloud: Cloud) -> list[Box3D]:
        found = find_clusters(positions_m(cloud.points), settings)[:MOST_BOXES]
        return [
            Box3D(each.centre_m, each.size_m, each.yaw_rad, label, each.score) for each in found
        ]

    return detect
