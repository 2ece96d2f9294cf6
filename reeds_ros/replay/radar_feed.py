"""Lends a radar's turns, each at its end."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from reeds_ros.drivers.halo_messages import RADAR_SCAN, scan_layout
from reeds_ros.log import Message
from reeds_ros.log.messages import nanoseconds
from reeds_ros.replay.feed import Arrival, Taker
from reeds_ros.replay.lent_feed import LentFeed
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.radar_turns import stored_turns
from reeds_ros.sensors.halo import SAMPLES_PER_SPOKE
from reeds_ros.sensors.halo_turns import MAX_TURN_NS, MAX_TURN_SPOKES, RadarTurn

_MAX_SCAN_SPOKES = 1 << 16


class ScanFeed(LentFeed):
    """A stream of RadarScan."""

    layout_type = RADAR_SCAN

    def arrive(self, message: Message) -> Arrival:
        scan = self.run.deserialize(message)
        spokes, echoes = len(scan.azimuth_rad), scan.echoes
        lengths = len(scan.time_s), len(scan.range_m), len(echoes)
        if lengths != (spokes, spokes, spokes * scan.samples_per_spoke):
            raise message.error(f"a scan's times, ranges or echoes do not fit its {spokes} spokes")
        if spokes > _MAX_SCAN_SPOKES or len(echoes) > self.slot_bytes:
            limit = f"{_MAX_SCAN_SPOKES} spokes or {self.slot_bytes >> 20} MiB"
            raise message.error(f"a scan is over the limit of {limit}")
        clock_ns = message.stamp_ns
        if clock_ns == nanoseconds(scan.header.stamp):  # any other log time is that of reception
            clock_ns += round(min(float(np.fmax.reduce(scan.time_s, initial=0)) * 1e9, MAX_TURN_NS))
        layout = replace(scan, echoes=echoes[:0])
        return self.lend(clock_ns, layout, len(echoes), lambda target: np.copyto(target, echoes))


class SpokeFeed(LentFeed):
    """A stream of RadarSpokes. Only a later datagram shows that a turn ended, so it reads ahead."""

    layout_type = RADAR_SCAN
    slot_bytes = MAX_TURN_SPOKES * SAMPLES_PER_SPOKE

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        self.most_rounds *= 255  # at worst, each spoke of a datagram is a turn
        self._frame_id = casting.frame_id(topic)
        # The last turn can start within the run's last message.
        self._end_ns = casting.end_ns + (MAX_TURN_NS if casting.end_ns == self.run.end_ns else 0)

    def arrivals(self) -> Iterator[Arrival]:
        """Of the turns that start within the span of the pass, in order of time."""
        clock_ns = self.start_ns
        for turn in stored_turns(self.run, self.topic, self.start_ns - MAX_TURN_NS):
            if turn.stamp_ns > self._end_ns:
                return
            if turn.stamp_ns >= self.start_ns:
                clock_ns = max(clock_ns, turn.stamp_ns + round(float(turn.time_s.max()) * 1e9))
                size_bytes = len(turn.time_s) * SAMPLES_PER_SPOKE
                layout = scan_layout(self._frame_id, turn)
                yield self.lend(clock_ns, layout, size_bytes, partial(_unpack, turn))


def _unpack(turn: RadarTurn, target: NDArray[np.uint8]) -> None:
    turn.echoes(target.reshape(-1, SAMPLES_PER_SPOKE))
