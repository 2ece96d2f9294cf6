"""Finds each frame's share of time ahead of reading it, so that rates hold no frame back."""

from collections.abc import Iterator

from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.timing import Timing
from reeds_ros.presets.ticks import Reach

# How far before the start to look for a neighbour. Any longer gap holds a tick of any usual rate.
LOOK_BACK_NS = 10 * 10**9


class _Neighbours:
    """A window of three stamps that moves forward along one stream."""

    def __init__(self, stamps_ns: Iterator[int], period_ns: int) -> None:
        self._stamps_ns = stamps_ns
        self._period_ns = period_ns
        self.stamp_ns = next(stamps_ns, 0)
        self._previous_ns = self.stamp_ns - period_ns
        self._next_ns = next(stamps_ns, None)

    def move_near(self, stamp_ns: int) -> Reach:
        while self._next_ns is not None and self.stamp_ns + self._next_ns <= 2 * stamp_ns:
            self._previous_ns, self.stamp_ns = self.stamp_ns, self._next_ns
            self._next_ns = next(self._stamps_ns, None)
        next_ns = self.stamp_ns + self._period_ns if self._next_ns is None else self._next_ns
        return Reach.between(self._previous_ns, self.stamp_ns, next_ns)


class Reaches:
    """Cameras that fire together differ a little in their mid-exposure stamps. So that a rate
    takes them together, a frame uses the reach of its partner in the run's first such camera."""

    def __init__(self, timing: Timing, topic: str, start_ns: int) -> None:
        rate_hz = timing.rate_hz(topic) or 1.0
        self._period_ns = round(1e9 / rate_hz)
        earlier = sorted(
            stream.topic
            for stream in timing.run.streams.values()
            if stream.topic < topic
            and stream.type in FRAME_TYPES
            and abs((timing.rate_hz(stream.topic) or 0) - rate_hz) < 0.01 * rate_hz
        )
        *self._partners, self._own = (
            _Neighbours(timing.stamps_ns(each, max(0, start_ns - LOOK_BACK_NS)), self._period_ns)
            for each in (*earlier, topic)
        )

    def of(self, stamp_ns: int) -> Reach:
        """Call in order of time."""
        for partner in self._partners:
            reach = partner.move_near(stamp_ns)
            if abs(partner.stamp_ns - stamp_ns) < self._period_ns // 4:
                return reach
        return self._own.move_near(stamp_ns)
