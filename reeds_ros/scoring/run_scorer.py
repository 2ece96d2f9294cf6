"""Scores every instance of an evaluation over one run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import Run
from reeds_ros.scoring.attribution import Attribution
from reeds_ros.scoring.axes.pieces import Cut, cut_frames, tally_pieces
from reeds_ros.scoring.axes.timelines import Timelines
from reeds_ros.scoring.cost import KEYS, EarlierCost, bill, cost_of, times_by_frame
from reeds_ros.scoring.protocol import Figures, Judgement, Tally, figures_of, spread
from reeds_ros.scoring.recording import Recording
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.settings import Settings
from reeds_ros.scoring.truth_remarks import truth_remarks
from reeds_ros.scoring.work_files import Row, Scored, ScoredRun, work_folder
from reeds_ros.tasks import Instance, Outcome, Status, Step, StepKind

RUNNING = "running"
LEAST_ANSWERED_PERCENT = 95

# A running score takes this many frames at most, and is renewed when the run has grown by this
# factor, so all of them together cost little however often they are asked for.
RUNNING_FRAMES = 64
RUNNING_GROWTH = 1.5

_NOT_MEASURED = (
    "it was heard on a topic, so its cost is unknown, and a frame that it missed shows only as "
    "unanswered"
)


@dataclass(frozen=True)
class RunningScore:
    """While running, `metrics` has only an estimate of the main metric."""

    status: str = RUNNING
    clock_ns: int = 0
    frames_offered: int = 0
    frames_answered: int = 0
    metrics: dict[str, float | None] = field(default_factory=dict)


class RunScorer:
    """Memory does not grow with the steps added: they wait on disk until `finish`."""

    def __init__(self, run: Run, run_number: int, instances: Sequence[Instance], out: Path) -> None:
        self._out, self._run_number = out, run_number
        self._folder = work_folder(out) / str(run_number)
        settings = Settings(run)
        self._run, self._truth = run, settings.truth
        self._entry: Row = {
            "id": run.id,
            "path": str(run.path.resolve()),
            "revision": run.revision,
            "calibration": run.calibration_hash,
            "truth": run.truth_hash,
            "simulated": run.simulated,
            "warnings": run.warnings,
            "labelled_by": settings.truth.labellers(),
        }
        self._folder.mkdir(parents=True)
        self._recordings = [
            Recording(settings, instance, self._folder / str(index))
            for index, instance in enumerate(instances)
        ]
        self._scores = [RunningScore()] * len(instances)

    def add(self, index: int, step: Step) -> str | None:
        """Returns the reason, once, if an output is invalid. Later steps are then ignored."""
        return self._recordings[index].add(step)

    def score(self, index: int) -> RunningScore:
        recording, last = self._recordings[index], self._scores[index]
        if last.status != RUNNING:
            return last
        now = RunningScore(
            RUNNING, recording.clock_ns, recording.frames_offered, recording.frames_answered
        )
        if recording.invalid:
            return replace(now, status=Status.INVALID_OUTPUT.value)
        if now.frames_offered > last.frames_offered * RUNNING_GROWTH:
            last = self._scores[index] = replace(now, metrics=_estimate(recording))
        return replace(now, metrics=last.metrics)

    def finish(
        self,
        outcomes: Sequence[Outcome],
        run_facts: Mapping[str, object],
        earlier: Sequence[EarlierCost] = (),
    ) -> None:
        """Scores one instance at a time and writes its bag. Invalid output overrides an outcome.

        Steps that were stored have no times: `earlier` then gives each instance's cost.
        """
        finished, timelines = [], Timelines(self._run, self._truth, run_facts)
        for index, (recording, outcome) in enumerate(zip(self._recordings, outcomes, strict=True)):
            scored = self._finish(index, outcome, timelines, earlier[index] if earlier else None)
            recording.remove()
            finished.append(scored)
            row = scored.row
            self._scores[index] = RunningScore(
                row["status"],
                recording.clock_ns,
                row["frames_offered"],
                row["frames_answered"],
                row["metrics"],
            )
        entry = {**self._entry, **run_facts, "wind": timelines.surroundings.wind_reference()}
        for label in ("scene", "phase", "split"):
            names = dict.fromkeys(getattr(span, label) for span in self._truth.spans)
            entry[f"{label}s"] = [name for name in names if name is not None]
        ScoredRun(entry, finished, timelines.by_name).save(self._folder)

    def _finish(
        self, index: int, outcome: Outcome, timelines: Timelines, earlier: EarlierCost | None
    ) -> Scored:
        recording = self._recordings[index]
        if recording.invalid:
            outcome = replace(outcome, status=Status.INVALID_OUTPUT, reason=recording.invalid)
        instance, scorer, attribution = (
            recording.instance,
            recording.scorer,
            recording.attribution(),
        )
        given = recording.frames()["kind"] == StepKind.INPUT
        answered = attribution.answered() & given
        judgement, partial = _judge(recording, attribution, answered, outcome)
        metrics, robustness, unscored = (
            figures_of(SCORERS[instance.task], judgement) if instance.task else Figures({}, {}, {})
        )
        options = {**scorer.setting.options, **judgement.options} if scorer else {}
        # Of a node that was only listened to, nothing is known but its answers.
        is_heard = instance.transport == "unknown"
        calls = recording.calls()[:0] if is_heard else recording.calls()
        cost = bill(calls, instance.period_ns, outcome.peak_memory_mb)
        if instance.transport == "http":  # these are the client's, and the model runs elsewhere
            cost = {**cost, "cpu_ms": np.zeros(0), "peak_memory_mb": np.zeros(0)}
            unscored["remote_cost"] = "an endpoint's times include the network and any retries"
        row: Row = {
            "algorithm": instance.algorithm,
            "task": instance.task,
            "run": self._entry["id"],
            "preset": instance.preset,
            "inputs": instance.inputs,
            # JSON has no infinity, which is a fair value for a parameter.
            "parameters": json.loads(json.dumps(instance.parameters), parse_constant=str),
            "pacing": instance.pacing,
            "transport": instance.transport,
            "status": outcome.status.value,
            "reason": outcome.reason,
            "frames_offered": len(answered),
            "frames_missed": int((~given).sum()),
            "frames_answered": int(answered.sum()),
            "frames_scored": judgement.frames_scored,
            "partial": partial,
            "options": options,
            "league": scorer.league(options) if scorer else None,
            "metrics": metrics,
            "unscored": unscored
            | attribution.remarks
            | outcome.remarks
            | _missed_inputs(recording),
            "robustness": robustness,
            "cost": cost_of(cost, instance.period_ns, outcome),
            "log": outcome.log,
            "outputs": self._write_bag(recording),
        }
        cut, groups = _cut(recording, judgement, attribution, timelines)
        by_frame = {**judgement.samples, "stamp_ns": attribution.frames_ns, **groups.pop("samples")}
        samples = {key: values[attribution.offered] for key, values in by_frame.items()}
        samples["answered"] = answered
        if is_heard:
            row |= {"frames_missed": None, "log": None}
            row["unscored"]["not_measured"] = _NOT_MEASURED
        else:
            samples |= {"given": given, **times_by_frame(cost, given)}
        if earlier:
            row["cost"], cost = {key: earlier.cost.get(key) for key in KEYS}, earlier.bill()
            samples |= earlier.times_by_frame(samples["stamp_ns"])
        scored = Scored(row, self._folder / str(index), cut)
        scored.save(judgement.sketch, tally=judgement.tally, cost=cost, samples=samples, **groups)
        return scored

    def _write_bag(self, recording: Recording) -> str | None:
        if not len(recording.steps()):
            return None
        instance = recording.instance
        folder = f"outputs/{self._run_number}/{instance.algorithm}/{instance.preset or 'no_preset'}"
        recording.write_bag(self._out / folder)
        return folder


def _cut(
    recording: Recording, judgement: Judgement, attribution: Attribution, timelines: Timelines
) -> tuple[Cut, dict[str, Tally]]:
    """Also the pieces' arrays. Among the samples, `piece` is the number of each frame's."""
    if recording.task is None or (scorer := recording.scorer) is None:
        return Cut(), {"samples": {}}
    setting, frames_ns = scorer.setting, attribution.frames_ns
    name = timelines.name_for(recording.task, setting.questions)
    timeline = timelines.by_name[name]
    pieces, numbers = cut_frames(frames_ns, timeline.edges_ns, setting.truth.spans)
    groups: dict[str, Tally] = {}
    if judgement.part and judgement.tally:
        is_scored = scorer.has_truth(frames_ns) & (
            scorer.COUNTS_SILENCE | np.isin(np.arange(len(frames_ns)), attribution.outputs)
        )
        groups["pieces"], groups["lengths"] = tally_pieces(
            judgement.part, pieces, numbers, is_scored
        )
    samples: dict[str, NDArray[Any]] = {"piece": numbers}
    if setting.is_prompted:
        ids = {question.stamp_ns: question.id for question in setting.questions}
        samples["prompt_id"] = np.array([ids.get(each, "") for each in frames_ns.tolist()], np.str_)
    scale = crop.scale if (crop := setting.crop) else 1.0
    cut = Cut(name, len(timeline), pieces, scale, dict(timelines.surroundings.unread))
    return cut, {"samples": samples, **groups}


def _missed_inputs(recording: Recording) -> dict[str, str]:
    counts = ", ".join(f"{n} of {role}" for role, n in recording.other_inputs_missed().items())
    return {"missed_inputs": f"beside its frames, it missed {counts}"} if counts else {}


def _judge(
    recording: Recording, attribution: Attribution, answered: NDArray[np.bool_], outcome: Outcome
) -> tuple[Judgement, bool]:
    """The judgement, and whether it rests on too few of the frames to rank with the others."""
    if outcome.status != Status.OK or (scorer := recording.scorer) is None:
        return Judgement(obstacle=f"the instance failed: {outcome.status.value}"), False
    if not len(frames_ns := attribution.frames_ns):
        return Judgement(obstacle="no frame was offered at this preset and span"), False
    judgement = scorer.judge(recording.answers(attribution, np.arange(len(frames_ns))))
    remarks = {**judgement.remarks, **truth_remarks(scorer.setting, frames_ns)}
    judgement = replace(judgement, remarks=remarks)
    if scorer.COUNTS_SILENCE:
        return judgement, False
    shares = (
        (answered.sum(), len(answered)),
        (judgement.frames_scored, 0 if judgement.obstacle else scorer.has_truth(frames_ns).sum()),
    )
    return judgement, any(100 * part < LEAST_ANSWERED_PERCENT * whole for part, whole in shares)


def _estimate(recording: Recording) -> dict[str, float | None]:
    if recording.task is None or (scorer := recording.scorer) is None:
        return {}
    attribution = recording.attribution()
    frames = np.flatnonzero(scorer.has_truth(attribution.frames_ns))
    judgement = scorer.judge(
        recording.answers(attribution, frames[spread(len(frames), RUNNING_FRAMES)])
    )
    key = recording.task.main_metric
    return {key: figures_of(type(scorer), judgement).metrics[key]}
