"""What each instance of a run is scored against, and by which rules."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from reeds_ros.errors import UsageError
from reeds_ros.log import Run
from reeds_ros.log.timing import Timing
from reeds_ros.scoring.output_bag import is_on_second
from reeds_ros.scoring.protocol import Setting
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import PROMPT, TASKS, Instance
from reeds_ros.tasks.options import Options, resolve
from reeds_ros.tasks.prompts import Questions
from reeds_ros.truth import MapTruth


class Settings:
    """The instances share one reading of the truth."""

    def __init__(self, run: Run) -> None:
        self.truth = run.truth()
        self._run = run
        rig = run.calibration
        self._questions = Questions(
            self.truth, rig.cameras, rig.transform, Timing(run).stamps_ns, rig.time_offsets_ns
        )

    def of(self, instance: Instance, scratch: Path) -> Setting:
        """Raises a ReedsError if the instance's options are wrong."""
        task, topic = instance.task, instance.inputs.get(PROMPT)
        questions = self._questions.of(task, topic) if task and topic is not None else ()
        options = options_of(task, instance.options, instance.declared_options) if task else {}
        truth = self.truth
        if task and TASKS[task].dense and instance.on_seconds_only:
            truth = replace(truth, maps=[_on_seconds(m, instance.period_ns) for m in truth.maps])
        return Setting(instance, self._run, truth, options, questions, scratch)


def _on_seconds(maps: MapTruth, period_ns: int | None) -> MapTruth:
    """The maps of the frames whose outputs were stored."""
    kept = np.flatnonzero([is_on_second(each, period_ns) for each in maps.stamps_ns.tolist()])
    return replace(
        maps,
        stamps_ns=maps.stamps_ns[kept],
        from_ns=None if maps.from_ns is None else maps.from_ns[kept],
        load=lambda index: maps.load(int(kept[index])),
    )


def options_of(task: str, given: Mapping[str, object], declared: Mapping[str, object]) -> Options:
    """`given` are the evaluation's, of which a task takes those that it has."""
    scorer = SCORERS[task]
    known = scorer.OPTIONS
    for name in declared:
        if name in known and not known[name].declared:
            raise UsageError(f"only an evaluation can set {name}: use --option {name}=VALUE")
    own = {name: value for name, value in given.items() if name in known}
    options = resolve(task, known, {**declared, **own})
    scorer.check(options)
    return options
