"""The KVH 1775's frames, in formats A to C, and the units that it can be set to."""

import math
import re
import struct
import zlib
from typing import NamedTuple

SEQUENCE_WRAP = 128
ALL_VALID = 0x77
GAUSS_T = 1e-4

BAD_CRC = "frame with a wrong CRC"
BAD_SELF_TEST = "self-test frame with a wrong sum"
GARBAGE = "bytes outside any frame"

# By the unit's name in the rig file: the commands that choose it, and its factor to SI.
GYRO_UNITS = {
    "rad/s": (("ROTFMT,RATE", "ROTUNITS,RAD"), 1.0),
    "deg/s": (("ROTFMT,RATE", "ROTUNITS,DEG"), math.pi / 180),
    "rad": (("ROTFMT,DELTA", "ROTUNITS,RAD"), 1.0),
    "deg": (("ROTFMT,DELTA", "ROTUNITS,DEG"), math.pi / 180),
}
ACCELEROMETER_UNITS = {
    "g": (("LINFMT,ACCEL",), 9.80665),
    "m/s": (("LINFMT,DELTA", "LINUNITS,METERS"), 1.0),
    "ft/s": (("LINFMT,DELTA", "LINUNITS,FEET"), 0.3048),
}
# The highest rate that each baud rate carries.
MAX_RATE_HZ = {115200: 100, 460800: 500, 576000: 750, 921600: 1000, 4147200: 5000}

_LAYOUTS = {
    0x55: struct.Struct(">4x6fBBh4x"),
    0x56: struct.Struct(">4x6fIBBh4x"),
    0x57: struct.Struct(">4x7fBB4x"),
}
FRAME_BYTES = {name: layout.size for name, layout in zip("ABC", _LAYOUTS.values(), strict=True)}
_SIZES = {0xAA: 11, 0xAB: 13} | {mark: layout.size for mark, layout in _LAYOUTS.items()}
_HEADER = re.compile(rb"\xfe\x81(?:\xff[\x55-\x57]|\x00[\xaa\xab])")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Sample(NamedTuple):
    """In the unit's own units. `values` are the gyros' x, y, z and then the accelerometers'.

    Every fourth sample of format C has a `temperature`, and the next three the magnetic x, y and z.
    """

    values: tuple[float, ...]
    status: int
    sequence: int
    temperature: float | None
    magnetic_gauss: float | None = None
    time_us: int | None = None


class SelfTest(NamedTuple):
    results: bytes

    @property
    def passed(self) -> bool:
        """What the two further bytes of the long form mean is not known."""
        return self.results[:6] == b"\x7f" * 6


def crc(data: bytes) -> int:
    """CRC-32/MPEG-2, which is zlib's with all bits mirrored and no final inversion."""
    mirrored = zlib.crc32(data.translate(_MIRRORED)) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED))


def celsius(value: float, unit: str) -> float:
    """`unit` is C, F, C_100 or F_100."""
    value = value / 100 if unit.endswith("_100") else value
    return (value - 32) / 1.8 if unit.startswith("F") else value


class Frames:
    """Cuts the stream into samples, self-tests and causes of faults (str), in order."""

    def __init__(self) -> None:
        self._rest = b""
        # Bytes up to here belong to a frame that has been refused already.
        self._refused_end = 0
        self._in_garbage = False

    def feed(self, data: bytes) -> list[Sample | SelfTest | str]:
        data, at = self._rest + data, 0
        pieces: list[Sample | SelfTest | str] = []
        while True:
            header = _HEADER.search(data, at)
            start = header.start() if header else max(at, len(data) - 3)
            if start > max(at, self._refused_end) and not self._in_garbage:
                pieces.append(GARBAGE)
                self._in_garbage = True
            if not header or (end := start + _SIZES[data[start + 3]]) > len(data):
                self._rest, self._refused_end = data[start:], self._refused_end - start
                return pieces
            pieces.append(piece := _read(data[start:end]))
            self._in_garbage = False
            # A frame that was cut short holds the start of the next one.
            at, self._refused_end = (start + 4, end) if isinstance(piece, str) else (end, 0)


def _read(frame: bytes) -> Sample | SelfTest | str:
    if not (layout := _LAYOUTS.get(frame[3])):
        return SelfTest(frame[4:-1]) if sum(frame[:-1]) % 256 == frame[-1] else BAD_SELF_TEST
    if crc(frame):
        return BAD_CRC
    fields = layout.unpack(frame)
    if frame[3] == 0x55:
        return Sample(fields[:6], fields[6], fields[7] % SEQUENCE_WRAP, fields[8])
    values, extra, status, sequence = fields[:6], fields[6], fields[7], fields[8] % SEQUENCE_WRAP
    if frame[3] == 0x56:
        return Sample(values, status, sequence, fields[9], None, extra)
    if sequence % 4:
        return Sample(values, status, sequence, None, extra)
    return Sample(values, status, sequence, extra)
