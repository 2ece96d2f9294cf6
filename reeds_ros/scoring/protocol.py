"""What the scorer of a task provides, and the values that it takes and gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError
from reeds_ros.tasks import Instance
from reeds_ros.truth import Truth

# A deserialised message. Its class is made at run time from its definition.
Output = Any

# What a task's metrics are computed from. Runs are pooled by joining the arrays of each key.
Tally = Mapping[str, NDArray[Any]]

# What the report draws of one instance: small, and fit for JSON.
Sketch = dict[str, Any]


class InvalidOutputError(ReedsError):
    """An output that no frame could rightly have as its answer."""


@dataclass(frozen=True)
class Setting:
    """`transform(target_frame, source_frame)` is the run's calibration."""

    instance: Instance
    truth: Truth
    transform: Callable[[str, str], NDArray[np.float64] | None]


@dataclass(frozen=True)
class Answers:
    """The rows that count, in order of frame. `frames` holds each one's index into `frames_ns`."""

    frames_ns: NDArray[np.int64]
    frames: NDArray[np.int64]
    rows: NDArray[np.void]


@dataclass(frozen=True)
class Judgement:
    """One instance over one run.

    `samples` hold a value for each frame, NaN if it has none. `obstacle` says why an empty tally is
    empty, and `remarks` what else was left out. `options` are the rules that were chosen for it.
    """

    tally: Tally = field(default_factory=dict)
    frames_scored: int = 0
    samples: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    obstacle: str | None = None
    remarks: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)
    sketch: Sketch = field(default_factory=dict)


class TaskScorer(Protocol):
    """Scores one instance. It keeps nothing that grows with the run."""

    # The dtype of what `read` returns.
    ROW: ClassVar[np.dtype[np.void]]
    METRICS: ClassVar[tuple[str, ...]]
    # The keys of a judgement's samples.
    SAMPLES: ClassVar[tuple[str, ...]]
    # The metrics that tables show, the main one first, with their column titles.
    HEADLINE: ClassVar[Mapping[str, str]]
    # Whether the metrics count an unanswered frame against the instance.
    COUNTS_SILENCE: ClassVar[bool]

    def __init__(self, setting: Setting) -> None: ...

    def read(self, output: Output) -> NDArray[np.void]:
        """Reduces an output to rows. Raises InvalidOutputError."""

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]: ...

    def judge(self, answers: Answers) -> Judgement: ...

    @staticmethod
    def measure(tally: Tally) -> Mapping[str, float | str]:
        """Each metric's value, or the reason why it has none. The tally is not empty."""


def pool(tallies: Iterable[Tally]) -> Tally:
    parts = defaultdict(list)
    for tally in tallies:
        for key, array in tally.items():
            parts[key].append(array)
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


def metrics_of(
    scorer: type[TaskScorer], judgement: Judgement
) -> tuple[dict[str, float | None], dict[str, str]]:
    """A result's `metrics` and `unscored`."""
    if judgement.tally:
        values = scorer.measure(judgement.tally)
    else:
        values = dict.fromkeys(scorer.METRICS, judgement.obstacle or "no frame was scored")
    metrics: dict[str, float | None] = {}
    unscored = {}
    for key in scorer.METRICS:
        if isinstance(value := values[key], str):
            metrics[key], unscored[key] = None, value
        else:
            metrics[key] = value
    return metrics, {**unscored, **judgement.remarks}


def spread(count: int, most: int) -> NDArray[np.int64]:
    """Up to `most` indexes, evenly spread from the first of `count` to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
