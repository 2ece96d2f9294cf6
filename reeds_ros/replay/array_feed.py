"""Lends a lidar's sweeps and a radar's turns, each at its end."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reeds_ros.lending.pool import Pool
from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log import Message
from reeds_ros.log.array_reader import LAYOUT_TYPES, ArrayReader
from reeds_ros.log.arrays import MAX_ARRAY_BYTES, StoredArray
from reeds_ros.log.messages import serialize
from reeds_ros.replay.feed import Arrival, Feed, Round, Taker
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.seats import Input, Item
from reeds_ros.sensors.halo import SAMPLES_PER_SPOKE
from reeds_ros.sensors.halo_turns import MAX_TURN_NS, MAX_TURN_SPOKES


def array_item(array: StoredArray, slot: int) -> Item:
    described = serialize(array.layout)
    descriptor = DESCRIPTOR.pack(slot, len(described), array.size_bytes, array.stamp_ns, 0, 0, 0)
    return Item(descriptor + described, array.stamp_ns, slot, array.size_bytes)


class ArrayFeed(Feed):
    """A stream with one array in each message."""

    # Far above any sensor's, which costs nothing: a slot takes only the memory that is written.
    slot_bytes = MAX_ARRAY_BYTES

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        self._reader = ArrayReader(self.run.deserialize, self.run.streams[topic].rate_hz)

    def open_pools(self, window: int) -> None:
        make = partial(Pool, f"{self.topic} arrays", self.slot_bytes)
        self._pool = self.new_pool(make, window, [taker.input for taker in self.takers])

    def describe(self, each: Input) -> dict[str, object]:
        return {"role": each.role, "type": LAYOUT_TYPES[self.run.streams[self.topic].type]}

    def arrive(self, message: Message) -> Arrival:
        (array,) = self._reader.add(message)
        return self.lend(array.end_ns, array)

    def lend(self, clock_ns: int, array: StoredArray) -> Arrival:
        def plan() -> Round:
            slot = (pool := self._pool).take()
            target = np.ndarray(array.size_bytes, np.uint8, pool.memory, slot * pool.slot_bytes)
            planned = Round(clock_ns, fill=partial(array.fill, target), slots=[(pool, slot)])
            item = array_item(array, slot)
            for taker in self.live_takers():
                self.offer(planned, taker, item)
            return planned

        return Arrival(clock_ns, self.topic, plan)


class SpokeFeed(ArrayFeed):
    """A stream of RadarSpokes. Only a later datagram shows that a turn ended, so it reads ahead."""

    slot_bytes = MAX_TURN_SPOKES * SAMPLES_PER_SPOKE

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        self.read_from_ns = self.start_ns - MAX_TURN_NS
        self.most_rounds *= 255  # at worst, each spoke of a datagram is a turn
        # The last turn can start within the run's last message.
        self._end_ns = casting.end_ns + (MAX_TURN_NS if casting.end_ns == self.run.end_ns else 0)

    def arrivals(self) -> Iterator[Arrival]:
        return (self.lend(clock_ns, turn) for clock_ns, turn in self.turns())

    def turns(self) -> Iterator[tuple[int, StoredArray]]:
        """Those that start within the span of the pass, in order, each with when it is due."""
        clock_ns = self.start_ns
        for turn in self._reader.read(self.run.messages([self.topic], self.read_from_ns)):
            if turn.stamp_ns > self._end_ns:
                return
            if turn.stamp_ns >= self.start_ns:
                clock_ns = max(clock_ns, turn.end_ns)
                yield clock_ns, turn
