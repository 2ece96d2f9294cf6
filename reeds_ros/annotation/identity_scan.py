"""Searches a run for what could name a ship. A finding says where, and never quotes it."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass

import numpy as np

from reeds_ros.log import Run, Stream
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.messages import ENCODED_FRAME, VESSEL
from reeds_ros.sensors.ais import may_hold_ais

_FIELD = re.compile(r"(\w+_)?(mmsi|imo|call_?sign|(ship|vessel)_?name)(_\w+)?", re.IGNORECASE)
_TEXT = re.compile(
    r"(?<![a-z])(mmsi|imo(?![a-z])|call.?sign)|(?<!\d)(?<!\d\.)[2-7]\d{8}(?!\.?\d)", re.IGNORECASE
)
_MOST_BYTES = 4096


def findings(run: Run) -> Iterator[str]:
    """The first of each stream. Pictures are not searched: what they show is blurred."""
    truth = run.truth().boxes_3d
    for what, texts in (
        ("the name of a stream or a role", [*run.streams, *run.roles]),
        ("the name of a class", truth.class_names.values() if truth else ()),
    ):
        if any(map(_TEXT.search, texts)):
            yield f"{what} looks like a ship's identity"
    for stream in run.streams.values():
        if stream.type != ENCODED_FRAME and (found := next(_in_stream(run, stream), None)):
            yield found


def _in_stream(run: Run, stream: Stream) -> Iterator[str]:
    for message in run.messages([stream.topic]):
        place = f"{stream.topic} at {(message.stamp_ns - run.start_ns) / 1e9:.1f} s"
        if stream.type == VESSEL:
            yield f"{place} is an AIS report, which an archive can match to a name"
        if may_hold_ais(bytes(message.data)):
            yield f"{place} holds an AIS, DSC or target sentence"
        if stream.type not in LAYOUT_TYPES:
            yield from (f"{place} {cause}" for cause in _in_value(run.deserialize(message)))


def _in_value(value: object) -> Iterator[str]:
    if isinstance(value, str) and _TEXT.search(value):
        yield "has a text like an MMSI, an IMO number or a call sign"
    elif isinstance(value, np.ndarray) and value.nbytes > _MOST_BYTES:
        yield "has a block of data that cannot be searched, and may be a picture"
    elif isinstance(value, list):
        for each in value:
            yield from _in_value(each)
    elif is_dataclass(value):
        for field in fields(value):
            if _FIELD.fullmatch(field.name):
                yield f"has the field {field.name}"
            yield from _in_value(getattr(value, field.name))
