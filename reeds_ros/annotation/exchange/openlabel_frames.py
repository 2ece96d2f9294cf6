"""An OpenLABEL file's frames, on the clock of the true poses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from reeds_ros.annotation.exchange import openlabel_shapes as shapes
from reeds_ros.annotation.exchange.label_file import LabelFile
from reeds_ros.annotation.exchange.timestamps import times_ms
from reeds_ros.annotation.labels import LAST_MS
from reeds_ros.annotation.recording import FRAME_REACH_MS, MS, Recording

MOST_FRAMES = 500_000


@dataclass(eq=False, slots=True)
class Frame:
    """`stamps_ms` are those of the file's streams, each by its sensor's own clock."""

    place: str
    number: int
    properties: shapes.FrameProperties
    objects: dict[str, Any]
    time_ms: float | None = None
    stamps_ms: dict[str, float] = field(default_factory=dict)


def read_frames(
    file: LabelFile, given: Mapping[str, Any], recording: Recording, *, of_this_run: bool
) -> list[Frame]:
    """In order of number."""
    file.limit("openlabel.frames", len(given), MOST_FRAMES, "frames")
    frames, stamps = [], {}
    for key, value in given.items():
        place = f"openlabel.frames.{key}"
        if not (key.isascii() and key.isdigit() and len(key) < 19):
            raise file.fault(place, "a frame's key should be a whole number")
        parsed = file.checked(place, value, shapes.Frame)
        properties = parsed.frame_properties or shapes.FrameProperties()
        frames.append(frame := Frame(place, int(key), properties, parsed.objects or {}))
        stamps[_stamp_place(frame)] = properties.timestamp
        for name, stream in (properties.streams or {}).items():
            stamps[_stamp_place(frame, name)] = stream.timestamp
    stamps = {place: stamp for place, stamp in stamps.items() if stamp is not None}
    if of_this_run:  # A program may have given a track a key from before the run began.
        found_ms = times_ms(file, stamps, range(LAST_MS + 1), "seconds")
    else:
        first_ms, last_ms = recording.run.start_ns // MS, recording.run.end_ns // MS
        span_ms = range(max(0, first_ms - FRAME_REACH_MS), last_ms + FRAME_REACH_MS + 1)
        found_ms = times_ms(file, stamps, span_ms)
    for frame in frames:
        frame.time_ms = found_ms.get(_stamp_place(frame))
        for name in frame.properties.streams or ():
            if (place := _stamp_place(frame, name)) in found_ms:
                frame.stamps_ms[name] = found_ms[place]
    frames.sort(key=lambda frame: frame.number)
    _check_order(file, frames)
    return frames


def _stamp_place(frame: Frame, stream: str | None = None) -> str:
    inner = "" if stream is None else f".streams.{stream}.stream_properties.sync"
    return f"{frame.place}.frame_properties{inner}.timestamp"


def _check_order(file: LabelFile, frames: list[Frame]) -> None:
    for first, second in pairwise(frames):
        if first.number == second.number:
            raise file.fault(second.place, f"two frames have the number {second.number}")
    timed = [(frame, round(frame.time_ms)) for frame in frames if frame.time_ms is not None]
    for (first, first_ms), (second, second_ms) in pairwise(timed):
        if second_ms <= first_ms:
            cause = f"it should be at least a millisecond after that of frame {first.number}"
            raise file.fault(_stamp_place(second), cause)
