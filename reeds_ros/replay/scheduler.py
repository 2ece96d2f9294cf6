"""Shares the cores between reading, decoding, the algorithms' steps and scoring.

One thread is pinned to each core, and does one job at a time: its own work, or waiting while the
process that it has pinned to its core runs. So a step has its cores to itself, its caches stay warm
from one step to the next, and no core idles while there is work.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from reeds_ros.replay.borrower import MAX_UNSCORED_BYTES, Borrower, Receipts
from reeds_ros.replay.feed import Arrival, Round
from reeds_ros.replay.runner import MAX_ROUNDS, SCORE_EVERY_S, Runner, Stage

_TURN_S = 0.005  # a borrower goes on to its next round unless it has had its core this long
_IDLE_CHECK_S = 1.0

# A job runs unlocked on the cores given, and returns what to do once the lock is held again.
Job = Callable[[frozenset[int]], Callable[[], None]]


class Scheduler(Runner):
    def __init__(self, arrivals: Iterator[Arrival], stage: Stage) -> None:
        super().__init__(arrivals, stage)
        self._lock = threading.Condition()
        self._free_cores = set(os.sched_getaffinity(0))
        self._core_count = len(self._free_cores)

        self._spare = stage.spare
        self._may_read = True
        self._has_read_all = False
        self._rounds = 0
        self._to_fill: deque[Round] = deque()
        self._busy_lanes: set[object] = set()
        self._unannounced: deque[Round] = deque()
        self._queues: dict[Borrower, deque[Round]] = {each: deque() for each in self._borrowers}
        self._runnable: deque[Borrower] = deque()

        self._scorer_idle = True
        self._score_at_s = 0.0

    def _start_threads(self) -> None:
        for core in sorted(self._free_cores):
            threading.Thread(
                target=self._work, args=(core,), name=f"core {core}", daemon=True
            ).start()

    def _is_finished(self) -> bool:
        idle = len(self._free_cores) == self._core_count
        return idle and self._has_read_all and not (self._rounds or self._records)

    def _work(self, core: int) -> None:
        try:
            os.sched_setaffinity(0, {core})
            settle: Callable[[], None] | None = None
            cores: frozenset[int] = frozenset()
            while True:
                with self._lock:
                    if settle:
                        settle()
                        self._free_cores |= cores
                        self._lock.notify_all()
                    while not (chosen := core in self._free_cores and self._choose(core)):
                        if self._error or self._is_finished():
                            return
                        self._lock.wait(_IDLE_CHECK_S)
                    job, count = chosen
                    cores = frozenset((core, *sorted(self._free_cores - {core})[: count - 1]))
                    self._free_cores -= cores
                settle = job(cores)
        except BaseException as error:  # noqa: BLE001 - raised again by run()
            with self._lock:
                self._error = self._error or error
                self._lock.notify_all()
        finally:
            self._over.set()

    def _choose(self, core: int) -> tuple[Job, int] | None:
        """The most urgent job, and how many cores it needs."""
        if self._error:
            return None
        if self._runnable and (count := self._runnable[0].cores) > 1 and not self._is_backed_up():
            # Nothing else may start, or enough cores might never be free at once.
            enough = len(self._free_cores) >= count
            return (self._start_serving(self._runnable.popleft()), count) if enough else None
        job = self._choose_scoring() or self._choose_filling() or self._choose_reading()
        if job is None and self._runnable and not self._is_backed_up():
            # Moving a process costs more than a step, so prefer one that is already here.
            nearby = islice(self._runnable, 4 * self._core_count)
            here = (each for each in nearby if each.process.cores == {core})
            borrower = next(here, self._runnable[0])
            self._runnable.remove(borrower)
            job = self._start_serving(borrower)
        if job is None and self._spare and self._to_fill and not any(self._queues.values()):
            # All wait for a decoder, so look for a later key frame, at which this core can start.
            job = self._choose_reading(self._spare)
        return (job, 1) if job else None

    def _is_backed_up(self) -> bool:
        return self._unscored_bytes > MAX_UNSCORED_BYTES

    def _choose_reading(self, spare: int = 0) -> Job | None:
        if not (self._may_read and self._room + spare > 0 and self._rounds < MAX_ROUNDS):
            return None
        self._may_read = False
        return lambda _: partial(self._plan, next(self._arrivals, None))

    def _plan(self, arrival: Arrival | None) -> None:
        if arrival and any(seat.reason is None for seat in self._seats):
            self.clock_ns = max(self.clock_ns, arrival.clock_ns)
            planned = arrival.plan()
            self._may_read = not (planned and planned.is_barrier)
        else:
            self._has_read_all = True
            planned = Round(self._end_ns, is_last=True)
            planned.deliveries = {each: [] for each in self._queues if each.alive}
        if planned is None:
            return
        self._rounds += 1
        self._unannounced.append(planned)
        if planned.fill:
            self._room -= 1
            self._to_fill.append(planned)
        else:
            self._announce(planned)

    def _choose_filling(self) -> Job | None:
        planned = next((each for each in self._to_fill if each.lane not in self._busy_lanes), None)
        if planned is None:
            return None
        self._to_fill.remove(planned)
        if planned.lane:
            self._busy_lanes.add(planned.lane)
        return partial(self._fill, planned)

    def _fill(self, planned: Round, _: frozenset[int]) -> Callable[[], None]:
        assert planned.fill is not None
        planned.fill()
        planned.fill = None  # lets go of the stored bytes
        return partial(self._announce, planned)

    def _announce(self, filled: Round) -> None:
        """Hands rounds to their borrowers in the order of time, whichever was filled first."""
        filled.filled = True
        self._busy_lanes.discard(filled.lane)
        for pool, slot in filled.slots:
            pool.release(slot)
        while self._unannounced and self._unannounced[0].filled:
            ready = self._unannounced.popleft()
            ready.borrowers_left = len(ready.deliveries)
            for borrower in ready.deliveries:
                if not self._queues[borrower]:
                    self._runnable.append(borrower)
                self._queues[borrower].append(ready)
            self._retire_if_done(ready)

    def _retire_if_done(self, served: Round) -> None:
        if not served.borrowers_left:
            self._rounds -= 1
            self._room += bool(served.slots)
            self._may_read |= served.is_barrier

    def _start_serving(self, borrower: Borrower) -> Job:
        return partial(self._serve, borrower, list(self._queues[borrower]))

    def _serve(
        self, borrower: Borrower, rounds: list[Round], cores: frozenset[int]
    ) -> Callable[[], None]:
        if borrower.alive:
            borrower.process.pin(cores)
        receipts = Receipts(hand_in=partial(self._score_now, cores))
        served, until_s = 0, time.monotonic() + _TURN_S
        for each in rounds:
            for subscription, items in each.deliveries[borrower]:
                borrower.deliver(subscription, items, each.clock_ns, receipts)
            if each.is_last:
                borrower.end_run(each.clock_ns, receipts)
            served += 1
            if time.monotonic() > until_s:
                break
        return partial(self._settle, borrower, served, receipts)

    def _settle(self, borrower: Borrower, served: int, receipts: Receipts) -> None:
        self._book(receipts)
        queue = self._queues[borrower]
        for _ in range(served):
            done = queue.popleft()
            done.borrowers_left -= 1
            self._retire_if_done(done)
        if queue:
            self._runnable.append(borrower)

    def _choose_scoring(self) -> Job | None:
        is_due = self._is_backed_up() or time.monotonic() > self._score_at_s
        is_last = self._has_read_all and not self._rounds
        if not (self._records and self._scorer_idle and (is_due or is_last)):
            return None
        return self._start_scoring()

    def _score_now(self, cores: frozenset[int], receipts: Receipts) -> None:
        """Between two steps, on their cores. So a core holds one dense output at a time."""
        with self._lock:
            # The scorer's own deadline bounds this wait.
            self._lock.wait_for(lambda: self._scorer_idle or self._error)
            if self._error:
                raise self._error
            self._book(receipts)
            job = self._start_scoring()
        settle = job(cores)
        with self._lock:
            settle()
            self._lock.notify_all()

    def _start_scoring(self) -> Job:
        records, self._records, self._unscored_bytes = self._records, [], 0
        self._scorer_idle = False
        return partial(self._score, records)

    def _score(self, records: list[bytes], cores: frozenset[int]) -> Callable[[], None]:
        self._scorer.process.pin(cores)
        reasons = self._scorer.score(records)

        def settle() -> None:
            self._note_invalid(reasons)
            self._scorer_idle = True
            self._score_at_s = time.monotonic() + SCORE_EVERY_S

        return settle
