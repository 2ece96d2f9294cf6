"""Lends point clouds, each at the end of its sweep."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log import Message
from reeds_ros.log.messages import nanoseconds, serialize
from reeds_ros.replay.feed import Arrival, Feed, Round
from reeds_ros.replay.seats import Item

# Far above any lidar's sweep, which costs nothing: a slot takes only the memory that is written.
MAX_CLOUD_BYTES = 1 << 27
MAX_SWEEP_NS = 10**9

_FIELD_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 8: 8}
_FLOAT32 = 7


class CloudFeed(Feed):
    def open_pools(self, window: int) -> None:
        self.new_pool("points", MAX_CLOUD_BYTES, window, [taker.input for taker in self.takers])

    def arrive(self, message: Message) -> Arrival:
        cloud = self.run.deserialize(message)
        if fault := _fault(cloud):
            raise message.error(fault)
        row_bytes = cloud.width * cloud.point_step
        rows = np.ndarray((cloud.height, row_bytes), np.uint8, cloud.data, 0, (cloud.row_step, 1))
        layout = serialize(replace(cloud, row_step=row_bytes, data=cloud.data[:0]))
        stamp_ns = nanoseconds(cloud.header.stamp)
        clock_ns = message.stamp_ns
        if clock_ns == stamp_ns:  # any other log time is that of reception, after the sweep
            clock_ns += self._sweep_ns(cloud, rows)

        def plan() -> Round:
            (pool,) = self.pools
            slot = pool.take()
            target = np.ndarray(rows.shape, np.uint8, pool.memory, slot * pool.slot_bytes)
            planned = Round(clock_ns, fill=lambda: np.copyto(target, rows), slots=[(pool, slot)])
            descriptor = DESCRIPTOR.pack(slot, len(layout), rows.size, stamp_ns, 0, 0, 0) + layout
            for taker in self.live_takers():
                self.offer(planned, taker, Item(descriptor, stamp_ns, slot, rows.size))
            return planned

        return Arrival(clock_ns, self.topic, plan)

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
