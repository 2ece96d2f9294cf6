"""Numbers the KVH's samples by their sequence counter, and stamps them by the host's clock.

The counter wraps every 128 samples. Samples that come 128 periods late may have waited in a buffer,
or may follow a loss of 128. So late ones are held: a backlog drains, but a loss leaves them late.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from reeds_ros.sensors.arrival_line import ArrivalLine
from reeds_ros.sensors.kvh import SEQUENCE_WRAP, Sample

REPEATED = "frame repeated or out of order"

_HOLD_NS = 150_000_000
_LONGEST_HOLD_NS = 700_000_000
_STEADY_READS = 6
_MAX_HELD = 50_000
_MAX_TOLERANCE_NS = 16_000_000
_ABSORBED_STEP_NS = 10**9


class Stamped(NamedTuple):
    """`number` equals the counter, modulo 128. With `doubt`, the loss before it is an estimate."""

    number: int
    stamp_ns: int
    sample: Sample
    doubt: bool


@dataclass
class _Read:
    """The samples of one read, each with its number."""

    arrival_ns: int
    samples: list[tuple[int, Sample]]


class Unwrapper:
    """Unwraps the sequence counter. Format B's own clock tells how often it wrapped unseen."""

    def __init__(self) -> None:
        self.number = 0
        self._last: Sample | None = None
        self._period_us = 0

    def steps(self, sample: Sample) -> int:
        """How far the sample lies beyond the last. 0 if it is that one again."""
        if (last := self._last) is None:
            return sample.sequence + SEQUENCE_WRAP
        if sample == last:
            return 0
        steps = (sample.sequence - last.sequence - 1) % SEQUENCE_WRAP + 1
        if self._period_us and sample.time_us is not None and last.time_us is not None:
            periods = (sample.time_us - last.time_us) % 2**32 / self._period_us
            wraps = round((periods - steps) / SEQUENCE_WRAP)
            # The period is known to a microsecond, and the unit may have been restarted.
            if 0 < wraps < 16 and abs(periods - steps - wraps * SEQUENCE_WRAP) < 16:
                steps += wraps * SEQUENCE_WRAP
        return steps

    def advance(self, sample: Sample, steps: int) -> None:
        last, self._last = self._last, sample
        self.number += steps
        if steps == 1 and last and sample.time_us is not None and last.time_us is not None:
            self._period_us = (sample.time_us - last.time_us) % 2**32


