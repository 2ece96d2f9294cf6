"""What a run says of its own flaws: lost data, and stamps from a clock that was not locked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reeds_ros.log.bags import Bag
from reeds_ros.log.messages import CLOCK_STATUS, nanoseconds
from reeds_ros.log.streams import Message, Stream

# In the order of ClockStatus's constants.
_SOURCES = dict(enumerate(("unknown", "ptp", "gnss", "ntp", "host", "simulated")))


@dataclass(frozen=True)
class Gap:
    """`count` whole messages and `packets` packets were lost. See Gap.msg."""

    topic: str
    start_ns: int
    end_ns: int
    count: int
    packets: int
    estimated: bool
    cause: str


@dataclass(frozen=True)
class UnlockedSpan:
    """Log times, with both ends. `state` is in the source's own words, as the span began."""

    start_ns: int
    end_ns: int
    source: str
    state: str


@dataclass(frozen=True)
class ClockState:
    since_ns: int
    source: str
    locked: bool
    state: str


def read_gap(message: Message) -> Gap:
    gap = message._fields()
    span_ns = nanoseconds(gap.start), nanoseconds(gap.end)
    return Gap(gap.topic, *span_ns, gap.count, gap.packets, gap.estimated, gap.cause)


def clock_states(bag: Bag) -> dict[str, list[ClockState]]:
    """For each of the bag's streams that has messages and a clock, in order of time."""
    streams = bag.streams
    clocks = {t for t, s in streams.items() if s.type == CLOCK_STATUS and t.endswith("/clock")}
    states: dict[str, list[ClockState]] = {}
    for message in bag.messages(clocks):
        status = message._fields()
        source = _SOURCES.get(status.source, "unknown")
        state = ClockState(message.stamp_ns, source, status.locked, status.state)
        for topic in status.topics:
            if topic in streams and streams[topic].messages:
                states.setdefault(topic, []).append(state)
    return states


def unlocked_spans(stream: Stream, states: Sequence[ClockState]) -> Iterator[UnlockedSpan]:
    """Nothing vouches for the messages before the first state, so they count as unlocked."""
    states = [ClockState(0, "unknown", False, "not yet reported"), *states]
    ends_ns = [*(state.since_ns - 1 for state in states[1:]), stream.end_ns]
    for state, until_ns in zip(states, ends_ns, strict=True):
        start_ns, end_ns = max(state.since_ns, stream.start_ns), min(until_ns, stream.end_ns)
        if not state.locked and start_ns <= end_ns:
            yield UnlockedSpan(start_ns, end_ns, state.source, state.state)
