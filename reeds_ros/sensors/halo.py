"""What a Navico Halo radar sends, and the commands that it takes.

Every parser raises ValueError, whose text is a fixed cause.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv4Address

import numpy as np
from numpy.typing import NDArray

Endpoint = tuple[str, int]

FORMAT = "navico_halo"
DISCOVERY: Endpoint = ("236.6.7.5", 6878)
SPOKES_PER_TURN = 2048
SPOKES_PER_DATAGRAM = 32
SAMPLES_PER_SPOKE = 1024
FULL_TURN = 4096  # of a spoke's angle
COUNTER_WRAP = 4096
DOPPLER_UNKNOWN = 255

DISCOVER = b"\x01\xb1"
KEEP_ALIVE = b"\xa0\xc1"
REPORT_REQUESTS = (b"\x03\xc2", b"\x04\xc2", b"\x05\xc2", b"\x0a\xc2")
TRANSMIT = (b"\x00\xc1\x01", b"\x01\xc1\x01")
STANDBY = (b"\x00\xc1\x01", b"\x01\xc1\x00")

_SPOKE = np.dtype(
    [
        ("header_bytes", "u1"),
        ("status", "u1"),
        ("counter", "<u2"),
        ("mark", "<u2"),
        ("large", "<u2"),
        ("angle", "<u2"),
        ("heading", "<u2"),
        ("small", "<u2"),
        ("unknown", "V10"),
        ("samples", "u1", SAMPLES_PER_SPOKE // 2),
    ]
)
_SPOKES_START = 8
MAX_DATAGRAM_BYTES = 65507

_BEACON = struct.Struct("<2x16s4s2xH")
_SERVICE = struct.Struct("<HxBH")
_ENDPOINT = struct.Struct("<I4s2s")
_RADAR_SERVICE = 0x10
_SPOKES_COMMANDS_REPORTS = (0x10, 0x11, 0x12)
_CHANNELS = {1: "A", 2: "B"}
# The least length of each report that radars are known to send.
_REPORT_BYTES = {1: 18, 2: 99, 3: 129, 4: 66, 6: 68, 7: 2, 8: 18, 9: 2, 0x0A: 2, 0x12: 2}


class State(IntEnum):
    OFF = 0
    STANDBY = 1
    TRANSMIT = 2
    SPINNING_UP = 5


@dataclass(frozen=True)
class Channel:
    spokes: Endpoint
    commands: Endpoint
    reports: Endpoint


@dataclass(frozen=True)
class Beacon:
    """`channels` is empty if the sender is no radar: displays send beacons too."""

    serial: str
    address: str
    channels: dict[str, Channel]


@dataclass(frozen=True)
class Spokes:
    """One datagram. `counter` and `count` cover all its spokes, and the arrays the usable ones.

    `angles` run clockwise from the bow, FULL_TURN to the turn. `packed` has two samples a byte.
    """

    counter: int
    count: int
    places: NDArray[np.intp]
    angles: NDArray[np.uint16]
    range_m: NDArray[np.float32]
    packed: NDArray[np.uint8]


def is_beacon(data: bytes) -> bool:
    return data[:2] == b"\x01\xb2"


def is_report(data: bytes) -> bool:
    return data[1:2] == b"\xc4" and data[0] in _REPORT_BYTES


def is_spokes(data: bytes) -> bool:
    return data[:5] == b"\x01\x00\x00\x00\x00" and data[6:8] == b"\x00\x02"


def range_command(range_m: float) -> bytes:
    return struct.pack("<2sI", b"\x03\xc1", round(range_m * 10))


def parse_beacon(data: bytes) -> Beacon:
    channels = {}
    try:
        serial, address, services = _BEACON.unpack_from(data)
        at = _BEACON.size
        for _ in range(services):
            kind, number, endpoints = _SERVICE.unpack_from(data, at)
            at += _SERVICE.size
            roles = {}
            for _ in range(endpoints):
                role, group, port = _ENDPOINT.unpack_from(data, at)
                at += _ENDPOINT.size
                roles[role] = IPv4Address(group), int.from_bytes(port, "big")
            if kind == _RADAR_SERVICE and number in _CHANNELS:
                channels[_CHANNELS[number]] = _channel(roles)
    except struct.error:
        raise ValueError("cut beacon") from None
    serial = serial.partition(b"\0")[0]
    if channels and not serial.isalnum():
        raise ValueError("impossible beacon")
    return Beacon(serial.decode("ascii", "replace"), str(IPv4Address(address)), channels)


def _channel(roles: dict[int, tuple[IPv4Address, int]]) -> Channel:
    found = [roles[role] for role in _SPOKES_COMMANDS_REPORTS if role in roles]
    # Commands go where the beacon says, which must therefore be no single host.
    if sum(group.is_multicast and port > 0 for group, port in found) < 3:
        raise ValueError("impossible beacon")
    return Channel(*((str(group), port) for group, port in found))


def parse_report(data: bytes) -> dict[str, float | str]:
    """What the report says, if it is understood."""
    if len(data) < _REPORT_BYTES[data[0]]:
        raise ValueError("cut report")
    match data[0]:
        case 1:
            return {"state": data[2]}
        case 2:
            return {"range_m": int.from_bytes(data[2:6], "little") / 10, "gain": data[12]}
        case 3:
            date = data[58:90].decode("utf-16-le", "replace").partition("\0")[0]
            hours = int.from_bytes(data[34:38], "little")
            return {"hours": hours, "firmware": date if date.isprintable() else ""}
        case 4:
            alignment, height_mm = struct.unpack_from("<H2xH", data, 6)
            return {"bearing_alignment_deg": alignment / 10, "antenna_height_m": height_mm / 1000}
        case 8:
            mode = data[18] if len(data) > 20 else 0  # shorter ones are from before Doppler
            return {"doppler_mode": mode if mode <= 2 else DOPPLER_UNKNOWN}
    return {}


def parse_spokes(data: bytes) -> Spokes:
    if not is_spokes(data):
        raise ValueError("not a datagram of spokes")
    if len(data) != _SPOKES_START + data[5] * _SPOKE.itemsize:
        raise ValueError("wrong length")
    spokes = np.frombuffer(data, _SPOKE, offset=_SPOKES_START)
    large, small = spokes["large"].astype(np.float32), spokes["small"]
    range_m = np.where(large == 0x80, small / 4, large * small / 512).astype(np.float32)
    usable = (
        (spokes["header_bytes"] == 24)
        & ((spokes["status"] == 0x02) | (spokes["status"] == 0x12))
        & (spokes["angle"] < FULL_TURN)
        & (range_m > 0)
        & ((large != 0x80) | (small != 0xFFFF))
    )
    if not len(places := np.flatnonzero(usable)):
        raise ValueError("no usable spoke")
    counter = (int(spokes["counter"][places[0]]) - int(places[0])) % COUNTER_WRAP
    angles, packed = spokes["angle"][places], spokes["samples"][places]
    return Spokes(counter, len(spokes), places, angles, range_m[places], packed)
