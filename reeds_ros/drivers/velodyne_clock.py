"""Decides whether a lidar's own clock or the host's stamps its packets."""

from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.sensors.velodyne import Position, Pps, within_half_hour_us
from reeds_ros.sensors.velodyne_turns import Turn

_POSITION_VALID_NS = 5 * 10**9
# PPS sets only the fraction of the second, so a host that is this close confirms the rest.
_SAME_SECOND_US = 500_000
# With no word of PPS, the unit's clock is believed only while it is this close to the host's.
_AGREEMENT_US = 100_000
_SAMPLED_PACKETS = 32


class LidarClock:
    def __init__(self) -> None:
        self.position: Position | None = None
        self.state = Clock(state="no packets yet")
        self._position_ns = 0
        self._has_utc = False

    def hear(self, position: Position, arrival_ns: int) -> None:
        self.position, self._position_ns = position, arrival_ns
        self._has_utc = position.pps is Pps.LOCKED and (self._has_utc or position.has_utc)

    def utc_minus_unit_us(self, turn: Turn) -> int:
        """What to add to the times of the turn's packets. Sets `state`."""
        first = turn.packets[:_SAMPLED_PACKETS]
        # The packet that was delayed least says most about the clocks.
        host_minus_unit_us = min(arrival_ns // 1000 - time for time, _, arrival_ns, _ in first)
        behind_us = within_half_hour_us(host_minus_unit_us)
        if first[0][2] - self._position_ns > _POSITION_VALID_NS:
            self.position = None
        if turn.clock_stepped or not self.position:
            self._has_utc = bool(self.position and self.position.has_utc)

        if not self.position:
            agrees = abs(behind_us) < _AGREEMENT_US
            source, state = ClockSource.UNKNOWN if agrees else ClockSource.HOST, "PPS unknown"
        elif self.position.pps is not Pps.LOCKED:
            source, state = ClockSource.HOST, f"PPS {self.position.pps.name.lower()}"
        elif self._has_utc or abs(behind_us) < _SAME_SECOND_US:
            source, state, self._has_utc = ClockSource.GNSS, "PPS locked", True
        else:
            source, state = ClockSource.HOST, "PPS locked, but not set to UTC"
        extras = {"host_minus_unit_s": f"{behind_us / 1e6:.6f}"}
        self.state = Clock(source, source is ClockSource.GNSS, state, extras=extras)
        return host_minus_unit_us - (0 if source is ClockSource.HOST else behind_us)
