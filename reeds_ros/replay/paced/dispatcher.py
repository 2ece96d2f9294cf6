"""Reads, decodes, runs each process's steps and scores, on threads that the kernel schedules.

Nothing is pinned, as a slow step would then keep a core from the others for as long as it lasts.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from reeds_ros.lending.protocol import MAX_OUTPUT_BYTES
from reeds_ros.replay.borrower import MAX_UNSCORED_BYTES, Borrower, Receipts
from reeds_ros.replay.feed import Arrival, Round
from reeds_ros.replay.paced.backlog import Backlog, Due
from reeds_ros.replay.records import pack_step
from reeds_ros.replay.runner import MAX_ROUNDS, SCORE_EVERY_S, Runner, Stage
from reeds_ros.replay.seats import Seat
from reeds_ros.tasks import StepKind

_MAX_WAITING_BYTES = 1 << 27
_MAX_UNSCORED_STEPS = 1 << 18
_HELD_UP = "its steps waited for the scorer, so frames that it missed may be no fault of its own"


class _Desk:
    """One process. Its seats take turns: `ready` holds those with a backlog, as an ordered set."""

    def __init__(self, borrower: Borrower, lock: threading.Lock) -> None:
        self.backlogs = {seat: Backlog() for seat in borrower.seats}
        self.ready: dict[Seat, None] = {}
        self.changed = threading.Condition(lock)


class Dispatcher(Runner):
    """Each wait here is for a thread whose own work has a deadline."""

    def __init__(self, arrivals: Iterator[Arrival], stage: Stage) -> None:
        super().__init__(arrivals, stage)
        self._lock = threading.Lock()
        self._desks = {each: _Desk(each, self._lock) for each in self._borrowers if each.alive}

        self._has_room = threading.Condition(self._lock)
        self._decoders: dict[object, ThreadPoolExecutor] = {}
        self._unannounced: deque[Round] = deque()
        self._order = count()
        self._has_announced_all = False

        self._serving = len(self._desks)
        self._is_to_score = threading.Condition(self._lock)
        self._has_scored = threading.Condition(self._lock)

    def _start_threads(self) -> None:
        for work in (self._read, self._score, *(partial(self._serve, b) for b in self._desks)):
            threading.Thread(target=self._guard, args=(work,), daemon=True).start()

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:  # noqa: BLE001 - raised again by run()
            self._error = self._error or error
            self._over.set()

    def _read(self) -> None:
        for arrival in self._arrivals:
            with self._lock:
                self._has_room.wait_for(self._may_read)
                if all(seat.reason for seat in self._seats):
                    break
                self.clock_ns = max(self.clock_ns, arrival.clock_ns)
                if planned := arrival.plan():
                    self._start(planned)
        for decoder in self._decoders.values():
            decoder.shutdown()
        with self._lock:
            self._has_announced_all = True
            for desk in self._desks.values():
                desk.changed.notify()

    def _may_read(self) -> bool:
        has_slots = self._room > 0 and len(self._unannounced) < MAX_ROUNDS
        # Large outputs hold up only their own process, which can take the total to this at most.
        is_bounded = self._unscored_bytes <= _MAX_WAITING_BYTES + 2 * MAX_OUTPUT_BYTES
        return has_slots and is_bounded and len(self._records) < _MAX_UNSCORED_STEPS

    def _start(self, planned: Round) -> None:
        self._unannounced.append(planned)
        if planned.fill is None:
            self._announce(planned)
            return
        self._room -= 1
        if (lane := planned.lane) not in self._decoders:
            self._decoders[lane] = ThreadPoolExecutor(1 if lane else len(os.sched_getaffinity(0)))
        self._decoders[lane].submit(self._guard, partial(self._fill, planned))

    def _fill(self, planned: Round) -> None:
        assert planned.fill is not None
        planned.fill()
        with self._lock:
            self._announce(planned)
            self._has_room.notify()

    def _announce(self, filled: Round) -> None:
        """Hands rounds to their borrowers in the order of time, whichever was filled first."""
        filled.filled = True
        while self._unannounced and self._unannounced[0].filled:
            ready = self._unannounced.popleft()
            self._room += ready.fill is not None
            for pool, slot in ready.slots:
                pool.release(slot)
            for borrower, deliveries in ready.deliveries.items():
                for each in deliveries:
                    self._queue(
                        self._desks[borrower], Due(next(self._order), ready.clock_ns, *each)
                    )

    def _queue(self, desk: _Desk, due: Due) -> None:
        if any(item.is_lost for item in due.items):
            self._miss(due)
            return
        seat = due.subscription.seat
        for pushed_out in desk.backlogs[seat].add(due):
            self._miss(pushed_out)
        desk.ready[seat] = None
        desk.changed.notify()

    def _miss(self, due: Due) -> None:
        subscription = due.subscription
        for each, item in zip(subscription.inputs, due.items, strict=True):
            if each.pool:
                for lent in item.loans():
                    each.pool.release(lent.slot)
        if subscription.seat.reason is None:
            stamp_ns = due.items[subscription.lead].stamp_ns
            about = (StepKind.MISSED, subscription.number, due.clock_ns, stamp_ns)
            self._records.append(pack_step(subscription.seat.index, *about, 0, 0, b""))

    def _serve(self, borrower: Borrower) -> None:
        receipts = Receipts(hand_in=partial(self._hand_in, borrower))
        while batch := self._next_batch(self._desks[borrower]):
            for due in batch:
                borrower.deliver(due.subscription, due.items, due.clock_ns, receipts)
                self._hand_in(borrower, receipts)
        borrower.end_run(self._end_ns, receipts)
        with self._lock:
            self._book(receipts)
            self._serving -= 1
            self._is_to_score.notify()

    def _hand_in(self, borrower: Borrower, receipts: Receipts) -> None:
        """Only large outputs wait for the scorer."""
        with self._lock:
            while receipts.size_bytes > MAX_UNSCORED_BYTES and self._is_backed_up():
                for seat in borrower.live_seats():
                    seat.remarks["slow_scorer"] = _HELD_UP
                self._has_scored.wait()
            self._book(receipts)
            if self._unscored_bytes > MAX_UNSCORED_BYTES:
                self._is_to_score.notify()

    def _is_backed_up(self) -> bool:
        return self._unscored_bytes > _MAX_WAITING_BYTES

    def _next_batch(self, desk: _Desk) -> list[Due]:
        """Empty at the end of the run."""
        with self._lock:
            if not desk.ready:
                for backlog in desk.backlogs.values():
                    backlog.is_behind = False
            desk.changed.wait_for(lambda: desk.ready or self._has_announced_all)
            if not desk.ready:
                return []
            del desk.ready[seat := next(iter(desk.ready))]
            return desk.backlogs[seat].take()

    def _score(self) -> None:
        is_last = False
        while not is_last:
            with self._lock:
                self._is_to_score.wait_for(
                    lambda: not self._serving or self._unscored_bytes > MAX_UNSCORED_BYTES,
                    SCORE_EVERY_S,
                )
                is_last = not self._serving
                records, self._records, self._unscored_bytes = self._records, [], 0
                self._has_room.notify()
                self._has_scored.notify_all()
            if records:
                self._note_invalid(self._scorer.score(records))
        self._over.set()
