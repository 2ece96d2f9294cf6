"""Decides when an unmodified node has finished a step, which it never says.

A step ends when no thread of the node runs, and either the answer has come or the node has been
quiet for longer than it has been before its answers. A thread that waits in a place where it has
not been seen to rest (in a sleep, for a GPU, for a server) is taken to be at work: for nearly
the whole deadline if it has rested elsewhere before and the answer is still due, and otherwise
briefly, since it may be one of a new thread pool's.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from reeds_ros.replay.programs.tree import Place

_SHORTEST_LOOK_S, _LONGEST_LOOK_S = 0.0002, 0.005
_LEAST_QUIET_S = 0.02  # for threads that poll
# The next three shrink each time that they are spent in vain, so each wastes a bounded time in all.
_FIRST_QUIET_S = 1.0
_FIRST_DOUBT_S = 2.0
_FIRST_LONG_DOUBT_SHARE = 0.8  # of the deadline
_DOUBT_KEPT = 0.8
_SETTLING_QUIET_S, _SETTLING_S = 0.6, 5.0
_RESTLESS_FACTOR = 5  # its work cannot be seen, so it counts as quiet, and is given longer at first


class Heard(Enum):
    NOTHING = auto()
    LATE_ANSWER = auto()
    ANSWER = auto()


@dataclass
class _Step:
    """Quiet time is spent at rest, and doubtful time with some thread waiting in a new place."""

    busy_s: float = 0.0
    quiet_s: float = 0.0
    doubtful_s: float = 0.0
    new_places: set[Place] = field(default_factory=set)
    rests_in_a_row: int = 0
    is_answered: bool = False


class Pace:
    """`places` is Tree.places. A `restless` node has a thread that never stops running."""

    def __init__(
        self,
        places: Callable[[], Mapping[str, Place] | None],
        deadline_s: float,
        quiet_s: float | None,
        *,
        is_paced: bool,
    ) -> None:
        self.restless = False
        self.steps_cut = 0
        self.doubts_ended = 0
        self._places = places
        self._deadline_s = deadline_s
        self._fixed_quiet_s, self._is_paced = quiet_s, is_paced
        self._familiar: set[Place] = set()
        self._rested: Mapping[str, Place] = {}
        self._silences_s: deque[float] = deque(maxlen=32)
        self._trust_s = _FIRST_QUIET_S
        self._doubt_s = _FIRST_DOUBT_S
        self._long_doubt_s = 0.0

    def settle(self, listen: Callable[[], Heard]) -> None:
        """Before the first input: learns where the node's threads rest."""
        self._doubt_s = _SETTLING_QUIET_S
        self._wait(listen, 0.0, _SETTLING_S)
        self._doubt_s, self.steps_cut, self.doubts_ended = _FIRST_DOUBT_S, 0, 0
        if self._fixed_quiet_s is None:
            self._long_doubt_s = _FIRST_LONG_DOUBT_SHARE * self._deadline_s

    def frame(self, listen: Callable[[], Heard], period_s: float) -> float:
        """Waits out the step of an input that may be answered. Returns how long the node worked."""
        is_unknown = self.restless and not self._silences_s
        trust_s = self._trust_s * (_RESTLESS_FACTOR if is_unknown else 1)
        quiet_s = max(trust_s, self._learnt_s() + min(period_s, _LEAST_QUIET_S))
        if self._fixed_quiet_s is not None:
            quiet_s = self._fixed_quiet_s
        busy_s, is_answered = self._wait(listen, quiet_s, self._deadline_s)
        if not is_answered:
            self._trust_s /= 2
        return self._billed_s(busy_s)

    def other_input(self, listen: Callable[[], Heard], period_s: float) -> float:
        """A thread that polls gets the time that it would have on the boat, up to a bound."""
        return self._wait(listen, min(period_s, _LEAST_QUIET_S), self._deadline_s)[0]

    def drain(self, listen: Callable[[], Heard], least_quiet_s: float, deadline_s: float) -> float:
        """After the last input. No answer ends this wait."""

        def listen_on() -> Heard:
            return Heard.NOTHING if listen() is Heard.NOTHING else Heard.LATE_ANSWER

        quiet_s = max(least_quiet_s, self._learnt_s(), self._fixed_quiet_s or 0)
        return self._billed_s(self._wait(listen_on, quiet_s, deadline_s)[0])

    def doubts(self) -> str:
        """Why the node may have been given a frame while it was still at work, if it may."""
        found = {
            f"steps that the deadline ended: {self.steps_cut}": self.steps_cut,
            f"long waits that were taken for rest: {self.doubts_ended}": self.doubts_ended,
            "a thread never rests, so the ends of its steps were guessed": self.restless,
        }
        return "; ".join(text for text, applies in found.items() if applies)

    def _billed_s(self, busy_s: float) -> float:
        """A restless node seems busy for as long as we wait, so its longest answer is the bound."""
        return min(busy_s, max(self._silences_s, default=busy_s)) if self.restless else busy_s

    def _learnt_s(self) -> float:
        """One odd silence, as before a first answer, must not slow all the later steps."""
        silences_s = sorted([0.0, *self._silences_s])
        return 1.25 * silences_s[-2 if len(silences_s) > 4 else -1]

    def _wait(
        self, listen: Callable[[], Heard], quiet_s: float, deadline_s: float
    ) -> tuple[float, bool]:
        step, is_answered, pause_s = _Step(), False, _SHORTEST_LOOK_S
        started_s = looked_s = time.monotonic()
        end_s = started_s + deadline_s
        while True:
            time.sleep(pause_s)
            if (heard := listen()) is not Heard.NOTHING:
                self._silences_s.append(step.quiet_s)
                step = _Step(step.busy_s + (0 if self.restless else step.quiet_s))
                step.is_answered = is_answered or heard is Heard.ANSWER
            now_s = time.monotonic()
            if heard is Heard.ANSWER and not is_answered:
                if self._is_paced:  # the next frame is on its way
                    return step.busy_s, True
                is_answered = True
                end_s = min(end_s, now_s + _LONGEST_LOOK_S) if self.restless else end_s
            self._look(step, now_s - looked_s, pause_s)
            looked_s = now_s
            # Twice, since one thread can hand work to another that has been looked at already.
            is_resting = step.rests_in_a_row >= 2
            if self.restless and step.rests_in_a_row > 2:
                self.restless = False
                self._silences_s.clear()  # they counted work too
            is_quiet = (is_resting or self.restless) and step.quiet_s >= quiet_s
            if is_resting if is_answered else is_quiet:
                return step.busy_s, is_answered
            if now_s > end_s:
                if not (self.restless or step.rests_in_a_row):
                    self.steps_cut += 1
                    self.restless = step.doubtful_s < (now_s - started_s) / 2
                return step.busy_s, is_answered
            pause_s = _SHORTEST_LOOK_S + min((now_s - started_s) / 8, _LONGEST_LOOK_S)
            if is_answered and step.rests_in_a_row:
                pause_s = _SHORTEST_LOOK_S

    def _look(self, step: _Step, passed_s: float, pause_s: float) -> None:
        places = self._places()
        for thread, place in (places or {}).items():
            if thread in self._rested and place.resembles(self._rested[thread]):
                self._familiar.add(place)
        is_resting = places is not None and self._familiar.issuperset(places.values())
        step.rests_in_a_row = step.rests_in_a_row + 1 if is_resting else 0
        # If this process was kept waiting, the node may have worked meanwhile.
        waited_s = min(passed_s, pause_s + _LONGEST_LOOK_S / 2)
        step.quiet_s += passed_s if self.restless else waited_s * is_resting
        step.busy_s += passed_s - waited_s * is_resting
        if places is not None and is_resting:
            self._rested = places
        elif places is not None:
            step.doubtful_s += waited_s
            self._doubt(step, places)

    def _doubt(self, step: _Step, places: Mapping[str, Place]) -> None:
        """Takes the new places for places of rest, once threads have stayed there long enough."""
        has_moved = not step.is_answered and any(
            places[thread] not in self._familiar for thread in places.keys() & self._rested
        )
        doubt_s = max(self._doubt_s, self._long_doubt_s * has_moved)
        if step.doubtful_s > doubt_s - self._doubt_s / 2:
            step.new_places.update(places.values())
        if step.doubtful_s > doubt_s:
            self._familiar |= step.new_places
            self._doubt_s *= _DOUBT_KEPT
            if has_moved:
                self._long_doubt_s /= 2
                self.doubts_ended += 1
            step.busy_s -= step.doubtful_s
            step.doubtful_s = 0.0
