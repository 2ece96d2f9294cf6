"""The packets of a Velodyne Alpha Prime (VLS-128)."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

PACKET_BYTES = 1206
POSITION_BYTES = 512
HOUR_US = 3_600_000_000
FULL_TURN_CDEG = 36000
DUAL_RETURN = 0x39
RETURN_MODES = {0x37: "strongest", 0x38: "last", DUAL_RETURN: "dual"}
ALPHA_PRIME = 0xA1

_PRODUCTS = (ALPHA_PRIME, 0x63)  # an early manual gives the second
_OTHER_MODELS = {
    0x21: "HDL-32E",
    0x22: "VLP-16",
    0x23: "VLP-32A or B",
    0x24: "Puck Hi-Res",
    0x28: "VLP-32C",
    0x31: "Velarray",
}
OTHER_MODEL = "another lidar model"

# The second byte of each block's flag names its bank of lasers. Dual return uses eight blocks.
_SINGLE_BANKS = b"\xee\xdd\xcc\xbb" * 3
_DUAL_BANKS = b"\xee\xee\xdd\xdd\xcc\xcc\xbb\xbb"
_FIELDS = struct.Struct("<2xH1196xIBB")
_POSITION = struct.Struct("<187xBB9xIBB2x128s")

_Times = TypeVar("_Times", int, NDArray[np.int64])


class Pps(IntEnum):
    ABSENT = 0
    SYNCHRONISING = 1
    LOCKED = 2
    ERROR = 3


@dataclass(frozen=True)
class Position:
    """A position packet, without its NMEA sentence, which could name another ship.

    `has_utc` is whether that sentence is one from which the unit sets its minutes and seconds.
    """

    pps: Pps
    has_utc: bool
    top_temperature_c: int
    bottom_temperature_c: int
    thermal_shutdown: bool


def is_data_packet(data: bytes) -> bool:
    """Of any Velodyne model."""
    return len(data) == PACKET_BYTES and data[:2] == b"\xff\xee"


def parse_packet(data: bytes) -> tuple[int, int, int]:
    """Microseconds past the hour, the first azimuth in 0.01 degrees, and the return mode.

    Raises ValueError, whose text is a fixed cause.
    """
    if len(data) != PACKET_BYTES:
        raise ValueError("wrong length")
    azimuth_cdeg, past_hour_us, mode, product = _FIELDS.unpack_from(data)
    if product not in _PRODUCTS and is_data_packet(data):
        raise ValueError(f"{OTHER_MODEL} ({_OTHER_MODELS.get(product, 'unknown')})")
    if mode == DUAL_RETURN:
        is_flagged = data[1:800:100] == _DUAL_BANKS and data[0:800:100] == b"\xff" * 8
    else:
        is_flagged = data[1:1200:100] == _SINGLE_BANKS and data[0:1200:100] == b"\xff" * 12
    if mode not in RETURN_MODES and is_data_packet(data):
        raise ValueError("unsupported return mode")
    if not is_flagged:
        raise ValueError("wrong block flags")
    if azimuth_cdeg >= FULL_TURN_CDEG or past_hour_us >= HOUR_US:
        raise ValueError("impossible azimuth or time")
    return past_hour_us, azimuth_cdeg, mode


def parse_position(data: bytes) -> Position:
    """Raises ValueError, whose text is a fixed cause."""
    if len(data) != POSITION_BYTES:
        raise ValueError("wrong length")
    top_c, bottom_c, past_hour_us, pps, shutdown, sentence = _POSITION.unpack_from(data)
    if past_hour_us >= HOUR_US or pps > Pps.ERROR or shutdown > 1:
        raise ValueError("impossible position packet")
    fields = sentence.split(b",")
    has_utc = fields[0][:1] + fields[0][3:] == b"$RMC" and fields[2:3] == [b"A"]
    return Position(Pps(pps), has_utc, top_c, bottom_c, bool(shutdown))


def within_half_hour_us(difference_us: _Times) -> _Times:
    """A difference between times past the hour, whichever side of the hour each lies on."""
    return (difference_us + HOUR_US // 2) % HOUR_US - HOUR_US // 2
