"""Stored messages, and the facts about a stream of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from reeds_ros.errors import DataError
from reeds_ros.log.messages import Definition, deserialize

MAX_STAMP_NS = (1 << 63) - 1
RATE_SAMPLES = 1000


@dataclass(slots=True, eq=False)
class Message:
    """One stored message. `stamp_ns` is its log time; `data` is CDR, valid while referenced.

    Only one from a ROS 1 bag has `ros1_data`, the bytes that `data` was converted from.
    """

    topic: str
    type: str
    stamp_ns: int
    data: bytes | memoryview
    path: Path
    _offset: int | None = None
    _sequence: int = 0
    ros1_data: bytes | None = None

    @property
    def place(self) -> str:
        """Where it is in the file `path`, in words."""
        where = f"{self.topic} at {self.stamp_ns} ns"
        return where if self._offset is None else f"byte {self._offset} ({where})"

    def error(self, cause: str) -> DataError:
        return DataError(self.path, cause, place=self.place)

    def _fields(self) -> Any:  # noqa: ANN401
        """Of a type of ours or of Jazzy's. Raises DataError."""
        try:
            return deserialize(self.data, self.type)
        except ValueError as error:
            raise self.error(str(error)) from error


@dataclass(frozen=True)
class Stream:
    """The messages of one topic: `messages` were stored and `lost` were recorded as gaps.

    The times are those of the first and last stored message, or 0 if there is none. `rate_hz` is
    the usual rate, which gaps and pauses do not move; it is None under two messages. Where a
    message holds many packets, `lost_packets` counts all that were lost.
    """

    topic: str
    type: str
    messages: int
    lost: int
    start_ns: int
    end_ns: int
    rate_hz: float | None
    lost_packets: int = 0
    # Where its latest gap ends, so that a resumed recording does not count that time again.
    gaps_end_ns: int = field(default=0, compare=False, repr=False)


class Segment(Protocol):
    """One file of a bag. Time ranges are inclusive. A `flaw` says why it may lack messages."""

    path: Path
    start_ns: int
    end_ns: int
    flaw: str | None

    def streams(self) -> list[Stream]: ...

    def definitions(self) -> Mapping[str, Definition]: ...

    def messages(self, topics: Set[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        """By log time, then topic, then stored order. Touches no file until it is iterated."""

    def stamps(self, topic: str, start_ns: int) -> Iterator[int]: ...

    def check_rest(self) -> None:
        """Checks what reading the messages does not. Raises DataError."""

    def close(self) -> None: ...


@dataclass
class RateMeter:
    """Finds the usual rate in constant memory: the mean of the intervals near the median one.

    Of a stream that comes in bursts it finds the mean rate.
    """

    _BINS_PER_OCTAVE = 8
    _NEAR_BINS = 4  # a factor of 1.4, which one missing message always exceeds

    # By the interval's logarithm: how many spans, how many intervals in them, and their length.
    bins: dict[int, list[int]] = field(default_factory=dict)
    previous_ns: int | None = None

    def add(self, stamp_ns: int, lost_before: int = 0) -> None:
        if self.previous_ns is not None and stamp_ns > self.previous_ns:
            span_ns, intervals = stamp_ns - self.previous_ns, lost_before + 1
            key = round(math.log2(span_ns / intervals) * self._BINS_PER_OCTAVE)
            totals = self.bins.setdefault(key, [0, 0, 0])
            totals[0] += 1
            totals[1] += intervals
            totals[2] += span_ns
        self.previous_ns = stamp_ns

    @property
    def rate_hz(self) -> float | None:
        remaining = sum(totals[0] for totals in self.bins.values()) / 2
        for median in sorted(self.bins):
            remaining -= self.bins[median][0]
            if remaining <= 0:
                near = [t for key, t in self.bins.items() if abs(key - median) <= self._NEAR_BINS]
                spans, _, span_ns = map(sum, zip(*near, strict=True))
                all_spans, _, all_ns = map(sum, zip(*self.bins.values(), strict=True))
                if all_spans - spans > max(2, all_spans / 20) and span_ns < all_ns / 5:
                    near = list(self.bins.values())  # it comes in bursts
                return round(1e9 * sum(t[1] for t in near) / sum(t[2] for t in near), 6)
        return None


def sampled_rate_hz(stamps_ns: Iterable[int]) -> float | None:
    """From the first thousand stamps, for bags that do not state a rate."""
    meter = RateMeter()
    for _, stamp_ns in zip(range(RATE_SAMPLES), stamps_ns, strict=False):
        meter.add(stamp_ns)
    return meter.rate_hz


def joined(parts: Iterable[tuple[Path, Stream]]) -> dict[str, Stream]:
    """One stream for each topic, in order of topic, from its parts in several files or bags."""
    groups: dict[str, list[Stream]] = {}
    for path, part in parts:
        group = groups.setdefault(part.topic, [])
        if group and group[0].type != part.type:
            raise DataError(path, f"{part.topic} has two types, {group[0].type} and {part.type}")
        group.append(part)
    return {
        topic: replace(
            max(group, key=lambda part: part.messages),
            messages=sum(part.messages for part in group),
            lost=sum(part.lost for part in group),
            lost_packets=sum(part.lost_packets for part in group),
            start_ns=min((part.start_ns for part in group if part.messages), default=0),
            end_ns=max(part.end_ns for part in group),
            gaps_end_ns=max(part.gaps_end_ns for part in group),
        )
        for topic, group in sorted(groups.items())
    }
