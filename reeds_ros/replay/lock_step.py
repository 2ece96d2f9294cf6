"""A pass that reads the run itself, and waits for every algorithm, so that none misses anything."""

import heapq
import time
from collections.abc import Iterator, Mapping

from reeds_ros.replay.array_feed import SpokeFeed
from reeds_ros.replay.feed import Arrival, Feed, by_delivery
from reeds_ros.replay.one_pass import Pass
from reeds_ros.replay.runner import Stage
from reeds_ros.replay.scheduler import Scheduler


class LockStepReplay(Pass):
    PACING = "lock_step"

    def _play(self, feeds: Mapping[str, Feed], stage: Stage) -> dict[str, object]:
        self._runner = Scheduler(self._arrivals(feeds), stage)
        started_s = time.monotonic()
        self._runner.run()
        return {"replay_s": time.monotonic() - started_s}

    def _arrivals(self, feeds: Mapping[str, Feed]) -> Iterator[Arrival]:
        """By time of delivery, then topic. Prompts come after the messages of their time."""
        turns = [feed.arrivals() for feed in feeds.values() if isinstance(feed, SpokeFeed)]
        others = {topic: feed for topic, feed in feeds.items() if not isinstance(feed, SpokeFeed)}
        apart = {topic: own for topic, feed in others.items() if (own := feed.own_messages())}
        whole = by_delivery(self._read({t: f for t, f in others.items() if t not in apart}))
        parts = [map(feeds[topic].arrive, messages) for topic, messages in apart.items()]
        prompts = [feed.prompts() for feed in feeds.values()]
        return heapq.merge(whole, *parts, *turns, *prompts, key=lambda each: each[:2])

    def _read(self, feeds: Mapping[str, Feed]) -> Iterator[tuple[int, Arrival]]:
        if not feeds:
            return
        from_ns = min(feed.read_from_ns for feed in feeds.values())
        for message in self._casting.run.messages(list(feeds), from_ns, self._casting.end_ns):
            feed = feeds[message.topic]
            if message.stamp_ns >= feed.read_from_ns:
                yield message.stamp_ns, feed.arrive(message)
