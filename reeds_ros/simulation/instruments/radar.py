"""A Simrad Halo with one range, at 24 rpm."""

import math
import struct
from dataclasses import dataclass, replace
from ipaddress import IPv4Address

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.instruments.instrument import Installation, Instrument, Sent
from reeds_ros.simulation.scanner import Head

BEACON, SPOKES, COMMANDS, REPORTS = "beacon", "spokes", "commands", "reports"
SPOKE_NS = 1_220_703
SPIN_UP_NS = 1_400_000_000

_TURN = 2048
_SAMPLES = 1024
_DATAGRAM = 32
_TICK = 4 * _DATAGRAM
_REPORT_TICKS = 12
_HALF_BEAM = 7  # In spokes: the beam is 2.6 degrees wide.
_PULSE_M = 2.0
_STANDBY, _TRANSMIT, _SPINNING_UP = 1, 2, 5
_RANGES_DM = (500, 727_040)


@dataclass(frozen=True)
class _State:
    """`first_spoke` is the number of the spoke with which it is up to speed, or None in standby."""

    first_spoke: int | None
    range_dm: int = 2500


def groups(number: int) -> dict[str, tuple[str, int]]:
    """Each channel's multicast group and port, for a rig's first, second or later radar."""
    # Each Fast DDS process takes a port from 7000 up, and does not share it.
    return {BEACON: ("236.6.7.5", 6878)} | {
        channel: (str(IPv4Address("236.6.8.1") + place), 6700 + place)
        for place, channel in enumerate((SPOKES, COMMANDS, REPORTS), 3 * number)
    }


class Radar(Instrument):
    tick_ns = _TICK * SPOKE_NS
    state: _State

    def __init__(
        self,
        installation: Installation,
        *,
        transmitting: bool,
        address: str = "127.0.0.1",
        number: int = 0,
    ) -> None:
        super().__init__(installation)
        self.state = _State(0 if transmitting else None)
        serial = b"SIMULATED%d" % number
        self._beacon = struct.pack("<2s16s4s2xH", b"\1\xb2", serial, IPv4Address(address).packed, 1)
        self._beacon += struct.pack("<HBBH", 0x10, 0x20, 1, 3)
        for role, channel in enumerate((SPOKES, COMMANDS, REPORTS), 0x10):
            group, port = groups(number)[channel]
            self._beacon += struct.pack("<I4s2s", role, IPv4Address(group).packed, port.to_bytes(2))
        elevations_rad = np.radians(np.linspace(-12.5, 12.5, 201))
        zeros = np.zeros_like(elevations_rad)
        head = Head(math.tau / _TURN, SPOKE_NS / 1e9, elevations_rad, zeros, zeros)
        self._scanner = installation.scanner(head)

    def tick(self, index: int) -> list[Sent]:
        time_ns, first = index * self.tick_ns, self.state.first_spoke
        sent = []
        if index % _REPORT_TICKS == 0 or first == index * _TICK:
            sent += [Sent(time_ns, self._beacon, BEACON), *self._reports(time_ns)]
        if first is None or index * _TICK < first:
            return sent
        large, small = _length_fields(self.state.range_dm)
        levels = self._levels(index, small / 4 if large == 0x80 else large * small / 512)
        packed = levels[:, 0::2] | levels[:, 1::2] << 4
        for start in range(0, _TICK, _DATAGRAM):
            data = bytearray([1, 0, 0, 0, 0, _DATAGRAM, 0, 2])
            for row in range(start, start + _DATAGRAM):
                spoke = index * _TICK + row
                fields = ((spoke - first) % 4096, 0x4400, large, 2 * (spoke % _TURN), 0x8000, small)
                data += struct.pack("<BB6H10x", 24, 2, *fields) + packed[row].tobytes()
            sent.append(Sent(spoke * SPOKE_NS, bytes(data), SPOKES))
        return sent

    def hear(self, data: bytes, time_ns: int) -> list[Sent]:
        before = self.state
        if data == b"\x01\xb1":
            return [Sent(time_ns, self._beacon, BEACON)]
        if data == b"\x01\xc1\x01" and before.first_spoke is None:
            ready = -(-(time_ns + SPIN_UP_NS) // self.tick_ns)
            self.state = replace(before, first_spoke=ready * _TICK)
        elif data == b"\x01\xc1\x00":
            self.state = replace(before, first_spoke=None)
        elif data[:2] == b"\x03\xc1" and len(data) == 6:
            wanted_dm = int.from_bytes(data[2:], "little")
            self.state = replace(before, range_dm=int(np.clip(wanted_dm, *_RANGES_DM)))
        asked = data in (b"\x03\xc2", b"\x04\xc2", b"\x05\xc2")
        return self._reports(time_ns) if asked or self.state != before else []

    def _reports(self, time_ns: int) -> list[Sent]:
        first = self.state.first_spoke
        turning = _TRANSMIT if time_ns >= (first or 0) * SPOKE_NS else _SPINNING_UP
        height_mm = int(np.clip(self.installation.base_from_device[2, 3] * 1000, 0, 0xFFFF))
        reports = (
            struct.pack("<2sB15x", b"\x01\xc4", _STANDBY if first is None else turning),
            struct.pack("<2sI2xB3xB86x", b"\x02\xc4", self.state.range_dm, 1, 128),
            struct.pack("<2s56x32s39x", b"\x03\xc4", "Simulated".encode("utf-16-le")),
            struct.pack("<2s8xH54x", b"\x04\xc4", height_mm),
            struct.pack("<2s20x", b"\x08\xc4"),
        )
        return [Sent(time_ns, report, REPORTS) for report in reports]

    def _levels(self, index: int, length_m: float) -> NDArray[np.uint8]:
        """(spokes, samples), from 0 to 15."""
        spokes = np.arange(index * _TICK - _HALF_BEAM, (index + 1) * _TICK + _HALF_BEAM)
        azimuths_rad = (spokes % _TURN).astype(np.float64) * (math.tau / _TURN)
        echoes = self._scanner.scan(spokes[0] * SPOKE_NS / 1e9, azimuths_rad, length_m)
        hit = (echoes.strength > 0) & (echoes.range_m < length_m)
        samples = np.minimum(echoes.range_m[hit] * (_SAMPLES / length_m), _SAMPLES - 1).astype(int)
        levels = np.zeros((len(spokes), _SAMPLES), np.uint8)
        strengths = np.minimum(9 + 7 * echoes.strength[hit], 15).astype(np.uint8)
        np.maximum.at(levels, (np.nonzero(hit)[1], samples), strengths)
        blur = (2 * _HALF_BEAM + 1, 2 * round(_PULSE_M / 2 * _SAMPLES / length_m) + 1)
        blurred = cv2.dilate(levels, np.ones(blur, np.uint8))[_HALF_BEAM:-_HALF_BEAM]
        near = np.exp(-np.arange(_SAMPLES) * (length_m / _SAMPLES / 25))
        clutter = self.installation.random(index).random(blurred.shape) ** 6 * 6 * near
        return np.asarray(np.maximum(blurred, clutter), np.uint8)


def _length_fields(range_dm: int) -> tuple[int, int]:
    """A spoke reaches well past the range that is set."""
    length_m = range_dm * 0.172
    return (0x80, round(4 * length_m)) if length_m < 16_000 else (round(length_m / 2), 1024)
