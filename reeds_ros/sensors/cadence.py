"""Finds the epochs that are missing among a receiver's times."""

from collections import deque
from dataclasses import dataclass

_ENOUGH_INTERVALS = 8
_KEPT_INTERVALS = 64


@dataclass(frozen=True)
class Missed:
    """`span_ns` holds the times of the first and the last."""

    span_ns: tuple[int, int]
    count: int


class Cadence:
    """Learns the period from the latest intervals, so it follows a change of rate."""

    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._intervals_ns = deque[int](maxlen=_KEPT_INTERVALS)
        self._unjudged: list[tuple[int, int]] = []

    @property
    def period_ns(self) -> float | None:
        if not (intervals_ns := sorted(self._intervals_ns)):
            return None
        # The lower quartile is a single period even if half of the epochs are lost.
        usual_ns = intervals_ns[len(intervals_ns) // 4]
        single = [each for each in intervals_ns if usual_ns / 1.5 < each < usual_ns * 1.5]
        return sum(single) / len(single)

    def add(self, stamp_ns: int) -> list[Missed]:
        """Stamps must increase. Losses among the first few are told once the period is known."""
        if self._last_ns is not None:
            self._intervals_ns.append(stamp_ns - self._last_ns)
            self._unjudged.append((self._last_ns, stamp_ns))
        self._last_ns = stamp_ns
        return self.settle() if len(self._intervals_ns) >= _ENOUGH_INTERVALS else []

    def settle(self) -> list[Missed]:
        """The losses not yet told, by the period as well as it is known."""
        missed = []
        if period_ns := self.period_ns:
            for before_ns, after_ns in self._unjudged:
                if (periods := round((after_ns - before_ns) / period_ns)) > 1:
                    step_ns = (after_ns - before_ns) // periods
                    missed.append(Missed((before_ns + step_ns, after_ns - step_ns), periods - 1))
        self._unjudged.clear()
        return missed
