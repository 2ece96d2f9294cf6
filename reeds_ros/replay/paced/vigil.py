"""Decides when to stop waiting for a player, and tells the user why nothing comes."""

import time
from collections.abc import Callable
from typing import Protocol

from reeds_ros.errors import ReedsError
from reeds_ros.log import Run
from reeds_ros.replay.paced.inbox import Inbox

_LEFT_S = 2.0  # for the last messages of a player that has gone
_LOOK_S = 1.0
_MOST_NOTICES = 5


class Source(Protocol):
    """The subscriptions."""

    def has_publisher(self) -> bool: ...

    def problem(self, *topics: str) -> str | None: ...


class Vigil:
    """`ended` is None until the player is given up, and then says why."""

    def __init__(
        self, run: Run, inbox: Inbox, source: Source, notify: Callable[[str], None], limit_s: float
    ) -> None:
        self.ended: str | None = None
        self._run, self._inbox, self._source = run, inbox, source
        self._notify = notify
        self._limit_s = limit_s
        self._started_s = self._looked_s = self._published_s = time.monotonic()
        self._problem = source.problem(*inbox.counts)
        self._told = [self._problem]  # that there is no player yet goes without saying
        self._silent_topics: set[str] = set()

    def is_over(self) -> bool:
        """Raises ReedsError if there is nothing to score: no player, or one of another run."""
        now_s, news_s = time.monotonic(), self._inbox.news_s
        if news_s is None:
            self._await_player(now_s)
        elif self.ended is None:
            if self._source.has_publisher():
                self._published_s = now_s
            if now_s > max(news_s, self._published_s) + _LEFT_S:
                self.ended = "player_left"
            elif now_s > news_s + self._limit_s:
                self.ended = "silence"
            if self.ended and not self._inbox.has_reached_span:
                raise ReedsError(
                    f"the player stopped before the part of {self._run.path} to evaluate "
                    "(--start), or played an earlier run"
                )
        return self.ended is not None

    def note_loss(self, topic: str) -> None:
        """Says once why a topic gives nothing while others do."""
        if not self._inbox.counts[topic].received and topic not in self._silent_topics:
            self._silent_topics.add(topic)
            if problem := self._source.problem(topic):
                self._notify(f"Its messages count as missed: {problem}")

    def _await_player(self, now_s: float) -> None:
        if stranger := self._inbox.stranger:
            cause = f"a message stamped {stranger.stamp_ns / 1e9:.3f} s, which it does not have"
            raise another_run(self._run, stranger.topic, cause)
        if now_s > self._looked_s + _LOOK_S:
            self._looked_s, before = now_s, self._problem
            self._problem = problem = self._source.problem(*self._inbox.counts)
            # Seen twice, since a player's topics are discovered one by one.
            is_new = problem == before and problem not in self._told
            if problem and is_new and len(self._told) <= _MOST_NOTICES:
                self._told.append(problem)
                self._notify(f"Still waiting for the player: {problem}")
        if now_s > self._started_s + self._limit_s:
            raise ReedsError(
                f"no message of {self._run.path} came within {self._limit_s:g} s (--timeout): "
                + self._cause()
            )

    def _cause(self) -> str:
        if self._problem is None:
            topics = ", ".join(self._inbox.counts)
            return (
                f"there is a publisher of {topics}, but it is paused, is past the part "
                "to evaluate, or its messages do not get through"
            )
        # The player that was seen may have ended since.
        return (self._told[-1] if len(self._told) > 1 else None) or self._problem


def another_run(run: Run, topic: str, what_came: str) -> ReedsError:
    return ReedsError(
        f"what is played is not {run.path}: {topic} gave {what_came}; "
        "stop whatever else publishes there, or evaluate the run that is played"
    )
