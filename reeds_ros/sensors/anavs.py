"""The ANavS receiver's stream: binary solutions in u-blox framing, with any text between them."""

import math
import re
import struct
from dataclasses import dataclass, field

import numpy as np

from reeds_ros.geometry.geodesy import Vector, enu_m
from reeds_ros.sensors.gnss import Attitude, Position, Velocity
from reeds_ros.sensors.nmea0183 import Lines
from reeds_ros.sensors.timescales import WEEK_S

MAX_PAYLOAD_BYTES = 8192

BROKEN_FRAME = "broken binary frame"
OTHER_FRAME = "binary frame that is no solution"
NO_TIME = "solution with no time"
WRONG_LAYOUT = "solution of an unknown layout"

_SYNC = b"\xb5\x62"
_SOLUTION = _SYNC + b"\x02\xe0"
_HEAD_BYTES = 6
_PAYLOAD = struct.Struct("<xHHd12x30d")
_WEIGHTS = np.arange(MAX_PAYLOAD_BYTES + 4, 0, -1)
# One frame in 10^11 has this by chance. A cut frame that swallowed a sentence always has.
_SENTENCE = re.compile(rb"[$!][A-Z]{5},[ -~]{10}")
_AGREEMENT_M = 1.0
_HIGHEST_GEOID_M = 120.0


@dataclass(frozen=True)
class Frame:
    """From its sync bytes to its checksum, which is right."""

    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Solution:
    """The time is GPS time. `height_from_ecef`: the receiver's height was not the ellipsoid's."""

    week: int
    seconds: float
    result_code: int
    position: Position
    height_from_ecef: bool
    attitude: Attitude
    velocity: Velocity


def checksum(body: bytes) -> bytes:
    """Of a frame's class, id, length and payload."""
    values = np.frombuffer(body, np.uint8)
    return bytes((int(values.sum()) & 255, int(values @ _WEIGHTS[-len(body) :]) & 255))


class Splitter:
    """Cuts the stream into frames, lines of text (bytes) and causes of faults (str), in order."""

    def __init__(self) -> None:
        self._rest = b""
        self._lines = Lines()

    def feed(self, data: bytes, *, last: bool = False) -> list[Frame | bytes | str]:
        data, at = self._rest + data, 0
        pieces: list[Frame | bytes | str] = []
        while (start := data.find(_SYNC, at)) >= 0:
            pieces += self._text(data[at:start])
            end = _frame_end(data, start)
            if end > len(data) and not last and not _has_later_frame(data, start):
                self._rest = data[start:]
                return pieces
            if _is_sound(data, start, end):
                pieces.append(Frame(data[start:end]))
                at = end
            else:  # its length cannot be trusted, so what follows the sync bytes is read again
                pieces += [*self._lines.finish(), BROKEN_FRAME]
                at = start + len(_SYNC)
        end = len(data) - (not last and data.endswith(_SYNC[:1], at))
        pieces += self._text(data[at:end] + b"\n" * last)
        self._rest = data[end:]
        return pieces

    def _text(self, data: bytes) -> list[bytes]:
        # A sentence begins a line, whatever ran into it.
        return self._lines.feed(data.replace(b"$", b"\n$").replace(b"!", b"\n!"))


def _frame_end(data: bytes, start: int) -> int:
    """May lie beyond the data. 0 if it is already plain that no frame starts here."""
    if len(data) < start + _HEAD_BYTES:
        return start + _HEAD_BYTES
    size = int.from_bytes(data[start + 4 : start + _HEAD_BYTES], "little")
    end = start + _HEAD_BYTES + size + 2
    return 0 if size > MAX_PAYLOAD_BYTES or _SENTENCE.search(data, start, end) else end


def _is_sound(data: bytes, start: int, end: int) -> bool:
    return 0 < end <= len(data) and checksum(data[start + 2 : end - 2]) == data[end - 2 : end]


def _has_later_frame(data: bytes, start: int) -> bool:
    """If so the length at `start` is false, and waiting for its end would hold good data up."""
    later = data.find(_SOLUTION, start + 1)
    return later >= 0 and _is_sound(data, later, _frame_end(data, later))


def read_solution(frame: Frame) -> Solution:
    """Raises ValueError with a fixed cause."""
    if not frame.data.startswith(_SOLUTION):
        raise ValueError(OTHER_FRAME)
    if len(frame.data) < _HEAD_BYTES + _PAYLOAD.size + 2:
        raise ValueError(WRONG_LAYOUT)
    result_code, week, seconds, *values = _PAYLOAD.unpack_from(frame.data, _HEAD_BYTES)
    if not (week and 0 <= seconds <= WEEK_S):
        raise ValueError(NO_TIME)
    values = [value if abs(value) < 1e9 else math.nan for value in values]
    place, ecef, _, spread, ned, ned_spread, _, _, angles, angles_spread = zip(
        values[::3], values[1::3], values[2::3], strict=True
    )
    position, height_from_ecef = _position(place, ecef, (spread[1], spread[0], spread[2]))
    velocity = Velocity((ned[1], ned[0], -ned[2]), (ned_spread[1], ned_spread[0], ned_spread[2]))
    attitude = Attitude(angles, angles_spread)
    return Solution(week, seconds, result_code, position, height_from_ecef, attitude, velocity)


def _position(place: Vector, ecef: Vector, deviations_m: Vector) -> tuple[Position, bool]:
    """The frame gives its position twice, which tests that its layout is the one known here."""
    latitude_deg, longitude_deg, height_m = place
    if math.isnan(latitude_deg + longitude_deg) or not any((*place[:2], *ecef)):
        return Position(), False
    east_m, north_m, up_m = enu_m(ecef, *place)
    if (
        abs(latitude_deg) > 90
        or abs(longitude_deg) > 180
        or math.hypot(east_m, north_m) > _AGREEMENT_M
        or abs(up_m) > _HIGHEST_GEOID_M
    ):
        raise ValueError(WRONG_LAYOUT)
    from_ecef = abs(up_m) > _AGREEMENT_M
    height_m += up_m if from_ecef else 0
    return Position(latitude_deg, longitude_deg, height_m, deviations_m), from_ecef
