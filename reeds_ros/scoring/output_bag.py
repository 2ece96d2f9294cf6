"""An instance's steps and outputs as an ordinary bag. It holds no timings and no algorithm's name,
so equal outputs give equal bags."""

import json
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import message_class, serialize, time_message
from reeds_ros.tasks import Instance
from reeds_ros.tasks.prompts import asking_hash
from reeds_ros.truth import Question

FORMAT = 1
STEP_TYPE = "reeds_ros/msg/Step"
# Readers order messages of equal time by topic, and these keep a step ahead of its outputs.
STEP_TOPIC = "/step"
OUTPUT_TOPIC = "/step/output"
UNSTORED = "outputs_not_stored"

_DESCRIBED = ("task", "preset", "inputs", "scored_role", "frame_id", "source_size", "period_ns")
_SECOND_NS = 1_000_000_000
_STEPS_AT_ONCE = 1024


def is_on_second(stamp_ns: int, period_ns: int | None) -> bool:
    """Whether a frame may be the nearest to a whole second, allowing for some jitter."""
    off_ns = min(stamp_ns % _SECOND_NS, -stamp_ns % _SECOND_NS)
    return period_ns is None or off_ns <= 0.6 * period_ns


def bag_facts(instance: Instance, questions: Sequence[Question]) -> dict[str, object]:
    """What scoring needs to know of an instance, and a name for the questions that it was asked."""
    facts = {"format": FORMAT} | {key: getattr(instance, key) for key in _DESCRIBED}
    return facts | ({"questions": asking_hash(questions)} if questions else {})


def write_output_bag(
    folder: Path,
    facts: Mapping[str, object],
    steps: NDArray[np.void],
    roles: Sequence[str],
    output_type: str,
    outputs: Iterator[bytes],
) -> None:
    packers = [_step_packer(role) for role in roles]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with BagWriter(folder) as bag:
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            some = steps[start : start + _STEPS_AT_ONCE].tolist()
            for number, (kind, role, count, clock_ns, stamp_ns, _, _) in enumerate(some, start):
                stored = [each for _ in range(count) if (each := next(outputs))] if count else []
                extras = {} if number else facts
                if len(stored) < count:
                    extras = {**extras, UNSTORED: count - len(stored)}
                about = (number, kind, clock_ns, stamp_ns, len(stored))
                data = _step_with(extras, roles[role], *about) if extras else packers[role](*about)
                bag.write(STEP_TOPIC, STEP_TYPE, clock_ns, data)
                for output in stored:
                    bag.write(OUTPUT_TOPIC, output_type, clock_ns, output)


def _step_with(
    extras: Mapping[str, object],
    role: str,
    number: int,
    kind: int,
    clock_ns: int,
    stamp_ns: int,
    outputs: int,
) -> bytes:
    """Each of the extras is stored as JSON."""
    pair = message_class("reeds_ros/msg/KeyValue")
    step = message_class(STEP_TYPE)(
        number=number,
        kind=kind,
        clock=time_message(clock_ns),
        role=role,
        input_stamp=time_message(stamp_ns),
        outputs=outputs,
        extras=[pair(key, json.dumps(value)) for key, value in extras.items()],
    )
    return serialize(step)


def _step_packer(role: str) -> Callable[[int, int, int, int, int], bytes]:
    """Packs a Step with no extras as CDR directly, since an evaluation may have a billion."""
    text = role.encode() + b"\0"
    pack = struct.Struct(f"<4sQB3xiII{len(text)}s{-len(text) % 4}xiIII").pack

    def packed(number: int, kind: int, clock_ns: int, stamp_ns: int, outputs: int) -> bytes:
        clock, stamp = divmod(clock_ns, _SECOND_NS), divmod(stamp_ns, _SECOND_NS)
        return pack(b"\0\1\0\0", number, kind, *clock, len(text), text, *stamp, outputs, 0)

    return packed