class Stamper:
    """Stamps increase, unless the host's clock is set back by over a second."""

    def __init__(self, rate_hz: float, reject: Callable[[str], None]) -> None:
        self._nominal_ns = 1e9 / rate_hz
        self.line = ArrivalLine(self._nominal_ns)
        self._reject = reject
        self._counter = Unwrapper()
        self._held: list[_Read] = []
        self._held_samples = 0
        self._last: Stamped | None = None
        self._arrival_ns = 0

    def add(self, samples: list[Sample], arrival_ns: int) -> list[Stamped]:
        """Takes the samples of one read, and gives those whose stamps are now known."""
        done = []
        if arrival_ns < self._arrival_ns:  # a clock step that nobody announced
            done = self.finish()
            self.line.forget()
        self._arrival_ns = arrival_ns
        if not (numbered := self._numbered(samples, arrival_ns)):
            return done
        self._held.append(_Read(arrival_ns, numbered))
        self._held_samples += len(numbered)
        return done + self._decide()

    def finish(self) -> list[Stamped]:
        """Gives all that is held, when the stream has ended or paused."""
        return self._release_unsteady(self._late_ns(self._held[-1])) if self._held else []

    def shift(self, step_ns: int) -> None:
        """The host's clock was stepped."""
        self.line.shift(step_ns)
        self._arrival_ns += step_ns
        for read in self._held:
            read.arrival_ns += step_ns

    @property
    def _has_jumped(self) -> bool:
        """Whether the counter shows a loss since the last sample that the line has placed."""
        if self._last is None or self.line.is_empty:
            return False
        return self._counter.number - self._last.number > self._held_samples

    @property
    def _wrap_ns(self) -> float:
        return SEQUENCE_WRAP * self.line.period_ns

    @property
    def _tolerance_ns(self) -> float:
        return min(self._wrap_ns / 4, _MAX_TOLERANCE_NS)

    def _late_ns(self, read: _Read) -> int:
        return read.arrival_ns - self.line.due_ns(read.samples[-1][0])

    def _numbered(self, samples: list[Sample], arrival_ns: int) -> list[tuple[int, Sample]]:
        counter, numbered = self._counter, []
        for sample in samples:
            steps = counter.steps(sample)
            # A step back looks like a long step forward, to a sample that is not yet due.
            is_old = (
                SEQUENCE_WRAP // 2 < steps <= SEQUENCE_WRAP
                and not self.line.is_empty
                and self.line.due_ns(counter.number + steps) - arrival_ns > self._wrap_ns / 4
            )
            if steps and not is_old:
                counter.advance(sample, steps)
                numbered.append((counter.number, sample))
            else:
                self._reject(REPEATED)
        return numbered

    def _decide(self) -> list[Stamped]:
        held_ns = self._held[-1].arrival_ns - self._held[0].arrival_ns
        is_full = self._held_samples > _MAX_HELD
        if self.line.is_empty:
            return self._release() if held_ns >= _HOLD_NS or is_full else []
        if self._late_ns(self._held[-1]) < self._tolerance_ns:
            return self._release()
        if held_ns >= _HOLD_NS and len(self._held) >= _STEADY_READS and self._is_steady():
            return self._release_steady()
        # Given up only after a fair chance to settle, however much of the hold was silence.
        if is_full or (
            held_ns >= _LONGEST_HOLD_NS
            and len(self._held) >= 4 * _STEADY_READS
            and self._held_samples * max(self.line.period_ns, self._nominal_ns) >= 2 * _HOLD_NS
        ):
            return self._release_unsteady(min(self._latest_late_ns()))
        return []

    def _latest_late_ns(self) -> list[int]:
        """Of the latest reads, back to one from before any backlog that is draining just now."""
        since_ns = self._held[-1].arrival_ns - _HOLD_NS
        count = max(sum(read.arrival_ns >= since_ns for read in self._held) + 1, _STEADY_READS)
        return [self._late_ns(read) for read in self._held[-count:]]

    def _is_steady(self) -> bool:
        """Whether the latest reads neither catch up nor fall further behind."""
        late_ns = self._latest_late_ns()
        half = len(late_ns) // 2
        drift_ns = abs(min(late_ns[:half]) - min(late_ns[half:]))
        # The last read sets the count of wraps, so it must not be one that was held up itself.
        last_ns = late_ns[-1] - min(late_ns)
        return drift_ns < self._tolerance_ns / 2 and last_ns < self._tolerance_ns / 4

    def _release_steady(self) -> list[Stamped]:
        """Adds the wraps that the lateness shows, if they explain it or the counter jumped."""
        late_ns = self._late_ns(self._held[-1])
        wraps = max(round(late_ns / self._wrap_ns), 0)
        explained = abs(late_ns - wraps * self._wrap_ns) < self._tolerance_ns / 2
        if explained or self._has_jumped:
            self._add_wraps(wraps, late_ns)
        if not explained:  # the unit was restarted, or the delay has changed
            self.line.forget()
        return self._release(doubt=not explained and wraps > 0)

    def _release_unsteady(self, late_ns: int) -> list[Stamped]:
        """Only a jump of the counter tells a loss from a backlog now.

        Wraps are rounded down and the line is kept, so that any that are missed show later.
        """
        if not self._has_jumped:
            return self._release()
        wraps = max(int((late_ns + self._tolerance_ns / 2) // self._wrap_ns), 0)
        explained = late_ns - wraps * self._wrap_ns < self._tolerance_ns / 2
        self._add_wraps(wraps, wraps * self._wrap_ns)
        return self._release(doubt=wraps > 0 and not explained, fit=False)

    def _add_wraps(self, total: int, late_ns: float) -> None:
        """Shares wraps among the held reads. `late_ns` is the lateness that all of them explain.

        A full buffer keeps old samples and drops new ones, so a loss may lie well inside a backlog.
        Wraps go where the counter jumps, if it does.
        """
        assert self._last
        # A read was no more behind than the least late of those after it.
        floors_ns = list(accumulate(map(self._late_ns, reversed(self._held)), min))[::-1]
        most_wraps = [
            min(max(total + int((ns - late_ns + self._tolerance_ns) // self._wrap_ns), 0), total)
            for ns in floors_ns
        ]
        before, wraps = self._last.number, 0
        for most, group in groupby(zip(self._held, most_wraps, strict=True), lambda pair: pair[1]):
            reads = [read for read, _ in group]
            jumped = reads[-1].samples[-1][0] - before > sum(len(read.samples) for read in reads)
            for read in reads:
                for at, (number, sample) in enumerate(read.samples):
                    if number > before + 1 or (most == total and not jumped):
                        wraps = most
                    read.samples[at], before = (number + wraps * SEQUENCE_WRAP, sample), number
        self._counter.number += wraps * SEQUENCE_WRAP

    def _release(self, *, doubt: bool = False, fit: bool = True) -> list[Stamped]:
        held, self._held, self._held_samples = self._held, [], 0
        for read in held if fit else ():
            # A backlog says nothing of the rate, and would bend a line that began with it.
            if self._late_ns(read) - self._late_ns(held[-1]) < _HOLD_NS:
                self.line.add(read.samples[-1][0], read.arrival_ns)
        done: list[Stamped] = []
        for number, sample in (pair for read in held for pair in read.samples):
            stamp_ns, steps = self.line.due_ns(number), 1
            if last := self._last:
                steps = number - last.number
                if stamp_ns > last.stamp_ns - _ABSORBED_STEP_NS:
                    stamp_ns = max(stamp_ns, last.stamp_ns + round(self.line.period_ns / 2))
            self._last = Stamped(number, stamp_ns, sample, doubt and (steps > 1 or not done))
            done.append(self._last)
        return done
