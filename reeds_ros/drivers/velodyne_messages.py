"""A lidar's turn as a VelodyneScan, and as a PointCloud2."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import messages
from reeds_ros.sensors.velodyne_points import POINT, Sweep

VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"

# In CDR, two bytes after each packet bring the next one's stamp to a multiple of four.
_PADDED_STAMP = np.dtype([("padding", "<u2"), ("sec", "<i4"), ("nanosec", "<u4")])
_DATATYPES = {"u2": 4, "f4": 7}  # PointField's


def scan_message(frame_id: str, stamps_ns: NDArray[np.int64], packets: Sequence[bytes]) -> bytes:
    """Stamped as its first packet. Laid out by hand, since an object for each packet is slow."""
    header = messages.header_message(int(stamps_ns[0]), frame_id)
    empty = messages.serialize(messages.message_class(VELODYNE_SCAN)(header, []))
    stamps = np.zeros(len(packets), _PADDED_STAMP)
    stamps["sec"], stamps["nanosec"] = np.divmod(stamps_ns, 10**9)
    parts = [b""] * (2 * len(packets))
    parts[0::2], parts[1::2] = stamps.view(f"V{stamps.itemsize}").tolist(), packets
    count = struct.pack("<I", len(packets))
    parts[0] = empty[: -len(count)] + count + parts[0][2:]  # the first needs no padding
    return b"".join(parts)


def cloud_layout(frame_id: str, stamp_ns: int, points: int) -> Any:  # noqa: ANN401
    """A PointCloud2 of that many points of the type POINT, without its data."""
    field = messages.message_class("sensor_msgs/msg/PointField")
    return messages.message_class(POINT_CLOUD)(
        header=messages.header_message(stamp_ns, frame_id),
        height=1,
        width=points,
        fields=[
            field(name, offset, _DATATYPES[kind.str[1:]], 1)
            for name, (kind, offset, *_) in (POINT.fields or {}).items()
        ],
        is_bigendian=False,
        point_step=POINT.itemsize,
        row_step=points * POINT.itemsize,
        data=np.empty(0, np.uint8),
        is_dense=True,
    )


def cloud_message(frame_id: str, stamp_ns: int, packets: Sequence[bytes]) -> bytes:
    sweep = Sweep(packets)
    sweep.decode(points := np.empty(sweep.points, POINT))
    cloud = cloud_layout(frame_id, stamp_ns, sweep.points)
    cloud.data = points.view(np.uint8)
    return messages.serialize(cloud)
