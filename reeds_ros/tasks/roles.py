"""The kinds of input that an algorithm can ask for."""

from dataclasses import dataclass
from enum import Enum


class Delivery(Enum):
    FRAME = "frame"  # lent pixels
    CLOUD = "cloud"  # lent points
    MESSAGE = "message"  # a small ROS message, copied


@dataclass(frozen=True)
class Role:
    """`types` are the message types of the streams that can play the role."""

    delivery: Delivery
    types: tuple[str, ...]


_CAMERA = Role(
    Delivery.FRAME,
    ("reeds_ros/msg/EncodedFrame", "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image"),
)

ROLES = {
    "camera": _CAMERA,
    "left": _CAMERA,
    "right": _CAMERA,
    "lidar": Role(Delivery.CLOUD, ("sensor_msgs/msg/PointCloud2",)),
    "imu": Role(Delivery.MESSAGE, ("sensor_msgs/msg/Imu",)),
}
