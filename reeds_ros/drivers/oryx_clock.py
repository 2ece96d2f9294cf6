"""Turns a camera's own time into UTC, and says how far that can be trusted."""

import math
from dataclasses import dataclass

from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.sensors.timescales import TAI_MINUS_UTC_S

LOCKED_STATE = "Slave"
# Nearer than this, a wrong leap second can still be told from a host that is merely off.
_AGREEMENT_NS = 500_000_000


@dataclass(frozen=True)
class Reading:
    """What the camera said at `host_ns`. Its clock minus the host's lay within `ahead_ns`."""

    host_ns: int
    state: str
    ahead_ns: tuple[int, int] | None


@dataclass(frozen=True)
class Timescale:
    """UTC is the camera's time less `ahead_ns`."""

    ahead_ns: int
    clock: Clock


class CameraClock:
    """Follows PTP while the camera does and the host agrees, and the host's clock otherwise."""

    def __init__(self) -> None:
        self._last: Timescale | None = None

    def update(self, state: str, ahead_ns: tuple[int, int], host: Clock) -> Timescale:
        low_ns, high_ns = ahead_ns
        if state == LOCKED_STATE:
            stated_s = host.ptp_minus_utc_s
            for scale_s in (0, TAI_MINUS_UTC_S) if stated_s is None else (stated_s,):
                if low_ns - _AGREEMENT_NS < scale_s * 10**9 < high_ns + _AGREEMENT_NS:
                    extras = {
                        "ptp_minus_utc_s": str(scale_s),
                        "scale_from": "host clock" if stated_s is None else "PTP master",
                    }
                    clock = Clock(ClockSource.PTP, True, state, math.nan, scale_s, extras)
                    self._last = Timescale(scale_s * 10**9, clock)
                    return self._last
            state = f"{state}, but {low_ns / 1e9:+.1f} s from this host"
        last = self._last
        if last and low_ns <= last.ahead_ns <= high_ns:
            # Nothing speaks against the old offset. Keeping it adds no jitter, and keeps the
            # stamps of cameras that have just lost PTP together.
            self._last = Timescale(last.ahead_ns, Clock(last.clock.source, False, state))
        else:
            nearest_ns = min(max(last.ahead_ns, low_ns), high_ns) if last else low_ns
            self._last = Timescale(nearest_ns, Clock(ClockSource.HOST, False, state))
        return self._last


def between(before: Timescale, after: Timescale, camera_ahead_of_arrival_ns: int) -> Timescale:
    """For a frame between two readings: locked only if both were."""
    if before == after:
        return after
    # The camera's clock may have stepped, on either side of the frame.
    nearer = min(after, before, key=lambda each: abs(each.ahead_ns - camera_ahead_of_arrival_ns))
    unlocked = [each.clock for each in (after, before) if not each.clock.locked]
    if not unlocked:
        return nearer
    return Timescale(nearer.ahead_ns, Clock(nearer.clock.source, False, unlocked[0].state))
