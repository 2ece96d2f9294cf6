"""A lidar's turn as a VelodyneScan, and as a PointCloud2."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import messages
from reeds_ros.log.clouds import packets_cloud
from reeds_ros.log.messages import VELODYNE_SCAN
from reeds_ros.sensors.velodyne_points import Sweep

# In CDR, two bytes after each packet bring the next one's stamp to a multiple of four.
_PADDED_STAMP = np.dtype([("padding", "<u2"), ("sec", "<i4"), ("nanosec", "<u4")])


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


def cloud_message(frame_id: str, stamp_ns: int, packets: Sequence[bytes]) -> bytes:
    return messages.serialize(packets_cloud(frame_id, stamp_ns, Sweep(packets)).message())
