"""Decides what to tell a radar, which other displays may be steering too.

No command is acknowledged, so each is repeated until a report shows it. After that the radar is
left to whoever changes it next.
"""

from reeds_ros.sensors import halo
from reeds_ros.sensors.halo import State

_KEEP_ALIVE_S = 1.0
_TICKS_PER_REQUEST = 4
_RANGE_TRIES = 3


class Control:
    def __init__(self, *, transmit: bool, range_m: float | None) -> None:
        self._wants_transmit = transmit
        self._wanted_range_m = range_m
        self._range_tries = _RANGE_TRIES if range_m else 0
        self._range_m: float | None = None
        self._state: int | None = None
        self._started = False  # by this driver
        self._ticks = 0
        self._tick_s = self._transmit_s = 0.0

    def hear_state(self, state: int) -> None:
        self._state = state
        if state in (State.TRANSMIT, State.SPINNING_UP):
            self._wants_transmit = False
        elif not self._wants_transmit:
            self._started = False

    def hear_range(self, range_m: float) -> None:
        # Any change ends the tries: the radar has rounded the range, or a display has set its own.
        if range_m == self._wanted_range_m or self._range_m not in (None, range_m):
            self._range_tries = 0
        self._range_m = range_m

    def due(self, now_s: float) -> list[bytes]:
        commands = []
        if now_s >= self._tick_s:
            commands.append(halo.KEEP_ALIVE)
            if self._ticks % _TICKS_PER_REQUEST == 0:
                commands += halo.REPORT_REQUESTS
            if self._wanted_range_m and self._range_tries:
                commands.append(halo.range_command(self._wanted_range_m))
                self._range_tries -= 1
            self._ticks, self._tick_s = self._ticks + 1, now_s + _KEEP_ALIVE_S
        if self._wants_transmit and self._state == State.STANDBY and now_s >= self._transmit_s:
            commands += halo.TRANSMIT
            # The next try waits for a newer report, which may show that this one was enough.
            self._started, self._state, self._transmit_s = True, None, now_s + _KEEP_ALIVE_S
        return commands

    def leave(self) -> list[bytes]:
        """The last commands on a link. On the next, a transmission of ours is started again."""
        self._wants_transmit |= self._started
        self._state, self._ticks, self._tick_s = None, 0, 0.0
        return list(halo.STANDBY) if self._started else []
