"""Where a driver puts what it has: messages, losses, and the state of its clock."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from reeds_ros.log import messages
from reeds_ros.log.messages import CLOCK_STATUS, Definition


@dataclass(frozen=True)
class Output:
    """One stream of a device.

    A `steady` one has a fixed rate, from which the messages lost in an outage can be reckoned.
    `definition` is only for a type that is neither Jazzy's nor ours.
    """

    topic: str
    type: str
    steady: bool = False
    stored: bool = True
    published: bool = True
    latched: bool = False
    definition: Definition | None = None


class ClockSource(IntEnum):
    """The constants of ClockStatus and EncodedFrame."""

    UNKNOWN = 0
    PTP = 1
    GNSS = 2
    NTP = 3
    HOST = 4
    SIMULATED = 5


@dataclass(frozen=True)
class Clock:
    """`ptp_minus_utc_s` is what to take from a PTP stamp to get UTC; None where it is unknown."""

    source: ClockSource = ClockSource.HOST
    locked: bool = False
    state: str = ""
    offset_s: float = math.nan
    ptp_minus_utc_s: int | None = None
    extras: Mapping[str, str] = field(default_factory=dict)

    def message(self, stamp_ns: int, frame_id: str, topics: Sequence[str]) -> bytes:
        return messages.serialize(
            messages.message_class(CLOCK_STATUS)(
                messages.header_message(stamp_ns, frame_id),
                list(topics),
                int(self.source),
                self.locked,
                self.offset_s,
                self.state,
                key_values(self.extras),
            )
        )


def key_values(extras: Mapping[str, str]) -> list[object]:
    """The `extras` field of our messages."""
    return [messages.message_class("reeds_ros/msg/KeyValue")(*pair) for pair in extras.items()]


class Deferred(Protocol):
    """A large message that lies in the device's buffer, and is never copied."""

    def prepare(self) -> int:
        """Codes it now, and not in `parts`, which frees that buffer. Returns its size in bytes."""

    def parts(self, sequence: int) -> Sequence[bytes | memoryview]:
        """The CDR message. `sequence` counts, from 0, all that the stream has produced."""

    def release(self) -> None:
        """Frees all that it holds, whether it was stored or dropped. Any thread may call it."""


class Sink(Protocol):
    """No method waits for the disk while recording, and each is called from one thread only."""

    def write(
        self,
        output: Output,
        stamp_ns: int,
        data: bytes | Deferred,
        *,
        key_frame: bool = True,
        packets: int = 0,
    ) -> None:
        """Stores a CDR message, and offers it live.

        With no `key_frame` it needs the message before it, and is lost if that one was. `packets`
        is how many it holds, for its gap if it is dropped.
        """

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
        """Records a loss since the last message written. The fields are those of Gap.msg."""

    def reject(self, cause: str, count: int = 1) -> None:
        """Counts input that was of no use. `cause` is a fixed text, and never quotes the input.

        It ends in "not kept" if the input was sound, and is dropped by design.
        """

    def clock(self, since_ns: int, clock: Clock) -> None:
        """Says what stamps the device's data. It is stored when its source or lock changes."""

    def wanted(self, output: Output) -> bool:
        """Whether anyone subscribes."""

    def show(self, output: Output, make: Callable[[], bytes]) -> None:
        """Publishes `make()` if anyone subscribes. It runs on another thread, or not at all."""
