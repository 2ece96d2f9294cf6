"""What the replay node tells the scorer node about each instance."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum


class Status(StrEnum):
    OK = "ok"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    INVALID_OUTPUT = "invalid_output"


class StepKind(IntEnum):
    """The constants of reeds_ros/msg/Step."""

    INPUT = 0
    TIMER = 1
    RUN_END = 2
    MISSED = 3


@dataclass(frozen=True)
class Instance:
    """One algorithm at one preset.

    `inputs` maps roles to topics in the order subscribed. Steps whose first role is `scored_role`
    (the first camera if there is one, else the first input) are the frames offered: their stream is
    `frame_id`'s, is recorded at `source_size`, and arrives every `period_ns` at this preset.
    An algorithm that failed to start may have no task and no inputs. The topic of the role
    `prompt` is the camera that the questions are about, if any.

    `options` are the evaluation's settings for scoring, and `declared_options` the algorithm's.
    """

    algorithm: str
    task: str | None
    preset: str | None
    parameters: dict[str, object] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    scored_role: str = ""
    frame_id: str = ""
    source_size: tuple[int, int] | None = None
    period_ns: int | None = None
    transport: str = "loan"
    pacing: str = "lock_step"
    options: dict[str, object] = field(default_factory=dict)
    declared_options: dict[str, object] = field(default_factory=dict)
    on_seconds_only: bool = False  # A dense task is scored only where its outputs are stored.


@dataclass(frozen=True, slots=True)
class Step:
    """One call into an instance, or an input that it missed.

    `outputs` are untrusted pairs of message type and CDR bytes. Read back from an instance's bag,
    a step may have had `unstored` ones too.
    """

    kind: StepKind
    clock_ns: int
    role: str
    input_stamp_ns: int
    duration_ns: int
    cpu_ns: int
    outputs: tuple[tuple[str, bytes], ...] = ()
    unstored: int = 0


@dataclass(frozen=True)
class Model:
    """What an algorithm's network costs. `source` is "counted", or "declared" by its author."""

    source: str = "declared"
    parameters_m: float | None = None
    flops_g: float | None = None
    precision: str | None = None
    device: str | None = None


# The keys of an outcome's remarks. Only the replay can know these, so a rescoring keeps them.
REMARKS = ("unsure_steps", "silence", "no_prompts", "unasked_prompts", "slow_scorer", "model")


@dataclass(frozen=True)
class Outcome:
    """How an instance ended. `log` is a path inside the evaluation's folder."""

    status: Status = Status.OK
    reason: str | None = None
    peak_memory_mb: float | None = None
    log: str | None = None
    remarks: dict[str, str] = field(default_factory=dict)
    model: Model | None = None
    gpu: str | None = None
    peak_gpu_memory_mb: float | None = None
