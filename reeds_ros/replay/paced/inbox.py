"""Puts what a player sends back into the run's order, and decides what is not coming."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from reeds_ros.log import Message
from reeds_ros.replay.paced.listing import Listing

MAX_WAITING_BYTES = 256 << 20
# Topics overtake each other. A message is given up once a later one came on another this long ago,
# and its own topic has been silent for as long.
GRACE_S = 2.0

_LOOK_S = 0.1
_BYTES_PER_MESSAGE = 512  # beside its data, so that small ones are bounded too


@dataclass
class Counts:
    """Of the `expected` messages, `received` were used; `dropped` ones found no room or came late.

    `repeated` ones had come before, or been passed, and `foreign` ones are not the run's.
    """

    expected: int
    received: int = 0
    dropped: int = 0
    repeated: int = 0
    foreign: int = 0


@dataclass
class _Stream:
    """Messages numbered under `passed` will not come any more; under `taken`, are not wanted."""

    listing: Listing
    counts: Counts
    waiting: deque[tuple[int, Message]] = field(default_factory=deque)
    waiting_bytes: int = 0
    passed: int = 0
    taken: int = 0
    lead_in_ns: int = -1
    heard_s: float = -math.inf


class Inbox:
    """One thread calls `put` and another `take`.

    `news_s` is when the player last made progress, and `stranger` the first foreign message.
    """

    def __init__(self, listings: Iterable[Listing]) -> None:
        self._streams = {each.topic: _Stream(each, Counts(len(each))) for each in listings}
        self.counts = {topic: stream.counts for topic, stream in self._streams.items()}
        self.first_news_s: float | None = None
        self.news_s: float | None = None
        self.stranger: Message | None = None
        self._changed = threading.Condition()
        self._waiting_bytes = 0
        # The latest log time heard; how that has risen within the grace; what it was before.
        self._latest_ns = self._overdue_ns = -1
        self._rises: deque[tuple[float, int]] = deque()

    @property
    def has_reached_span(self) -> bool:
        return self._latest_ns >= 0

    def put(self, message: Message) -> None:
        """`message.stamp_ns` is its header's. It never waits."""
        with self._changed:
            stream = self._streams[message.topic]
            if (number := stream.listing.find(message.stamp_ns, stream.passed)) is None:
                self._put_unlisted(stream, message)
            elif number < stream.passed:
                stream.counts.repeated += 1
            else:
                stream.passed = number + 1
                self._put_listed(stream, number, message)
            self._changed.notify()

    def take(self, topic: str, number: int, is_over: Callable[[], bool]) -> Message | None:
        """The message, with its log time, or None if it is lost. Call with rising numbers.

        It waits for as long as the message may come and `is_over` says no.
        """
        stream = self._streams[topic]
        log_ns = int(stream.listing.log_ns[number])
        while True:
            with self._changed:
                if stream.waiting and stream.waiting[0][0] == number:
                    stream.taken = number + 1
                    stream.counts.received += 1
                    return self._pop(stream)
                if number < stream.passed or self._is_overtaken(stream, log_ns):
                    stream.taken = number + 1
                    return None
            is_hopeless = is_over()  # unlocked, since it may be slow
            with self._changed:
                if number >= stream.passed:
                    if is_hopeless:
                        stream.taken = number + 1
                        return None
                    self._changed.wait(_LOOK_S)

    def _put_listed(self, stream: _Stream, number: int, message: Message) -> None:
        log_ns = int(stream.listing.log_ns[number])
        stream.heard_s = now_s = self._note_news()
        if log_ns > self._latest_ns:
            self._latest_ns = log_ns
            self._rises.append((now_s, log_ns))
            self._age()
        if number < stream.taken:
            stream.counts.dropped += 1
            return
        stream.waiting.append((number, replace(message, stamp_ns=log_ns)))
        self._weigh(stream, len(message.data) + _BYTES_PER_MESSAGE)
        while self._waiting_bytes > MAX_WAITING_BYTES:
            fullest = max(self._streams.values(), key=lambda each: each.waiting_bytes)
            self._pop(fullest)
            fullest.counts.dropped += 1

    def _put_unlisted(self, stream: _Stream, message: Message) -> None:
        if stream.listing.is_before_span(message.stamp_ns):
            if message.stamp_ns > stream.lead_in_ns:  # a loop is no progress
                stream.lead_in_ns = message.stamp_ns
                self._note_news()
        elif stream.listing.is_after_span(message.stamp_ns):
            if self.news_s is not None:  # or a loop may yet bring the span
                stream.passed = len(stream.listing)
        else:
            stream.counts.foreign += 1
            self.stranger = self.stranger or message

    def _note_news(self) -> float:
        self.news_s = now_s = time.monotonic()
        self.first_news_s = self.first_news_s or now_s
        return now_s

    def _is_overtaken(self, stream: _Stream, log_ns: int) -> bool:
        if self._waiting_bytes > MAX_WAITING_BYTES // 2:
            return log_ns < self._latest_ns  # waiting for it must not cost the others their room
        self._age()
        return log_ns < self._overdue_ns and time.monotonic() > stream.heard_s + GRACE_S

    def _age(self) -> None:
        before_s = time.monotonic() - GRACE_S
        while self._rises and self._rises[0][0] < before_s:
            self._overdue_ns = self._rises.popleft()[1]

    def _pop(self, stream: _Stream) -> Message:
        message = stream.waiting.popleft()[1]
        self._weigh(stream, -len(message.data) - _BYTES_PER_MESSAGE)
        return message

    def _weigh(self, stream: _Stream, more_bytes: int) -> None:
        stream.waiting_bytes += more_bytes
        self._waiting_bytes += more_bytes
