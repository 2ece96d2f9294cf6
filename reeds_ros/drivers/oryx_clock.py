"""Turns a camera's own time into UTC, and says how far that can be trusted."""

import math
from collections import deque
from dataclasses import dataclass

from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.sensors.timescales import TAI_MINUS_UTC_S

LOCKED_STATE = "Slave"
# Nearer than this, a wrong leap second can still be told from a host that is merely off.
_AGREEMENT_NS = 500_000_000
_STALE_NS = 2 * 10**9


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
        # A frame may be complete only some readings after it began to arrive.
        self._history = deque[tuple[int, Timescale]](maxlen=32)

    @property
    def latest(self) -> Timescale | None:
        return self._history[-1][1] if self._history else None

    def update(self, host_ns: int, state: str, ahead_ns: tuple[int, int], host: Clock) -> None:
        self._history.append((host_ns, _timescale(state, ahead_ns, host, self.latest)))

    def read_since(self, host_ns: int) -> bool:
        return bool(self._history) and self._history[-1][0] >= host_ns

    def at(self, arrival_ns: int, camera_ns: int) -> Timescale | None:
        """For a frame: locked only if the readings on both sides of it were."""
        near: list[Timescale] = []
        for host_ns, timescale in reversed(self._history):
            if host_ns < arrival_ns:
                if not near and arrival_ns - host_ns > _STALE_NS:
                    return _unlocked(timescale, "Silent")
                near.append(timescale)
                break
            near = [timescale]
        if not near:
            return None
        # The camera's clock may have stepped, on either side of the frame.
        fitting = min(near, key=lambda each: abs(camera_ns - each.ahead_ns - arrival_ns))
        states = [each.clock.state for each in near if not each.clock.locked]
        return _unlocked(fitting, states[0]) if states else fitting


def _timescale(
    state: str, ahead_ns: tuple[int, int], host: Clock, last: Timescale | None
) -> Timescale:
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
                return Timescale(scale_s * 10**9, clock)
        state = f"{state}, but {low_ns / 1e9:+.1f} s from this host"
    if last and low_ns <= last.ahead_ns <= high_ns:
        # Nothing speaks against the old offset. Keeping it adds no jitter, and keeps the stamps of
        # cameras that have just lost PTP together.
        return _unlocked(last, state)
    nearest_ns = min(max(last.ahead_ns, low_ns), high_ns) if last else low_ns
    return Timescale(nearest_ns, Clock(ClockSource.HOST, False, state))


def _unlocked(timescale: Timescale, state: str) -> Timescale:
    return Timescale(timescale.ahead_ns, Clock(timescale.clock.source, False, state))
