"""Outputs as ROS messages, from NumPy arrays and plain numbers."""

import array
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import Path
from numpy.typing import ArrayLike, NDArray
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

from reeds_ros.errors import UsageError

_ENCODINGS = {
    ("uint8", 1): "mono8",
    ("uint16", 1): "16UC1",
    ("int32", 1): "32SC1",
    ("float32", 1): "32FC1",
    ("float32", 2): "32FC2",
    ("uint8", 3): "rgb8",
    ("uint16", 3): "rgb16",
}


class Box2D(NamedTuple):
    xywh_px: Sequence[float]
    label: str = ""
    score: float = 1.0
    track: str = ""


class Box3D(NamedTuple):
    centre_m: Sequence[float]
    size_m: Sequence[float] = (0.0, 0.0, 0.0)
    yaw_rad: float = 0.0
    label: str = ""
    score: float = 1.0
    track: str = ""


def stamp_ns_of(header: Header) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def header_at(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def image_message(header: Header, values: NDArray[Any], encoding: str | None = None) -> Image:
    channels = values.shape[2] if values.ndim == 3 else 1
    if values.ndim not in (2, 3) or (values.dtype.name, channels) not in _ENCODINGS:
        raise UsageError(f"an array of {values.shape} {values.dtype} is not an image")
    height, width = values.shape[:2]
    image = Image(header=header, height=height, width=width)
    image.encoding = encoding or _ENCODINGS[values.dtype.name, channels]
    image.step = width * channels * values.itemsize
    image.data = _octets(values)
    return image


def cloud_message(header: Header, columns: Mapping[str, ArrayLike]) -> PointCloud2:
    """Each column becomes a float32 field."""
    points = np.stack([np.ravel(each) for each in columns.values()], axis=1).astype(np.float32)
    cloud = PointCloud2(header=header, height=1, width=len(points), point_step=4 * len(columns))
    cloud.fields = [
        PointField(name=name, offset=4 * number, datatype=PointField.FLOAT32, count=1)
        for number, name in enumerate(columns)
    ]
    cloud.row_step, cloud.data = points.nbytes, _octets(points)
    return cloud


def boxes_2d_message(header: Header, boxes: Iterable[Box2D]) -> Detection2DArray:
    detections = []
    for box in boxes:
        detection = Detection2D(header=header, results=[_guess(box)], id=box.track)
        x, y, width, height = map(float, box.xywh_px)
        centre = detection.bbox.center.position
        centre.x, centre.y = x + width / 2, y + height / 2
        detection.bbox.size_x, detection.bbox.size_y = width, height
        detections.append(detection)
    return Detection2DArray(header=header, detections=detections)


def boxes_3d_message(header: Header, boxes: Iterable[Box3D]) -> Detection3DArray:
    detections = []
    for box in boxes:
        detection = Detection3D(header=header, results=[_guess(box)], id=box.track)
        turn = Quaternion(z=math.sin(box.yaw_rad / 2), w=math.cos(box.yaw_rad / 2))
        detection.bbox.center = Pose(position=Point(**_xyz(box.centre_m)), orientation=turn)
        detection.bbox.size = Vector3(**_xyz(box.size_m))
        detections.append(detection)
    return Detection3DArray(header=header, detections=detections)


def pose_message(header: Header, world_from_body: NDArray[np.float64]) -> PoseStamped:
    from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

    x, y, z, w = Rotation.from_matrix(np.array(world_from_body[:3, :3])).as_quat().tolist()
    position = Point(**_xyz(world_from_body[:3, 3]))
    pose = Pose(position=position, orientation=Quaternion(x=x, y=y, z=z, w=w))
    return PoseStamped(header=header, pose=pose)


def path_message(header: Header, ahead_s: Iterable[float], positions_m: ArrayLike) -> Path:
    """`positions_m` are (N, 3), one for each time after the header's stamp."""
    now_ns, poses = stamp_ns_of(header), []
    for time_s, position_m in zip(ahead_s, np.asarray(positions_m), strict=True):
        then = header_at(now_ns + round(time_s * 1e9), header.frame_id)
        poses.append(PoseStamped(header=then, pose=Pose(position=Point(**_xyz(position_m)))))
    return Path(header=header, poses=poses)


def _guess(box: Box2D | Box3D) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = box.label, float(box.score)
    return result


def _xyz(values: Iterable[float]) -> dict[str, float]:
    return dict(zip("xyz", map(float, values), strict=True))


def _octets(values: NDArray[Any]) -> "array.array[int]":
    """rclpy takes this type as it is, and checks any other byte by byte."""
    octets = array.array("B")
    octets.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return octets
