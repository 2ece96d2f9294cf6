"""Gives each line of a text log a stamp, from the best times that the log tells."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from reeds_ros.drivers.sink import Clock, ClockSource, Sink
from reeds_ros.errors import UsageError
from reeds_ros.sensors.text_logs import Entry, Told, is_plausible
from reeds_ros.sensors.timescales import on_nearest_day_ns

LOOK_AHEAD_LINES = 10_000
# The step from line to line in a log that tells no time at all.
MADE_UP_STEP_NS = 10_000_000

# The sentences of one epoch tell slightly different times. A longer step back is a new log.
_JITTER_NS = 10 * 10**9
# The best first.
_CLOCKS = {
    Told.UTC: Clock(ClockSource.HOST, state="as written in the log"),
    Told.GNSS: Clock(ClockSource.GNSS, state="the log's last GNSS time"),
    Told.TIME_OF_DAY: Clock(ClockSource.UNKNOWN, state="the log's time of day, on the given date"),
    Told.RELATIVE: Clock(ClockSource.UNKNOWN, state="the log's times, moved to the given start"),
    None: Clock(ClockSource.UNKNOWN, state="made up, as the log tells no time"),
}


def stamped(
    entries: Iterable[Entry], sink: Sink, start_ns: int | None
) -> Iterator[tuple[int | None, Entry]]:
    """Tells the sink where the stamps come from. Lines before the first record have none.

    Raises UsageError if `start_ns` is needed.
    """
    entries = iter(entries)
    head = list(islice(entries, LOOK_AHEAD_LINES))
    records = [entry.times_ns for entry in head if entry.times_ns is not None]
    clock = None
    for entry in chain(head, entries):
        if entry.times_ns is not None:
            before = clock and _CLOCKS[clock.source]
            clock = clock or _LogClock(records or [entry.times_ns], start_ns)
            clock.advance(entry.times_ns)
            if _CLOCKS[clock.source] is not before:
                sink.clock(clock.now_ns, _CLOCKS[clock.source])
        yield clock.now_ns if clock else None, entry


class _LogClock:
    def __init__(self, first_records: list[dict[Told, int]], start_ns: int | None) -> None:
        first_ns: dict[Told | None, int] = {}
        for times_ns in reversed(first_records):
            first_ns.update(times_ns.items())
        self.source = next(told for told in _CLOCKS if told in first_ns or told is None)
        if self.source in (Told.UTC, Told.GNSS):
            start_ns = first_ns[self.source]
        elif start_ns is None:
            raise UsageError("the log tells no date and time in UTC: give the time of its start")
        self.now_ns = start_ns
        if self.source in (Told.GNSS, Told.TIME_OF_DAY):
            self.now_ns = on_nearest_day_ns(first_ns[Told.TIME_OF_DAY], start_ns)
        elif self.source is None:
            self.now_ns -= MADE_UP_STEP_NS
        self._shift_ns = start_ns - first_ns.get(Told.RELATIVE, 0)

    def advance(self, times_ns: dict[Told, int]) -> None:
        if Told.UTC in times_ns:
            self.source, self.now_ns = Told.UTC, times_ns[Told.UTC]
        elif self.source is Told.UTC:
            pass
        elif Told.GNSS in times_ns:
            self.source = Told.GNSS
            self._move_to(times_ns[Told.GNSS])
        elif self.source is None:
            self.now_ns += MADE_UP_STEP_NS
        elif self.source is Told.RELATIVE:
            if Told.RELATIVE in times_ns:
                self._move_to(times_ns[Told.RELATIVE] + self._shift_ns)
        elif Told.TIME_OF_DAY in times_ns:
            self._move_to(on_nearest_day_ns(times_ns[Told.TIME_OF_DAY], self.now_ns))

    def _move_to(self, time_ns: int) -> None:
        if is_plausible(time_ns) and not 0 < self.now_ns - time_ns < _JITTER_NS:
            self.now_ns = time_ns
