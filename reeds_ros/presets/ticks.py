"""Which frames a rate takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache


@dataclass(frozen=True, slots=True)
class Reach:
    """The span of time that is nearer to one frame than to any other: after `from`, up to `to`.

    Both are doubled, so that the midpoints between stamps are whole numbers.
    """

    twice_from_ns: int
    twice_to_ns: int

    @classmethod
    def between(cls, previous_ns: int, stamp_ns: int, next_ns: int) -> "Reach":
        return cls(previous_ns + stamp_ns, stamp_ns + next_ns)

    def holds_tick(self, rate_hz: float | None) -> bool:
        """Ticks are counted from the Unix epoch, so the choice survives cutting and merging."""
        if rate_hz is None:
            return True
        ticks, twice_span_ns = _ticks_per_span(rate_hz)
        ticks_before = self.twice_from_ns * ticks // twice_span_ns
        return self.twice_to_ns * ticks // twice_span_ns > ticks_before


@cache
def _ticks_per_span(rate_hz: float) -> tuple[int, int]:
    rate = Fraction(str(rate_hz))
    return rate.numerator, rate.denominator * 2 * 10**9


def pairing_tolerance_ns(periods_ns: Sequence[int]) -> int:
    """Frames of cameras with these periods are of one tick if their stamps differ by less."""
    shortest_ns, longest_ns = min(periods_ns), max(periods_ns)
    if longest_ns < shortest_ns * 1.1:
        return (shortest_ns + 1) // 2
    # Cameras of unlike rates can each be half their period from a tick.
    return (shortest_ns + longest_ns) // 2
