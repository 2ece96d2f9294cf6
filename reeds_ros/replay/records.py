"""What the replay node sends to the scorer node and to the process that started both."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.tasks import Instance, Outcome

# instance, kind, subscription, clock_ns, input stamp_ns, duration_ns, cpu_ns, bytes of outputs
_STEP = struct.Struct("<IHHqqqqI")


class ToScorer(IntEnum):
    """The scorer answers each in kind; to STEPS, with JSON of the instances now invalid."""

    BEGIN = 1
    STEPS = 2
    FINISH = 3


class Control(IntEnum):
    """Between a node and the process that started it. Bodies are JSON."""

    PLAN = 1
    START = 2
    STOP = 3
    PROGRESS = 4
    FINISHED = 5
    ERROR = 6
    NOTICE = 7  # a sentence for the user


@dataclass(frozen=True)
class Beginning:
    """`roles` holds, for each instance, the first role of each of its subscriptions."""

    instances: list[Instance]
    roles: list[list[str]]


@dataclass(frozen=True)
class Ending:
    outcomes: list[Outcome]
    run_facts: dict[str, object]


def pack_error(error: Exception) -> bytes:
    if isinstance(error, DataError):
        fields = {"path": str(error.path), "cause": error.cause, "place": error.place}
        return json.dumps(fields).encode()
    return json.dumps({"message": str(error), "usage": isinstance(error, UsageError)}).encode()


def unpack_error(body: bytes) -> ReedsError:
    fields = json.loads(body)
    if "path" in fields:
        return DataError(**fields)
    return (UsageError if fields["usage"] else ReedsError)(fields["message"])


def pack_step(
    index: int,
    kind: int,
    subscription: int,
    clock_ns: int,
    stamp_ns: int,
    duration_ns: int,
    cpu_ns: int,
    outputs: bytes | memoryview,
) -> bytes:
    size = len(outputs)
    return (
        _STEP.pack(index, kind, subscription, clock_ns, stamp_ns, duration_ns, cpu_ns, size)
        + outputs
    )


def unpack_steps(body: bytes) -> Iterator[tuple[list[int], memoryview]]:
    """The numbers given to `pack_step`, and the outputs."""
    end = 0
    while end < len(body):
        *numbers, output_bytes = _STEP.unpack_from(body, end)
        start = end + _STEP.size
        end = start + output_bytes
        yield numbers, memoryview(body)[start:end]
