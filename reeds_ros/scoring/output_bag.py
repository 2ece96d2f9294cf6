"""An instance's steps and outputs as an ordinary bag. It holds no timings and no algorithm's name,
so equal outputs give equal bags."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import message_class, serialize, time_message
from reeds_ros.tasks import Instance

FORMAT = 1
STEP_TYPE = "reeds_ros/msg/Step"
# Readers order messages of equal time by topic, and these keep a step ahead of its outputs.
STEP_TOPIC = "/step"
OUTPUT_TOPIC = "/step/output"

_DESCRIBED = ("task", "preset", "inputs", "scored_role", "frame_id", "source_size", "period_ns")
_SECOND_NS = 1_000_000_000
_STEPS_AT_ONCE = 1024


def is_on_second(stamp_ns: int, period_ns: int | None) -> bool:
    """Whether a frame may be the nearest to a whole second, allowing for some jitter."""
    off_ns = min(stamp_ns % _SECOND_NS, -stamp_ns % _SECOND_NS)
    return period_ns is None or off_ns <= 0.6 * period_ns


def write_output_bag(
    folder: Path,
    instance: Instance,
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
                if number:
                    data = packers[role](number, kind, clock_ns, stamp_ns, count)
                else:
                    data = _first_step(instance, kind, roles[role], clock_ns, stamp_ns, count)
                bag.write(STEP_TOPIC, STEP_TYPE, clock_ns, data)
                for _ in range(count):
                    if output := next(outputs):
                        bag.write(OUTPUT_TOPIC, output_type, clock_ns, output)


def _first_step(
    instance: Instance, kind: int, role: str, clock_ns: int, stamp_ns: int, outputs: int
) -> bytes:
    """Its extras describe the instance, as far as scoring needs it, each value as JSON."""
    pair = message_class("reeds_ros/msg/KeyValue")
    facts = {"format": FORMAT} | {key: getattr(instance, key) for key in _DESCRIBED}
    step = message_class(STEP_TYPE)(
        number=0,
        kind=kind,
        clock=time_message(clock_ns),
        role=role,
        input_stamp=time_message(stamp_ns),
        outputs=outputs,
        extras=[pair(key, json.dumps(value)) for key, value in facts.items()],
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
