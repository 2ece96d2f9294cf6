"""What each instance of a run is scored against, and by which rules."""

from collections.abc import Mapping
from pathlib import Path

from reeds_ros.errors import UsageError
from reeds_ros.log import Run
from reeds_ros.log.timing import Timing
from reeds_ros.scoring.protocol import Setting
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import PROMPT, Instance
from reeds_ros.tasks.options import Options, resolve
from reeds_ros.tasks.prompts import Questions


class Settings:
    """The instances share one reading of the truth."""

    def __init__(self, run: Run) -> None:
        self.truth = run.truth()
        self._run = run
        rig = run.calibration
        self._questions = Questions(self.truth, rig.cameras, rig.transform, Timing(run).stamps_ns)

    def of(self, instance: Instance, scratch: Path) -> Setting:
        """Raises a ReedsError if the instance's options are wrong."""
        task, topic = instance.task, instance.inputs.get(PROMPT)
        questions = self._questions.of(task, topic) if task and topic is not None else ()
        options = options_of(task, instance.options, instance.declared_options) if task else {}
        return Setting(instance, self._run, self.truth, options, questions, scratch)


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
