"""The bounded queue between a driver and the disk. What does not fit becomes a gap."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.sink import Clock, Deferred, Output
from reeds_ros.errors import ReedsError
from reeds_ros.recording.audience import Audience

# About a second of the fastest camera, and over 20 seconds of any other device.
QUEUE_BYTES = 512 << 20
QUEUE_ITEMS = 100_000
QUEUE_FULL = "the queue to the disk was full"
# Flushing and syncing each take a turn, so a power cut costs twice this and the disk's own time.
FLUSH_S = 0.2
CLOSING_S = 60.0
# Beyond the queue's bound, for records of what happened.
_SPARE_ITEMS = 1000


class _Job(NamedTuple):
    run: Callable[[], None]
    size: int
    queued_s: float


@dataclass
class _Loss:
    """Losses of one cause, joined while they wait for room in the queue."""

    span_ns: tuple[int, int]
    count: int
    packets: int


class Recorder:
    """A Sink that never waits for the disk. Once it has a `failure`, it stores no more."""

    def __init__(
        self, bag: BagSink, audience: Audience | None = None, *, queue_bytes: int = QUEUE_BYTES
    ) -> None:
        self.bag = bag
        self.failure: Exception | None = None
        self.rejected = Counter[str]()
        self.latest_clock: tuple[int, Clock] | None = None
        self.peak_bytes = 0
        self._audience = audience
        self._queue_bytes = queue_bytes
        self._jobs: deque[_Job] = deque()
        self._waiting_bytes = 0
        self._losses: dict[tuple[Output, str, bool], _Loss] = {}
        self._stored_clock: Clock | None = None
        self._changed = threading.Condition()
        self._closing = False
        self._written = threading.Event()
        self._sync_began_s: float | None = None
        self._threads = [
            threading.Thread(target=work, name=work.__name__, daemon=True)
            for work in (self._write_all, self._sync_all)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def backlog_s(self) -> float:
        """How far the disk is behind: about what a power cut would cost now."""
        with self._changed:
            since = [self._sync_began_s, self._jobs[0].queued_s if self._jobs else None]
        return sum((time.monotonic() - each for each in since if each), 0.0)

    def write(
        self,
        output: Output,
        stamp_ns: int,
        data: bytes | Deferred,
        *,
        key_frame: bool = True,
        packets: int = 0,
    ) -> None:
        if self._audience and isinstance(data, bytes):
            self._audience.offer(output.topic, data)
        if self._has_room():
            # Frames are coded on this thread while the writer's writes the one before.
            size = len(data) if isinstance(data, bytes) else data.prepare()
            if not isinstance(data, bytes) and self.wanted(output):
                self.show(output, partial(b"".join, data.parts(sequence=0)))
            store = partial(
                self.bag.write, output, stamp_ns, data, key_frame=key_frame, packets=packets
            )
            with self._changed:
                self._queue_losses()
                self._append(store, size)
        else:
            if not isinstance(data, bytes):
                data.release()
            if output.stored:
                self._lose(output, QUEUE_FULL, False, _Loss((stamp_ns, stamp_ns), 1, packets))

    def gap(
        self,
        output: Output,
        span_ns: tuple[int, int],
        count: int,
        cause: str,
        *,
        packets: int = 0,
        estimated: bool = False,
    ) -> None:
        self._lose(output, cause, estimated, _Loss(span_ns, count, packets))
        if len(self._jobs) < QUEUE_ITEMS:
            with self._changed:
                self._queue_losses()

    def reject(self, cause: str, count: int = 1) -> None:
        self.rejected[cause] += count

    def clock(self, since_ns: int, clock: Clock) -> None:
        self.latest_clock, stored = (since_ns, clock), self._stored_clock
        changed = not stored or (stored.source, stored.locked) != (clock.source, clock.locked)
        if changed and self.note(partial(self.bag.clock, since_ns, clock)):
            self._stored_clock = clock

    def wanted(self, output: Output) -> bool:
        return self._audience is not None and output.topic in self._audience.topics

    def show(self, output: Output, make: Callable[[], bytes]) -> None:
        if self._audience:
            self._audience.offer(output.topic, make)

    def note(self, run: Callable[[], None]) -> bool:
        """Calls `run` on the writer's thread, in its turn. False if even that finds no room."""
        with self._changed:
            if room := len(self._jobs) < QUEUE_ITEMS + _SPARE_ITEMS and not self.failure:
                self._queue_losses()
                self._append(run)
        return room

    def close(self) -> None:
        """Writes all that waits, and closes the bag. Raises the `failure`, if there is one."""
        with self._changed:
            self._queue_losses()
            self._append(partial(self.bag.end_outages, time.time_ns()))
            self._closing = True
        deadline_s = time.monotonic() + CLOSING_S
        for thread in self._threads:
            thread.join(max(0.0, deadline_s - time.monotonic()))
            if thread.is_alive():
                raise ReedsError(f"the disk did not take what was waiting in {CLOSING_S:g} s")
        try:
            if self.failure:
                raise self.failure
            self.bag.bags[-1].close()
        except BaseException:
            self.bag.bags[-1].abandon()
            raise

    def _has_room(self) -> bool:
        """For one message of any size."""
        is_full = self._waiting_bytes >= self._queue_bytes or len(self._jobs) >= QUEUE_ITEMS
        return not (is_full or self.failure)

    def _append(self, run: Callable[[], None], size: int = 0) -> None:
        self._jobs.append(_Job(run, size, time.monotonic()))
        self._waiting_bytes += size
        self.peak_bytes = max(self.peak_bytes, self._waiting_bytes)
        self._changed.notify()

    def _lose(self, output: Output, cause: str, estimated: bool, loss: _Loss) -> None:
        if (joined := self._losses.setdefault((output, cause, estimated), loss)) is not loss:
            joined.span_ns = joined.span_ns[0], loss.span_ns[1]
            joined.count += loss.count
            joined.packets += loss.packets

    def _queue_losses(self) -> None:
        for (output, cause, estimated), loss in self._losses.items():
            record = self.bag.drop if cause == QUEUE_FULL else self.bag.gap
            run = partial(record, output, loss.span_ns, loss.count, cause, packets=loss.packets)
            self._append(partial(run, estimated=True) if estimated else run)
        self._losses.clear()

    def _write_all(self) -> None:
        flush_at_s = time.monotonic() + FLUSH_S
        try:
            # In this order, since `close` queues its last jobs before it says so.
            while not self.failure and (not self._closing or self._jobs):
                if job := self._next_job(flush_at_s - time.monotonic()):
                    job.run()
                    with self._changed:
                        self._waiting_bytes -= job.size
                if time.monotonic() >= flush_at_s:
                    self.bag.bags[-1].flush()
                    flush_at_s = time.monotonic() + FLUSH_S
        except Exception as error:  # noqa: BLE001  `close` raises it on the owner's thread.
            self.failure = error
        self._written.set()

    def _next_job(self, timeout_s: float) -> _Job | None:
        with self._changed:
            if not self._jobs and not self._closing:
                self._changed.wait(max(0.0, timeout_s))
            return self._jobs.popleft() if self._jobs else None

    def _sync_all(self) -> None:
        took_s = 0.0
        while not self._written.wait(max(0.0, FLUSH_S - took_s)):
            self._sync_began_s = began_s = time.monotonic()
            try:
                self.bag.bags[-1].sync()
            except (ReedsError, OSError) as error:
                self.failure = error
            self._sync_began_s, took_s = None, time.monotonic() - began_s
