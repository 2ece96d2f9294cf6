"""When a run's messages were acquired. A plain bag's log times say when they were received."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, takewhile

import numpy as np

from reeds_ros.log.array_reader import ArrayReader
from reeds_ros.log.messages import COMPRESSED_VIDEO, RADAR_SPOKES, nanoseconds
from reeds_ros.log.run import Run
from reeds_ros.log.streams import sampled_rate_hz

_SAMPLED_MESSAGES = 100
_SAMPLED_TURNS = 4
_MAX_LEAP_NS = 10 * 10**9  # more than a queue on the way to a recorder would explain


class Timing:
    """Goes by the indexes where they hold the header stamps, and otherwise reads the headers."""

    def __init__(self, run: Run, *, trusts_headers: bool = True) -> None:
        self.run = run
        self._trusts_headers = trusts_headers
        self._header_rate_hz = cache(self._measure_header_rate_hz)
        self._turn_rate_hz = cache(self._measure_turn_rate_hz)

    def goes_by_headers(self, topic: str) -> bool:
        return self._header_rate_hz(topic) is not None

    def rate_hz(self, topic: str) -> float | None:
        """Of what is delivered, which for a radar's spokes is turns."""
        if self.run.streams[topic].type == RADAR_SPOKES:
            return self._turn_rate_hz(topic)
        return self._header_rate_hz(topic) or self.run.streams[topic].rate_hz

    def period_ns(self, topic: str) -> int | None:
        return round(1e9 / rate_hz) if (rate_hz := self.rate_hz(topic)) else None

    def stamps_ns(self, topic: str, from_log_time_ns: int) -> Iterator[int]:
        read = self._header_stamps_ns if self.goes_by_headers(topic) else self.run.stamps
        return read(topic, from_log_time_ns)

    def first_jump_ns(self, topic: str, start_ns: int, end_ns: int) -> int | None:
        """The log time at which the headers step back, or leap ahead of the log times."""
        if not self.goes_by_headers(topic):
            return None
        logged_ns = takewhile(lambda at_ns: at_ns <= end_ns, self.run.stamps(topic, start_ns))
        times_ns = zip(logged_ns, self._header_stamps_ns(topic, start_ns), strict=False)
        for (was_at_ns, was_stamp_ns), (at_ns, stamp_ns) in pairwise(times_ns):
            if not 0 <= stamp_ns - was_stamp_ns <= at_ns - was_at_ns + _MAX_LEAP_NS:
                return at_ns
        return None

    def _header_stamps_ns(self, topic: str, from_log_time_ns: int) -> Iterator[int]:
        for message in self.run.messages([topic], from_log_time_ns):
            fields = self.run.deserialize(message)
            is_video = message.type == COMPRESSED_VIDEO  # which has a stamp, but no header
            if not (is_video or hasattr(fields, "header")):  # as a gap or a plain text
                return
            yield nanoseconds(fields.timestamp if is_video else fields.header.stamp)

    def _measure_header_rate_hz(self, topic: str) -> float | None:
        """None if the headers repeat the log times, or say nothing because they never change."""
        if not self._trusts_headers:
            return None
        if next(self._header_stamps_ns(topic, 0), None) == self.run.streams[topic].start_ns:
            return None
        return sampled_rate_hz(islice(self._header_stamps_ns(topic, 0), _SAMPLED_MESSAGES))

    def _measure_turn_rate_hz(self, topic: str) -> float | None:
        """Over the first few turns, whole or not."""
        turns = ArrayReader(self.run.deserialize).read(self.run.messages([topic]))
        scans = [turn.layout for turn in islice(turns, _SAMPLED_TURNS)]
        swept_rad = sum(float((-np.diff(scan.azimuth_rad) % math.tau).sum()) for scan in scans)
        swept_s = sum(float(scan.time_s[-1]) for scan in scans)
        return swept_rad / math.tau / swept_s if swept_rad and swept_s > 0 else None
