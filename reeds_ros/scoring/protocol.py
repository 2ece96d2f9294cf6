"""What the scorer of a task provides, and the values that it takes and gives."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.log import Calibration, Run
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.presets import Crop, Preset
from reeds_ros.tasks import PROMPT, TASKS, Instance
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import Question, Truth

# A deserialised message. Its class is made at run time from its definition.
Output = Any

# What a task's metrics are computed from. Runs are pooled by joining the arrays of each key.
Tally = Mapping[str, NDArray[Any]]

# What the report draws of one instance: small, and fit for JSON. See `sketches`.
Sketch = dict[str, Any]


class InvalidOutputError(ReedsError):
    """An output that no frame could rightly have as its answer."""


@dataclass(frozen=True)
class Setting:
    """One instance in one run.

    `options` has a value for each of the scorer's OPTIONS, and `questions` are those of the
    prompts, at the recorded size. Files named `scratch` with any suffix are the scorer's own, and
    are removed after it.
    """

    instance: Instance
    run: Run
    truth: Truth
    options: Options
    questions: Sequence[Question]
    scratch: Path

    @property
    def topic(self) -> str:
        """The stream of the frames offered, or of the frames that the prompts are about."""
        return self.instance.inputs.get(self.instance.scored_role, "")

    @property
    def crop(self) -> Crop | None:
        """None unless the frames offered, or those of the prompts, are pictures."""
        size, name = self.instance.source_size, self.instance.preset
        if size is None or name is None:
            return None
        preset = Preset.parse(name).for_camera(*size)
        return Crop.centred(size, (preset.width, preset.height))

    @property
    def is_prompted(self) -> bool:
        return self.instance.scored_role == PROMPT

    def transform(self, target_frame: str, source_frame: str) -> NDArray[np.float64] | None:
        return self.rig.transform(target_frame, source_frame)

    @cached_property
    def rig(self) -> Calibration:
        """The calibration as the instance knew it, if it was lent a rectified pair."""
        run, instance = self.run, self.instance
        if not (instance.task and TASKS[instance.task].rectifies):
            return run.calibration
        pair = StereoPair(run.calibration, {**run.roles, **instance.inputs}, run.frame_id)
        if not pair.fault and (found := pair.rectified(instance.scored_role, self.topic)):
            return replace(pair.rig, cameras={**pair.rig.cameras, self.topic: found.camera})
        return pair.rig


class Moment(NamedTuple):
    """The frame that an output seems to answer, and the one before it if that is still known.

    Whether the output counts is decided at the end.
    """

    frame_ns: int
    previous_ns: int | None


@dataclass(frozen=True)
class Answers:
    """The rows that count, in order of frame. `frames` holds each one's index into `frames_ns`.

    `answered` says of each frame whether it had an answer, even one of no rows.
    """

    frames_ns: NDArray[np.int64]
    frames: NDArray[np.int64]
    rows: NDArray[np.void]
    answered: NDArray[np.bool_]


@dataclass(frozen=True)
class Judgement:
    """One instance over one run.

    `samples` hold a value for each frame, NaN if it has none. `obstacle` says why an empty tally is
    empty, and `remarks` what else was left out. `options` are the rules that were chosen for it,
    beyond those of the setting.

    `part(chosen)` is the tally of the frames that a mask chooses, as they fared in the whole: under
    the same alignment, say. It need only hold what the scorer's `main` reads, and is empty if none
    of them was scored. Without a `part`, a score is not told apart by difficulty, phase or time.
    """

    tally: Tally = field(default_factory=dict)
    frames_scored: int = 0
    samples: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    obstacle: str | None = None
    remarks: Mapping[str, str] = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    sketch: Sketch = field(default_factory=dict)
    part: Callable[[NDArray[np.bool_]], Tally] | None = None


class TaskScorer(ABC):
    """Scores one instance. It keeps nothing in memory that grows with the run."""

    # The dtype of what `read` returns.
    ROW: ClassVar[np.dtype[np.void]]
    METRICS: ClassVar[tuple[str, ...]]
    # Further keys of `measure`, which belong to robustness and not to accuracy.
    ROBUSTNESS: ClassVar[tuple[str, ...]] = ()
    # The keys of a judgement's samples.
    SAMPLES: ClassVar[tuple[str, ...]] = ()
    # The metrics that tables show, the main one first, with their column titles.
    HEADLINE: ClassVar[Mapping[str, str]]
    # Whether the metrics count an unanswered frame against the instance.
    COUNTS_SILENCE: ClassVar[bool]
    OPTIONS: ClassVar[Mapping[str, Option]] = {}
    # What `judge_files` reads, in a line.
    FILES: ClassVar[str] = ""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @abstractmethod
    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        """Reduces an output to rows, which wait on disk. Raises InvalidOutputError."""

    @abstractmethod
    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Of each of the frames offered, which are in order."""

    @abstractmethod
    def judge(self, answers: Answers) -> Judgement:
        """Also asked during the run, about a few frames."""

    @classmethod
    @abstractmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        """Each metric's finite value, or the reason why it has none. The tally is not empty."""

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        """The main metric alone. A confidence interval asks hundreds of times, of pooled parts."""
        return cls.measure(tally)[next(iter(cls.HEADLINE))]

    @classmethod
    def check(cls, options: Options) -> None:
        """Raises a ReedsError if nothing could be scored with these options, or on this machine."""
        return

    @classmethod
    def league(cls, options: Options) -> str | None:
        """Instances rank together only within a league, such as metric or relative depth."""
        return None

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        """For `reeds score`."""
        raise UsageError("this task has no files to score: use `reeds evaluate`")


def pool(tallies: Iterable[Tally]) -> Tally:
    parts = defaultdict(list)
    for tally in tallies:
        for key, array in tally.items():
            parts[key].append(array)
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


class Figures(NamedTuple):
    """A result's `metrics`, the scorer's share of its `robustness`, and its `unscored`."""

    metrics: dict[str, float | None]
    robustness: dict[str, float | None]
    unscored: dict[str, str]


def figures_of(scorer: type[TaskScorer], judgement: Judgement) -> Figures:
    keys = (*scorer.METRICS, *scorer.ROBUSTNESS)
    if judgement.tally:
        values = scorer.measure(judgement.tally)
    else:
        values = dict.fromkeys(keys, judgement.obstacle or "no frame was scored")
    figures = Figures({}, {}, {})
    for key in keys:
        group = figures.robustness if key in scorer.ROBUSTNESS else figures.metrics
        if isinstance(value := values[key], str):
            group[key], figures.unscored[key] = None, value
        else:
            group[key] = float(value)
    figures.unscored.update(judgement.remarks)
    return figures


def spread(count: int, most: int) -> NDArray[np.int64]:
    """Up to `most` indexes, evenly spread from the first of `count` to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
