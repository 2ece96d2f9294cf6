"""A pass that takes its messages from topics, at a player's pace, and counts what is missed."""

import time
from collections.abc import Callable, Mapping

from reeds_ros.log.play_command import play_command
from reeds_ros.replay.borrower import Launcher
from reeds_ros.replay.feed import Feed
from reeds_ros.replay.one_pass import Pass
from reeds_ros.replay.paced.backlog import LENT_DEPTH
from reeds_ros.replay.paced.dispatcher import Dispatcher
from reeds_ros.replay.paced.reception import Reception, Subscribe
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.runner import Stage
from reeds_ros.replay.scorer_link import ScorerLink

_LARGE_BYTES = 1 << 19  # Fast DDS's shared memory for all that a process sends
_LARGE_ADVICE = (
    "With its defaults Fast DDS loses messages this large. For the player, set "
    "FASTRTPS_DEFAULT_PROFILES_FILE to this package's config/large_frames.xml."
)


class PacedReplay(Pass):
    """`notify` takes a sentence for the user."""

    PACING = "paced"

    def __init__(
        self,
        casting: Casting,
        launcher: Launcher,
        scorer: ScorerLink,
        subscribe: Subscribe,
        notify: Callable[[str], None],
    ) -> None:
        super().__init__(casting, launcher, scorer)
        self._subscribe = subscribe
        self._notify = notify

    def _queued_per_input(self) -> int:
        return 2 * LENT_DEPTH  # a backlog, and the one before it that is being served

    def _play(self, feeds: Mapping[str, Feed], stage: Stage) -> dict[str, object]:
        casting = self._casting
        reception = Reception(casting, feeds, self._subscribe, self._notify)
        if feeds:
            self._notify(self._invitation(feeds))
        if any(len(next(casting.run.messages([topic])).data) > _LARGE_BYTES for topic in feeds):
            self._notify(_LARGE_ADVICE)
        self._runner = Dispatcher(reception.arrivals(), stage)
        self._runner.run()
        now_s = time.monotonic()
        replay_s = now_s - (reception.inbox.first_news_s or now_s)
        return {"replay_s": replay_s, "playback": reception.facts()}

    def _invitation(self, feeds: Mapping[str, Feed]) -> str:
        casting = self._casting
        from_ns = min(feed.read_from_ns for feed in feeds.values())
        command = play_command(casting.run, list(feeds), from_ns)
        ready = f"The algorithms are ready. Within {casting.plan.timeout_s:g} s, play"
        if command is None:
            return f"{ready} {', '.join(feeds)} of {casting.run.path}, which ros2 bag cannot read."
        return f"{ready} the run from another terminal:\n  {command}"
