"""Turns what a player sends into the arrivals that lock-step would read, and marks the gaps."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from itertools import count, repeat
from typing import NamedTuple

from reeds_ros.log import Message
from reeds_ros.log.array_reader import ArrayReader
from reeds_ros.replay.array_feed import SpokeFeed
from reeds_ros.replay.feed import Arrival, Feed, by_delivery
from reeds_ros.replay.paced.inbox import Inbox
from reeds_ros.replay.paced.listing import Listing
from reeds_ros.replay.paced.vigil import Source, Vigil, another_run
from reeds_ros.replay.plan import Casting

_ROUNDING_NS = 1000  # a turn's end has been through a float32 of seconds
_DATAGRAMS_SHARED = 2  # the one that holds the bow, and one that jitter stamped before it

Subscribe = Callable[[list[str], Callable[[Message], None]], Source]


class _Turn(NamedTuple):
    clock_ns: int
    stamp_ns: int
    end_ns: int
    size_bytes: int


class _Radar:
    """`taken` counts the datagrams asked for, and `datagrams` may begin the next turn."""

    def __init__(self, feed: SpokeFeed) -> None:
        self.feed = feed
        self.turns = [_Turn(at, t.stamp_ns, t.end_ns, t.size_bytes) for at, t in feed.turns()]
        self.taken = 0
        self.datagrams: list[Message] = []


class Reception:
    """Lists what to expect, and then subscribes."""

    def __init__(
        self,
        casting: Casting,
        feeds: Mapping[str, Feed],
        subscribe: Subscribe,
        notify: Callable[[str], None],
    ) -> None:
        self._run, self._feeds = casting.run, feeds
        self._radars = {t: _Radar(feed) for t, feed in feeds.items() if isinstance(feed, SpokeFeed)}
        self._listings = {
            topic: Listing(self._run, topic, feed.read_from_ns, self._last_ns(casting, topic))
            for topic, feed in feeds.items()
        }
        self.inbox = Inbox(self._listings.values())
        source = subscribe(list(feeds), self.inbox.put)
        self._vigil = Vigil(self._run, self.inbox, source, notify, casting.plan.timeout_s)
        self._is_complete = False

    def arrivals(self) -> Iterator[Arrival]:
        """Waits for each in turn. Raises ReedsError if no player plays the run."""
        prompts = [feed.prompts() for feed in self._feeds.values()]
        return heapq.merge(by_delivery(self._logged()), *prompts, key=lambda each: each[:2])

    def facts(self) -> dict[str, object]:
        ended = self._vigil.ended or ("complete" if self._is_complete else "all_failed")
        streams = {topic: asdict(counts) for topic, counts in self.inbox.counts.items()}
        return {"ended": ended, "streams": streams}

    def _last_ns(self, casting: Casting, topic: str) -> int:
        """A turn that starts within the span is lent whole."""
        turns = self._radars[topic].turns if topic in self._radars else []
        return max([casting.end_ns, *(turn.end_ns + _ROUNDING_NS for turn in turns[-1:])])

    def _logged(self) -> Iterator[tuple[int, Arrival]]:
        expected = (zip(self._due_ns(topic), repeat(topic), count()) for topic in self._listings)
        for due_ns, topic, number in heapq.merge(*expected):
            if topic in self._radars:
                yield due_ns, self._turn(self._radars[topic], number)
            elif message := self._take(topic, number):
                yield due_ns, self._feeds[topic].arrive(message)
            else:
                stamp_ns = int(self._listings[topic].stamps_ns[number])
                yield due_ns, self._feeds[topic].miss(due_ns, stamp_ns)
        self._is_complete = True

    def _due_ns(self, topic: str) -> Iterator[int]:
        if topic in self._radars:
            return (turn.clock_ns for turn in self._radars[topic].turns)
        return map(int, self._listings[topic].log_ns)

    def _take(self, topic: str, number: int) -> Message | None:
        message = self.inbox.take(topic, number, self._vigil.is_over)
        if message is None:
            self._vigil.note_loss(topic)
        # Simulated runs, and copies in another codec, have the same stamps.
        elif self.inbox.counts[topic].received == 1 and self._listings[topic].differs(
            number, message
        ):
            raise another_run(self._run, topic, "a message with its stamp but other content")
        return message

    def _turn(self, radar: _Radar, number: int) -> Arrival:
        """A turn that has lost spokes is missed, so that what is lent is always what was stored."""
        feed, turn = radar.feed, radar.turns[number]
        stamps_ns = self._listings[feed.topic].stamps_ns
        while radar.taken < len(stamps_ns) and stamps_ns[radar.taken] <= turn.end_ns + _ROUNDING_NS:
            if message := self._take(feed.topic, radar.taken):
                radar.datagrams.append(message)
            radar.taken += 1
        datagrams, radar.datagrams = radar.datagrams, radar.datagrams[-_DATAGRAMS_SHARED:]
        for heard in ArrayReader(self._run.deserialize).read(datagrams):
            if (heard.stamp_ns, heard.size_bytes) == (turn.stamp_ns, turn.size_bytes):
                return feed.lend(turn.clock_ns, heard)
        return feed.miss(turn.clock_ns, turn.stamp_ns)
