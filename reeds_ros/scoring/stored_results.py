"""Reads back what an evaluation wrote: result.json, and each instance's bag."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat

from reeds_ros.errors import DataError
from reeds_ros.log import Run
from reeds_ros.log.messages import nanoseconds
from reeds_ros.scoring import output_bag, results
from reeds_ros.tasks import Status, Step, StepKind
from reeds_ros.truth.text_files import checked, read_json

RESULT_FILE = "result.json"


@dataclass
class _Version:
    format: int


@dataclass
class _Run:
    id: str
    path: str
    revision: str | None
    calibration: str | None
    truth: str | None


@dataclass
class _Row:
    algorithm: str
    task: str | None
    preset: str | None
    status: Status
    reason: str | None
    partial: bool
    options: dict[str, Any]
    metrics: dict[str, FiniteFloat | None]
    unscored: dict[str, str]
    cost: dict[str, Any]


@dataclass
class _RowOfRun(_Row):
    run: str
    parameters: dict[str, Any]
    pacing: str
    transport: str
    log: str | None
    outputs: str | None


@dataclass
class _Result:
    runs: list[_Run]
    results: list[_RowOfRun]
    summary: list[_Row]


def read_result(path: Path) -> dict[str, Any]:
    """`path` is result.json or its folder."""
    file = path / RESULT_FILE if path.is_dir() else path
    document = read_json(file)
    if (version := checked(file, document, _Version).format) > results.FORMAT:
        cause = f"its format {version} is newer than {results.FORMAT}; upgrade reeds_ros"
        raise DataError(file, cause)
    checked(file, document, _Result)
    assert isinstance(document, dict)
    return document


def read_facts(bag: Run) -> dict[str, Any]:
    """What `output_bag.bag_facts` gave."""
    first = bag.deserialize(next(bag.messages([output_bag.STEP_TOPIC])))
    facts = {pair.key: json.loads(pair.value) for pair in first.extras}
    if facts.pop("format", None) != output_bag.FORMAT:
        raise DataError(bag.path, "these outputs are of a newer format; upgrade reeds_ros")
    return facts


def read_steps(bag: Run) -> Iterator[Step]:
    """In order, with no times."""
    has_outputs = output_bag.OUTPUT_TOPIC in bag.streams
    outputs = bag.messages([output_bag.OUTPUT_TOPIC]) if has_outputs else iter(())
    for message in bag.messages([output_bag.STEP_TOPIC]):
        stored = bag.deserialize(message)
        extras = {pair.key: pair.value for pair in stored.extras}
        clock_ns, stamp_ns = nanoseconds(stored.clock), nanoseconds(stored.input_stamp)
        step = Step(StepKind(stored.kind), clock_ns, stored.role, stamp_ns, 0, 0)
        own = [next(outputs, None) for _ in range(stored.outputs)]
        if not all(own):
            raise DataError(bag.path, "its outputs are missing", place=f"step {stored.number}")
        yield replace(
            step,
            outputs=tuple((each.type, bytes(each.data)) for each in own if each),
            unstored=int(extras.get(output_bag.UNSTORED, 0)),
        )
