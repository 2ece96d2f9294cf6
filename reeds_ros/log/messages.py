"""ROS messages without ROS: Jazzy's types and this package's, as rosbags classes."""

import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reeds_ros.errors import UsageError

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOCK = "rosgraph_msgs/msg/Clock"
CLOCK_STATUS = "reeds_ros/msg/ClockStatus"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
ENCODED_FRAME = "reeds_ros/msg/EncodedFrame"
GAP = "reeds_ros/msg/Gap"
IMAGE = "sensor_msgs/msg/Image"
MARK = "reeds_ros/msg/Mark"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
PROMPT = "reeds_ros/msg/Prompt"
RADAR_SCAN = "reeds_ros/msg/RadarScan"
RADAR_SPOKES = "reeds_ros/msg/RadarSpokes"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
VESSEL = "reeds_ros/msg/Vessel"
FRAME_TYPES = (ENCODED_FRAME, COMPRESSED_IMAGE, IMAGE)

CLOCK_TOPIC = "/clock"
GAPS_TOPIC = "/gaps"
MARKS_TOPIC = "/marks"
TF_STATIC_TOPIC = "/tf_static"

_DEFINITIONS = Path(__file__).parents[1] / "_definitions"
_COPIED_BYTES = 1 << 16
_registering = threading.Lock()


@dataclass(frozen=True)
class Definition:
    """A type as a bag describes it. `encoding` is ros2msg, ros2idl or ros1msg."""

    text: str
    encoding: str = "ros2msg"
    type_hash: str = ""


def message_class(type_name: str) -> Any:  # noqa: ANN401
    """The class of a type such as "reeds_ros/msg/Step". It has no defaults: give every field."""
    return _known(type_name).types[type_name]


def serialize(message: Any) -> bytes:  # noqa: ANN401
    """Little-endian CDR."""
    type_name = message.__msgtype__
    return bytes(_known(type_name).serialize_cdr(message, type_name, little_endian=True))


def deserialize(data: bytes | memoryview, type_name: str) -> Any:  # noqa: ANN401
    """Arrays of numbers are views of `data`. Raises ValueError if the bytes are not of the type."""
    return deserialize_with(_known(type_name), data, type_name)


def deserialize_with(store: "Typestore", data: bytes | memoryview, type_name: str) -> object:
    if isinstance(data, bytes) and len(data) > _COPIED_BYTES:
        data = memoryview(data)  # rosbags slices off the first four, which would copy the rest
    try:
        return store.deserialize_cdr(data, type_name)
    except Exception as error:  # rosbags generates its parsers, and they fail in many ways
        raise ValueError(f"the bytes are not a {type_name} ({error})") from error


@cache
def definition(type_name: str) -> Definition:
    return definition_in(_known(type_name), type_name)


def definition_in(store: "Typestore", type_name: str) -> Definition:
    text, _ = store.generate_msgdef(type_name, ros_version=2)
    return Definition(text, type_hash=store.hash_rihs01(type_name))


def time_message(stamp_ns: int) -> Any:  # noqa: ANN401
    return message_class("builtin_interfaces/msg/Time")(*divmod(stamp_ns, 10**9))


def header_message(stamp_ns: int, frame_id: str) -> Any:  # noqa: ANN401
    return message_class("std_msgs/msg/Header")(time_message(stamp_ns), frame_id)


def serialized_clock(clock_ns: int) -> bytes:
    return serialize(message_class(CLOCK)(time_message(clock_ns)))


def nanoseconds(time: Any) -> int:  # noqa: ANN401
    """Of a builtin_interfaces/Time."""
    return int(time.sec * 10**9 + time.nanosec)


@cache
def typestore(type_name: str) -> "Typestore | None":
    """The store that holds the type, or None if it is neither Jazzy's nor ours."""
    # Imported late and parsed by the package: most processes need few types, and some none.
    from rosbags.typesys import get_types_from_msg

    with _registering:
        store = _jazzy()
        package = type_name.partition("/")[0]
        if type_name not in store.types and package.isidentifier():
            types = {}
            for file in (_DEFINITIONS / package / "msg").glob("*.msg"):
                name = f"{package}/msg/{file.stem}"
                types.update(get_types_from_msg(file.read_text(encoding="utf-8"), name))
            store.register(types)
        return store if type_name in store.types else None


def _known(type_name: str) -> "Typestore":
    if (store := typestore(type_name)) is None:
        raise UsageError(f"{type_name!r} is not a message type of ROS 2 Jazzy or of reeds_ros")
    return store


@cache
def _jazzy() -> "Typestore":
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)
