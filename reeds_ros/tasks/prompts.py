"""The questions that a task asks of a run. The replay node and the scorer node both list them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.truth import Question, Truth

# Outputs find their prompt by its stamp.
SPACING_NS = 4 * SAME_STAMP_NS


@dataclass(frozen=True)
class Questions:
    """Of one run. `stamps_ns(topic, 0)` gives a camera's stamps; the rest is its calibration."""

    truth: Truth
    cameras: Mapping[str, Camera]
    transform: Callable[[str, str], NDArray[np.float64] | None]
    stamps_ns: Callable[[str, int], Iterable[int]]
    time_offsets_ns: Mapping[str, int] = field(default_factory=dict)
    _known: dict[tuple[str, str], list[Question]] = field(default_factory=dict)

    def of(self, task: str, topic: str) -> list[Question]:
        """Those that the truth holds about the camera `topic`, or else those that follow from it.

        They are in order, and each has a stamp of its own. Forecasts need no camera.
        """
        if (task, topic) not in self._known:
            held = self.truth.questions
            given = [each for each in held if each.task == task and each.topic in ("", topic)]
            self._known[task, topic] = _spaced(given or self._derive(task, topic))
        return self._known[task, topic]

    def _derive(self, task: str, topic: str) -> Iterable[Question]:
        if task == "forecasting":
            from reeds_ros.tasks.forecast_questions import derive_forecasts

            return derive_forecasts(self.truth)
        from reeds_ros.tasks.picture_questions import derive_questions

        def frames_ns() -> NDArray[np.int64]:
            return np.fromiter(self.stamps_ns(topic, 0), np.int64)

        camera, offset_ns = self.cameras.get(topic), self.time_offsets_ns.get(topic, 0)
        return derive_questions(
            task, self.truth, topic, camera, frames_ns, self.transform, offset_ns
        )


def asking_hash(questions: Iterable[Question]) -> str:
    """Changes with what is asked, but not with the answers."""
    digest = hashlib.sha256()
    for q in questions:
        asked = (
            q.stamp_ns,
            q.frames_ns,
            q.text,
            q.labels,
            q.pixels_px,
            q.past_s,
            q.past_m,
            q.ahead_s,
        )
        digest.update(json.dumps(asked, default=lambda number: number.item()).encode())
    return digest.hexdigest()[:32]


def _spaced(questions: Iterable[Question]) -> list[Question]:
    spaced: list[Question] = []
    for question in sorted(questions, key=lambda each: each.stamp_ns):
        earliest_ns = spaced[-1].stamp_ns + SPACING_NS if spaced else question.stamp_ns
        spaced.append(replace(question, stamp_ns=max(question.stamp_ns, earliest_ns)))
    return spaced
