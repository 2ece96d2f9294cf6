"""Plays a run at a rate or in lock-step, and takes orders from other threads."""

import math
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.lending.rendezvous import lent_names
from reeds_ros.log.messages import CLOCK, CLOCK_TOPIC, serialized_clock
from reeds_ros.replay.live.lender import LiveLender
from reeds_ros.replay.live.playhead import Playhead
from reeds_ros.replay.live.tracks import ArrayTrack, CameraTrack, Topics, Track
from reeds_ros.replay.plan import Casting

_TICK_S = 0.02
# For nodes that were started first to find the player, before anything is played.
_SETTLING_S = 1.5
# Any later, and the clock slips: catching up in a burst would only make borrowers miss frames.
_MAX_LATE_S = 0.05
# Cameras that fire together differ this much in their stamps, and are stepped together.
_ONE_TICK_NS = 2_000_000
_REMIND_EVERY_S = 30.0


@dataclass(frozen=True)
class Playback:
    """A `rate` of 0, which is only for lock-step, is as fast as the borrowers go."""

    rate: float
    lock_step: bool
    wait_for: int
    paused: bool
    loop: bool


def check_rate(rate: float, *, lock_step: bool) -> None:
    if not (0 < rate < math.inf or (rate == 0 and lock_step)):
        raise UsageError(f"the rate must be above zero and finite, not {rate:g}")


