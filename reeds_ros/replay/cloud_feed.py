"""Lends point clouds, each at the end of its sweep."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.drivers.velodyne_messages import POINT_CLOUD, cloud_layout
from reeds_ros.log import Message
from reeds_ros.log.messages import nanoseconds
from reeds_ros.replay.feed import Arrival
from reeds_ros.replay.lent_feed import LentFeed
from reeds_ros.sensors.velodyne_points import MAX_POINTS_PER_PACKET, POINT, Sweep

MAX_CLOUD_BYTES = LentFeed.slot_bytes
MAX_SWEEP_NS = 10**9

_MAX_PACKETS = MAX_CLOUD_BYTES // (MAX_POINTS_PER_PACKET * POINT.itemsize)
_FIELD_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 8: 8}
_FLOAT32 = 7


class PacketFeed(LentFeed):
    """A stream of VelodyneScan."""

    layout_type = POINT_CLOUD

    def arrive(self, message: Message) -> Arrival:
        scan = self.run.deserialize(message)
        try:
            if len(scan.packets) > _MAX_PACKETS:
                raise ValueError(f"it has over {_MAX_PACKETS} packets")
            sweep = Sweep([packet.data.tobytes() for packet in scan.packets])
        except ValueError as error:
            raise message.error(f"the scan cannot be decoded: {error}") from error
        # Other drivers stamp a scan as its last packet.
        first_ns = nanoseconds(scan.packets[0].stamp) if scan.packets else 0
        stamp_ns = first_ns or nanoseconds(scan.header.stamp)
        clock_ns = stamp_ns + sweep.duration_ns
        if not 0 <= clock_ns - message.stamp_ns <= MAX_SWEEP_NS:  # it was logged on reception
            clock_ns = message.stamp_ns
        layout = cloud_layout(scan.header.frame_id, stamp_ns, sweep.points)
        return self.lend(clock_ns, layout, layout.row_step, lambda to: sweep.decode(to.view(POINT)))


class CloudFeed(LentFeed):
    """A stream of PointCloud2."""

    layout_type = POINT_CLOUD

    def arrive(self, message: Message) -> Arrival:
        cloud = self.run.deserialize(message)
        if fault := _fault(cloud):
            raise message.error(fault)
        row_bytes = cloud.width * cloud.point_step
        rows = np.ndarray((cloud.height, row_bytes), np.uint8, cloud.data, 0, (cloud.row_step, 1))
        layout = replace(cloud, row_step=row_bytes, data=cloud.data[:0])
        clock_ns = message.stamp_ns
        # Any other log time is that of reception, after the sweep.
        if clock_ns == nanoseconds(cloud.header.stamp):
            clock_ns += self._sweep_ns(cloud, rows)
        return self.lend(
            clock_ns, layout, rows.size, lambda target: np.copyto(target.reshape(rows.shape), rows)
        )

    def _sweep_ns(self, cloud: Any, rows: NDArray[np.uint8]) -> int:  # noqa: ANN401
        """Up to the latest point's `time`, or where points have none, the stream's period."""
        rate_hz = self.run.streams[self.topic].rate_hz
        sweep_s = 1 / rate_hz if rate_hz else 0.0
        for field in cloud.fields:
            if field.name == "time" and field.datatype == _FLOAT32 and rows.size:
                times_s = np.ndarray(
                    (cloud.height, cloud.width),
                    ">f4" if cloud.is_bigendian else "<f4",
                    cloud.data,
                    field.offset,
                    (cloud.row_step, cloud.point_step),
                )
                sweep_s = float(np.fmax.reduce(times_s, axis=None, initial=0.0))
        return round(min(sweep_s * 1e9, MAX_SWEEP_NS))


def _fault(cloud: Any) -> str | None:  # noqa: ANN401
    row_bytes = cloud.width * cloud.point_step
    if cloud.row_step < row_bytes or len(cloud.data) < cloud.height * cloud.row_step:
        return f"a cloud of {cloud.width}x{cloud.height} points has only {len(cloud.data)} bytes"
    if cloud.height * row_bytes > MAX_CLOUD_BYTES:
        return f"a cloud is over the limit of {MAX_CLOUD_BYTES >> 20} MiB"
    for field in cloud.fields:
        field_bytes = _FIELD_BYTES.get(field.datatype, cloud.point_step + 1) * max(field.count, 1)
        if field.offset + field_bytes > cloud.point_step:
            return f"the field {field.name!r} has an unknown type or lies outside its point"
    return None
