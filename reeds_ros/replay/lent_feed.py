"""What lidars and radars share: an array that is lent, and a message that describes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log.messages import nanoseconds, serialize
from reeds_ros.replay.feed import Arrival, Feed, Round
from reeds_ros.replay.seats import Input, Item


class LentFeed(Feed):
    """`layout_type` is the type of the describing message, whatever the stream's own is."""

    layout_type: str
    # Far above any sensor's, which costs nothing: a slot takes only the memory that is written.
    slot_bytes = 1 << 27

    def open_pools(self, window: int) -> None:
        self.new_pool("arrays", self.slot_bytes, window, [taker.input for taker in self.takers])

    def describe(self, each: Input) -> dict[str, object]:
        return {"role": each.role, "type": self.layout_type}

    def lend(
        self,
        clock_ns: int,
        layout: Any,  # noqa: ANN401
        size_bytes: int,
        fill: Callable[[NDArray[np.uint8]], object],
    ) -> Arrival:
        """`fill` writes the array's bytes, once for all takers and outside the scheduler's lock."""
        stamp_ns = nanoseconds(layout.header.stamp)
        described = serialize(layout)

        def plan() -> Round:
            (pool,) = self.pools
            slot = pool.take()
            target = np.ndarray(size_bytes, np.uint8, pool.memory, slot * pool.slot_bytes)
            planned = Round(clock_ns, fill=partial(fill, target), slots=[(pool, slot)])
            descriptor = DESCRIPTOR.pack(slot, len(described), size_bytes, stamp_ns, 0, 0, 0)
            item = Item(descriptor + described, stamp_ns, slot, size_bytes)
            for taker in self.live_takers():
                self.offer(planned, taker, item)
            return planned

        return Arrival(clock_ns, self.topic, plan)
