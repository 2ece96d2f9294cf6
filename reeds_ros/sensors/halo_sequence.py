"""Puts a radar's datagrams in order, times their spokes, and finds what was lost."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from reeds_ros.sensors.halo import (
    COUNTER_WRAP,
    SPOKES_PER_DATAGRAM,
    SPOKES_PER_TURN,
    Spokes,
    parse_spokes,
)

_HOLD_NS = 150_000_000  # how long a datagram waits for one that should have come before it
_MAX_HELD = 4
_RECENT_NS = 10**9  # the counter cannot get near its wrap in this time
_MAX_BEHIND = 1024  # spokes
_MAX_EXACT_NS = 60 * 10**9  # beyond this, the antenna's speed may have drifted by a wrap
_MEASURED_DATAGRAMS = 64
_SLOWEST_NS, _NOMINAL_NS, _FASTEST_NS = (60e9 / rpm / SPOKES_PER_TURN for rpm in (8, 24, 80))


@dataclass(frozen=True)
class Loss:
    span_ns: tuple[int, int]
    datagrams: int
    estimated: bool


@dataclass(frozen=True)
class Timed:
    """`stamp_ns` is that of the first spoke. `loss` lies just before it."""

    data: bytes
    spokes: Spokes
    stamp_ns: int
    spoke_period_ns: float
    loss: Loss | None


class SpokeSequence:
    def __init__(self, take: Callable[[Timed], None], reject: Callable[[str], None]) -> None:
        self._take = take
        self._reject = reject
        self._expected: int | None = None
        self._held: list[tuple[bytes, Spokes]] = []
        # Of those held. The earliest goes to the first in order, whichever datagram it came with.
        self._arrivals_ns: deque[int] = deque()
        self._recent: deque[bytes] = deque(maxlen=_MAX_BEHIND // SPOKES_PER_DATAGRAM)
        # When each of the latest datagrams came, and the spokes sent up to its end.
        self._marks: deque[tuple[int, int]] = deque(maxlen=_MEASURED_DATAGRAMS)
        self._period_ns = _NOMINAL_NS

    @property
    def rpm(self) -> float:
        return 60e9 / (self._period_ns * SPOKES_PER_TURN)

    def add(self, data: bytes, arrival_ns: int) -> None:
        """Raises ValueError, whose text is a fixed cause."""
        spokes = parse_spokes(data)
        self.advance(arrival_ns)
        is_soon = bool(self._marks) and abs(arrival_ns - self._marks[-1][0]) < _RECENT_NS
        if any(data == held for held, _ in self._held):
            self._reject("duplicate")
        elif is_soon and self._ahead(spokes) >= COUNTER_WRAP - _MAX_BEHIND:
            self._reject("duplicate" if data in self._recent else "too late")
        else:
            self._held.append((data, spokes))
            self._held.sort(key=lambda each: self._ahead(each[1]))
            self._arrivals_ns.append(arrival_ns)
            self.advance(arrival_ns)
            if not is_soon:  # the counter no longer tells what is ahead from what is behind
                self.flush()

    def advance(self, now_ns: int) -> None:
        """Gives up waiting for what should have come by now."""
        while self._held and (
            not self._ahead(self._held[0][1])
            or len(self._held) > _MAX_HELD
            or abs(now_ns - self._arrivals_ns[0]) > _HOLD_NS
        ):
            self._release()

    def flush(self) -> None:
        while self._held:
            self._release()

    def restart(self) -> None:
        """The radar has stopped transmitting, so the silence that follows is no loss."""
        self.flush()
        self._expected = None
        self._marks.clear()

    def _ahead(self, spokes: Spokes) -> int:
        return 0 if self._expected is None else (spokes.counter - self._expected) % COUNTER_WRAP

    def _release(self) -> None:
        (data, spokes), arrival_ns = self._held.pop(0), self._arrivals_ns.popleft()
        before_ns, sent = self._marks[-1] if self._marks else (arrival_ns, 0)
        waited_ns = arrival_ns - before_ns
        lost, is_exact = self._lost_spokes(spokes, waited_ns)
        if not is_exact or not 0 <= waited_ns < (lost + spokes.count) * _SLOWEST_NS + _RECENT_NS:
            self._marks.clear()
        self._marks.append((arrival_ns, sent + lost + spokes.count))
        (first_ns, first), (last_ns, last) = self._marks[0], self._marks[-1]
        if last > first:
            measured_ns = (last_ns - first_ns) / (last - first)
            self._period_ns = min(max(measured_ns, _FASTEST_NS), _SLOWEST_NS)
        # The last spoke is taken as it arrives, and none before those of the datagram before.
        period_ns = self._period_ns
        if waited_ns > 0:
            period_ns = min(period_ns, waited_ns / (lost + spokes.count))
        stamp_ns = arrival_ns - round(period_ns * (spokes.count - 1))
        loss = None
        if datagrams := math.ceil(lost / SPOKES_PER_DATAGRAM):
            last_lost_ns = stamp_ns - round(period_ns * min(lost, SPOKES_PER_DATAGRAM))
            first_lost_ns = min(before_ns + round(period_ns), last_lost_ns)
            loss = Loss((first_lost_ns, last_lost_ns), datagrams, not is_exact)
        self._expected = (spokes.counter + spokes.count) % COUNTER_WRAP
        self._recent.append(data)
        self._take(Timed(data, spokes, stamp_ns, period_ns, loss))

    def _lost_spokes(self, spokes: Spokes, waited_ns: int) -> tuple[int, bool]:
        """The counter gives the number but for its wraps, which only time can tell."""
        counted, timed = self._ahead(spokes), waited_ns / self._period_ns - spokes.count
        lost = counted + max(round((timed - counted) / COUNTER_WRAP), 0) * COUNTER_WRAP
        agrees = abs(lost - timed) < timed / 20 + 4 * SPOKES_PER_DATAGRAM
        if not counted and not agrees:  # a pause that ends on the very next spoke
            return 0, True
        if counted % SPOKES_PER_DATAGRAM:  # the counter has started again
            return max(round(timed / SPOKES_PER_DATAGRAM), 0) * SPOKES_PER_DATAGRAM, False
        return lost, lost == counted or (agrees and waited_ns < _MAX_EXACT_NS)