class Player:
    """Everything happens on the thread that calls `play`. Others reach it through `order`."""

    def __init__(
        self,
        casting: Casting,
        playback: Playback,
        tracks: Sequence[Track],
        topics: Topics,
        lender: LiveLender,
        say: Callable[[str], object],
    ) -> None:
        self.rate = playback.rate
        self.slipped_s = 0.0
        self._casting, self._playback, self._topics = casting, playback, topics
        self._lender, self._say = lender, say
        self._playhead = Playhead(casting, tracks)
        self._is_paused = playback.paused
        self._nodes_needed = playback.wait_for
        self._orders: queue.Queue[tuple[Callable[[], str], Future[str]]] = queue.Queue(16)
        # A time on the wall, the run's clock then, and the rate since.
        self._anchor: tuple[float, int, float] | None = None
        self._told_at_s = self._remind_at_s = 0.0
        topics.advertise(CLOCK_TOPIC, CLOCK)

    def play(self) -> None:
        """Returns at the end of the run, once the borrowers have finished with it."""
        settled_s = time.monotonic() + _SETTLING_S
        while time.monotonic() < settled_s:
            self._rest(_TICK_S)
        while True:
            if self._is_paused or self._lacks_nodes():
                self._anchor = None
                self._rest(_TICK_S)
            elif self._may_go_on() and not self._play_on():
                if not self._playback.loop:
                    break
                self._jump(self._casting.start_ns)
                self._rest(_TICK_S)
        self._tell_time()
        self._lender.end_run(self._playhead.clock_ns)
        while self._lender.guests:  # each has a deadline of its own
            self._rest(_TICK_S)

    def order(self, work: Callable[[], str]) -> str:
        """Has the player's thread call one of the four methods below. Raises ReedsError."""
        answer: Future[str] = Future()
        try:
            self._orders.put_nowait((work, answer))
            return answer.result(2 * self._casting.plan.timeout_s)
        except (queue.Full, TimeoutError):
            answer.cancel()
            raise ReedsError("the player is busy") from None

    def pause(self) -> str:
        self._is_paused = True
        return f"paused at {self._place()}"

    def resume(self) -> str:
        self._is_paused = False
        return f"playing from {self._place()}"

    def seek(self, time_s: float) -> str:
        casting = self._casting
        first_s, last_s = (
            (ns - casting.run_start_ns) / 1e9 for ns in (casting.start_ns, casting.end_ns)
        )
        if not first_s <= time_s <= last_s:
            raise UsageError(f"{time_s:g} s is outside what is played, {first_s:g} to {last_s:g} s")
        self._jump(casting.run_start_ns + round(time_s * 1e9))
        return f"at {self._place()}"

    def step(self) -> str:
        """Pauses, and plays on until someone has got a frame, or with no camera wanted, less."""
        self._is_paused, playhead = True, self._playhead
        playhead.follow_demand()
        if not (wanted := playhead.wanted):
            raise UsageError("nobody borrows or subscribes to anything, so there is no next step")
        kind = next(
            k for k in (CameraTrack, ArrayTrack, Track) if any(isinstance(t, k) for t in wanted)
        )
        until_ns = None
        while (following := playhead.peek()) and following[1].clock_ns <= (until_ns or math.inf):
            self._wait_for_borrowers()
            if self._play_next() and isinstance(following[0], kind) and not until_ns:
                until_ns = playhead.clock_ns + (_ONE_TICK_NS if kind is CameraTrack else 0)
            playhead.follow_demand()
        self._wait_for_borrowers()
        if not until_ns:
            raise UsageError("the run has ended")
        return f"paused at {self._place()}"

    def _play_on(self) -> bool:
        """Plays one cue, or lets a little time pass. False at the end."""
        playhead = self._playhead
        playhead.follow_demand()
        if self._lacks_nodes():  # only now, as the demand of one that has just left is gone
            return True
        following = playhead.peek()
        due_ns = following[1].clock_ns if following else self._casting.end_ns
        if (wait_s := self._wait_s(due_ns)) > 0:
            playhead.advance(due_ns - math.ceil(wait_s * self.rate * 1e9))
            self._rest(min(wait_s, _TICK_S))
        elif following:
            self._play_next()
            self._rest(0)
        else:
            playhead.advance(due_ns)
            return False
        return True

    def _wait_s(self, due_ns: int) -> float:
        if not (rate := self.rate):
            self._anchor = None
            return 0.0
        now_s = time.monotonic()
        if not self._anchor or self._anchor[2] != rate:
            self._anchor = now_s, self._playhead.clock_ns, rate
        then_s, then_ns, _ = self._anchor
        wait_s = then_s + (due_ns - then_ns) / 1e9 / rate - now_s
        if (slip_s := -wait_s - _MAX_LATE_S) > 0:
            self._anchor = then_s + slip_s, then_ns, rate
            self.slipped_s += slip_s
        return wait_s

    def _play_next(self) -> bool:
        following = self._playhead.peek()
        assert following is not None
        self._playhead.pop()
        if isinstance(following[0], CameraTrack):  # the clock goes before its data
            self._tell_time()
        return following[1].play()

    def _jump(self, clock_ns: int) -> None:
        self._playhead.seek(clock_ns)
        self._anchor = None
        self._tell_time()

    def _may_go_on(self) -> bool:
        if self._playback.lock_step and not self._lender.wait_until_idle(_TICK_S):
            self._rest(0)
            return False
        return True

    def _wait_for_borrowers(self) -> None:
        while not self._lender.wait_until_idle(_TICK_S):  # each has a deadline of its own
            self._tell_time()

    def _lacks_nodes(self) -> bool:
        if not self._nodes_needed:
            return False
        if (lacking := self._nodes_needed - self._lender.count_nodes()) <= 0:
            # With nobody to wait for, lock-step would run straight to the end.
            self._nodes_needed, self._remind_at_s = int(self._playback.lock_step), 0.0
            return False
        if time.monotonic() > self._remind_at_s:
            self._remind_at_s = time.monotonic() + _REMIND_EVERY_S
            names = ", ".join(lent_names()) or "nothing: the run has no stream that can be lent"
            self._say(f"waiting at {self._place()} for {lacking} more to borrow {names}")
        return True

    def _rest(self, seconds: float) -> None:
        """Keeps the clock published, and carries out an order if one comes."""
        if self._lender.fault:
            raise self._lender.fault
        if time.monotonic() > self._told_at_s + _TICK_S / 2:
            self._tell_time()
        with suppress(queue.Empty):
            work, answer = self._orders.get(timeout=seconds)
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(work())
                except UsageError as error:
                    answer.set_exception(error)
                except BaseException:
                    answer.set_exception(ReedsError("the player has stopped"))
                    raise

    def _tell_time(self) -> None:
        self._told_at_s = time.monotonic()
        if CLOCK_TOPIC in self._topics.subscribed:
            self._topics.publish(CLOCK_TOPIC, serialized_clock(self._playhead.clock_ns))

    def _place(self) -> str:
        return f"{(self._playhead.clock_ns - self._casting.run_start_ns) / 1e9:.3f} s"
