"""Which questions a pass asks, when, and of which instances."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.lending.protocol import MAX_PROMPT_FRAMES
from reeds_ros.log.reaches import Reaches
from reeds_ros.presets import Crop
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.plan import Casting
from reeds_ros.tasks.cropped_questions import shown
from reeds_ros.truth import Question

_LAST_NS = (1 << 63) - 1


class Shot(NamedTuple):
    """One frame of the camera, and when the one after it was logged."""

    log_ns: int
    stamp_ns: int
    next_log_ns: int


class View(NamedTuple):
    """Instances with the same view are asked the same. Without a camera there is no `crop`."""

    task: str
    crop: Crop | None
    rate_hz: float | None


class Asking(NamedTuple):
    clock_ns: int
    question: Question
    shots: tuple[Shot, ...]
    views: frozenset[View]


class Agenda:
    """`askings` are in order of time. `topic` is the camera, or empty if there is none."""

    def __init__(self, casting: Casting, topic: str, views: Iterable[View]) -> None:
        self.askings: list[Asking] = []
        self._casting, self._topic = casting, topic
        self._unasked = {view: Counter[str]() for view in views}
        for task in sorted({view.task for view in self._unasked}):
            self._add(task, [view for view in self._unasked if view.task == task])
        self.askings.sort(key=lambda each: each.clock_ns)

    def remarks(self, view: View) -> dict[str, str]:
        """For `unscored`."""
        if not self._casting.questions.of(view.task, self._topic):
            about = f" about {self._topic}" if self._topic else ""
            cause = f"the run's truth holds no {view.task} question{about}"
            others = sorted({each.task for each in self._casting.questions.truth.questions})
            hint = f"; its questions are for {', '.join(others)}" * bool(others)
            return {"no_prompts": f"{cause}, and none follows from it{hint}"}
        counts = "; ".join(f"{number} {why}" for why, number in self._unasked[view].items())
        return {"unasked_prompts": f"questions left out: {counts}"} if counts else {}

    def _add(self, task: str, views: Sequence[View]) -> None:
        questions = self._casting.questions.of(task, self._topic)
        shots = self._shots(questions) if self._topic else {}
        reaches = self._reaches(shots.values()) if any(view.rate_hz for view in views) else {}
        for question in questions:
            wanted_ns = question.frames_ns if self._topic else ()
            own = tuple(shots[each] for each in wanted_ns if each in shots)
            last = max(own, default=Shot(question.stamp_ns, question.stamp_ns, 0))
            if not self._is_in_span(last.log_ns):
                continue
            whys = _whys(question, len(wanted_ns), [reaches.get(each) for each in own], views)
            for view, why in whys.items():
                self._unasked[view].update([why] if why else [])
            if asked := frozenset(view for view in views if not whys[view]):
                # A plain bag's log times lag its stamps, and the clock goes by the former.
                clock_ns = last.log_ns + max(0, question.stamp_ns - last.stamp_ns)
                clock_ns = max(clock_ns, self._casting.start_ns)
                self.askings.append(Asking(clock_ns, question, own, asked))

    def _is_in_span(self, at_ns: int) -> bool:
        """Questions can outlast the run's messages, so only a limit that was asked for counts."""
        plan, since_ns = self._casting.plan, at_ns - self._casting.run_start_ns
        is_early = plan.start_s > 0 and since_ns < round(plan.start_s * 1e9)
        return not is_early and (plan.end_s is None or since_ns < round(plan.end_s * 1e9))

    def _shots(self, questions: Sequence[Question]) -> dict[int, Shot]:
        """By the stamp that a question gives, of those that the run has."""
        if not (wanted_ns := sorted({ns for each in questions for ns in each.frames_ns})):
            return {}
        log_ns = np.append(np.fromiter(self._casting.run.stamps(self._topic), np.int64), _LAST_NS)
        stamps_ns = np.fromiter(self._casting.timing.stamps_ns(self._topic, 0), np.int64)
        order = np.argsort(stamps_ns, kind="stable")
        places = nearest(stamps_ns[order], np.array(wanted_ns, np.int64), SAME_STAMP_NS)
        return {
            wanted: Shot(int(log_ns[index]), int(stamps_ns[index]), int(log_ns[index + 1]))
            for wanted, place, index in zip(wanted_ns, places, order[places], strict=True)
            if place >= 0
        }

    def _reaches(self, shots: Iterable[Shot]) -> Mapping[Shot, Reach]:
        if not (ordered := sorted(set(shots))):
            return {}
        reaches = Reaches(self._casting.timing, self._topic, ordered[0].log_ns)
        return {shot: reaches.of(shot.stamp_ns) for shot in ordered}


def _whys(
    question: Question, frames: int, reaches: Sequence[Reach | None], views: Sequence[View]
) -> dict[View, str | None]:
    """Why each view is not asked. `reaches` has an entry for each frame that the run has."""
    if len(reaches) < frames:
        return dict.fromkeys(views, "about a frame that the run lacks")
    if frames > MAX_PROMPT_FRAMES:
        return dict.fromkeys(views, f"about more than {MAX_PROMPT_FRAMES} frames")

    @cache
    def is_cut_away(crop: Crop) -> bool:
        left = shown(question, crop)
        had_and_has = (question.pixels_px, left.pixels_px), (question.matches_px, left.matches_px)
        return any(had and not has for had, has in had_and_has)

    def why(view: View) -> str | None:
        if not all(reach is None or reach.holds_tick(view.rate_hz) for reach in reaches):
            return "about a frame that the preset's rate leaves out"
        if view.crop and (question.pixels_px or question.matches_px) and is_cut_away(view.crop):
            return "about points that the preset's crop cuts away"
        return None

    return {view: why(view) for view in views}
