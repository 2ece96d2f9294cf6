"""The messages of one stream that a player should send, and which of them one that came is."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import Message, Run
from reeds_ros.log.header_stamps import header_stamp_ns

_ENCAPSULATION_BYTES = 4
_JITTER_NS = 2 * 10**9


class Listing:
    """`log_ns` and `stamps_ns` hold each message's log time and header stamp, by its number."""

    def __init__(self, run: Run, topic: str, from_ns: int, to_ns: int) -> None:
        self.topic = topic
        self._run = run
        times_ns = np.fromiter(_times_ns(run, topic, from_ns, to_ns), (np.int64, 2))
        self.log_ns, self.stamps_ns = times_ns.T
        self._by_stamp = np.argsort(self.stamps_ns, kind="stable")
        self._sorted_ns = self.stamps_ns[self._by_stamp]
        stream = run.streams[topic]
        self._leaves_earlier = stream.start_ns < from_ns
        self._leaves_later = to_ns < stream.end_ns
        # The stream's span as header stamps, which in a plain bag lag the log times.
        lag_ns = int(self.log_ns[0] - self.stamps_ns[0]) if len(self) else 0
        self._own_ns = range(
            stream.start_ns - lag_ns - _JITTER_NS, stream.end_ns - lag_ns + _JITTER_NS
        )

    def __len__(self) -> int:
        return len(self.log_ns)

    def find(self, stamp_ns: int, least: int) -> int | None:
        """The first number from `least` on that has the stamp, or else the last before that."""
        numbers = self._with_stamp(stamp_ns)
        if not len(numbers):
            return None
        return int(numbers[min(int(numbers.searchsorted(least)), len(numbers) - 1)])

    def is_before_span(self, stamp_ns: int) -> bool:
        is_left_out = self._leaves_earlier and stamp_ns in self._own_ns
        return is_left_out and (not len(self) or stamp_ns < int(self._sorted_ns[0]))

    def is_after_span(self, stamp_ns: int) -> bool:
        is_left_out = self._leaves_later and stamp_ns in self._own_ns
        return is_left_out and (not len(self) or stamp_ns > int(self._sorted_ns[-1]))

    def differs(self, number: int, message: Message) -> bool:
        """Whether the run holds other bytes with that stamp. It reads the stored message."""
        if len(self._with_stamp(int(self.stamps_ns[number]))) > 1:
            return False
        log_ns = int(self.log_ns[number])
        # DDS pads a message to a whole word, and may say so in its encapsulation.
        return not any(
            stored.data[_ENCAPSULATION_BYTES:]
            == message.data[_ENCAPSULATION_BYTES : len(stored.data)]
            for stored in self._run.messages([self.topic], log_ns, log_ns)
        )

    def _with_stamp(self, stamp_ns: int) -> NDArray[np.intp]:
        first, end = self._sorted_ns.searchsorted((stamp_ns, stamp_ns + 1))
        return self._by_stamp[first:end]


def _times_ns(run: Run, topic: str, from_ns: int, to_ns: int) -> Iterator[tuple[int, int]]:
    """From the indexes if log times are the header stamps, as in the bags that we write."""
    first = next(run.messages([topic]))
    if run.revision and header_stamp_ns(first.data) == first.stamp_ns:
        for log_ns in takewhile(lambda each: each <= to_ns, run.stamps(topic, from_ns)):
            yield log_ns, log_ns
        return
    for message in run.messages([topic], from_ns, to_ns):
        if (stamp_ns := header_stamp_ns(message.data)) is None:
            raise message.error("the message has no header")
        yield message.stamp_ns, stamp_ns
