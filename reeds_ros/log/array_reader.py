"""Reads the stream of a lidar or a radar, whichever way it is stored."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reeds_ros.log.arrays import StoredArray
from reeds_ros.log.clouds import parse_cloud, parse_packets
from reeds_ros.log.messages import POINT_CLOUD, RADAR_SCAN, RADAR_SPOKES, VELODYNE_SCAN
from reeds_ros.log.streams import Message
from reeds_ros.log.turns import add_spokes, parse_scan, turn_scan
from reeds_ros.sensors.halo_turns import RadarTurns

# What each type of stream is read as.
LAYOUT_TYPES = {
    POINT_CLOUD: POINT_CLOUD,
    VELODYNE_SCAN: POINT_CLOUD,
    RADAR_SCAN: RADAR_SCAN,
    RADAR_SPOKES: RADAR_SCAN,
}


class ArrayReader:
    """Takes one stream's messages in order. `rate_hz` is that stream's, if it is known."""

    def __init__(self, deserialize: Callable[[Message], Any], rate_hz: float | None = None) -> None:
        self._deserialize = deserialize
        self._rate_hz = rate_hz
        self._turns = RadarTurns()
        self._frame_id = ""

    def add(self, message: Message) -> list[StoredArray]:
        """One array, except for spokes: only a later datagram shows that their turn ended."""
        fields = self._deserialize(message)
        if message.type == RADAR_SPOKES:
            self._frame_id = fields.header.frame_id
            turns = add_spokes(self._turns, message, fields)
            return [turn_scan(self._frame_id, turn) for turn in turns]
        if message.type == RADAR_SCAN:
            return [parse_scan(message, fields)]
        if message.type == VELODYNE_SCAN:
            return [parse_packets(message, fields)]
        return [parse_cloud(message, fields, self._rate_hz)]

    def flush(self) -> list[StoredArray]:
        """The turn that was begun, if any."""
        return [turn_scan(self._frame_id, turn) for turn in self._turns.flush()]

    def read(self, messages: Iterable[Message]) -> Iterator[StoredArray]:
        for message in messages:
            yield from self.add(message)
        yield from self.flush()
