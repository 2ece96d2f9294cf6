"""Plays one device in real time."""

import itertools
import math
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from reeds_ros.simulation.camera import Film, Frame
from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.ports import Port
from reeds_ros.simulation.live.rtsp_camera import RtspCamera

# What would come later than this is skipped, so that a slow machine stays in real time.
LATE_NS = 500_000_000
_SHORTEST_NAP_NS, _LONGEST_NAP_NS = 4_000_000, 20_000_000


@dataclass
class Tally:
    """Counts messages, which are writes, datagrams or frames.

    Those `dropped` found their reader too slow, or just gone. None are made for `idle_s`, while
    there is no reader, nor for `skipped_s`, for lack of CPU.
    """

    sent: int = 0
    dropped: int = 0
    idle_s: float = 0.0
    skipped_s: float = 0.0

    def count(self, *, taken: bool) -> None:
        self.sent += taken
        self.dropped += not taken


@dataclass(frozen=True)
class Showtime:
    """Times are the voyage's, which count from `start_ns` in UTC."""

    start_ns: int
    begin_ns: int
    end_ns: float

    def now_ns(self) -> int:
        return time.time_ns() - self.start_ns


class InstrumentPlayer:
    """Makes each tick a little before its time, and sends each message at its time."""

    def __init__(self, instrument: Instrument, port: Port, show: Showtime) -> None:
        self._instrument = instrument
        self._port = port
        self._show = show
        self._tally = Tally()
        self._pending = deque[Sent]()
        self._index = show.begin_ns // instrument.tick_ns
        self._from_ns = show.begin_ns

    def play(self, stop: int) -> Tally:
        """Until the end, or until the descriptor `stop` is ready."""
        show, pending = self._show, self._pending
        while pending or min(self._next_tick_ns, show.now_ns()) < show.end_ns:
            now_ns = show.now_ns()
            self._listen(now_ns)
            while pending and pending[0].time_ns <= now_ns:
                self._tally.count(taken=self._port.send(pending.popleft()))
            ahead_ns = self._instrument.tick_ns
            while not pending and self._next_tick_ns < min(now_ns + ahead_ns, show.end_ns):
                self._make_tick(now_ns)
            wait_ns = pending[0].time_ns - show.now_ns() if pending else _LONGEST_NAP_NS
            nap_ns = min(max(wait_ns, _SHORTEST_NAP_NS), _LONGEST_NAP_NS) if wait_ns > 0 else 0
            if stop in select.select([stop, *self._port.descriptors()], [], [], nap_ns / 1e9)[0]:
                break
        return self._tally

    @property
    def _next_tick_ns(self) -> int:
        return self._index * self._instrument.tick_ns

    def _listen(self, now_ns: int) -> None:
        state = self._instrument.state
        for data in self._port.receive():
            for answer in self._instrument.hear(data, now_ns):
                self._tally.count(taken=self._port.send(answer))
        if self._instrument.state != state:  # What was made ahead is out of date.
            self._pending.clear()
            self._index, self._from_ns = now_ns // self._instrument.tick_ns, now_ns

    def _make_tick(self, now_ns: int) -> None:
        tick_ns = self._instrument.tick_ns
        if not self._port.has_reader():
            self._tally.idle_s += tick_ns / 1e9
        elif self._next_tick_ns + tick_ns < now_ns - LATE_NS:
            self._tally.skipped_s += tick_ns / 1e9
        else:
            made = self._instrument.tick(self._index)
            self._pending += (s for s in made if self._from_ns <= s.time_ns < self._show.end_ns)
        self._index += 1


class FilmPlayer:
    """Draws each frame before its time. `keep` is given those that an Oryx's driver took."""

    def __init__(
        self, film: Film, camera: GigeCamera | RtspCamera, keep: Callable[[Frame], None] | None
    ) -> None:
        self._film = film
        self._camera = camera
        self._keep = keep

    def play(self, show: Showtime, stop: threading.Event, easel: threading.Lock) -> Tally:
        """One camera draws at a time, or they would pass the GIL back and forth at every call."""
        tally, view = Tally(), self._film.viewpoint
        for index in itertools.count(math.ceil(show.begin_ns * view.rate_hz / 1e9)):
            if (time_ns := view.time_ns(index)) >= show.end_ns:
                break
            if show.now_ns() > time_ns + LATE_NS:
                tally.skipped_s += 1 / view.rate_hz
                continue
            is_idle = isinstance(self._camera, GigeCamera) and not self._camera.acquiring
            frame = None
            if not is_idle:
                with easel:
                    frame = self._film.take(index)
            if stop.wait((time_ns - show.now_ns()) / 1e9 + view.exposure_s / 2):
                break
            if frame and self._send(frame, show.start_ns + time_ns):
                tally.sent += 1
            else:
                tally.idle_s += 1 / view.rate_hz
        return tally

    def _send(self, frame: Frame, stamp_ns: int) -> bool:
        if isinstance(self._camera, RtspCamera):
            return self._camera.send(frame.eight_bit(), stamp_ns)
        view = self._film.viewpoint
        taken = self._camera.send(frame.samples, stamp_ns, view.exposure_s, view.gain_db)
        if taken and self._keep:
            self._keep(frame)
        return taken
