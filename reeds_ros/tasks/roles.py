"""The kinds of input that an algorithm can ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from reeds_ros.errors import UsageError
from reeds_ros.tasks.catalogue import PROMPT


class Delivery(Enum):
    FRAME = "frame"  # lent pixels
    CLOUD = "cloud"  # lent points
    TURN = "turn"  # lent radar echoes
    MESSAGE = "message"  # a small ROS message, copied
    PROMPT = "prompt"  # a question, copied, with lent frames


@dataclass(frozen=True)
class Role:
    """`types` are the message types of the streams that can play the role.

    `raw` is the one of them that holds a device's own packets, which replay decodes.
    """

    delivery: Delivery
    types: tuple[str, ...]
    raw: str | None = None


_CAMERA = Role(
    Delivery.FRAME,
    ("reeds_ros/msg/EncodedFrame", "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image"),
)
_PACKETS = "velodyne_msgs/msg/VelodyneScan"
_SPOKES = "reeds_ros/msg/RadarSpokes"

# Those that a stream can play. Prompts come from the truth.
ROLES = {
    "camera": _CAMERA,
    "left": _CAMERA,
    "right": _CAMERA,
    "lidar": Role(Delivery.CLOUD, ("sensor_msgs/msg/PointCloud2", _PACKETS), _PACKETS),
    "radar": Role(Delivery.TURN, ("reeds_ros/msg/RadarScan", _SPOKES), _SPOKES),
    "imu": Role(Delivery.MESSAGE, ("sensor_msgs/msg/Imu",)),
}


def delivery_of(role: str) -> Delivery:
    return Delivery.PROMPT if role == PROMPT else ROLES[role].delivery


def lends_frames(task: str, role: str) -> bool:
    """Whether the role comes at a preset. A forecast is asked about a track, not a picture."""
    if role == PROMPT:
        return task != "forecasting"
    return ROLES[role].delivery is Delivery.FRAME


def check_lent_on_gpu(roles: Sequence[str]) -> None:
    if others := [role for role in roles if delivery_of(role) is not Delivery.FRAME]:
        raise UsageError(f"only cameras are lent on a GPU, and not the role {others[0]!r}")
