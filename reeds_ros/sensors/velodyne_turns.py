"""Puts a lidar's packets in order, cuts them into turns, and finds what was lost.

Packets have no counter, but they are evenly spaced on the unit's clock, and so are their azimuths.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from reeds_ros.sensors.velodyne import (
    DUAL_RETURN,
    FULL_TURN_CDEG,
    parse_packet,
    within_half_hour_us,
)

REORDER_WINDOW = 64  # packets

_NOMINAL_PERIOD_US = 166.0  # 160 to 173.3, by firmware; a third of that in dual return
_NOMINAL_DOUBT_US = 7.5
_NOMINAL_CDEG_PER_US = 0.36  # 600 rpm
_JITTER_US = 4
_DRIFT = 5e-6  # of the period, between its measurement and an outage
_MAX_TURN_US = 250_000  # 300 rpm is the slowest
_MAX_TURN_PACKETS = 5000
_MAX_LOSSES = 32  # of one turn; the last takes in any more
_MAX_DELAY_US = 500_000  # how far the times of arrival may stray from the unit's clock
_LONG_SILENCE_US = 50_000

# Time in us on the unit's clock, counted on past the hour; azimuth; arrival_ns; the bytes.
Packet = tuple[int, int, int, bytes]


@dataclass(frozen=True)
class Loss:
    """`span_us` is on the clock of the packets that follow. `turns` were lost whole."""

    span_us: tuple[int, int]
    packets: int
    turns: int
    estimated: bool


@dataclass
class Turn:
    """`losses` lie before or among its packets."""

    packets: list[Packet] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    clock_stepped: bool = False


class Turns:
    """Gives each turn to `take`. A turn ends where the azimuth passes zero."""

    def __init__(self, take: Callable[[Turn], None], reject: Callable[[str], None]) -> None:
        self.mode: int | None = None
        self.reordered = 0
        self._take = take
        self._reject = reject
        self._window: deque[Packet] = deque()
        self._turn, self._turn_before = Turn(), Turn()
        self._newest: Packet | None = None
        self._settled: Packet | None = None
        self._nominal_us = _NOMINAL_PERIOD_US
        # Over all neighbouring packets since the return mode was set, and the runs that they form.
        self._intervals = self._intervals_us = 0
        self._runs = 1
        self._cdeg_per_us = _NOMINAL_CDEG_PER_US

    @property
    def period_us(self) -> float:
        return self._intervals_us / self._intervals if self._intervals else self._nominal_us

    @property
    def rpm(self) -> float:
        return self._cdeg_per_us * 60e6 / FULL_TURN_CDEG

    def add(self, data: bytes, arrival_ns: int) -> None:
        """Raises ValueError, whose text is a fixed cause, if it is no packet of this lidar."""
        time_us, azimuth_cdeg, mode = parse_packet(data)
        newest = self._newest or (time_us - 1, azimuth_cdeg, arrival_ns, b"")
        ahead_us = within_half_hour_us(time_us - newest[0])
        packet = (newest[0] + ahead_us, azimuth_cdeg, arrival_ns, data)
        if mode != self.mode:
            self._change_mode(mode, arrival_ns)
        if not 0 < ahead_us < _MAX_DELAY_US:
            if -_MAX_DELAY_US < ahead_us <= 0 and self._is_from_before(packet, newest):
                return
            self._drain()
        self._newest = packet
        self._window.append(packet)
        if len(self._window) > REORDER_WINDOW:
            self._settle(self._window.popleft())

    def flush(self) -> None:
        """The packets have stopped. What is lost until they resume is still found."""
        self._drain()
        self._end_turn()

    def _drain(self) -> None:
        while self._window:
            self._settle(self._window.popleft())

    def _change_mode(self, mode: int, arrival_ns: int) -> None:
        self.flush()
        self.mode = mode
        nominal_us = _NOMINAL_PERIOD_US / (3 if mode == DUAL_RETURN else 1)
        if nominal_us != self._nominal_us:
            self._nominal_us, self._intervals, self._intervals_us, self._runs = nominal_us, 0, 0, 1
            # Between the two spacings, only a silence shows a loss.
            if self._settled and arrival_ns - self._settled[2] < _LONG_SILENCE_US * 1000:
                self._settled = None

    def _is_from_before(self, packet: Packet, newest: Packet) -> bool:
        """Deals with a duplicate or a straggler. False if it is the clock that has stepped back."""
        time_us, data = packet[0], packet[3]
        for known in (self._window, self._turn.packets, self._turn_before.packets):
            at = bisect_left(known, (time_us,))
            if at < len(known) and known[at][3] == data:
                self._reject("duplicate")
                return True
        if time_us == newest[0] or self._points_next(packet, newest):
            return False
        if self._settled and time_us <= self._settled[0]:
            self._reject("too late")
        else:
            self._window.insert(bisect_left(self._window, (time_us,)), packet)
            self.reordered += 1
            if len(self._window) > REORDER_WINDOW:
                self._settle(self._window.popleft())
        return True

    def _settle(self, packet: Packet) -> None:
        before, self._settled = self._settled, packet
        if before:
            interval_us = packet[0] - before[0]
            if 0.5 * self._nominal_us < interval_us < 1.5 * self._nominal_us:
                self._intervals += 1
                self._intervals_us += interval_us
                if packet[1] < before[1] - FULL_TURN_CDEG // 2:
                    self._end_turn()
            else:
                self._bridge(before, packet)
        held = self._turn.packets
        if held and (packet[0] - held[0][0] > _MAX_TURN_US or len(held) == _MAX_TURN_PACKETS):
            self._end_turn()
        self._turn.packets.append(packet)

    def _bridge(self, before: Packet, after: Packet) -> None:
        """Accounts for what lies between two packets that are not neighbours on the clock."""
        doubt_us = _NOMINAL_DOUBT_US
        if self._intervals:
            doubt_us = _JITTER_US * self._runs**0.5 / self._intervals
        self._runs += 1
        self._measure_rotation()
        period_us, span_us = self.period_us, after[0] - before[0]
        if stepped := span_us <= 0 or self._has_stepped(after, before):
            waited_us = (after[2] - before[2]) // 1000
            span_us = waited_us if waited_us > _LONG_SILENCE_US else 0
        swept_cdeg = span_us * self._cdeg_per_us - (after[1] - before[1])
        zeros_passed = round(swept_cdeg / FULL_TURN_CDEG)
        if stepped or zeros_passed > 0:
            self._end_turn()
        self._turn.clock_stepped |= stepped
        if (lost := round(span_us / period_us) - 1) > 0:
            is_exact = lost * (doubt_us + period_us * _DRIFT) < period_us / 2
            last_us = after[0] - round(period_us)
            span = (min(after[0] - round(span_us - period_us), last_us), last_us)
            self._note(Loss(span, lost, max(zeros_passed - 1, 0), stepped or not is_exact))

    def _has_stepped(self, packet: Packet, before: Packet) -> bool:
        """Whether the clock has jumped ahead between them, going by their azimuths and arrivals."""
        span_us, waited_us = packet[0] - before[0], (packet[2] - before[2]) // 1000
        if span_us > waited_us + _MAX_DELAY_US:
            return True
        turned_cdeg, expected_cdeg = packet[1] - before[1], span_us * self._cdeg_per_us
        leeway_cdeg = self._nominal_us * self._cdeg_per_us / 2 + expected_cdeg / 50
        if _angle_cdeg(turned_cdeg - expected_cdeg) < leeway_cdeg < FULL_TURN_CDEG / 4:
            return False
        is_prompt = waited_us < span_us / 2 and self._points_next(packet, before)
        return is_prompt or waited_us > span_us + _MAX_DELAY_US

    def _points_next(self, packet: Packet, before: Packet) -> bool:
        """Whether its azimuth is that of the packet after `before`."""
        step_cdeg = self._nominal_us * self._cdeg_per_us
        return _angle_cdeg(packet[1] - before[1] - step_cdeg) < step_cdeg / 2

    def _note(self, loss: Loss) -> None:
        losses = self._turn.losses
        if len(losses) == _MAX_LOSSES:
            last = losses.pop()
            loss = replace(
                last,
                span_us=(last.span_us[0], loss.span_us[1]),
                packets=last.packets + loss.packets,
                estimated=last.estimated or loss.estimated,
            )
        losses.append(loss)

    def _measure_rotation(self) -> None:
        packets = self._turn.packets
        if len(packets) > 10 and packets[-1][1] > packets[0][1]:
            first, last = packets[0], packets[-1]
            self._cdeg_per_us = (last[1] - first[1]) / (last[0] - first[0])

    def _end_turn(self) -> None:
        if self._turn.packets:
            self._measure_rotation()
            self._turn_before, self._turn = self._turn, Turn()
            self._take(self._turn_before)


def _angle_cdeg(difference_cdeg: float) -> float:
    return abs((difference_cdeg + FULL_TURN_CDEG / 2) % FULL_TURN_CDEG - FULL_TURN_CDEG / 2)
