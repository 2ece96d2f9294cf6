"""Plays one device in real time."""

import math
import select
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from reeds_ros.simulation.camera import Film, Frame
from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.live.ports import Port

# What would come later than this is skipped, so that a slow machine stays in real time.
LATE_NS = 500_000_000
_NAP_NS = (2_000_000, 20_000_000)


@dataclass
class Tally:
    """Counts messages, which are writes, datagrams or frames.

    `unheard` ones were due while it was plain that nobody read. `skipped_s` is the time for which
    none were made, for lack of CPU.
    """

    sent: int = 0
    unheard: int = 0
    skipped_s: float = 0.0

    def count(self, *, taken: bool) -> None:
        self.sent += taken
        self.unheard += not taken


@dataclass(frozen=True)
class Showtime:
    """Times are the voyage's, which count from `start_ns` in UTC."""

    start_ns: int
    begin_ns: int
    end_ns: float

    def now_ns(self) -> int:
        return time.time_ns() - self.start_ns


def play_instrument(instrument: Instrument, port: Port, show: Showtime, stop: int) -> Tally:
    """Until the end, or until the descriptor `stop` is ready."""
    tally, tick_ns = Tally(), instrument.tick_ns
    pending = deque[Sent]()
    index, done_ns = show.begin_ns // tick_ns, show.begin_ns - 1
    while pending or index * tick_ns < show.end_ns or show.now_ns() < show.end_ns:
        now_ns, state = show.now_ns(), instrument.state
        for data in port.receive():
            for answer in instrument.hear(data, now_ns):
                tally.count(taken=port.send(answer))
        if instrument.state != state:
            pending.clear()
            index, done_ns = min(index, now_ns // tick_ns), max(done_ns, now_ns)
        while pending and pending[0].time_ns <= now_ns:
            tally.count(taken=port.send(pending.popleft()))
        if not pending and index * tick_ns < min(now_ns + tick_ns, show.end_ns):
            if (behind := min(now_ns - LATE_NS, show.end_ns + tick_ns - 1) // tick_ns - index) > 0:
                tally.skipped_s += behind * tick_ns / 1e9
                index += int(behind)
                continue
            pending += (s for s in instrument.tick(index) if done_ns < s.time_ns < show.end_ns)
            index += 1
        wait_ns = (pending[0].time_ns if pending else (index - 1) * tick_ns) - show.now_ns()
        nap_s = min(max(wait_ns, _NAP_NS[0]), _NAP_NS[1]) / 1e9 if wait_ns > 0 else 0
        if stop in select.select([stop, *port.descriptors()], [], [], nap_s)[0]:
            break
    return tally


def play_film(
    film: Film, send: Callable[[Frame], bool], show: Showtime, stopped: Callable[[float], bool]
) -> Tally:
    """Each frame is drawn before its time. `stopped` waits for so many seconds at most."""
    tally, viewpoint = Tally(), film.viewpoint
    index = math.ceil(show.begin_ns * viewpoint.rate_hz / 1e9)
    while (time_ns := viewpoint.time_ns(index)) < show.end_ns:
        if show.now_ns() > time_ns + LATE_NS:
            tally.skipped_s += 1 / viewpoint.rate_hz
        else:
            frame = film.take(index)
            if stopped(max((time_ns - show.now_ns()) / 1e9 + viewpoint.exposure_s / 2, 0)):
                break
            tally.count(taken=send(frame))
        index += 1
    return tally
