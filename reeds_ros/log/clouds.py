"""Turns a lidar's messages into points, whether they hold packets or a cloud."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import messages
from reeds_ros.log.arrays import MAX_ARRAY_BYTES, StoredArray
from reeds_ros.log.messages import nanoseconds
from reeds_ros.log.streams import Message
from reeds_ros.sensors.point_fields import FIELD_TYPES
from reeds_ros.sensors.velodyne_points import MAX_POINTS_PER_PACKET, POINT, Sweep

MAX_SWEEP_NS = 10**9

_MAX_PACKETS = MAX_ARRAY_BYTES // (MAX_POINTS_PER_PACKET * POINT.itemsize)
_DATATYPES = {name: number for number, name in FIELD_TYPES.items()}


def cloud_message(stamp_ns: int, frame_id: str, points: NDArray[np.void]) -> Any:  # noqa: ANN401
    """A dense PointCloud2 of one row. `points` is contiguous, with little-endian fields."""
    field = messages.message_class("sensor_msgs/msg/PointField")
    return messages.message_class(messages.POINT_CLOUD)(
        header=messages.header_message(stamp_ns, frame_id),
        height=1,
        width=len(points),
        fields=[
            field(name, offset, _DATATYPES[kind.str[1:]], 1)
            for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
        ],
        is_bigendian=False,
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=points.view(np.uint8),
        is_dense=True,
    )


def packets_cloud(frame_id: str, stamp_ns: int, sweep: Sweep) -> StoredArray:
    layout = cloud_message(stamp_ns, frame_id, np.empty(0, POINT))
    layout.width, layout.row_step = sweep.points, sweep.points * POINT.itemsize
    end_ns = stamp_ns + sweep.duration_ns
    return StoredArray(end_ns, layout, layout.row_step, lambda to: sweep.decode(to.view(POINT)))


def parse_packets(message: Message, scan: Any) -> StoredArray:  # noqa: ANN401
    """`scan` holds the fields of a VelodyneScan. Raises DataError."""
    try:
        if len(scan.packets) > _MAX_PACKETS:
            raise ValueError(f"it has over {_MAX_PACKETS} packets")
        sweep = Sweep([packet.data.tobytes() for packet in scan.packets])
    except ValueError as error:
        raise message.error(f"the scan cannot be decoded: {error}") from error
    # Other drivers stamp a scan as its last packet.
    first_ns = nanoseconds(scan.packets[0].stamp) if scan.packets else 0
    cloud = packets_cloud(scan.header.frame_id, first_ns or nanoseconds(scan.header.stamp), sweep)
    if not 0 <= cloud.end_ns - message.stamp_ns <= MAX_SWEEP_NS:  # it was logged on reception
        return replace(cloud, end_ns=message.stamp_ns)
    return cloud


def parse_cloud(message: Message, cloud: Any, rate_hz: float | None) -> StoredArray:  # noqa: ANN401
    """`cloud` holds the fields of a PointCloud2; `rate_hz` is its stream's. Raises DataError."""
    cloud = _tidied(cloud)
    if fault := _fault(cloud):
        raise message.error(fault)
    row_bytes = cloud.width * cloud.point_step
    rows = np.ndarray((cloud.height, row_bytes), np.uint8, cloud.data, 0, (cloud.row_step, 1))
    layout = replace(cloud, row_step=row_bytes, data=cloud.data[:0])
    end_ns = message.stamp_ns
    # Any other log time is that of reception, after the sweep.
    if end_ns == nanoseconds(cloud.header.stamp):
        end_ns += _sweep_ns(cloud, rows, rate_hz)
    return StoredArray(
        end_ns, layout, rows.size, lambda to: np.copyto(to.reshape(rows.shape), rows)
    )


def _tidied(cloud: Any) -> Any:  # noqa: ANN401
    """Without PCL's padding fields and counts of 0, which NumPy and sensor_msgs_py refuse."""
    fields = [replace(f, count=f.count or 1) for f in cloud.fields if f.name not in ("", "_")]
    if not (cloud.point_step or cloud.width * cloud.height):  # an empty one may leave it unset
        cloud = replace(cloud, point_step=max(map(_end_of, fields), default=0))
    row_bytes = cloud.width * cloud.point_step
    # Filters often leave `row_step` as it was, or 0. It has no choice if the points fill the data.
    row_step = row_bytes if len(cloud.data) == cloud.height * row_bytes else cloud.row_step
    return replace(cloud, fields=fields, row_step=row_step)


def _end_of(field: Any) -> int:  # noqa: ANN401
    """In bytes from the start of its point."""
    return int(
        field.offset + np.dtype(FIELD_TYPES.get(field.datatype, "u1")).itemsize * field.count
    )


def _sweep_ns(cloud: Any, rows: NDArray[np.uint8], rate_hz: float | None) -> int:  # noqa: ANN401
    """Up to the latest point's `time`, or where points have none, the stream's period."""
    sweep_s = 1 / rate_hz if rate_hz else 0.0
    for field in cloud.fields:
        if field.name == "time" and field.datatype == _DATATYPES["f4"] and rows.size:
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
    if cloud.height * row_bytes > MAX_ARRAY_BYTES:
        return f"a cloud is over the limit of {MAX_ARRAY_BYTES >> 20} MiB"
    if len({field.name for field in cloud.fields}) < len(cloud.fields):
        return "two of a cloud's fields have the same name"
    if not cloud.point_step and cloud.width * cloud.height:
        return "a cloud's points have no bytes"
    for field in cloud.fields:
        if field.datatype not in FIELD_TYPES or _end_of(field) > cloud.point_step:
            return f"the field {field.name!r} has an unknown type or lies outside its point"
    return None
