"""Tries every algorithm on a few frames of one run, before the evaluation proper."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError, UsageError, printable
from reeds_ros.evaluation.local_pass import LocalPass
from reeds_ros.log import Run
from reeds_ros.presets import Preset
from reeds_ros.replay.plan import Algorithm, Casting, Plan
from reeds_ros.scoring.work_files import Row, ScoredRun, work_folder
from reeds_ros.tasks import PROMPT, TASKS, Status
from reeds_ros.tasks.scorable import true_maps
from reeds_ros.truth import Truth

FRAMES = 3  # at the slowest preset
_SLOWEST_STANDARD_HZ = 10
_MARGIN_NS = 10**6

_Span = tuple[float, float]


def smoke_test(plan: Plan, run: Run, logs: Path) -> list[Row]:
    """Raises ReedsError if an instance fails. Only then does anything remain: the `logs`."""
    spans = _Spans(Casting(plan, run))
    with TemporaryDirectory(prefix="reeds-smoke-") as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        try:
            first = {each.name: spans.of(each.task, {}) for each in plan.algorithms}
            rows = _try(plan, first, folder)
            # A node tells its task and its inputs only once it runs.
            unscored = {row["algorithm"]: row for row in rows if not row["frames_scored"]}
            better = {name: spans.of(row["task"], row["inputs"]) for name, row in unscored.items()}
            _try(plan, dict(better.items() - first.items()), folder)
        except ReedsError:
            shutil.copytree(folder / "logs", logs, dirs_exist_ok=True)
            raise
    return rows


def _try(plan: Plan, spans: Mapping[str, _Span], folder: Path) -> list[Row]:
    together: dict[_Span, list[Algorithm]] = defaultdict(list)
    for algorithm in plan.algorithms:
        if algorithm.name in spans:
            together[spans[algorithm.name]].append(algorithm)
    rows: list[Row] = []
    for (start_s, end_s), algorithms in together.items():
        part = replace(plan, algorithms=algorithms, start_s=start_s, end_s=end_s, from_topics=False)
        LocalPass(part, number := len(list(work_folder(folder).glob("*"))), folder).run()
        rows += [each.row for each in ScoredRun.load(work_folder(folder) / str(number)).instances]
    # One line for each algorithm, from the first of its presets to fail.
    failed = {row["algorithm"]: row for row in reversed(rows) if row["status"] != Status.OK}
    lines = [
        printable(f"{name} at {row['preset'] or 'no preset'}: {row['status']}: {row['reason']}")
        for name, row in sorted(failed.items())
    ]
    if lines:
        raise ReedsError("\n".join(["the smoke test failed, so only logs were written", *lines]))
    return rows


class _Spans:
    def __init__(self, casting: Casting) -> None:
        self._casting = casting
        self._truth = casting.run.truth()

    def of(self, task: str | None, inputs: Mapping[str, str]) -> _Span:
        """From the first prompt or labelled frame within the plan's own span, if there is one."""
        casting, topic = self._casting, self._topic(inputs)
        firsts_ns, lasts_ns = self._wanted_ns(task, topic) if task else _at(np.zeros(0, np.int64))
        inside = np.flatnonzero((firsts_ns >= casting.start_ns) & (lasts_ns <= casting.end_ns))
        if len(inside):
            first_ns, last_ns = int(firsts_ns[inside[0]]), int(lasts_ns[inside[0]])
        else:
            streams = casting.run.streams
            first_ns = max(casting.start_ns, streams[topic].start_ns if topic in streams else 0)
            first_ns = last_ns = min(first_ns, casting.end_ns)
        start_ns = max(first_ns - _MARGIN_NS, casting.start_ns)
        end_ns = min(last_ns + round((FRAMES - 0.5) * self._period_ns(topic)), casting.end_ns + 1)
        return (start_ns - casting.run_start_ns) / 1e9, (end_ns - casting.run_start_ns) / 1e9

    def _topic(self, inputs: Mapping[str, str]) -> str:
        """That of the frames offered, or a guess."""
        topics = list(inputs.values())
        if PROMPT in inputs:
            return inputs[PROMPT]
        if topics:
            return next((each for each in topics if each in self._casting.cameras), topics[0])
        with suppress(UsageError):
            return self._casting.main_topic()
        return ""

    def _period_ns(self, topic: str) -> float:
        casting = self._casting
        rates_hz = [Preset.parse(name).rate_hz for name in casting.plan.presets]
        if topic in casting.run.streams:
            rates_hz.append(casting.timing.rate_hz(topic))
        if not casting.plan.presets:
            rates_hz.append(_SLOWEST_STANDARD_HZ)
        return 1e9 / min(filter(None, rates_hz), default=_SLOWEST_STANDARD_HZ)

    def _wanted_ns(self, task: str, topic: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where each thing that can be scored begins and ends, in order."""
        if TASKS[task].needs != PROMPT:
            return _labelled_ns(self._truth, task, topic)
        is_camera = topic in self._casting.cameras
        if not is_camera and task != "forecasting":
            return _at(np.zeros(0, np.int64))
        questions = self._casting.questions.of(task, topic if task != "forecasting" else "")
        # A prompt is in a span if its last frame is, wherever its others are.
        lasts_ns = [max(each.frames_ns, default=each.stamp_ns) for each in questions]
        return _at(np.array(lasts_ns, np.int64))


def _labelled_ns(
    truth: Truth, task: str, topic: str
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if maps := true_maps(truth, task, topic):
        return maps.stamps_ns if maps.from_ns is None else maps.from_ns, maps.stamps_ns
    if task in ("detection_2d", "tracking_2d") and topic in truth.boxes_2d:
        return _at(truth.boxes_2d[topic].stamps_ns)
    if task in ("detection_3d", "tracking_3d") and truth.boxes_3d:
        return _at(truth.boxes_3d.stamps_ns)
    return _at(np.zeros(0, np.int64))


def _at(stamps_ns: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return stamps_ns, stamps_ns
