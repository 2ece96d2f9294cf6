"""What takes a pass's arrivals through decoding, the algorithms' steps and scoring."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from reeds_ros.replay.borrower import Borrower, Receipts
from reeds_ros.replay.feed import Arrival
from reeds_ros.replay.scorer_link import ScorerLink

MAX_ROUNDS = 1024  # of any kind; those that hold slots are bounded by the window
SCORE_EVERY_S = 0.25


@dataclass(frozen=True)
class Stage:
    """The pools have room for `window` rounds in flight, and `spare` more."""

    borrowers: Sequence[Borrower]
    scorer: ScorerLink
    window: int
    span_ns: tuple[int, int]
    spare: int = 0


class Runner(ABC):
    """Its threads set `_over` when the work is done, or after putting a fault in `_error`."""

    def __init__(self, arrivals: Iterator[Arrival], stage: Stage) -> None:
        self.clock_ns, self._end_ns = stage.span_ns
        self._arrivals = arrivals
        self._borrowers, self._scorer, self._room = stage.borrowers, stage.scorer, stage.window
        self._seats = [seat for borrower in stage.borrowers for seat in borrower.seats]
        self._records: list[bytes] = []
        self._unscored_bytes = 0
        self._error: BaseException | None = None
        self._over = threading.Event()

    @abstractmethod
    def _start_threads(self) -> None: ...

    def run(self) -> None:
        """Returns when every instance has ended and the scorer has every step."""
        self._start_threads()
        # Every job has its own deadline. After an error, a thread that still waits on a step ends
        # when that process does.
        self._over.wait()
        if self._error:
            raise self._error

    def _book(self, receipts: Receipts) -> None:
        """Empties them. Call under the lock."""
        for pool, slot in receipts.releases:
            pool.release(slot)
        self._records += receipts.records
        self._unscored_bytes += receipts.size_bytes
        receipts.records, receipts.releases, receipts.size_bytes = [], [], 0

    def _note_invalid(self, reasons: Mapping[int, str]) -> None:
        for index, reason in reasons.items():
            self._seats[index].found_invalid = reason
        for borrower in self._borrowers if reasons else ():
            borrower.retire_if_all_invalid()
