"""A lidar's turn as a VelodyneScan, and as a PointCloud2."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import messages
from reeds_ros.sensors.velodyne import PACKET_BYTES
from reeds_ros.sensors.velodyne_points import POINT, Sweep

VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"

# In CDR each packet starts on a multiple of four bytes, and nothing follows the last.
_PADDING_BYTES = 2
_CDR_PACKET = np.dtype(
    [("sec", "<i4"), ("nanosec", "<u4"), ("data", f"S{PACKET_BYTES + _PADDING_BYTES}")]
)
_DATATYPES = {"u2": 4, "f4": 7}  # PointField's


def scan_message(frame_id: str, stamps_ns: NDArray[np.int64], packets: Sequence[bytes]) -> bytes:
    """Stamped as its first packet. Laid out by hand, since an object for each packet is slow."""
    header = messages.header_message(int(stamps_ns[0]), frame_id)
    empty = messages.serialize(messages.message_class(VELODYNE_SCAN)(header, []))
    rows = np.empty(len(packets), _CDR_PACKET)
    rows["sec"], rows["nanosec"] = np.divmod(stamps_ns, 10**9)
    rows["data"] = packets
    count = struct.pack("<I", len(packets))
    return b"".join((empty[: -len(count)], count, rows.view(np.uint8)[:-_PADDING_BYTES].data))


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
