"""Takes one instance's steps as they come, checks its outputs, and reads them back."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.log.messages import deserialize, nanoseconds, serialize
from reeds_ros.scoring.attribution import Attribution, attribute
from reeds_ros.scoring.cost import is_frame
from reeds_ros.scoring.output_bag import bag_facts, is_on_second, write_output_bag
from reeds_ros.scoring.payloads import stamp_of
from reeds_ros.scoring.protocol import Answers, InvalidOutputError, Moment, TaskScorer
from reeds_ros.scoring.revised_paths import PATH, poses_of_path
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.settings import Settings
from reeds_ros.scoring.spool import OUTPUT, SCORED_ROLE, STEP, Spool, pack_output, pack_step
from reeds_ros.scoring.work_files import KEPT_SUFFIXES
from reeds_ros.tasks import TASKS, Instance, Step, StepKind

_INPUT, _MISSED = StepKind.INPUT, StepKind.MISSED
_RECENT_FRAMES = 64


class Recording:
    """Its counts are kept as the steps come; `frames_answered` misses answers out of order.

    Missed inputs are reported out of turn, so they are kept apart from the calls until read back.
    """

    def __init__(self, settings: Settings, instance: Instance, stem: Path) -> None:
        self.instance = instance
        self.task = TASKS[instance.task] if instance.task else None
        self.scorer: TaskScorer | None = None
        self.invalid: str | None = None
        self._stem = stem
        self._untold: str | None = None
        if instance.task:
            try:
                setting = settings.of(instance, stem)
            except ReedsError as error:
                self.invalid = self._untold = f"it cannot be scored: {error}"
            else:
                self.scorer = SCORERS[instance.task](setting)
        self._recent_ns: deque[int] = deque(maxlen=_RECENT_FRAMES)
        self.clock_ns = self.frames_offered = self.frames_answered = 0
        self._step_count = self._frames_given = self._frame_ns = 0
        self._answered_ns: int | None = None
        self._output_type = ""
        self._last_pose: object = None
        self._roles = {instance.scored_role: SCORED_ROLE}
        self._steps, self._outputs, self._rows, self._messages = (
            Spool(stem.with_suffix(suffix)) for suffix in (".steps", ".outputs", ".rows", ".cdr")
        )
        self._missed = Spool(stem.with_suffix(".missed"))

    def add(self, step: Step) -> str | None:
        if self.invalid:
            reason, self._untold = self._untold, None
            return reason
        role = self._roles.setdefault(step.role, len(self._roles))
        if step.kind == _MISSED:
            self.frames_offered += role == SCORED_ROLE
            self._missed.append(
                pack_step(_MISSED, role, 0, step.clock_ns, step.input_stamp_ns, 0, 0)
            )
            return None
        if role == SCORED_ROLE and step.kind == _INPUT:
            self.frames_offered += 1
            self._frames_given += 1
            self._frame_ns = step.input_stamp_ns
            self._recent_ns.append(step.input_stamp_ns)
        self.clock_ns = step.clock_ns
        kept = self._add_outputs(step) if step.outputs else 0
        for _ in range(step.unstored):
            self._outputs.append(pack_output(self._step_count, self._frames_given, 0, 0, 0))
            kept += 1
        self._steps.append(
            pack_step(
                step.kind,
                role,
                kept,
                step.clock_ns,
                step.input_stamp_ns,
                step.duration_ns,
                step.cpu_ns,
            )
        )
        self._step_count += 1
        return self.invalid

    def _add_outputs(self, step: Step) -> int:
        kept = 0
        try:
            for type_name, data in self._single_outputs(step):
                self._add_output(type_name, data)
                kept += 1
        except InvalidOutputError as error:
            where = f"step {self._step_count}, at {step.clock_ns} ns"
            self.invalid = f"invalid output in {where}: {error}"
        return kept

    def _single_outputs(self, step: Step) -> Iterator[tuple[str, bytes]]:
        for type_name, data in step.outputs:
            if type_name == PATH and self.task and self.task.takes_path:
                at_end = step.kind == StepKind.RUN_END
                yield from poses_of_path(data, self._last_pose, at_end=at_end)
            else:
                yield type_name, data

    def _add_output(self, type_name: str, data: bytes) -> None:
        if self.task is None or self.scorer is None:
            raise InvalidOutputError("the algorithm has no task")
        if type_name not in self.task.output_types:
            raise InvalidOutputError(
                f"it is a {type_name!r:.80}, but the task {self.task.name} takes "
                f"{' or '.join(self.task.output_types)}"
            )
        if self._output_type not in ("", type_name):
            raise InvalidOutputError(f"its type changed from {self._output_type} to {type_name}")
        try:
            output = deserialize(data, type_name)
        except ValueError as error:
            raise InvalidOutputError(f"{error!s:.200}") from None
        stamp_ns = nanoseconds(stamp_of(output))
        frame_ns = stamp_ns or self._frame_ns
        rows = self.scorer.read(output, self._moment(frame_ns))
        is_stored = not self.task.dense or is_on_second(frame_ns, self.instance.period_ns)
        # Written anew, because ROS leaves whatever was in memory in the padding between fields.
        data = serialize(output) if is_stored else b""
        self._output_type = type_name
        self._last_pose = output if self.task.takes_path else None
        self._outputs.append(
            pack_output(self._step_count, self._frames_given, stamp_ns, len(rows), len(data))
        )
        self._rows.append(rows.tobytes())
        self._messages.append(data)
        is_new = self._answered_ns is None or frame_ns > self._answered_ns
        if is_new and frame_ns <= self._frame_ns and self.frames_answered < self._frames_given:
            self.frames_answered += 1
            self._answered_ns = frame_ns

    def _moment(self, frame_ns: int) -> Moment:
        before_ns = (each for each in reversed(self._recent_ns) if each < frame_ns - SAME_STAMP_NS)
        return Moment(frame_ns, next(before_ns, None))

    def calls(self) -> NDArray[np.void]:
        return self._steps.rows(STEP)

    def steps(self) -> NDArray[np.void]:
        """The calls, with the missed inputs among them by the clock."""
        calls, missed = self.calls(), self._missed.rows(STEP)
        if not len(missed):
            return calls
        missed = missed[np.argsort(missed["clock_ns"], kind="stable")]
        return np.insert(calls, np.searchsorted(calls["clock_ns"], missed["clock_ns"]), missed)

    def frames(self) -> NDArray[np.void]:
        """The step of each frame offered, whether it was given or missed."""
        steps = self.steps()
        is_input = np.isin(steps["kind"], (_INPUT, _MISSED))
        return np.compress(is_input & (steps["role"] == SCORED_ROLE), steps)

    def other_inputs_missed(self) -> dict[str, int]:
        """By role."""
        counts = np.bincount(self._missed.rows(STEP)["role"], minlength=len(self._roles))
        others = ((role, n) for role, n in self._roles.items() if n != SCORED_ROLE)
        return {role: int(counts[number]) for role, number in others if counts[number]}

    def attribution(self) -> Attribution:
        """No output counts for a frame that was missed."""
        calls = self.calls()
        given = attribute(
            calls["input_stamp_ns"][is_frame(calls)],
            self._outputs.rows(OUTPUT),
            revisable=bool(self.task and self.task.revisable),
            own_steps=np.flatnonzero(is_frame(calls)) if self.task and self.task.causal else None,
        )
        if self._frames_given == self.frames_offered:
            return given
        frames_ns, offered = np.unique(self.frames()["input_stamp_ns"], return_inverse=True)
        renumbered = np.append(np.searchsorted(frames_ns, given.frames_ns), -1)
        outputs = renumbered[given.outputs]
        return replace(given, frames_ns=frames_ns, offered=offered, outputs=outputs)

    def answers(self, attribution: Attribution, frames: NDArray[np.int64]) -> Answers:
        assert self.scorer is not None
        row_counts = self._outputs.rows(OUTPUT)["rows"]
        return attribution.answers(row_counts, self._rows.rows(self.scorer.ROW), frames)

    def write_bag(self, folder: Path) -> None:
        roles, outputs = list(self._roles), self._stored_outputs()
        facts = bag_facts(self.instance, self.scorer.setting.questions if self.scorer else ())
        write_output_bag(folder, facts, self.steps(), roles, self._output_type, outputs)

    def _stored_outputs(self) -> Iterator[bytes]:
        """One that was not stored is empty."""
        with self._messages.open() as file:
            for size in self._outputs.rows(OUTPUT)["bytes"]:
                yield file.read(size)

    def remove(self) -> None:
        for spool in (self._steps, self._missed, self._outputs, self._rows, self._messages):
            spool.remove()
        for path in self._stem.parent.glob(f"{self._stem.name}.*"):
            if path.suffix not in KEPT_SUFFIXES:
                path.unlink()
